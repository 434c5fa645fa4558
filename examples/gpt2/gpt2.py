"""GPT-2 in JAX. Run as a script, it fetches a model and exports it for generate.cc:

python examples/gpt2/gpt2.py FOLDER [--model distilbert/distilgpt2]
"""

import argparse
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import safetensors

Weights = dict[str, jax.Array]
Cache = list[tuple[jax.Array, jax.Array]]  # Each layer's keys and values, as [head, position, feature].

MODEL = "distilbert/distilgpt2"
FILES = ("config.json", "model.safetensors", "vocab.json", "merges.txt")


def step(
    config: dict[str, Any], weights: Weights, cache: Cache, tokens: jax.Array, position: jax.Array
) -> tuple[jax.Array, Cache]:
    """Reads `tokens`, the first of which stands at `position`. Gives the likeliest next one, and the new cache."""
    weights = {name.removeprefix("transformer."): weight for name, weight in weights.items()}
    (count,), (heads, context, width) = tokens.shape, cache[0][0].shape

    def linear(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, x: jax.Array) -> jax.Array:
        x = x - x.mean(-1, keepdims=True)
        x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + config["layer_norm_epsilon"])
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    positions = position + jnp.arange(count)
    is_visible = jnp.arange(context) <= positions[:, None]
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        projected = linear(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
        query, key, value = projected.reshape(count, 3, heads, width).transpose(1, 2, 0, 3)
        keys = jax.lax.dynamic_update_slice_in_dim(keys, key, position, axis=1)
        values = jax.lax.dynamic_update_slice_in_dim(values, value, position, axis=1)
        updated.append((keys, values))

        scores = jnp.einsum("hqf,hkf->hqk", query, keys) / width**0.5
        attended = jnp.einsum("hqk,hkf->qhf", jax.nn.softmax(jnp.where(is_visible, scores, -jnp.inf)), values)
        x += linear(f"h.{layer}.attn.c_proj", attended.reshape(count, heads * width))
        hidden = jax.nn.gelu(linear(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x)))
        x += linear(f"h.{layer}.mlp.c_proj", hidden)
    return jnp.argmax(weights["wte.weight"] @ norm("ln_f", x[-1]), keepdims=True), updated


def is_mask(name: str) -> bool:
    """The file holds these too, but `step` makes its own."""
    return name.endswith((".attn.bias", ".attn.masked_bias"))


def array_type(shape: Sequence[Any], dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype)  # type: ignore[no-untyped-call]


def export(folder: Path) -> None:
    """Writes step.export, which holds no weights, and serves any number of tokens and any length of the cache."""
    config = json.loads((folder / "config.json").read_text())
    with safetensors.safe_open(folder / "model.safetensors", "numpy") as file:
        weights = {
            name: array_type(file.get_slice(name).get_shape(), jnp.float32)
            for name in file.keys()  # noqa: SIM118 (it is no dict)
            if not is_mask(name)
        }
    limits = ["count <= context", f"context <= {config['n_positions']}"]
    count, context = jax.export.symbolic_shape("count, context", constraints=limits)
    heads = config["n_head"]
    half = array_type((heads, context, config["n_embd"] // heads), jnp.float32)
    arguments = (
        weights,
        [(half, half)] * config["n_layer"],
        array_type((count,), jnp.int32),
        array_type((), jnp.int32),
    )
    function = jax.jit(functools.partial(step, config), donate_argnames="cache")
    (folder / "step.export").write_bytes(jax.export.export(function, platforms=["cpu"])(*arguments).serialize())


def fetch(model: str, folder: Path) -> None:
    import huggingface_hub

    for name in FILES:
        huggingface_hub.hf_hub_download(model, name, local_dir=folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fetches GPT-2 from Hugging Face, and exports it.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    fetch(options.model, options.folder)
    export(options.folder)
