import importlib.util
import os
import sys
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).resolve().parents[2]

sys.path.insert(0, str(ROOT / "bench"))

# Unless the package is installed, take the one that the target `python_package` stages, in child processes too.
STAGED = ROOT / "build" / "python"
if (package := importlib.util.find_spec("hotstart")) is None or Path(package.origin).is_relative_to(STAGED):
    os.environ["PYTHONPATH"] = str(STAGED)
    sys.path.insert(0, str(STAGED))

# XLA stays the default, as the reference; jax.devices("hotstart") is beside it.
jax.config.update("jax_platforms", "cpu")
for setting in ("THREADS", "SUBNORMALS", "ISA", "DISPATCH", "CALLS", "TRACE"):
    os.environ.pop(f"HOTSTART_{setting}", None)
for variable, folder in (("HOTSTART_CACHE_DIR", "hotstart"), ("POCL_CACHE_DIR", "pocl")):
    os.environ[variable] = str(ROOT / "build" / "cache" / folder)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def usual_precision():
    """Building a workload sets this for the whole process."""
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture
def device():
    """Our device, made the default for the test."""
    ours = jax.devices("hotstart")[0]
    with jax.default_device(ours):
        yield ours
