"""Ops in their general forms, exported from JAX and compared with NumPy.

Floats hold small integers, so every sum is exact in any order and every comparison is for equality.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from command import assert_same, outputs, save, write

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64(True):
        yield


def data(*shape, dtype="f4", low=-9, high=10, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape)).astype(dtype)


def agree(fn, args, want):
    lowered = jax.jit(fn, keep_unused=True).trace(*args).lower(lowering_platforms=("hotstart",))
    files = write(lowered.as_text()), *save(*args)
    for mode in ("standalone", "dynamic"):
        assert_same(outputs(*files, "--dispatch", mode), [np.asarray(leaf) for leaf in jax.tree.leaves(want)])


def agree_with_numpy(fn, *args):
    """`fn` takes the module to compute with, and then the arrays."""
    agree(lambda *arrays: fn(jnp, *arrays), args, fn(np, *args))


SHAPE_OPS = {
    "transpose": lambda xp, x: (x.transpose(2, 0, 1), x.transpose(1, 0, 2), x.T),
    "reshape of a transpose": lambda xp, x: x.transpose(1, 2, 0).reshape(10, -1).T.reshape(7, -1),
    "strided slices": lambda xp, x: (x[1::2, ::-1, 3:30:7], x[::-2, 4, ::-3]),
    "concatenate": lambda xp, x: [xp.concatenate([x, -x[:, :, ::-1], x * 2], axis) for axis in range(3)],
    "slice of a concatenation": lambda xp, x: xp.concatenate([x, x[..., :3] + 1], -1)[..., 30:37],
    "broadcast": lambda xp, x: x[:, None, :1, :] + x[None, :, :, :1],
    "roll and tile": lambda xp, x: (xp.roll(x, (2, -5), (0, 2)), xp.tile(x, (2, 1, 2)), xp.repeat(x, 3, 1)),
    "triangles": lambda xp, x: (xp.tril(x, 1), xp.triu(x, -2)),
    "edge pads": lambda xp, x: [xp.pad(x, ((1, 2), (0, 3), (5, 1)), mode) for mode in ("constant", "edge", "reflect")],
    "one value twice": lambda xp, x: (x, x, x + 1, x + 1, xp.ones(3, x.dtype)),
}


@pytest.mark.parametrize("dtype", ["f4", "i1"])
@pytest.mark.parametrize("name", SHAPE_OPS)
def test_shapes(name, dtype):
    agree_with_numpy(SHAPE_OPS[name], data(4, 5, 35, dtype=dtype))


@pytest.mark.parametrize("config", [[(1, 2, 0), (0, 0, 3)], [(-1, 2, 1), (3, -5, 2)], [(-2, -2, 0), (-18, 1, 0)]])
def test_pad(config):
    want = x = data(4, 19)
    for low, high, interior in config:
        spread = np.full((len(want) + (len(want) - 1) * interior + 40, want.shape[1]), 77, np.float32)
        spread[20 : -20 : interior + 1] = want
        want = spread[20 - low : high - 20].T
    agree(lambda x, value: lax.pad(x, value, config), (x, np.float32(77)), want)


@pytest.mark.parametrize("start", [(1, 3), (-5, 100), (100, -1)])
def test_dynamic_slices_clamp(start):
    def fn(x, patch, i, j):
        options = {"allow_negative_indices": False}
        return (
            lax.dynamic_slice(x, (i, j), patch.shape, **options),
            lax.dynamic_update_slice(x, patch, (i, j), **options),
            x,
        )

    x, patch = data(6, 40), data(2, 17)
    i, j = np.clip(start, 0, (4, 23))
    updated = x.copy()
    updated[i : i + 2, j : j + 17] = patch
    agree(fn, (x, patch, *np.int32(start)), (x[i : i + 2, j : j + 17], updated, x))


GATHERS = {
    "rows": lambda xp, x, i: x[i],
    "last axis": lambda xp, x, i: x[..., i],
    "pairs": lambda xp, x, i: x[i, i[::-1]],
    "pairs apart": lambda xp, x, i: x[i[:, :1], 1:6, i[:1]],
    "along an axis": lambda xp, x, i: xp.take_along_axis(x[:3, :, :5], i[:, None, :], 1),
    "of a gather": lambda xp, x, i: x[i.ravel()[i]].sum(1),
}


@pytest.mark.parametrize("index_type", ["i4", "i8", "u1"])
@pytest.mark.parametrize("name", GATHERS)
def test_gather(name, index_type):
    agree_with_numpy(GATHERS[name], data(7, 8, 19), data(3, 5, dtype=index_type, low=0, high=7))


def test_gather_out_of_range():
    x, i = data(5, 18), np.int32([0, 5, 4, 2**31 - 1, -(2**31)])
    want = x[np.clip(i, 0, 4)], np.where(((i >= 0) & (i < 5))[:, None], x[i % 5], np.float32(-1))
    agree(lambda x, i: (jnp.take(x, i, 0, mode="clip"), jnp.take(x, i, 0, mode="fill", fill_value=-1)), (x, i), want)


def test_batched_gather_of_windows():
    x, starts = data(6, 30), data(6, dtype="i4", low=0, high=30)
    want = np.stack([row[min(start, 21) :][:9] for row, start in zip(x, starts, strict=True)])
    agree(jax.vmap(lambda row, start: lax.dynamic_slice(row, (start,), (9,))), (x, starts), want)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("method", ["add", "max", "min"])
def test_scatter_with_repeats(method, dtype):
    x, i = data(6, 7, 19, dtype=dtype), data(40, dtype="i4", low=0, high=6)
    places = [lambda i: i, lambda i: (slice(None), i), lambda i: (i, slice(1, 4), i[::-1]), lambda i: (i, i, i)]
    updates = [data(*x[place(i)].shape, dtype=dtype) for place in places]
    want = [x.copy() for _ in places]
    for array, place, update in zip(want, places, updates, strict=True):
        {"add": np.add, "max": np.maximum, "min": np.minimum}[method].at(array, place(i), update)

    def fn(x, i, *updates):
        return [getattr(x.at[place(i)], method)(update) for place, update in zip(places, updates, strict=True)]

    agree(fn, (x, i, *updates), want)


def test_scatter_keeps_the_last_update_and_drops_those_outside():
    x, i, rows = data(5, 3), np.int32([4, 9, 1, 4, -70, 1, 0]), data(7, 3)
    want = x.copy()
    want[[4, 1, 0]] = rows[[3, 5, 6]]
    agree(lambda x, i, rows: (x.at[i].set(rows, mode="drop"), x), (x, i, rows), (want, x))


def test_batched_scatter():
    x, i, updates = data(4, 9), data(4, 20, dtype="i4", low=0, high=9), data(4, 20)
    want = x.copy()
    np.add.at(want, (np.arange(4)[:, None], i), updates)
    agree(jax.vmap(lambda row, i, update: row.at[i].add(update)), (x, i, updates), want)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("scale", [1, 9])
def test_dot_general(dtype, scale):
    forms = ["ik,kj->ij", "ki,jk->ji", "ik,k->i", "k,kj->j", "k,k->", "i,j->ij", "bik,bkj->bij", "ibk,jkb->bji"]
    forms += ["ikl,ljk->ij", "bilk,kj->bilj", "blik,lbjk->lbij", "bik,bk->bi", "bkj,bk->bj", "bk,bjk->bj"]
    extents = {"b": 3, "l": 2, "i": 2 * scale + 1, "j": 4 * scale, "k": 5 * scale}
    operands = [data(*map(extents.get, axes), dtype=dtype) for form in forms for axes in form.split("-")[0].split(",")]
    agree_with_numpy(lambda xp, *x: [xp.einsum(form, *x[2 * n : 2 * n + 2]) for n, form in enumerate(forms)], *operands)


def test_dot_into_a_wider_type():
    a, b = data(9, 70, dtype="i1", low=-128, high=128), data(70, 20, dtype="i1", low=-128, high=128)
    agree(lambda a, b: lax.dot(a, b, preferred_element_type=jnp.int32), (a, b), a.astype("i4") @ b.astype("i4"))


@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 3001, 3), (17, 1, 2050)])
@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_reduce(shape, axes):
    def fn(xp, x):
        return x.sum(axes), x.max(axes), (x > 8).any(axes), x - x.min(axes, keepdims=True)

    agree_with_numpy(fn, data(*shape))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_argmax_takes_the_first_and_prefers_nan(axis):
    x = data(37, 300)
    x[5, 200] = x[30, 7] = np.nan
    agree_with_numpy(lambda xp, x, i: (x.argmax(axis), i.argmin(axis), x.max(axis)), x, data(37, 300, dtype="i2"))


def test_variadic_reduce():
    def fn(x, y):
        return lax.reduce((x, y), (np.float64(0), np.uint8(0)), lambda a, b: (a[0] + b[0], a[1] ^ b[1]), (0, 2))

    x, y = data(5, 6, 70, dtype="f8"), data(5, 6, 70, dtype="u1")
    agree(fn, (x, y), (x.sum((0, 2)), np.bitwise_xor.reduce(y, (0, 2))))


@pytest.mark.parametrize("index", [-3, 0, 1, 2, 9])
def test_switch_and_cond(index):
    branches = [lambda x: x + 1, lambda x: x[::-1], lambda x: x]
    x = data(50)
    want = branches[np.clip(index, 0, 2)](x), x * 2 if index > 0 else -x
    agree(
        lambda i, x: (lax.switch(i, branches, x), lax.cond(i > 0, lambda: x * 2, lambda: -x)),
        (np.int32(index), x),
        want,
    )


@pytest.mark.parametrize("size", [3, 70_001])
@pytest.mark.parametrize("trips", [0, 1, 7])
def test_loop_state_that_swaps_and_shifts(size, trips):
    def step(xp, a, b, c):
        return b, a, xp.roll(c, 1) + a[::-1]

    want = state = tuple(data(size, seed=seed) for seed in range(3))
    for _ in range(trips):
        want = step(np, *want)
    agree(lambda n, *state: lax.fori_loop(0, n, lambda _, s: step(jnp, *s), state), (np.int32(trips), *state), want)


def test_nested_loops_with_a_branch():
    def collatz(_, start):
        def step(state):
            return lax.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

        return None, lax.while_loop(lambda state: state[0] != 1, step, (start, 0))[1]

    agree(
        lambda starts: lax.scan(collatz, None, starts)[1], (np.array([1, 2, 3, 27, 97]),), np.array([0, 1, 7, 111, 118])
    )


def test_reverse_scan():
    x = data(30, 5)
    want = x.sum(0), x[::-1].cumsum(0)[::-1]
    agree(lambda x: lax.scan(lambda total, row: (total + row,) * 2, x[0] * 0, x, reverse=True), (x,), want)


EMPTY = {
    "elementwise": lambda xp, e, x: (e + 1, e.T, e.reshape(3, 0, 7)),
    "reduce": lambda xp, e, x: (e.sum(0), e.sum(1), e.prod(), (e > 0).all(0)),
    "dot": lambda xp, e, x: (e.T @ e, e @ x.T),
    "concatenate and pad": lambda xp, e, x: (xp.concatenate([e, x, e]), xp.pad(e, 2, constant_values=3)),
    "gather": lambda xp, e, x: x[e.astype("i4")],
}


@pytest.mark.parametrize("name", EMPTY)
def test_empty(name):
    agree_with_numpy(EMPTY[name], data(0, 4), data(3, 4))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps(dtype):
    def fn(xp, a, b):
        divisor, count = xp.where((b == 0) | (~b == 0), a.dtype.type(3), b), b & (8 * a.dtype.itemsize - 1)
        arithmetic = a + b, a - b, a * b, -a, abs(a), xp.sign(a), a // divisor, a % divisor, xp.maximum(a, b)
        return *arithmetic, a & b, a | ~b, a ^ b, a << count, a >> count, a < b, a >= b, xp.bitwise_count(a)

    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.min + 1, 0, 1, 2, limits.max - 1, limits.max], dtype)
    values = np.concatenate([edges, ~edges, np.random.default_rng(0).integers(limits.min, limits.max, 9, dtype)])
    agree_with_numpy(fn, values[:, None], values[None, :])


@pytest.mark.parametrize("dtype", ["?", *INTEGERS, "f4", "f8"])
def test_convert(dtype):
    x = data(45, dtype=dtype, low=0 if dtype[0] == "f" else -100, high=100)
    agree_with_numpy(lambda xp, x: [x.astype(target) for target in ["?", *INTEGERS, "f4", "f8"]], x)


def test_bitcast_between_widths():
    agree_with_numpy(
        lambda xp, x: [x.view(target) for target in ("u1", "i2", "f4", "u8")],
        data(3, 6, dtype="i4", low=2**24, high=2**30),
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exact_float_ops(dtype):
    def fn(xp, a, b):
        return (
            a / b,
            xp.fmod(a, b),
            xp.sqrt(a),
            xp.floor(a),
            xp.ceil(a),
            xp.rint(a),
            xp.minimum(a, b),
            a != b,
            xp.isfinite(a),
        )

    values = np.array([0, 0.5, -0.5, 1.5, 2.5, -3.75, 1e9, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        agree_with_numpy(fn, *np.meshgrid(values, values))


def test_gradient_of_indexing_in_a_loop():
    table, ids, weights = data(50, 6), data(40, 3, dtype="i4", low=0, high=50), data(40, 3, 6)

    def total(table, ids, weights):
        def step(carry, row):
            at, w = row
            return carry + (table[at] * w).sum() + 2 * table[at[0]].sum() + 3 * table[at[1]].sum(), None

        return lax.scan(step, jnp.float32(0), (ids, weights))[0]

    want = np.zeros_like(table)
    for at, update in [(ids, weights), (ids[:, 0], 2), (ids[:, 1], 3)]:
        np.add.at(want, at, update)
    agree(jax.grad(total), (table, ids, weights), want)


def test_concatenation_of_very_many_pieces():
    agree_with_numpy(lambda xp, x: xp.concatenate([x[:, : 1 + i % 3] + i for i in range(130)], 1), data(5, 4))


@pytest.mark.parametrize("size", [1, 100])
def test_a_round_trip_through_f64_flushes_in_every_tier(size):
    agree(lambda x: x.astype("f8").astype("f4"), (np.full(size, 1e-40, "f4"),), np.zeros(size, "f4"))
