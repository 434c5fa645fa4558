"""Times one workload in this process, and checks outputs against each other."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter

import jax
import numpy as np

from workloads import Tree, Workload

WARMUP_SECONDS, WARMUP_CALLS = 1.0, 3
SAMPLE_SECONDS, SAMPLE_CALLS = 0.4, 5


class WorkloadError(Exception):
    """A workload crashed, hung or gave a wrong answer."""


@dataclass(frozen=True)
class Measurement:
    tracing_seconds: float  # With lowering. Part of `first_seconds` instead, for a workload that is many programs.
    first_seconds: float
    steady_seconds: float  # The median call.
    fastest_seconds: float
    peak_bytes: int  # Of the whole process.
    outputs: list[np.ndarray]  # Of the first call, and of one after the warm-up.


def check(outputs: list[np.ndarray], expected: list[np.ndarray], tol: float) -> None:
    """Raises WorkloadError unless they agree in the sense of `Workload.tol`."""
    if [(a.shape, a.dtype) for a in outputs] != [(a.shape, a.dtype) for a in expected]:
        raise WorkloadError("the outputs differ in number, shape or type")
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if np.issubdtype(want.dtype, np.inexact):
            size = np.abs(want).astype(np.float64)
            close = np.abs(got - want) <= tol * (size + np.sqrt(np.mean(size**2)))  # False for NaN.
        else:
            close = got == want
        if not np.all(close):
            raise WorkloadError(f"output {index}: {np.sum(~close)} of {want.size} values differ")


def fetch(result: Tree) -> list[np.ndarray]:
    return [np.array(leaf) for leaf in jax.tree.leaves(result)]


def peak_resident_bytes() -> int:
    # getrusage would count what the parent held when it started this process.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def steady_seconds(call: Callable[[], object]) -> tuple[float, float]:
    """Of the median call after the warm-up, and of the fastest of all."""

    def repeat(seconds: float, calls: int) -> list[float]:
        samples, deadline = list[float](), perf_counter() + seconds
        while len(samples) < calls or perf_counter() < deadline:
            start = perf_counter()
            call()
            samples.append(perf_counter() - start)
        return samples

    warming, warm = repeat(WARMUP_SECONDS, WARMUP_CALLS), repeat(SAMPLE_SECONDS, SAMPLE_CALLS)
    return median(warm), min(warming + warm)


def measure_here(workload: Workload) -> Measurement:
    """On JAX's default backend."""
    blocked: Callable[[Tree], Tree] = jax.block_until_ready

    def upload() -> Tree:
        return list(blocked(jax.device_put(jax.tree.map(np.array, host_args))))

    def call() -> Tree:
        result = blocked(fn(*args))
        if workload.donate:
            args[0] = result[0]
        return result

    fn, host_args = workload.build()
    jax.jit(lambda x: x ^ 1)(np.arange(3, dtype=np.int32)).block_until_ready()  # Starts the backend.
    args = upload()
    start = perf_counter()
    lowered = workload.jitted(fn).lower(*args) if workload.jit else None
    traced = perf_counter()
    if lowered is not None:
        fn = lowered.compile()
    result = call()
    first = perf_counter() - traced
    outputs = fetch(result)
    del result
    steady = steady_seconds(call)
    if workload.donate:
        args = upload()
    outputs += fetch(call())
    return Measurement(traced - start, first, *steady, peak_resident_bytes(), outputs)
