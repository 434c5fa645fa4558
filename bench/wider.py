"""Programs of the kinds that JAX users report as slow on CPUs, in the form of `workloads.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import sparse

from workloads import Suite, cross_entropy, gpt, gpt_params, integers, normal, weights

if TYPE_CHECKING:
    from workloads import Program, Rng, Tree

SUITE = Suite()


def conv(x: Array, kernel: Array, stride: int = 1, dilation: int = 1, groups: int = 1) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride,) * 2, "SAME", None, (dilation,) * 2, layout, groups)


def skew(v: Array) -> Array:
    return jnp.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


# ---- sequences: long scans and their gradients ----


@SUITE.add("sequence", tol=5e-4)
def lstm_grad(rng: Rng) -> Program:
    """Loss and gradient of a 64-unit LSTM over 1000 steps, batch 16."""

    def loss(params: Tree, xs: Array) -> Array:
        def cell(state: Tree, x: Array) -> Tree:
            h, c = state
            i, f, g, o = jnp.split(jnp.concatenate([x, h], -1) @ params[0] + params[1], 4, -1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        hidden = lax.scan(cell, (jnp.zeros((16, 64)),) * 2, xs)[1]
        return jnp.mean((hidden[:-1] @ params[2] - xs[1:]) ** 2)

    params = weights(rng, 80, 256), normal(rng, 256, scale=0.1), weights(rng, 64, 16)
    return jax.value_and_grad(loss), (params, normal(rng, 1000, 16, 16))


@SUITE.add("sequence", tol=1e-8, x64=True)
def garch_grad(rng: Rng) -> Program:
    """Likelihood and gradient of an ARMA-GARCH model over 20000 returns."""

    def likelihood(theta: Array, returns: Array) -> Tree:
        def step(state: Tree, seen: Array) -> Tree:
            last, shock, variance = state
            variance = theta[0] + theta[1] * shock**2 + theta[2] * variance
            shock = seen - theta[3] * last - theta[4] * shock
            return (seen, shock, variance), jnp.log(variance) + shock**2 / variance

        return lax.scan(step, (0.0, 0.0, 1.0), returns)[1].sum()

    return jax.value_and_grad(likelihood), (np.array([0.1, 0.1, 0.8, 0.2, 0.1]), rng.standard_normal(20_000))


@SUITE.add("sequence", tol=2e-4)
def state_space(rng: Rng) -> Program:
    """A diagonal complex state-space layer over 4096 steps, by an associative scan."""

    def layer(u: Array, decay: Array, b: Array, c: Array) -> Array:
        def compose(x: Tree, y: Tree) -> Tree:
            return y[0] * x[0], y[0] * x[1] + y[1]

        driven = u @ b
        states = lax.associative_scan(compose, (jnp.broadcast_to(decay, driven.shape), driven))[1]
        return jax.nn.gelu((states @ c).real)

    def mixed(*shape: int) -> np.ndarray:
        return np.asarray(weights(rng, *shape) + 1j * weights(rng, *shape), np.complex64)

    decay = np.exp(-rng.uniform(0.02, 0.3, 64) + 1j * rng.uniform(0, 3, 64)).astype(np.complex64)
    return layer, (normal(rng, 4096, 64), decay, mixed(64, 64), mixed(64, 64))


@SUITE.add("sequence", tol=0.0)
def edit_distance(rng: Rng) -> Program:
    """Levenshtein distances of 32 pairs of 200 symbols, by two nested scans."""

    def distance(a: Array, b: Array) -> Array:
        def row(above: Array, symbol: Array) -> Tree:
            def cell(left: Array, x: Tree) -> Tree:
                diagonal, up, other = x
                best = jnp.minimum(diagonal + (symbol != other), jnp.minimum(left, up) + 1)
                return best, best

            rest = lax.scan(cell, above[0] + 1, (above[:-1], above[1:], b))[1]
            return jnp.concatenate([above[:1] + 1, rest]), None

        return lax.scan(row, jnp.arange(len(b) + 1), a)[0][-1]

    return jax.vmap(distance), (integers(rng, 4, 32, 200), integers(rng, 4, 32, 200))


# ---- simulators and solvers ----


@SUITE.add("simulate", tol=1e-3)
def robot_arms(rng: Rng) -> Program:
    """128 damped six-joint arms over 50 steps: 3 x 3 rotations, a mass matrix and its Cholesky solve."""

    def rollout(q: Array, axes: Array, links: Array) -> Tree:
        def step(state: Tree, _: None) -> Tree:
            q, speed = state
            frame, joint = jnp.eye(3), jnp.zeros(3)
            joints, turns, tips = [], [], []
            for angle, axis, link in zip(q, axes, links, strict=True):
                k = skew(axis)
                joints.append(joint)
                turns.append(frame @ axis)
                frame = frame @ (jnp.eye(3) + jnp.sin(angle) * k + (1 - jnp.cos(angle)) * k @ k)
                joint = joint + frame @ link
                tips.append(joint)
            levers = jnp.stack(tips)[:, None] - jnp.stack(joints)[None]
            jacobians = jnp.cross(jnp.stack(turns)[None], levers) * jnp.tri(6)[..., None]
            mass = jnp.einsum("lix,ljx->ij", jacobians, jacobians) + 0.1 * jnp.eye(6)
            force = -9.8 * jacobians[..., 2].sum(0) - 2 * speed
            speed = speed + 0.005 * jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(mass), force)
            return (q + 0.005 * speed, speed), joint

        return lax.scan(step, (q, jnp.zeros(6)), length=50)[1]

    axes = normal(rng, 6, 3)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return jax.vmap(rollout, (0, None, None)), (normal(rng, 128, 6), axes, normal(rng, 6, 3, scale=0.3))


@SUITE.add("simulate", tol=1e-7, x64=True)
def implicit_euler(rng: Rng) -> Program:
    """A Brusselator of 24 unknowns over 200 implicit steps, by Newton's method with dense Jacobians."""

    def solve(y0: Array, h: Array) -> Tree:
        def field(y: Array) -> Array:
            u, v = y.reshape(2, -1)
            spread = [jnp.roll(w, 1) + jnp.roll(w, -1) - 2 * w for w in (u, v)]
            return jnp.concatenate([1 + u * u * v - 4 * u + 5 * spread[0], 3 * u - u * u * v + 5 * spread[1]])

        def step(y: Array, _: None) -> Tree:
            def residual(z: Array) -> Array:
                return z - y - h * field(z)

            def newton(state: Tree) -> Tree:
                change = jnp.linalg.solve(jax.jacfwd(residual)(state[0]), residual(state[0]))
                return state[0] - change, jnp.abs(change).max()

            y_new = lax.while_loop(lambda s: s[1] > 1e-11, newton, (y, 1.0))[0]
            return y_new, y_new

        return lax.scan(step, y0, length=200)[1]

    return solve, (rng.uniform(1, 2, 24), np.float64(0.05))


@SUITE.add("simulate", tol=1e-4)
def lattice_boltzmann(rng: Rng) -> Program:
    """20 steps of a D2Q9 fluid on 256 x 128 cells, the nine directions last."""
    directions = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
    shares = (np.array([16, 4, 1]) / 36)[np.abs(directions).sum(1)].astype(np.float32)
    moves = directions.astype(np.float32)

    def flow(f: Array, rate: Array) -> Tree:
        def step(_: Array, f: Array) -> Array:
            density = f.sum(-1, keepdims=True)
            velocity = f @ moves / density
            along = velocity @ moves.T
            settled = shares * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(-1, keepdims=True))
            f = f + rate * (settled - f)
            return jnp.stack([jnp.roll(f[..., i], tuple(d), (0, 1)) for i, d in enumerate(directions)], -1)

        return lax.fori_loop(0, 20, step, f)

    return flow, (shares * (1 + normal(rng, 256, 128, 9, scale=0.02)), np.float32(1.2))


@SUITE.add("simulate", tol=2e-4)
def multigrid(rng: Rng) -> Program:
    """Four V-cycles for Poisson's equation on a 64 x 64 x 64 grid."""

    def around(u: Array) -> Array:
        p = jnp.pad(u, 1)
        mid = slice(1, -1)
        return (
            p[2:, mid, mid] + p[:-2, mid, mid] + p[mid, 2:, mid] + p[mid, :-2, mid] + p[mid, mid, 2:] + p[mid, mid, :-2]
        )

    def smooth(u: Array, f: Array) -> Array:
        for _ in range(2):
            u = 0.2 * u + 0.8 * (around(u) + f) / 6
        return u

    def cycle(u: Array, f: Array) -> Array:
        u = smooth(u, f)
        if (half := len(u) // 2) >= 4:
            coarse = (f + around(u) - 6 * u).reshape(half, 2, half, 2, half, 2).mean((1, 3, 5))
            u = u + cycle(jnp.zeros_like(coarse), 2 * coarse).repeat(2, 0).repeat(2, 1).repeat(2, 2)
        return smooth(u, f)

    return lambda f: lax.fori_loop(0, 4, lambda _, u: cycle(u, f), jnp.zeros_like(f)), (normal(rng, 64, 64, 64),)


@SUITE.add("simulate", tol=1e-4)
def quantum_circuit(rng: Rng) -> Program:
    """Three layers of one- and two-qubit gates on 16 qubits."""

    def run(state: Array, singles: Array, pairs: Array) -> Array:
        for layer in range(3):
            for q in range(16):
                state = jnp.moveaxis(jnp.tensordot(singles[layer, q], state, ((1,), (q,))), 0, q)
            for q in range(layer % 2, 15, 2):
                state = jnp.moveaxis(jnp.tensordot(pairs[layer], state, ((2, 3), (q, q + 1))), (0, 1), (q, q + 1))
        return jnp.abs(state.reshape(-1)) ** 2

    def unitary(*shape: int) -> np.ndarray:
        return np.asarray(np.linalg.qr(normal(rng, *shape) + 1j * normal(rng, *shape))[0], np.complex64)

    state = (normal(rng, *[2] * 16) + 0j).astype(np.complex64)
    return run, (state, unitary(3, 16, 2, 2), unitary(3, 4, 4).reshape(3, 2, 2, 2, 2))


@SUITE.add("simulate", tol=1e-9, x64=True)
def kepler(rng: Rng) -> Program:
    """Kepler's equation for 100000 orbits, each by its own Newton loop under `vmap`."""

    def anomaly(mean: Array, eccentricity: Array) -> Tree:
        def newton(state: Tree) -> Tree:
            e = state[0]
            change = (e - eccentricity * jnp.sin(e) - mean) / (1 - eccentricity * jnp.cos(e))
            return e - change, jnp.abs(change)

        return lax.while_loop(lambda s: s[1] > 1e-12, newton, (jnp.pi, 1.0))[0]

    return jax.vmap(anomaly), (rng.uniform(0, 2 * np.pi, 100_000), rng.uniform(0, 0.9, 100_000))


# ---- inference: samplers and variational methods ----


@SUITE.add("infer", tol=0.0)
def ising(rng: Rng) -> Program:
    """50 checkerboard Gibbs sweeps of a 128 x 128 Ising model."""

    def sample(seed: Array, spins: Array, odds: Array) -> Tree:
        colours = (jnp.arange(128)[:, None] + jnp.arange(128)) % 2

        def half_sweep(spins: Array, x: Tree) -> Tree:
            key, colour = x
            field = sum(jnp.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            drawn = jnp.where(jax.random.uniform(key, spins.shape) < odds[field // 2 + 2], 1, -1).astype(jnp.int8)
            spins = jnp.where(colours == colour, drawn, spins)
            return spins, spins.sum(dtype=jnp.int32)

        return lax.scan(half_sweep, spins, (jax.random.split(jax.random.key(seed), 100), jnp.arange(100) % 2))

    odds = (1 / (1 + np.exp(-0.88 * np.arange(-4, 5, 2)))).astype(np.float32)
    return sample, (np.uint32(3), (2 * integers(rng, 2, 128, 128) - 1).astype(np.int8), odds)


@SUITE.add("infer", tol=2e-3)
def subsampled_vi(rng: Rng) -> Program:
    """300 Adam steps of mean-field inference for a regression with 200 random effects, on batches of 256."""

    def fit(seed: Array, x: Array, groups: Array, y: Array) -> Tree:
        def loss(params: Array, key: Array) -> Array:
            batch_key, noise_key = jax.random.split(key)
            rows = jax.random.randint(batch_key, (256,), 0, len(x))
            z = params[0] + jnp.exp(params[1]) * jax.random.normal(noise_key, (220,))
            logits = x[rows] @ z[:20] + z[20:][groups[rows]]
            fitness = (y[rows] * logits - jax.nn.softplus(logits)).mean() * len(x)
            return 0.5 * z @ z - fitness - params[1].sum()

        def step(state: Tree, key: Array) -> Tree:
            params, m, v = state
            value, g = jax.value_and_grad(loss)(params, key)
            m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
            return (params - 0.01 * m / (jnp.sqrt(v) + 1), m, v), value

        zeros = jnp.zeros((2, 220))
        (params, _, _), losses = lax.scan(step, (zeros, zeros, zeros), jax.random.split(jax.random.key(seed), 300))
        return params, losses

    y = integers(rng, 2, 50_000).astype(np.float32)
    return fit, (np.uint32(5), normal(rng, 50_000, 20, scale=0.3), integers(rng, 200, 50_000), y)


@SUITE.add("infer", tol=1e-7, x64=True)
def particle_filter(rng: Rng) -> Program:
    """Stochastic volatility: 2048 particles with systematic resampling over 100 steps."""

    def run(seed: Array, observations: Array) -> Tree:
        def step(particles: Array, x: Tree) -> Tree:
            key, seen = x
            move_key, offset_key = jax.random.split(key)
            particles = 0.95 * particles + 0.3 * jax.random.normal(move_key, particles.shape)
            shares = jax.nn.softmax(-0.5 * (particles + seen**2 * jnp.exp(-particles)))
            points = (jnp.arange(2048) + jax.random.uniform(offset_key)) / 2048
            return particles[jnp.searchsorted(shares.cumsum(), points)], shares @ particles

        return lax.scan(step, jnp.zeros(2048), (jax.random.split(jax.random.key(seed), 100), observations))[1]

    return run, (np.uint32(9), rng.standard_normal(100))


@SUITE.add("infer", tol=2e-3)
def mixture_em(rng: Rng) -> Program:
    """Ten EM steps for 16 Gaussians with full covariances, on 10000 points in 8 dimensions."""

    def fit(x: Array, means: Array) -> Tree:
        def step(_: Array, state: Tree) -> Tree:
            priors, means, covariances = state
            log_density = jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0), 1)
            shares = jax.nn.softmax(log_density(x, means, covariances) + jnp.log(priors))
            totals = shares.sum(0)
            means = shares.T @ x / totals[:, None]
            offsets = x[:, None] - means
            covariances = jnp.einsum("nk,nki,nkj->kij", shares, offsets, offsets) / totals[:, None, None]
            return totals / len(x), means, covariances + 0.01 * jnp.eye(8)

        return lax.fori_loop(0, 10, step, (jnp.full(16, 1 / 16), means, jnp.tile(jnp.eye(8), (16, 1, 1))))

    centres = normal(rng, 16, 8, scale=2.0)
    return fit, (centres[integers(rng, 16, 10_000)] + normal(rng, 10_000, 8), centres)


@SUITE.add("infer", tol=2e-4)
def sinkhorn(rng: Rng) -> Program:
    """20 log-domain Sinkhorn iterations between two clouds of 768 points."""

    def potentials(x: Array, y: Array) -> Tree:
        cost = ((x[:, None] - y[None]) ** 2).sum(-1) / 0.5

        def step(_: Array, state: Tree) -> Tree:
            f = -jax.nn.logsumexp(state[1][None] - cost, 1)
            return f, -jax.nn.logsumexp(f[:, None] - cost, 0)

        return lax.fori_loop(0, 20, step, (jnp.zeros(768),) * 2)

    return potentials, (normal(rng, 768, 3), normal(rng, 768, 3))


# ---- irregular: particles, graphs, and sparse and ragged products ----


@SUITE.add("sparse", tol=1e-3)
def molecular_dynamics(rng: Rng) -> Program:
    """Ten steps of 4096 Morse atoms with 32 listed neighbours each, the forces from a gradient."""

    def run(x: Array, neighbours: Array) -> Tree:
        def energy(x: Array) -> Array:
            offsets = x[:, None] - x[neighbours]
            r = jnp.sqrt((offsets**2).sum(-1) + 1e-2)
            return ((1 - jnp.exp(1 - r)) ** 2).sum()

        def step(_: Array, state: Tree) -> Tree:
            v = state[1] - 0.005 * jax.grad(energy)(state[0])
            return state[0] + 0.005 * v, v

        return lax.fori_loop(0, 10, step, (x, jnp.zeros_like(x)))

    neighbours = (np.arange(4096, dtype=np.int32)[:, None] + 1 + integers(rng, 200, 4096, 32)) % 4096
    return run, (normal(rng, 4096, 3), neighbours)


@SUITE.add("sparse", tol=1e-7, x64=True)
def particle_in_cell(rng: Rng) -> Program:
    """Ten steps of a plasma of 100000 particles on 512 cells, the field by FFT."""

    def run(x: Array, v: Array) -> Tree:
        def step(_: Array, state: Tree) -> Tree:
            x, v = state
            cell = jnp.floor(x).astype(jnp.int32)
            part, following = x - cell, (cell + 1) % 512
            charge = jnp.zeros(512).at[cell].add(1 - part).at[following].add(part)
            waves = jnp.arange(257)
            field = jnp.fft.irfft(jnp.fft.rfft(charge) * jnp.where(waves > 0, -1j / jnp.maximum(waves, 1), 0))
            v = v + 0.001 * (field[cell] * (1 - part) + field[following] * part)
            return (x + 0.1 * v) % 512, v

        return lax.fori_loop(0, 10, step, (x, v))

    return run, (rng.uniform(0, 512, 100_000), rng.standard_normal(100_000))


@SUITE.add("sparse", tol=5e-4)
def message_passing(rng: Rng) -> Program:
    """Loss and gradient of a three-layer graph network on 4000 nodes and 32000 edges."""

    def loss(params: Tree, x: Array, senders: Array, receivers: Array, labels: Array) -> Array:
        for message, update in params:
            sent = jax.nn.silu(jnp.concatenate([x[senders], x[receivers]], -1) @ message)
            x = jnp.tanh(jnp.concatenate([x, jax.ops.segment_sum(sent, receivers, len(x)) / 8], -1) @ update)
        return cross_entropy(x, labels)

    params = [(weights(rng, 64, 32), weights(rng, 64, 32)) for _ in range(3)]
    graph = integers(rng, 4000, 32_000), integers(rng, 4000, 32_000)
    return jax.value_and_grad(loss), (params, normal(rng, 4000, 32), *graph, integers(rng, 32, 4000))


@SUITE.add("sparse", tol=1e-4)
def pagerank(rng: Rng) -> Program:
    """20 power iterations on a sparse matrix of 50000 rows and 400000 entries."""

    def rank(values: Array, places: Array) -> Tree:
        matrix = sparse.BCOO((values, places), shape=(50_000, 50_000))
        return lax.fori_loop(0, 20, lambda _, r: 0.15 + 0.85 * (matrix @ r), jnp.ones(50_000))

    places = np.stack([np.sort(integers(rng, 50_000, 400_000)), integers(rng, 50_000, 400_000)], 1)
    return rank, (rng.uniform(0, 0.25, 400_000).astype(np.float32), places)


@SUITE.add("sparse", tol=2e-4)
def experts(rng: Rng) -> Program:
    """A mixture of 8 experts on 1024 routed tokens, by ragged products."""

    def layer(x: Array, routes: Array, up: Array, down: Array) -> Array:
        order, sizes = jnp.argsort(routes), jnp.bincount(routes, length=8)
        y = lax.ragged_dot(jax.nn.gelu(lax.ragged_dot(x[order], up, sizes)), down, sizes)
        return x.at[order].add(y)

    return layer, (normal(rng, 1024, 128), integers(rng, 8, 1024), weights(rng, 8, 128, 512), weights(rng, 8, 512, 128))


@SUITE.add("sparse", tol=1e-9, x64=True)
def k_means(rng: Rng) -> Program:
    """Ten Lloyd steps for 32 centres on 20000 points in 16 dimensions."""

    def fit(x: Array, centres: Array) -> Tree:
        def step(_: Array, centres: Array) -> Array:
            nearest = ((x[:, None] - centres[None]) ** 2).sum(-1).argmin(1)
            return jax.ops.segment_sum(x, nearest, 32) / jnp.maximum(jnp.bincount(nearest, length=32), 1)[:, None]

        return lax.fori_loop(0, 10, step, centres)

    x = rng.standard_normal((20_000, 16))
    return fit, (x, x[:32])


# ---- images and signals ----


@SUITE.add("filters", tol=1e-4)
def photo_filters(rng: Rng) -> Program:
    """A 720 x 1280 RGB image of bytes: mirror, blur, sharpen, Sobel edges and a resize."""

    def process(image: Array, taps: Array) -> Tree:
        x = image[:, ::-1].astype(jnp.float32)[None] / 255
        across = jnp.tile(taps[None, :, None, None], (1, 1, 1, 3))
        blurred = conv(conv(x, across, groups=3), across.swapaxes(0, 1), groups=3)
        sharp = jnp.clip(2 * x - blurred, 0, 1)[0]
        grey = jnp.pad(sharp @ jnp.array([0.299, 0.587, 0.114]), 1, "edge")
        rows, columns = grey[:-2] + 2 * grey[1:-1] + grey[2:], grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:]
        edges = jnp.hypot(rows[:, 2:] - rows[:, :-2], columns[2:] - columns[:-2])
        return edges, jax.image.resize(sharp, (180, 320, 3), "linear")

    taps = np.exp(-0.2 * np.arange(-3, 4, dtype=np.float32) ** 2)
    return process, (rng.integers(256, size=(720, 1280, 3), dtype=np.uint8), taps / taps.sum())


@SUITE.add("filters", tol=2e-4)
def warp_and_median(rng: Rng) -> Program:
    """Rotates a 768 x 768 image with bilinear sampling, then takes 3 x 3 medians."""

    def process(image: Array, turn: Array) -> Array:
        grid = jnp.stack(jnp.meshgrid(jnp.arange(768.0), jnp.arange(768.0), indexing="ij")) - 384
        places = jnp.tensordot(turn, grid, 1) + 384
        p = jnp.pad(jax.scipy.ndimage.map_coordinates(image, list(places), order=1, mode="nearest"), 1, "reflect")
        return jnp.median(jnp.stack([p[i : i + 768, j : j + 768] for i in range(3) for j in range(3)], -1), -1)

    return process, (normal(rng, 768, 768), np.array([[0.875, -0.484375], [0.484375, 0.875]], np.float32))


@SUITE.add("filters", tol=2e-4)
def audio_features(rng: Rng) -> Program:
    """Eight clips of 32000 samples through a biquad filter and a log-mel spectrogram."""

    def features(clips: Array, biquad: Array, mel: Array) -> Array:
        def filtered(state: Tree, x: Array) -> Tree:
            y = biquad[0] * x + state[0]
            return (biquad[1] * x - biquad[3] * y + state[1], biquad[2] * x - biquad[4] * y), y

        clean = lax.scan(filtered, (jnp.zeros(8),) * 2, clips.T)[1].T
        frames = clean[:, 160 * jnp.arange(198)[:, None] + jnp.arange(400)] * jnp.hanning(400)
        return jnp.log(jnp.abs(jnp.fft.rfft(frames, 512)) ** 2 @ mel + 1e-3)

    biquad = np.array([0.6, 0.2, 0.1, -0.4, 0.2], np.float32)
    return features, (normal(rng, 8, 32_000), biquad, rng.uniform(0, 1, (257, 80)).astype(np.float32) ** 8)


# ---- networks ----


@SUITE.add("networks", tol=2e-4)
def long_attention(rng: Rng) -> Program:
    """Causal attention over 4096 tokens, with 4 heads of 64."""
    shape = (1, 4096, 4, 64)
    return lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True), tuple(normal(rng, *shape) for _ in "qkv")


@SUITE.add("networks", tol=0.1)
def bf16_gpt(rng: Rng) -> Program:
    """A 3-layer GPT of width 384, all in bf16, reads 128 tokens."""
    params = jax.tree.map(lambda w: w.astype(jnp.bfloat16), gpt_params(rng, 3, 384, 4096, 128))
    return lambda *args: gpt(*args)[0].astype(jnp.float32), (params, integers(rng, 4096, 1, 128))


@SUITE.add("networks", tol=1e-4)
def int8_layers(rng: Rng) -> Program:
    """Four quantized dense layers of width 768 on 64 rows: bytes in, 32-bit sums, bytes out."""

    def run(x: Array, layers: Tree) -> Array:
        for w in layers:
            x = jnp.clip(jnp.dot(x, w, preferred_element_type=jnp.int32) >> 11, -128, 127).astype(jnp.int8)
        return x

    def tensor(*shape: int) -> np.ndarray:
        return rng.integers(-128, 128, shape, np.int8)

    return run, (tensor(64, 768), [tensor(768, 768) for _ in range(4)])


@SUITE.add("networks", tol=2e-3)
def residual_grad(rng: Rng) -> Program:
    """Loss and gradient of two residual blocks with batch norm, depthwise and dilated convolutions."""

    def batch_norm(x: Array) -> Array:
        return (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5)

    def loss(params: Tree, x: Array, labels: Array) -> Array:
        for dilated, widen, depthwise, narrow in params:
            y = jax.nn.silu(batch_norm(conv(x, dilated, dilation=2)))
            y = jax.nn.silu(batch_norm(conv(y, widen)))
            x = x + conv(jax.nn.silu(batch_norm(conv(y, depthwise, groups=96))), narrow)
        return cross_entropy(x.mean((1, 2)), labels)

    shapes = [(3, 3, 32, 32), (1, 1, 32, 96), (5, 5, 1, 96), (1, 1, 96, 32)]
    params = [[weights(rng, *shape) for shape in shapes] for _ in range(2)]
    return jax.value_and_grad(loss), (params, normal(rng, 8, 28, 28, 32), integers(rng, 32, 8))


@SUITE.add("networks", tol=1e-3)
def physics_informed(rng: Rng) -> Program:
    """The gradient of a loss on a network's own Hessian, at 1024 points."""

    def network(params: Tree, x: Array) -> Array:
        for w, b in params[:-1]:
            x = jnp.tanh(x @ w + b)
        value: Array = (x @ params[-1][0])[0]
        return value

    def loss(params: Tree, points: Array) -> Array:
        hessians = jax.vmap(jax.hessian(network, 1), (None, 0))(params, points)
        return jnp.mean((jnp.trace(hessians, axis1=1, axis2=2) - jnp.sin(points).prod(1)) ** 2)

    params = [(weights(rng, m, n), normal(rng, n, scale=0.3)) for m, n in [(2, 48), (48, 48), (48, 48), (48, 1)]]
    return jax.value_and_grad(loss), (params, normal(rng, 1024, 2))


# ---- large programs ----


@SUITE.add("large", tol=1e-8, x64=True)
def reaction_network(rng: Rng) -> Program:
    """A generated model of 120 species and 700 reactions, about 10000 ops, for 64 reactors and 20 steps."""
    reactions = integers(rng, 120, 700, 3).tolist()

    def run(amounts: Array, constants: Array, heat: Array) -> Tree:
        def step(_: Array, amounts: Array) -> Array:
            species = list(amounts)
            change = [jnp.zeros_like(heat)] * len(species)
            for (a, b, made), constant in zip(reactions, constants, strict=True):
                rate = species[a] * species[b] * jnp.exp(-constant / heat)
                change[a] -= rate
                change[b] -= rate
                change[made] += 2 * rate
            return amounts + 0.002 * jnp.stack(change)

        return lax.fori_loop(0, 20, step, amounts)

    return run, (rng.uniform(0, 1, (120, 64)), rng.uniform(0, 2, 700), rng.uniform(1, 2, 64))


@SUITE.add("large", tol=1e-3)
def unrolled_flow(rng: Rng) -> Program:
    """The gradient of 200 coupling layers written as a Python loop: about 20000 ops."""

    def loss(params: Tree, x: Array) -> Array:
        a, b = x[:, :4], x[:, 4:]
        log_volume = jnp.zeros(len(x))
        for first, bias, second in params:
            shift, scale = jnp.split(0.1 * jnp.tanh(jax.nn.gelu(a @ first + bias) @ second), 2, 1)
            a, b = b * jnp.exp(scale) + shift, a
            log_volume += scale.sum(1)
        return jnp.mean(0.5 * (a * a + b * b).sum(1) - log_volume)

    params = [(weights(rng, 4, 16), normal(rng, 16), weights(rng, 16, 8)) for _ in range(200)]
    return jax.value_and_grad(loss), (params, normal(rng, 32, 8))
