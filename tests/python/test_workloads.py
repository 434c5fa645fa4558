"""The benchmark's workloads agree with XLA:CPU, and their bits depend on no setting."""

import shutil
from pathlib import Path

import pytest

from against_xla import SUPPORTED, check, run_hotstart
from export import export, stablehlo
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
@pytest.mark.parametrize("name", SUPPORTED)
def test_workload(name, folder):
    workload = SUITE[name]
    export(workload, "hotstart", folder)
    program = Path(folder, "program.mlir")
    for text in dict.fromkeys([program.read_text(), stablehlo(workload, "cpu")]):
        program.write_text(text)
        reference = run_hotstart(folder, "--dispatch", "standalone", "--threads", "1")
        check(reference, folder, workload.tol)
        differing = [flags for flags in VARIANTS if bits(run_hotstart(folder, *flags.split())) != bits(reference)]
        assert not differing
