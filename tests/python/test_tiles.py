"""Programs so large that they run in tiles, and scatters that run in parts, through JAX and against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from backend import run


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def temporary_bytes(function, *arrays):
    arguments = jax.device_put(arrays, jax.devices("hotstart")[0])
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def assert_close(got, want):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=2e-5 * np.abs(b).max())


def attention(xp, q, k, v):
    scores = q @ k.swapaxes(1, 2) / 4
    scores = xp.where(xp.arange(q.shape[1])[:, None] >= xp.arange(k.shape[1]), scores, -1e9)
    weights = xp.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


# 1531 is prime, so the last tile overlaps the one before.
@pytest.mark.parametrize(
    ("heads", "queries", "keys"), [(1, 2048, 2048), (3, 1531, 1100), (64, 256, 256), (2, 40, 60000)]
)
def test_attention_does_not_store_its_scores(heads, queries, keys):
    arrays = normal(heads, queries, 8), normal(heads, keys, 8, seed=1), normal(heads, keys, 8, seed=2)

    def function(*arrays):
        return attention(jnp, *arrays)

    assert_close(run(function, *arrays), attention(np, *(a.astype(np.float64) for a in arrays)))
    assert temporary_bytes(function, *arrays) < 4 * heads * queries * keys


@pytest.mark.parametrize("batch", [20000, 20011])
def test_the_gradient_of_a_large_batch_counts_each_row_once(batch):
    x, w, v = normal(batch, 8), normal(8, 256) / 3, normal(256, 4) / 16
    got = run(jax.value_and_grad(lambda w, v, x: jnp.sum((jnp.tanh(x @ w) @ v) ** 2), (0, 1)), w, v, x)
    hidden = np.tanh(x.astype(np.float64) @ w)
    y = hidden @ v
    assert_close(got, (np.sum(y**2), (x.T @ ((2 * y @ v.T) * (1 - hidden**2)), hidden.T @ (2 * y))))


def test_a_chain_that_needs_a_sum_over_all_its_rows_is_right():
    def function(xp, x, w):
        hidden = x @ w
        return (hidden - hidden.mean(0)) / xp.abs(hidden).max(1, keepdims=True) @ w.T, hidden[::1000]

    x, w = normal(16384, 8), normal(8, 256)
    assert_close(run(lambda x, w: function(jnp, x, w), x, w), function(np, x.astype(np.float64), w))


def test_nearest_neighbours_by_a_product_of_integers():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-99, 99, (3001, 16), np.int32), rng.integers(-99, 99, (1500, 16), np.int32)
    np.testing.assert_array_equal(run(lambda a, b: (a @ b.T).argmax(1), a, b), (a @ b.T).argmax(1))


@pytest.mark.parametrize("shape", [(40000,), (40009,), (3, 17, 1000), (20011, 1)])
@pytest.mark.parametrize("row", [(), (3,), (40,)])
@pytest.mark.parametrize(("method", "ufunc"), [("add", np.add), ("max", np.maximum)])
def test_many_updates_of_a_small_table_all_arrive(shape, row, method, ufunc):
    rng = np.random.default_rng(0)
    table, updates = rng.integers(-99, 99, (50, *row)), rng.integers(-9999, 99, (*shape, *row))
    places = rng.integers(-50, 60, shape)
    got = run(lambda table, places, updates: getattr(table.at[places], method)(updates), table, places, updates)
    want = table.copy()
    ufunc.at(want, places[places < 50], updates[places < 50])
    np.testing.assert_array_equal(got, want)


def test_a_sum_in_parts_keeps_negative_zeros_that_no_update_touches():
    table, places = np.full(4, -0.0, np.float32), np.arange(50000) % 2
    got = run(lambda table, places: table.at[places].add(1.0), table, places)
    np.testing.assert_array_equal(got, [25000, 25000, 0, 0])
    assert np.signbit(got[2:]).all()


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_updates_outside_the_table_are_dropped(dtype):
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, -1, 0, 1, 126, 199, 200, 2**31, 2**32 + 1, limits.max]
    places = np.array([edge for edge in edges if limits.min <= edge <= limits.max], dtype)
    dims = jax.lax.ScatterDimensionNumbers((), (0,), (0,))

    def count(places):
        return jax.lax.scatter_add(jnp.zeros(200), places[:, None], jnp.ones(len(places)), dims, mode="drop")

    inside = [place for place in places.tolist() if 0 <= place < 200]
    np.testing.assert_array_equal(run(count, places), np.bincount(inside, minlength=200))


def random_chain(xp, seed, a, b):
    """Integers, so every order of a sum gives the same result. The values between the products take 8 MB or more."""
    rng = np.random.default_rng(seed)

    def ramp(count):
        return xp.arange(count, dtype=np.int32) % 7 - 3

    def sum_of(x, axis, **options):
        return x.sum(axis, dtype=np.int32, **options)

    def along(x, axis, line):
        return line.reshape([-1 if i == axis else 1 for i in range(x.ndim)])

    def regroup(x, axis):
        return x.reshape(*x.shape[:-2], x.shape[-1], x.shape[-2]) if axis else x.reshape(1, -1, x.shape[-1])

    steps = [
        lambda x, axis: x - x.max(axis, keepdims=True),
        lambda x, axis: x ^ sum_of(x, axis, keepdims=True),
        lambda x, axis: x * along(x, axis, ramp(x.shape[axis])),
        lambda x, axis: xp.where(along(x, axis, xp.arange(x.shape[axis])) > 3, x, 1),
        lambda x, axis: xp.flip(x, axis) + x,
        lambda x, axis: xp.swapaxes(x, axis, 2),
        lambda x, axis: xp.pad(x, [(int(i == axis), 0) for i in range(3)]),
        lambda x, axis: xp.concatenate([x, x.max(axis, keepdims=True)], axis),
        lambda x, axis: x[(slice(None),) * axis + (slice(x.shape[axis] // 9, None),)],
        lambda x, axis: xp.take(x, (ramp(x.shape[axis]) + 3) % x.shape[axis], axis),
        lambda x, axis: xp.cumsum(x, axis, dtype=np.int32),
        regroup,
    ]
    x, results = a @ b, []
    for _ in range(rng.integers(1, 5)):
        x = steps[rng.integers(len(steps))](x, int(rng.integers(3)))
        if rng.random() < 0.3:
            results.append(sum_of(x, tuple(rng.permutation(3)[: rng.integers(2, 4)].tolist())))
    x = xp.swapaxes(x, 2, int(np.argsort(x.shape)[rng.integers(1, 3)]))
    return [*results, x @ ramp(x.shape[2] * 5).reshape(-1, 5)]


@pytest.mark.parametrize("seed", range(36))
def test_random_chains(seed):
    rng = np.random.default_rng(seed)
    batch, rows, columns = [(1, 2400, 1024), (6, 701, 600), (40, 256, 250)][seed % 3]
    a, b = rng.integers(-9, 9, (batch, rows, 5), np.int32), rng.integers(-9, 9, (batch, 5, columns), np.int32)
    for got, want in zip(
        run(lambda a, b: random_chain(jnp, seed, a, b), a, b), random_chain(np, seed, a, b), strict=True
    ):
        np.testing.assert_array_equal(got, want)
