"""The benchmark's workloads agree with XLA:CPU, and their bits depend on no setting."""

import json
import shutil

import numpy as np
import pytest

from command import outputs
from export import export, stablehlo
from timing import check
from workloads import SUITE

VARIANTS = [
    "--dispatch standalone --threads 2 --isa avx2",
    "--dispatch standalone --threads 5",
    "--dispatch standalone --isa baseline",
    "--dispatch dynamic --calls indirect --threads 1",
    "--dispatch dynamic --calls direct --threads 5",
    "--dispatch dynamic --isa baseline",
    "--dispatch auto",
    "--dispatch auto --swap-after 20",
]


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "workload"
    shutil.rmtree(tmp_path / "workload")  # The workloads take hundreds of megabytes in all.


def bits(arrays):
    return [array.tobytes() for array in arrays]


@pytest.mark.filterwarnings("ignore:Some donated buffers")  # Only the lowering for "cpu" donates.
@pytest.mark.parametrize("name", [name for name, workload in SUITE.items() if workload.jit])
def test_workload(name, folder):
    workload = SUITE[name]
    export(workload, "hotstart", folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    program = folder / "program.mlir"

    def run(flags):
        return outputs(program, *(folder / name for name in manifest["input"]), *flags.split())

    # The lowering for "cpu" is another program to try.
    for text in dict.fromkeys([program.read_text(), stablehlo(workload, "cpu")]):
        program.write_text(text)
        reference = run("--dispatch standalone --threads 1")
        check(reference, [np.load(folder / name) for name in manifest["expected"]], workload.tol)
        assert not [flags for flags in VARIANTS if bits(run(flags)) != bits(reference)]
