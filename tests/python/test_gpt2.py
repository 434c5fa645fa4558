"""The example of GPT-2 on a small random model. bench/gpt2_speed.py checks a real one."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers

from command import COMMAND, ROOT
from test_safetensors import store

sys.path.insert(0, str(ROOT / "examples/gpt2"))
import gpt2  # noqa: E402

CONFIG = {"n_layer": 2, "n_head": 4, "n_embd": 32, "n_positions": 96, "layer_norm_epsilon": 1e-5}


def reference(weights, tokens):
    """The next token by NumPy, in double precision and with no cache."""
    w = {name.removeprefix("transformer."): value.astype(float) for name, value in weights.items()}

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(name, x):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)]
    for h in ["h.0", "h.1"]:
        q, k, v = (np.split(part, 4, 1) for part in np.split(linear(f"{h}.attn.c_attn", norm(f"{h}.ln_1", x)), 3, 1))
        odds = [np.tril(np.exp(a @ b.T / np.sqrt(8))) for a, b in zip(q, k, strict=True)]
        x = x + linear(f"{h}.attn.c_proj", np.hstack([p @ c / p.sum(1)[:, None] for p, c in zip(odds, v, strict=True)]))
        y = linear(f"{h}.mlp.c_fc", norm(f"{h}.ln_2", x))
        x = x + linear(f"{h}.mlp.c_proj", y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))))
    return int(np.argmax(w["wte.weight"] @ norm("ln_f", x[-1])))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train([str(ROOT / "LICENSE")], vocab_size=400, show_progress=False)
    tokenizer.save_model(str(folder))
    (folder / "config.json").write_text(json.dumps(CONFIG))

    shapes = {"wte": (400, 32), "wpe": (96, 32), "ln_f": (32,)}
    for h in ["h.0", "h.1"]:
        shapes |= {f"{h}.ln_1": (32,), f"{h}.ln_2": (32,), f"{h}.attn.c_attn": (32, 96), f"{h}.attn.c_proj": (32, 32)}
        shapes |= {f"{h}.mlp.c_fc": (32, 128), f"{h}.mlp.c_proj": (128, 32)}
    rng, weights = np.random.default_rng(0), {"transformer.h.0.attn.bias": np.ones((1, 1, 96, 96), np.float32)}
    for name, shape in shapes.items():
        weights[f"transformer.{name}.weight"] = rng.normal(len(shape) == 1, 0.3, shape).astype(np.float32)
        if not name.startswith("w"):
            weights[f"transformer.{name}.bias"] = rng.normal(0, 0.1, shape[-1]).astype(np.float32)
    store(folder / "model.safetensors", shift=1, **weights)
    gpt2.export(folder)
    return folder, tokenizer, weights


def generate(*args):
    return subprocess.run(
        [Path(COMMAND).with_name("example_gpt2"), *args], capture_output=True, timeout=60, check=False
    )


@pytest.mark.parametrize("prompt", ["a", "Licensor's  works,\nn°12 — “naïve” 語"])
def test_greedy_tokens_are_numpys(model, prompt):
    folder, tokenizer, weights = model
    tokens = tokenizer.encode(prompt).ids
    for _ in range(24):
        tokens.append(reference(weights, tokens))
    assert len(set(tokens[-24:])) > 3
    done = generate(folder, prompt, "24")
    assert done.stdout.decode(errors="replace") == tokenizer.decode(tokens) + "\n", done.stderr


def test_a_text_that_is_too_long_is_an_error(model):
    done = generate(model[0], "a", "96")
    assert done.returncode == 1 and b"context <= 96" in done.stderr
