"""The count of arithmetic behind the benchmarks' rooflines."""

import jax
import numpy as np
from jax import lax

from results.work import count_work
from workloads import Workload


def work_of(function, *args):
    return count_work(Workload(lambda rng: (function, args), "", 0))


def test_a_scan_counts_each_step():
    work = work_of(
        lambda x, w: lax.fori_loop(0, 7, lambda _, x: x @ w, x), np.ones((3, 5), "f4"), np.eye(5, dtype="f4")
    )
    assert work == {"ops": 7 * (2 * 3 * 5 * 5 + 1), "bytes": 4 * (15 + 25 + 15)}


def test_a_loop_counts_the_trips_that_its_data_take():
    def halve(x):
        return lax.while_loop(lambda x: x > 1, lambda x: x / 2, x)

    assert work_of(halve, np.float32(32))["ops"] == 5
    assert work_of(jax.vmap(halve), np.array([2, 1024, 8], "f4"))["ops"] == 3 * 10
