import os
import sys
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).resolve().parents[2]

sys.path.insert(0, str(ROOT / "bench"))
jax.config.update("jax_platforms", "cpu")
for setting in ("THREADS", "SUBNORMALS", "ISA", "DISPATCH", "CALLS", "TRACE"):
    os.environ.pop(f"HOTSTART_{setting}", None)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
