"""GPT-2's first token and its decoding, on Hotstart and on XLA:CPU, from one exported program.

Each measurement is a process of its own, and they take turns. The clock starts before the export is read. In JAX the
weights are on the device by then; the C++ example maps them on the clock. All must give the same text.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
import tokenizers

import gpt2

PROMPT = "The best way to make a compiler fast is to"


def generate_in_jax(folder: Path, prompt: str, count: int) -> None:
    """Prints as examples/gpt2/generate.cc does."""
    config = json.loads((folder / "config.json").read_text())
    tokenizer = tokenizers.ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    tokens = tokenizer.encode(prompt).ids
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    weights = {k: jax.device_put(v).block_until_ready() for k, v in stored.items() if not gpt2.is_mask(k)}
    shape = config["n_head"], len(tokens) + count, config["n_embd"] // config["n_head"]
    cache = jax.device_put(
        [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(config["n_layer"])]
    )
    jax.export.deserialize(bytearray((folder / "step.export").read_bytes()))  # Imports what that needs.

    ends = [time.perf_counter()]
    step = jax.jit(jax.export.deserialize(bytearray((folder / "step.export").read_bytes())).call, donate_argnums=1)
    fresh = len(tokens)
    for _ in range(count):
        token, cache = step(weights, cache, np.array(tokens[-fresh:], np.int32), np.int32(len(tokens) - fresh))
        tokens.append(np.asarray(token).item())
        ends.append(time.perf_counter())
        fresh = 1
    times = 1e3 * np.diff(ends)
    print(tokenizer.decode(tokens))
    # The second token's compile is left out, which favours XLA.
    print(f"first {times[0]} ms, others {times[2:].mean()} ms", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the model is kept")
    parser.add_argument("--example", help="the built examples/gpt2/generate.cc; without it, one run in JAX")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.example is None:
        return generate_in_jax(options.folder, options.prompt, options.tokens)

    gpt2.fetch(gpt2.MODEL, options.folder)
    gpt2.export(options.folder)
    in_jax = [sys.executable, __file__, options.folder, "--prompt", options.prompt, "--tokens", str(options.tokens)]
    ways = {
        "XLA:CPU": (in_jax, "cpu"),
        "Hotstart in JAX": (in_jax, "hotstart"),
        "Hotstart in C++": ([options.example, options.folder, options.prompt, str(options.tokens)], ""),
    }
    texts = set()
    times: dict[str, list[list[float]]] = {name: [] for name in ways}
    for _ in range(options.rounds):
        for name, (command, platform) in ways.items():
            environment = os.environ | {"JAX_PLATFORMS": platform}
            done = subprocess.run(command, env=environment, capture_output=True, errors="replace", check=True)
            texts.add(done.stdout)
            times[name].append([float(figure) for figure in re.findall(r"([\d.]+) ms", done.stderr)])
    if len(texts) != 1:
        sys.exit("the texts differ:\n" + "\n".join(texts))

    print(texts.pop())
    medians = {name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in times.items()}
    their_first, their_others = medians["XLA:CPU"]
    for name, (first, others) in medians.items():
        print(f"{name:16} first token {first:6.1f} ms ({their_first / first:4.1f}x)", end="")
        print(f"   each other {others:5.2f} ms ({their_others / others:.2f}x)")


if __name__ == "__main__":
    main()
