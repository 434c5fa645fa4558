"""Threads that compile, run, donate, drop and fail programs at random. Run it with JAX_PLATFORMS=hotstart.

It fails on a wrong result, on a thread that is stuck for a minute, and on memory that keeps growing. Results are whole
numbers, so NumPy's are exact.
"""

import argparse
import collections
import faulthandler
import logging
import os
import statistics
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

PATIENCE = 60
# A few, since JAX remembers for good each shape that one of its own functions has seen.
SIDES = [1, 3, 16, 17, 64, 100, 255, 300]
MAX_GROWTH = 1.05  # Of the median memory, from the second quarter of the run to the last.


def numbers(rng: Generator, *shape: int) -> np.ndarray[Any, Any]:
    return rng.integers(-3, 4, shape).astype(np.float32)


def expect(got: Any, want: Any) -> None:
    np.testing.assert_array_equal(np.asarray(got), want)


@jax.jit
def shared(x: jax.Array) -> jax.Array:
    return jnp.abs(x @ x.T).sum(1)


@jax.jit
def count_to(end: jax.Array) -> jax.Array:
    return jnp.asarray(jax.lax.while_loop(lambda s: s[0] < end, lambda s: (s[0] + 1, s[1] ^ s[0]), (0, 0))[1])


def compile_fresh(rng: Generator) -> None:
    """A program that was never seen, which is run until it may be hot, and then dropped."""
    x, scale = numbers(rng, *rng.choice(SIDES, 2)), float(rng.integers(1, 100))
    steps: list[Callable[[Any, Any], Any]] = [
        lambda _, x: x + scale,
        lambda _, x: x - x.max(0),
        lambda xp, x: xp.sort(x, axis=0),
        lambda xp, x: xp.cumsum(xp.sign(x), 1),
        lambda xp, x: xp.sign(x) @ xp.sign(x).T,
        lambda xp, x: xp.where(x > 0, x.sum(1, keepdims=True) % 5, x[::-1]),
    ]
    chosen = rng.integers(len(steps), size=3)

    def program(xp: Any, x: Any) -> Any:
        for index in chosen:
            x = steps[index](xp, x)
        return x

    jitted, want = jax.jit(lambda x: program(jnp, x)), program(np, x)
    for _ in range(rng.integers(1, 40)):
        expect(jitted(x), want)


def run_shared(rng: Generator) -> None:
    x, end = numbers(rng, int(rng.choice([4, 64, 400])), 128), int(rng.integers(1, 200_000))
    expect(shared(x), np.abs(x @ x.T).sum(1))
    expect(count_to(end), np.bitwise_xor.reduce(np.arange(end)))


def donate(rng: Generator) -> None:
    start, times = numbers(rng, int(2 * rng.choice(SIDES, 2).prod())), int(rng.integers(1, 50))
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    first = state = step(jax.device_put(start))
    for _ in range(times):
        state = step(state)
    assert first.is_deleted()
    expect(state, start + times + 1)


def drop(rng: Generator) -> None:
    """Results and their program go while the work is under way."""
    trips = int(rng.integers(100, 3000))
    slow = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] < trips, lambda x: x + 1, x))
    kept = slow(np.zeros(4096, np.float32))
    slow(kept - trips).delete()
    del slow
    expect(kept, np.full(4096, trips))


def fail(rng: Generator) -> None:
    """A failure reaches what depends on it, with its own message, and nothing else."""
    word, x = f"failure {rng.integers(1 << 30)}", numbers(rng, 100)

    def refuse(_: Any) -> Any:
        raise ValueError(word)

    def too_large(x: jax.Array) -> jax.Array:
        return jnp.broadcast_to(x[0], (1 << 20, 1 << 20)) + 1

    by_callback = rng.random() < 0.7
    failing = jax.jit((lambda x: jax.pure_callback(refuse, x, x) * 2) if by_callback else too_large)
    good = jax.device_put(x)
    try:
        np.asarray(failing(good)[0])
    except (RuntimeError, ValueError) as error:
        assert (word if by_callback else "out of memory") in str(error), error
    else:
        raise AssertionError("it did not fail")
    expect(good, x)


JOBS = [compile_fresh, run_shared, donate, drop, fail]


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def die(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
    faulthandler.dump_traceback()
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--threads", type=int, default=8)
    options = parser.parse_args()
    logging.getLogger("jax._src.callback").disabled = True
    start = time.monotonic()
    last_seen = [start] * options.threads
    counts = [collections.Counter[str]() for _ in last_seen]

    def work(index: int) -> None:
        rng = np.random.default_rng(index)
        while time.monotonic() < start + options.seconds:
            job = JOBS[rng.integers(len(JOBS))]
            try:
                job(rng)
            except Exception:
                die(traceback.format_exc())
            counts[index][job.__name__] += 1
            last_seen[index] = time.monotonic()

    threads = [threading.Thread(target=work, args=(index,)) for index in range(options.threads)]
    for thread in threads:
        thread.start()
    memory = []
    while alive := [index for index, thread in enumerate(threads) if thread.is_alive()]:
        faulthandler.dump_traceback_later(PATIENCE, exit=True)  # In case the GIL is never given back.
        if any(time.monotonic() > last_seen[index] + PATIENCE for index in alive):
            die("a thread is stuck")
        memory.append(megabytes())
        if len(memory) % 10 == 0:
            # They would take a quarter of an hour to fill, and hide a leak meanwhile.
            jax.clear_caches()  # type: ignore[no-untyped-call]
        time.sleep(options.seconds / 400)

    print(dict(sum(counts, collections.Counter[str]())))
    quarters = [statistics.median(part) for part in np.array_split(memory, 4)]
    print("median MB in each quarter:", *(f"{size:.0f}" for size in quarters))
    if quarters[3] > MAX_GROWTH * quarters[1]:
        sys.exit("memory keeps growing")


if __name__ == "__main__":
    main()
