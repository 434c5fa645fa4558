#!/usr/bin/env python3
"""Times every workload on Hotstart and its peers, checks the outputs, and writes the page of results with its chart.

Hotstart and `bench` must be on PYTHONPATH. The figures are kept in BUILD/results.json, so `--only` replaces some and
keeps the rest. The exit status is 1 if Hotstart or XLA with its defaults fails on a workload, or if they disagree.
"""

from __future__ import annotations

import argparse
import json
import os
import pickle
import re
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from record import SIDES, SUITES, WORKLOADS, Record, sides_of
from timing import Measurement, WorkloadError, check, measure_here

TIMEOUT_SECONDS = {"iree": 30}
USUAL_TIMEOUT_SECONDS = 120
DOCS = Path(__file__).resolve().parents[2] / "docs"


def work_here(name: str, job: str) -> object:
    try:
        if job == "count":
            from work import count_work

            return count_work(WORKLOADS[name])
        if job == "iree":
            from iree_peer import measure_on_iree

            return measure_on_iree(WORKLOADS[name])
        return measure_here(WORKLOADS[name])
    except WorkloadError as error:
        return error


def python_of(build: Path, newest: bool) -> str:
    return str(build / "venv-newest/bin/python") if newest else sys.executable


def work_apart(build: Path, name: str, job: str) -> Any:
    """In a fresh process. The job is a side, or "count"."""
    side = SIDES.get(job, SIDES["hotstart"])
    command = [python_of(build, side.newest), __file__, str(build), "--worker", name, job]
    settings = {"JAX_PLATFORMS": side.platform, "JAX_ENABLE_COMPILATION_CACHE": "false", **side.environment}
    limit = TIMEOUT_SECONDS.get(job, USUAL_TIMEOUT_SECONDS)
    # A group of its own, so that IREE's compiler ends with it.
    with subprocess.Popen(
        command, env=os.environ | settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as worker:
        try:
            output, errors = worker.communicate(timeout=limit)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            os.killpg(worker.pid, signal.SIGKILL)
            if isinstance(stop, KeyboardInterrupt):
                raise
            raise WorkloadError(f"over {limit} s") from None
    if worker.returncode != 0:
        print(errors.decode(errors="replace")[-2000:], file=sys.stderr)
        raise WorkloadError("fails")
    result = pickle.loads(output)
    if isinstance(result, WorkloadError):
        raise result
    return result


def measure_sides(build: Path, name: str, sides: list[str], rounds: int) -> Record:
    samples = {side: list[Measurement]() for side in sides}
    failures: Record = {}
    for _ in range(rounds):
        for side in (side for side in sides if side not in failures):
            try:
                samples[side].append(work_apart(build, name, side))
            except WorkloadError as error:
                failures[side] = {"failure": str(error)}
    for side in (side for side in sides if not {side, "xla"} & set(failures)):
        reference = samples["xla_newest" if SIDES[side].newest and samples["xla_newest"] else "xla"]
        try:
            check(samples[side][-1].outputs, reference[-1].outputs, WORKLOADS[name].tol)
        except WorkloadError as error:
            print(f"{name} on {side}: {error}", file=sys.stderr)
            failures[side] = {"failure": "differs"}
    return {
        side: failures.get(side)
        or {
            "tracing": median(m.tracing_seconds for m in all_rounds),
            "first": median(m.first_seconds for m in all_rounds),
            "steady": median(m.steady_seconds for m in all_rounds),
            "fastest": min(m.fastest_seconds for m in all_rounds),
            "peak": median(m.peak_bytes for m in all_rounds),
        }
        for side, all_rounds in samples.items()
    }


def describe_machine(build: Path, earlier: Record | None) -> Record:
    """Each rate is the best seen, since a neighbour on the host may slow a whole measurement."""

    def output_of(*command: str) -> str:
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    machine: Record = json.loads(output_of(str(build / "bin/machine_bench")))
    if earlier:
        machine["f32_flops"] = max(machine["f32_flops"], earlier["f32_flops"])
        machine["bandwidths"] = list(map(max, machine["bandwidths"], earlier["bandwidths"]))
    cpu = Path("/proc/cpuinfo").read_text()
    return machine | {
        "cpu": re.findall(r"model name\s*: (.*)", cpu)[0],
        "isa": "AVX-512" if "avx512f" in cpu else "AVX2",
        "jax": version("jax"),
        "newest_jax": output_of(python_of(build, True), "-c", "import jax; print(jax.__version__)"),
        "iree": version("iree-base-compiler"),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--only", nargs="*", metavar="SUITE_GROUP_OR_NAME", help="with none, only writes the page")
    parser.add_argument("--rounds", type=int, default=1, choices=range(1, 100), metavar="N", help="take medians of N")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        pickle.dump(work_here(*options.worker), sys.stdout.buffer)
        return 0

    labels = {name: {label, w.group, name} for label, suite in SUITES.items() for name, w in suite.items()}
    if unknown := set(options.only or ()).difference(*labels.values()):
        parser.error(f"no such suite, group or workload: {', '.join(sorted(unknown))}")
    kept = options.build / "results.json"
    record: Record = {"work": {}, "times": {}}
    if options.only is not None and kept.exists():
        record = json.loads(kept.read_text())
    record["machine"] = describe_machine(options.build, record.get("machine"))
    for name in (name for name in labels if options.only is None or labels[name] & set(options.only)):
        if WORKLOADS[name].jit and name not in record["work"]:
            record["work"][name] = work_apart(options.build, name, "count")
        record["times"][name] = measure_sides(options.build, name, sides_of(name), options.rounds)
        print(name, json.dumps(record["times"][name]), flush=True)
        kept.write_text(json.dumps(record, indent=1))

    record["machine"] = describe_machine(options.build, record["machine"])
    kept.write_text(json.dumps(record, indent=1))
    if set(record["times"]) >= set(WORKLOADS):
        from chart import draw_chart
        from page import results_page

        (DOCS / "results.md").write_text(results_page(record))
        draw_chart(record, DOCS / "results.svg")
    required = [times[side] for times in record["times"].values() for side in ("xla", "hotstart")]
    return int(any("failure" in figures for figures in required))


if __name__ == "__main__":
    sys.exit(main())
