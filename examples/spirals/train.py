#!/usr/bin/env python3
"""Trains a perceptron to tell three interleaved spirals apart, and exports it beside this script.

model.mlir   classify(weights, points, labels) -> (predicted labels, accuracy)
weights.npz  the trained weights, in the order of the program's arguments
points.npz   points that training did not see, and their labels
"""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

ARMS = 3
WIDTHS = [2, 64, 64, ARMS]
Layers = list[tuple[Array, Array]]


def spirals(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    labels = rng.integers(ARMS, size=count, dtype=np.int32)
    radius = rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * (labels / ARMS + radius) + rng.normal(0, 0.4, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).astype(np.float32), labels


def logits(layers: Layers, x: Array) -> Array:
    for weight, bias in layers[:-1]:
        x = jax.nn.gelu(x @ weight + bias)
    weight, bias = layers[-1]
    return x @ weight + bias


def loss(layers: Layers, points: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits(layers, points)), labels[:, None], 1).mean()


@jax.jit
def step(layers: Layers, velocity: Layers, points: Array, labels: Array) -> tuple[Layers, Layers]:
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, jax.grad(loss)(layers, points, labels))
    return jax.tree.map(lambda p, v: p - 0.05 * v, layers, velocity), velocity


@jax.jit
def classify(layers: Layers, points: Array, labels: Array) -> tuple[Array, Array]:
    predicted = logits(layers, points).argmax(1)
    return predicted, (predicted == labels).mean()


def main() -> None:
    rng = np.random.default_rng(0)
    shapes = pairwise(WIDTHS)
    layers = [(jnp.asarray(rng.normal(0, (2 / m) ** 0.5, (m, n))), jnp.zeros(n)) for m, n in shapes]
    velocity = jax.tree.map(jnp.zeros_like, layers)
    for _ in range(3000):
        layers, velocity = step(layers, velocity, *spirals(rng, 256))

    folder = Path(__file__).parent
    points, labels = spirals(rng, 2000)
    # Debug information names the arguments. Without tracebacks it holds no path of this machine.
    configure: Callable[[str, object], None] = jax.config.update
    configure("jax_traceback_in_locations_limit", 0)
    (folder / "model.mlir").write_text(classify.lower(layers, points, labels).as_text(debug_info=True))
    np.savez(folder / "weights.npz", *jax.tree.leaves(layers))
    np.savez(folder / "points.npz", points=points, labels=labels)
    print(f"accuracy {classify(layers, points, labels)[1]:.4f}")


if __name__ == "__main__":
    main()
