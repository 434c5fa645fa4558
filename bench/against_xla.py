#!/usr/bin/env python3
"""Times the hotstart command beside XLA:CPU, and checks Hotstart's outputs.

first   from the program to its first result. XLA starts from a module that JAX has
        lowered, with its backend warm; Hotstart starts from the file of text.
steady  the median call, after a warm-up of at least 1 s and 3 calls
ratio   XLA's time / Hotstart's, so above 1 Hotstart is faster

Hotstart's mode is auto, except in the columns that name another.

Each measurement gets a fresh process, and the two sides take turns to go first.
The command is $HOTSTART_BIN, or build/bin/hotstart. The exit status is 1 if a
workload fails or disagrees.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import jax
import numpy as np
from jax._src.interpreters import mlir

import workloads
from export import export
from workloads import SUITE, Tree, Workload, configure_jax

ROOT = Path(__file__).resolve().parent.parent
COMMAND = Path(os.environ.get("HOTSTART_BIN", ROOT / "build/bin/hotstart")).resolve()

WARMUP_SECONDS, WARMUP_CALLS = 1.0, 3
SAMPLE_SECONDS, SAMPLE_CALLS = 0.4, 5
TIMEOUT_SECONDS = 120
MODES = ("auto", "standalone", "dynamic")

# The workloads whose ops Hotstart runs.
SUPPORTED = [w.name for w in SUITE.values() if w.group in ("loops", "fusion")]
SUPPORTED += ["scatter_add", "embedding", "mlp_train", "gpt_prefill", "gpt_decode", "transformer_train"]


class WorkloadError(Exception):
    """A workload crashed, hung or gave a wrong answer."""


@dataclass(frozen=True)
class Measurement:
    first_seconds: float
    steady_seconds: float
    temporary_bytes: int


def exported(workload: Workload, platform: str, cache: Path) -> Path:
    """Returns a folder that `export` has filled, for this source of the workloads and this JAX."""
    version = zlib.crc32(Path(workloads.__file__).read_bytes() + jax.__version__.encode())
    folder = cache / f"{version:08x}" / platform / workload.name
    if not (folder / "manifest.json").exists():  # It is written last.
        export(workload, platform, folder)
    return folder


def files(folder: Path, kind: str) -> list[Path]:
    """The "input" or "expected" files of an exported workload, in order."""
    return [folder / name for name in json.loads((folder / "manifest.json").read_text())[kind]]


def output_of(command: Sequence[str | Path]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise WorkloadError(f"no result in {TIMEOUT_SECONDS} s") from None
    if done.returncode != 0:
        raise WorkloadError(f"exit status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def run_hotstart(folder: Path, *flags: str) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as out:
        output_of([COMMAND, "run", folder / "program.mlir", *files(folder, "input"), "--output", out, *flags])
        return [np.load(Path(out, f"output_{index}.npy")) for index in range(len(os.listdir(out)))]


def check(outputs: list[np.ndarray], folder: Path, tol: float) -> None:
    """Raises WorkloadError unless `outputs` are the expected ones, in the sense of `Workload.tol`."""
    expected = [np.load(file) for file in files(folder, "expected")]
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


def measure_xla_here(workload: Workload) -> Measurement:
    blocked: Callable[[Tree], Tree] = jax.block_until_ready

    def upload() -> Tree:
        return blocked(jax.device_put(jax.tree.map(np.array, host_args)))

    def repeat(seconds: float, calls: int) -> list[float]:
        args, samples = upload(), list[float]()
        deadline = perf_counter() + seconds
        while len(samples) < calls or perf_counter() < deadline:
            start = perf_counter()
            result = blocked(compiled(*args))
            samples.append(perf_counter() - start)
            if workload.donate:
                args = (result[0], *args[1:])
        return samples

    fn, host_args = workload.build()
    jax.jit(lambda x: x ^ 1)(np.arange(3, dtype=np.int32)).block_until_ready()  # Starts the backend.
    args = upload()
    lowered = workload.jitted(fn).lower(*args)
    start = perf_counter()
    compiled = lowered.compile()
    blocked(compiled(*args))
    first = perf_counter() - start
    repeat(WARMUP_SECONDS, WARMUP_CALLS)
    steady = median(repeat(SAMPLE_SECONDS, SAMPLE_CALLS))
    return Measurement(first, steady, compiled.memory_analysis().temp_size_in_bytes)


def measure_xla(workload: Workload) -> Measurement:
    return Measurement(**json.loads(output_of([sys.executable, __file__, "--xla-worker", workload.name])))


def measure_hotstart(folder: Path, mode: str) -> Measurement:
    flags = ["--dispatch", mode, "--json", "--warmup", str(WARMUP_SECONDS), "--duration", str(SAMPLE_SECONDS)]
    report = json.loads(output_of([COMMAND, "bench", folder / "program.mlir", *files(folder, "input"), *flags]))
    return Measurement(report["first_seconds"], report["steady_seconds"], report["temporary_bytes"])


def typical(rounds: list[Measurement]) -> Measurement:
    first, steady = median(m.first_seconds for m in rounds), median(m.steady_seconds for m in rounds)
    return Measurement(first, steady, rounds[0].temporary_bytes)


def compare(workload: Workload, folder: Path, rounds: int) -> dict[str, Measurement]:
    """Returns the medians of "xla" and of each mode."""
    for mode in MODES:
        check(run_hotstart(folder, "--dispatch", mode), folder, workload.tol)
    turns = [("xla", partial(measure_xla, workload))]
    turns += [(mode, partial(measure_hotstart, folder, mode)) for mode in MODES]
    samples = {side: list[Measurement]() for side, _ in turns}
    for _ in range(rounds):
        for side, measure in turns:
            samples[side].append(measure())
        turns.reverse()
    return {side: typical(measurements) for side, measurements in samples.items()}


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def ratios(sides: dict[str, Measurement]) -> list[float]:
    """That of the first result in auto, and those of each mode's steady state."""
    steady = [sides["xla"].steady_seconds / sides[mode].steady_seconds for mode in MODES]
    return [sides["xla"].first_seconds / sides["auto"].first_seconds, *steady]


def print_table(names: list[str], platform: str, cache: Path, rounds: int) -> bool:
    """Returns whether every workload passed."""
    heads = ["First, XLA (ms)", "Hotstart", "Ratio", "Steady, XLA (ms)", "Hotstart", "Ratio", "Standalone", "Dynamic"]
    heads += ["Temporaries, XLA (kB)", "Hotstart"]
    print_row("Workload", *heads)
    print_row("---", *["--:"] * len(heads))
    passed = []
    for name in names:
        try:
            sides = compare(SUITE[name], exported(SUITE[name], platform, cache), rounds)
        except WorkloadError as error:
            print_row(f"`{name}`", "failed", *[""] * (len(heads) - 1))
            print(f"{name}: {error}", file=sys.stderr)
            continue
        passed.append(ratios(sides))
        first, *steady = (f"{ratio:.2f}x" for ratio in passed[-1])
        both = sides["xla"], sides["auto"]
        print_row(
            f"`{name}`",
            *[f"{1e3 * side.first_seconds:.1f}" for side in both],
            first,
            *[f"{1e3 * side.steady_seconds:.3f}" for side in both],
            *steady,
            *[f"{side.temporary_bytes / 1e3:,.0f}" for side in both],
        )
    if passed:
        first, *steady = (f"{geometric_mean(column):.2f}x" for column in zip(*passed, strict=True))
        print_row(f"Geometric mean of {len(passed)}", "", "", first, "", "", *steady, "", "")
    return len(passed) == len(names)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[], metavar="GROUP_OR_NAME")
    parser.add_argument("--rounds", type=int, default=1, metavar="N", help="report medians over N rounds")
    parser.add_argument(
        "--lower-for", choices=["hotstart", "cpu"], default="hotstart", help="the lowering that Hotstart gets"
    )
    parser.add_argument("--cache", type=Path, default=ROOT / "build/workloads", metavar="DIR", help="keeps the exports")
    parser.add_argument("--xla-worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    configure_jax("jax_platforms", "cpu")
    configure_jax("jax_enable_compilation_cache", False)
    # JAX drops donation for a platform that it does not know, and only XLA would then update in place.
    mlir._platforms_with_donation.append("hotstart")

    if options.xla_worker:
        print(json.dumps(asdict(measure_xla_here(SUITE[options.xla_worker]))))
        return 0
    if unknown := set(options.only) - set(SUPPORTED) - {SUITE[name].group for name in SUPPORTED}:
        parser.error(f"no such group or supported workload: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not COMMAND.is_file():
        parser.error(f"{COMMAND} does not exist: build it, or set HOTSTART_BIN")
    names = [name for name in SUPPORTED if not options.only or {name, SUITE[name].group} & set(options.only)]
    return 0 if print_table(names, options.lower_for, options.cache, options.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
