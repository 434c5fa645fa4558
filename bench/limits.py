"""Programs that should reach a limit of the machine. Each comes at two sizes, the second with ten times the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from workloads import Suite, integers, weights

if TYPE_CHECKING:
    from collections.abc import Callable

    from workloads import Program, Rng

    SizedBuilder = Callable[[Rng, int], Program]

SUITE = Suite()
LARGER = "_x10"


def at_two_sizes(group: str, tol: float, x64: bool = False) -> Callable[[SizedBuilder], None]:
    def register(builder: SizedBuilder) -> None:
        for scale, suffix in [(1, ""), (10, LARGER)]:

            def sized(rng: Rng, scale: int = scale) -> Program:
                return builder(rng, scale)

            sized.__name__ = builder.__name__ + suffix
            SUITE.add(group, tol, x64=x64)(sized)

    return register


def uniform(rng: Rng, *shape: int) -> np.ndarray:
    return rng.random(shape, np.float32)


@at_two_sizes("limits", 1e-4)
def product_f32(rng: Rng, scale: int) -> Program:
    return jnp.matmul, (uniform(rng, 1000 * scale, 1024), weights(rng, 1024, 1024))


@at_two_sizes("limits", 1e-12, x64=True)
def product_f64(rng: Rng, scale: int) -> Program:
    return jnp.matmul, (rng.random((500 * scale, 1024)), rng.random((1024, 1024)))


@at_two_sizes("limits", 1e-6)
def triad(rng: Rng, scale: int) -> Program:
    return lambda a, b: a + 3 * b, (uniform(rng, 4_000_000 * scale), uniform(rng, 4_000_000 * scale))


@at_two_sizes("limits", 1e-4)
def column_sums(rng: Rng, scale: int) -> Program:
    return lambda x: (x * x).sum(0), (uniform(rng, 12_000 * scale, 1000),)


@at_two_sizes("limits", 1e-4)
def normalise_rows(rng: Rng, scale: int) -> Program:
    return lambda x: x / x.sum(1, keepdims=True), (uniform(rng, 6000 * scale, 1000),)


@at_two_sizes("limits", 1e-5)
def five_points(rng: Rng, scale: int) -> Program:
    return lambda u: u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2], (uniform(rng, 3000 * scale, 2000),)


@at_two_sizes("limits", 1e-4)
def segment_sums(rng: Rng, scale: int) -> Program:
    count = 1_000_000 * scale
    return lambda x, ids: jax.ops.segment_sum(x, ids, 1000), (uniform(rng, count), integers(rng, 1000, count))


@at_two_sizes("limits", 1e-4)
def attention(rng: Rng, scale: int) -> Program:
    keys = (1, 1000 * scale, 4, 64)
    return jax.nn.dot_product_attention, (uniform(rng, 1, 1024, 4, 64), uniform(rng, *keys), uniform(rng, *keys))


@at_two_sizes("limits", 1e-3)
def scan_gradient(rng: Rng, scale: int) -> Program:
    def loss(w: jax.Array, xs: jax.Array) -> jax.Array:
        return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h), xs[0], xs)[1].sum()

    return jax.grad(loss), (0.5 * weights(rng, 16, 16), uniform(rng, 10_000 * scale, 16))
