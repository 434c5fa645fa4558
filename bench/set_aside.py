"""More programs of the kinds in `wider.py`. Nothing is tuned on these, so they show how far the tuning carries."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from workloads import Suite, cross_entropy, integers, momentum_step, normal, weights

if TYPE_CHECKING:
    from workloads import Program, Rng, Tree

SUITE = Suite()


@SUITE.add("aside", tol=1e-3)
def neural_ode(rng: Rng) -> Program:
    """The gradient through 200 Runge-Kutta steps of a small network, batch 32."""

    def loss(params: Tree, y: Array) -> Array:
        def field(y: Array) -> Tree:
            return jnp.tanh(jnp.tanh(y @ params[0]) @ params[1]) @ params[2] - 0.1 * y

        def step(y: Array, _: None) -> Tree:
            k1 = field(y)
            k2 = field(y + 0.005 * k1)
            k3 = field(y + 0.005 * k2)
            y = y + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + field(y + 0.01 * k3))
            return y, y

        return jnp.mean(lax.scan(step, y, length=200)[1] ** 2)

    params = weights(rng, 3, 32), weights(rng, 32, 32), weights(rng, 32, 3)
    return jax.value_and_grad(loss), (params, normal(rng, 32, 3))


@SUITE.add("aside", tol=1e-3)
def hidden_markov_grad(rng: Rng) -> Program:
    """The gradient of a 24-state hidden Markov model's likelihood, for 8 sequences of 500 symbols."""

    def likelihood(params: Tree, symbols: Array) -> Tree:
        transition, emission = (jax.nn.log_softmax(p) for p in params)

        def step(score: Array, symbol: Array) -> Tree:
            score = jax.nn.logsumexp(score[:, None] + transition, 0) + emission[:, symbol]
            total = jax.nn.logsumexp(score)
            return score - total, total

        return jax.vmap(lambda row: lax.scan(step, jnp.zeros(24), row)[1].sum())(symbols).sum()

    return jax.value_and_grad(likelihood), ((normal(rng, 24, 24), normal(rng, 24, 40)), integers(rng, 40, 8, 500))


@SUITE.add("aside", tol=1e-7, x64=True)
def quadrotor_lqr(rng: Rng) -> Program:
    """Riccati recursions over 100 steps for 32 systems of 12 states and 4 controls."""

    def gains(a: Array, b: Array) -> Tree:
        def step(cost: Array, _: None) -> Tree:
            gain = jnp.linalg.solve(jnp.eye(4) + b.T @ cost @ b, b.T @ cost @ a)
            closed = a - b @ gain
            return jnp.eye(12) + gain.T @ gain + closed.T @ cost @ closed, gain

        return lax.scan(step, jnp.eye(12), length=100)[1]

    return jax.vmap(gains), (0.9 * np.eye(12) + 0.05 * rng.standard_normal((32, 12, 12)), rng.normal(size=(32, 12, 4)))


@SUITE.add("aside", tol=1e-9, x64=True)
def alternating_directions(rng: Rng) -> Program:
    """20 implicit diffusion steps on 128 x 128, each direction by Thomas's algorithm."""

    def thomas(off: Array, right: Array) -> Tree:
        def eliminate(state: Tree, value: Array) -> Tree:
            pivot = 1 - 2 * off - off * state[0]
            return ((off / pivot, (value - off * state[1]) / pivot),) * 2

        def substitute(after: Tree, x: Tree) -> Tree:
            return (x[1] - x[0] * after,) * 2

        return lax.scan(substitute, 0.0, lax.scan(eliminate, (0.0, 0.0), right)[1], reverse=True)[1]

    def diffuse(u: Array, off: Array) -> Tree:
        rows, columns = (jax.vmap(thomas, (None, axis), axis) for axis in (0, 1))
        return lax.fori_loop(0, 20, lambda _, u: columns(off, rows(off, u)), u)

    return diffuse, (rng.standard_normal((128, 128)), np.float64(-0.3))


@SUITE.add("aside", tol=1e-7, x64=True)
def spectral_turbulence(rng: Rng) -> Program:
    """Ten pseudo-spectral steps of two-dimensional vorticity on 192 x 192."""

    def run(vorticity: Array) -> Array:
        kx, ky = jnp.fft.fftfreq(192, 1 / 192)[:, None], jnp.fft.rfftfreq(192, 1 / 192)
        square = jnp.maximum(kx**2 + ky**2, 1)

        def step(_: Array, w: Array) -> Array:
            u, v, wx, wy = (jnp.fft.irfft2(1j * k * w) for k in (ky / square, -kx / square, kx, ky))
            return (w - 0.01 * jnp.fft.rfft2(u * wx + v * wy)) / (1 + 1e-4 * square)

        return jnp.fft.irfft2(lax.fori_loop(0, 10, step, jnp.fft.rfft2(vorticity)))

    return run, (rng.standard_normal((192, 192)),)


@SUITE.add("aside", tol=1e-7, x64=True)
def langevin_chains(rng: Rng) -> Program:
    """64 chains of 500 Metropolis-adjusted Langevin steps on a 10-dimensional funnel."""

    def density(q: Array) -> Array:
        return -(q[0] ** 2) / 2 - 0.5 * (q[1:] ** 2).sum() * jnp.exp(-q[0]) - 4.5 * q[0]

    def chain(key: Array, q: Array) -> Tree:
        def step(q: Array, key: Array) -> Tree:
            move_key, accept_key = jax.random.split(key)
            noise = jax.random.normal(move_key, q.shape)
            new = q + 0.005 * jax.grad(density)(q) + 0.1 * noise
            back = (q - new - 0.005 * jax.grad(density)(new)) / 0.1
            gain = density(new) - density(q) + 0.5 * (noise @ noise - back @ back)
            q = jnp.where(jnp.log(jax.random.uniform(accept_key)) < gain, new, q)
            return q, q[0]

        return lax.scan(step, q, jax.random.split(key, 500))[1]

    def sample(seed: Array, starts: Array) -> Tree:
        return jax.vmap(chain)(jax.random.split(jax.random.key(seed), 64), starts)

    return sample, (np.uint32(2), 0.5 * rng.standard_normal((64, 10)))


@SUITE.add("aside", tol=2e-3)
def factorised_ratings(rng: Rng) -> Program:
    """100 steps of variational matrix factorisation, on batches of 512 of 100000 ratings."""

    def fit(seed: Array, tables: Tree, pairs: Array, ratings: Array) -> Tree:
        def loss(tables: Tree, key: Array) -> Array:
            batch_key, noise_key = jax.random.split(key)
            rows = jax.random.randint(batch_key, (512,), 0, len(ratings))
            chosen = jnp.stack([tables[0][pairs[rows, 0]], tables[1][pairs[rows, 1]]])
            mean, spread = chosen[..., :16], jax.nn.softplus(chosen[..., 16:])
            z = mean + 0.1 * spread * jax.random.normal(noise_key, mean.shape)
            divergence = (mean**2 + spread**2 - 2 * jnp.log(spread)).sum()
            return (((z[0] * z[1]).sum(1) - ratings[rows]) ** 2).sum() + 0.01 * divergence

        def step(tables: Tree, key: Array) -> Tree:
            value, grads = jax.value_and_grad(loss)(tables, key)
            return jax.tree.map(lambda t, g: t - 0.01 * g, tables, grads), value

        return lax.scan(step, tables, jax.random.split(jax.random.key(seed), 100))

    tables = normal(rng, 2000, 32, scale=0.2), normal(rng, 2000, 32, scale=0.2)
    return fit, (np.uint32(4), tables, integers(rng, 2000, 100_000, 2), normal(rng, 100_000))


@SUITE.add("aside", tol=1e-3)
def flocking(rng: Rng) -> Program:
    """Ten steps of 768 birds that align, gather and avoid each other on a torus."""

    def run(x: Array, v: Array) -> Tree:
        def step(_: Array, state: Tree) -> Tree:
            x, v = state
            offsets = jnp.sin(x[None] - x[:, None])
            square = (offsets**2).sum(-1, keepdims=True)
            near = jnp.exp(-4 * square)
            pull = (near * (v[None] + offsets * (0.5 - 0.02 / (square + 0.05)))).sum(1) / near.sum(1)
            v = 0.9 * v + 0.1 * pull
            return x + 0.05 * v, v

        return lax.fori_loop(0, 10, step, (x, v))

    return run, (normal(rng, 768, 2), normal(rng, 768, 2))


@SUITE.add("aside", tol=5e-4)
def graph_attention(rng: Rng) -> Program:
    """Loss and gradient of graph attention with 4 heads, on 5000 nodes and 50000 edges."""

    def loss(params: Tree, x: Array, senders: Array, receivers: Array, labels: Array) -> Array:
        h = (x @ params[0]).reshape(len(x), 4, 8)
        scores = jnp.tanh((h * params[1]).sum(-1)[senders] + (h * params[2]).sum(-1)[receivers])
        raised = jnp.exp(scores - lax.stop_gradient(jax.ops.segment_max(scores, receivers, len(x)))[receivers])
        shares = raised / jax.ops.segment_sum(raised, receivers, len(x))[receivers]
        return cross_entropy(jax.ops.segment_sum(shares[..., None] * h[senders], receivers, len(x)).mean(1), labels)

    params = weights(rng, 64, 32), normal(rng, 4, 8, scale=0.3), normal(rng, 4, 8, scale=0.3)
    graph = integers(rng, 5000, 50_000), integers(rng, 5000, 50_000)
    return jax.value_and_grad(loss), (params, normal(rng, 5000, 64), *graph, integers(rng, 8, 5000))


@SUITE.add("aside", tol=1e-7, x64=True)
def finite_elements(rng: Rng) -> Program:
    """30 Richardson steps with an unassembled matrix of 16384 four-node elements."""
    corners = (129 * np.arange(128)[:, None] + np.arange(128)).reshape(-1, 1)

    def solve(stiffness: Array, nodes: Array, load: Array) -> Tree:
        def step(_: Array, u: Array) -> Array:
            return u + 0.1 * (load - jnp.zeros_like(u).at[nodes].add(jnp.einsum("eij,ej->ei", stiffness, u[nodes])))

        return lax.fori_loop(0, 30, step, jnp.zeros_like(load))

    stiffness = rng.uniform(0.5, 1, (16_384, 1, 1)) * (1.1 * np.eye(4) - 0.25)
    return solve, (stiffness, (corners + np.array([0, 1, 129, 130])).astype(np.int32), rng.standard_normal(129**2))


@SUITE.add("aside", tol=1e-4)
def bilateral_filter(rng: Rng) -> Program:
    """A 5 x 5 bilateral filter on a 480 x 640 RGB image, and a morphological opening."""

    def process(image: Array, width: Array) -> Tree:
        p = jnp.pad(image, ((2, 2), (2, 2), (0, 0)), "symmetric")
        total, mass = jnp.zeros_like(image), jnp.zeros((480, 640, 1))
        for i, j in np.ndindex(5, 5):
            other = p[i : i + 480, j : j + 640]
            share = jnp.exp(-((other - image) ** 2).sum(-1, keepdims=True) / width - ((i - 2) ** 2 + (j - 2) ** 2) / 4)
            total, mass = total + share * other, mass + share
        eroded = lax.reduce_window(total / mass, jnp.inf, lax.min, (5, 5, 1), (1, 1, 1), "SAME")
        return lax.reduce_window(eroded, -jnp.inf, lax.max, (5, 5, 1), (1, 1, 1), "SAME")

    return process, (rng.uniform(0, 1, (480, 640, 3)).astype(np.float32), np.float32(0.2))


@SUITE.add("aside", tol=1e-4)
def ray_marching(rng: Rng) -> Program:
    """256 x 256 rays take 32 steps through a smooth union of 8 spheres."""

    def render(centres: Array, radii: Array) -> Array:
        def distance(p: Array) -> Array:
            return -jax.nn.logsumexp(-8 * (jnp.linalg.norm(p - centres, axis=1) - radii)) / 8

        def depth(u: Array, v: Array) -> Tree:
            ray = jnp.array([u, v, 1.5]) / jnp.sqrt(u * u + v * v + 2.25)
            eye = jnp.array([0.0, 0.0, -4.0])
            return lax.fori_loop(0, 32, lambda _, t: t + 0.1 * jnp.tanh(distance(eye + t * ray)), 1.0)

        side = jnp.linspace(-1, 1, 256)
        image: Array = jax.vmap(jax.vmap(depth, (0, None)), (None, 0))(side, side)
        return image

    return render, (normal(rng, 8, 3), rng.uniform(0.3, 0.8, 8).astype(np.float32))


@SUITE.add("aside", tol=5e-4)
def windowed_attention_grad(rng: Rng) -> Program:
    """The gradient of grouped-query attention with a sliding window, over 2048 tokens."""

    def loss(qkv: Tree) -> Array:
        return (jax.nn.dot_product_attention(*qkv, is_causal=True, local_window_size=(256, 0)) ** 2).mean()

    return jax.grad(loss), ((normal(rng, 1, 2048, 4, 32), normal(rng, 1, 2048, 2, 32), normal(rng, 1, 2048, 2, 32)),)


@SUITE.add("aside", tol=0.1)
def mixed_precision_train(rng: Rng) -> Program:
    """A training step of three gated layers of width 256 that compute in bf16, batch 256."""

    def loss(params: Tree, x: Array, labels: Array) -> Array:
        x = x.astype(jnp.bfloat16)
        for gate, up, down in jax.tree.map(lambda w: w.astype(jnp.bfloat16), params):
            y = x * lax.rsqrt((x.astype(jnp.float32) ** 2).mean(-1, keepdims=True)).astype(x.dtype)
            x = x + (jax.nn.silu(y @ gate) * (y @ up)) @ down
        return cross_entropy(x.astype(jnp.float32), labels)

    params = [(weights(rng, 256, 704), weights(rng, 256, 704), weights(rng, 704, 256)) for _ in range(3)]
    velocity = jax.tree.map(np.zeros_like, params)
    return momentum_step(loss), (params, velocity, normal(rng, 256, 256), integers(rng, 256, 256))


@SUITE.add("aside", tol=1e-8, x64=True)
def formula_population(rng: Rng) -> Program:
    """Errors and gradients of 50 random formulas on 256 points: about 5000 ops."""
    formulas = integers(rng, 4, 50, 10, 2).tolist()

    def errors(constants: Array, x: Array, y: Array) -> Array:
        total = jnp.zeros(())
        for steps, row in zip(formulas, constants, strict=True):
            value = x[0]
            for (kind, variable), c in zip(steps, row, strict=True):
                other = c * x[variable]
                choices = (jnp.add, jnp.multiply, lambda a, b: jnp.sin(a) - b, lambda a, b: a / (1 + b * b))
                value = choices[kind](value, other)
            total += jnp.mean((value - y) ** 2)
        return total

    data = rng.uniform(-1, 1, (50, 10)), rng.uniform(-1, 1, (4, 256)), rng.standard_normal(256)
    return jax.value_and_grad(errors), data


@SUITE.add("aside", tol=2e-4)
def nearest_neighbours(rng: Rng) -> Program:
    """Regression from the 8 nearest of 8000 points, for 512 queries in 32 dimensions."""

    def predict(points: Array, values: Array, queries: Array) -> Array:
        closeness, nearest = lax.top_k(2 * queries @ points.T - (points**2).sum(1), 8)
        return (jax.nn.softmax(closeness / 8)[..., None] * values[nearest]).sum(1)

    def on_grid(*shape: int) -> np.ndarray:
        # Such distances are exact in f32, so rounding cannot change which points are nearest.
        return np.asarray(np.round(64 * normal(rng, *shape)) / 64, np.float32)

    return predict, (on_grid(8000, 32), normal(rng, 8000, 4), on_grid(512, 32))
