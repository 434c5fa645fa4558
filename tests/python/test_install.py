"""What `cmake --install` gives, and what the shared libraries show to a process."""

import re
import subprocess
import sys

import pytest

from command import COMMAND, ROOT

BUILD = COMMAND.parents[1]
LIBRARY = BUILD / "lib/libhotstart.so"


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def exports(library):
    return {line.split(" ", 2)[2] for line in output_of("nm", "-DC", "--defined-only", library).splitlines()}


def bare_name(symbol):
    while (shorter := re.sub(r"<[^<>]*>|\[abi:cxx11\]", "", symbol)) != symbol:
        symbol = shorter
    return symbol.split("(")[0].split("::")[-1]


def test_a_project_outside_finds_the_package_after_it_has_moved(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    output_of(
        "cmake",
        "-S",
        ROOT / "examples",
        "-B",
        "out",
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_CXX_COMPILER=g++",
    )
    output_of("cmake", "--build", "out", "--target", "example_classify")
    assert re.search(r"accuracy 0\.9[5-9]", output_of("out/example_classify", ROOT / "examples/spirals"))
    assert output_of(prefix / "bin/hotstart", "--version").startswith("hotstart 0.")


def test_the_library_exports_the_public_api_and_no_more():
    text = re.sub(r"//.*", "", "".join(path.read_text() for path in (ROOT / "include/hotstart").glob("*.h")))
    # Those that end in a semicolon have their body in the library.
    declaration = r"^ {0,2}(?:[\w:<>,&*\[\]]+ )+(\w+)\((?:[^;()]|\([^;()]*\))*\)(?: const)?;"
    declared = set(re.findall(declaration, text, re.M))
    functions = {bare_name(name) for name in exports(LIBRARY)}
    assert {"copy_in", "load_compiled", "version", "bind_columns"} <= declared
    assert functions - {"size_of"} == declared | {"XLA_FFI_GetApi"}  # That one is inline.


def test_the_plugin_exports_only_c_functions_of_its_own():
    from hotstart import _plugin

    assert {name for name in exports(_plugin.path()) if not name.startswith("hotstart_")} == {"GetPjrtApi"}


@pytest.mark.parametrize("ours_first", [True, False])
def test_the_libraries_load_beside_the_llvms_of_jaxlib_and_pocl(ours_first):
    from hotstart import _plugin

    ours, theirs = [str(LIBRARY), str(_plugin.path())], ["libpocl.so.2"]
    names = ours + theirs if ours_first else theirs + ours
    load = f"import ctypes; [ctypes.CDLL(name, ctypes.RTLD_GLOBAL) for name in {names}]"
    compute = """
for platform in ("hotstart", "cpu", "hotstart_opencl")[::STEP]:
    print(jax.jit(lambda x: (x * x).sum())(jax.device_put(np.arange(4.0), jax.devices(platform)[0])))
"""
    source = "\n".join([load, "import jax, numpy as np"][:: 1 if ours_first else -1]) + compute
    source = source.replace("STEP", "1" if ours_first else "-1")
    command = ["env", "JAX_PLATFORMS=hotstart,cpu,hotstart_opencl", "HOTSTART_DISPATCH=standalone", sys.executable]
    assert output_of(*command, "-c", source) == "14.0\n" * 3
