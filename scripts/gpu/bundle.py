"""Packs all that check.py needs on a machine with a GPU. `make gpu-bundle` builds the parts and runs this."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import jax
import numpy as np

from export import stablehlo
from workloads import SUITE

ROOT = Path(__file__).resolve().parents[2]
MAX_BYTES = 50_000_000
# The command makes up the inputs of a workload that has more.
MAX_INPUT_BYTES = 200_000

BINARIES = ("bin/hotstart", "bin/hal_test", "bin/fuzz_test", "python/hotstart/libhotstart_pjrt.so")
SCRIPTS = ("check.py", "measure.py", "programs.py", "runner.py", "timings.py")
# Every system has these. Copies of ours would also stand before them for Python and for the vendor's libraries.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|z|zstd|bz2|crypto)\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def add_binary(source: Path, target: Path, libraries: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    output_of("strip", "-o", target, source)
    # A test's search path leads to the stand-in for the vendors' libraries, which must never pass for a card.
    with tempfile.NamedTemporaryFile("w", suffix=".cmake") as script:
        print('file(RPATH_REMOVE FILE "${binary}")', file=script, flush=True)
        output_of("cmake", f"-Dbinary={target}", "-P", script.name)
    for name, path in re.findall(r"(\S+) => (.+?)(?: \(0x|$)", output_of("ldd", target), re.MULTILINE):
        if path == "not found":
            sys.exit(f"{source} needs {name}, which is not on the system's search path")
        if not SYSTEM_LIBRARY.match(name):
            shutil.copy(path, libraries / name)


def add_workloads(folder: Path) -> None:
    """As StableHLO, for a machine without JAX."""
    jax.devices("hotstart")  # Gives JAX our lowering rules.
    for workload in SUITE.values():
        if not workload.jit:
            continue
        (folder / f"{workload.name}.mlir").write_text(stablehlo(workload, "hotstart"))
        inputs = [np.asarray(leaf, order="C") for leaf in jax.tree.leaves(workload.build()[1])]
        if sum(array.nbytes for array in inputs) <= MAX_INPUT_BYTES:
            np.savez(folder / f"{workload.name}.npz", *inputs)
    (folder / "names.json").write_text(json.dumps(list(SUITE)))


def gather(build: Path, folder: Path) -> None:
    for part in ("lib", "workloads"):
        (folder / part).mkdir(parents=True)
    shutil.copytree(ROOT / "python", folder / "python", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(build / "python/hotstart.dist-info", folder / "python/hotstart.dist-info")
    for name in BINARIES:
        add_binary(build / name, folder / name, folder / "lib")
    for script in [*(ROOT / "scripts/gpu" / name for name in SCRIPTS), ROOT / "bench/timing.py"]:
        shutil.copy(script, folder)
    shutil.copy(ROOT / "bench/workloads.py", folder)
    add_workloads(folder / "workloads")
    described = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True)
    (folder / "revision").write_text(described.stdout.strip() or "unknown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, which gets gpu-bundle.tar.xz")
    build = parser.parse_args().build
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        folder, packed = Path(scratch, "gpu-bundle"), Path(scratch, "gpu-bundle.tar.xz")
        gather(build, folder)
        with tarfile.open(packed, "w:xz", preset=3) as archive:
            archive.add(folder, folder.name)
        if (size := packed.stat().st_size) > MAX_BYTES:
            sys.exit(f"the bundle takes {size / 1e6:.1f} MB, and its limit is {MAX_BYTES / 1e6:.0f} MB")
        print(f"{packed.replace(build / packed.name)}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
