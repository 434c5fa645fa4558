"""Runs the fenced examples of README.md and docs/, and checks their links and `make` targets.

A page's examples run from top to bottom, in one folder that has a copy of examples/:

- A block whose first line is a comment with only a file's name is saved as that file.
- The `python` blocks are one script, and the `cpp` blocks one `main`. Each runs where its first block stands.
- A `sh` block is a script. So are the `$` lines of a `console` block, whose other lines are what it must print.
- A `text` block is no example.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from scipy.special import softmax

import column_tables
import handlers
import vortex_tables
from command import COMMAND, ROOT, write
from handler_library import COMPILER

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
LIBRARIES = COMMAND.parents[1] / "lib"
FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)

# Each pattern leaves out the commands that it matches, or whole blocks of other languages. C++ is still compiled.
NOT_RUN = {
    r"^make ": "it builds, or takes minutes; only its target is checked",
    r"^scripts/install-deps|^python3 -m venv|^pip install": "it installs packages",
    r"^find_package\(hotstart": "test_install.py builds such a project",
    r"examples/sharded_transformer\.py": "test_pjrt_sharding.py runs it",
    r"--device cuda|=hotstart_cuda|^scripts/gpu-check": "it needs a GPU",
    r"\.processes = 3": "it needs several machines",
    r"build/gpt2": "it needs a download; test_gpt2.py runs a small model",
    r"--versus": "it is a measurement, which fails on a busy machine",
}


class Block(NamedTuple):
    language: str
    text: str

    def parts(self):
        """Its commands, or else all of it."""
        if self.language not in ("sh", "console"):
            return [] if self.language == "text" else [self.text]
        return re.findall(r"^\$ (.+)" if self.language == "console" else r"(?:.*\\\n)*.+", self.text, re.MULTILINE)

    def parts_to_run(self):
        return [part for part in self.parts() if not any(re.search(pattern, part) for pattern in NOT_RUN)]

    def file_name(self):
        name = re.match(r"(?://|#) (\w+\.\w+)\n", self.text)
        return name and name[1]


def text_of(page):
    return (ROOT / page).read_text()


def blocks_of(page):
    return [
        Block(language, re.sub(f"(?m)^{indent}", "", text)) for indent, language, text in FENCE.findall(text_of(page))
    ]


def output_of(*command, status=0):
    path = os.pathsep.join([str(COMMAND.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "JAX_PLATFORMS": "hotstart"}
    done = subprocess.run(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120, check=False
    )
    assert done.returncode == status, f"{command[-1]}\n{done.stdout}"
    return done.stdout


def run_shell(block):
    shown = re.sub(r"(?m)^\$ .*\n", "", block.text) if block.language == "console" else ""
    printed = output_of("bash", "-euc", "\n".join(block.parts_to_run()), status=int("error:" in shown))
    if shown:
        assert printed == shown


def run_python(blocks, checks):
    source = "".join(part for block in blocks for part in block.parts_to_run())
    output_of(sys.executable, write(source + checks, "page.py"))


def run_cpp(blocks, checks):
    headers = ["cassert", "iostream", *(f"hotstart/{path.name}" for path in ROOT.glob("include/hotstart/*.h"))]
    source = "".join(f"#include <{header}>\n" for header in headers) + "int main() {\n"
    # Each block lies in the scope of the one before, so it may use its names or hide them.
    for block in blocks:
        source += f"{{\n{block.text}" if block.parts_to_run() else f"{{ if (false) {{\n{block.text}}}\n"
    write(source + checks + "}" * (len(blocks) + 1), "page.cc")
    libraries = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lhotstart"]
    output_of(COMPILER, "-std=c++20", "-O0", "-Werror", f"-I{ROOT}/include", "page.cc", *libraries, "-o", "page")
    output_of("./page")


def run_page(page, **checks):
    """`checks` has code, by language, to run after the page's own."""
    shutil.copytree(ROOT / "examples", "examples")
    blocks, programs = blocks_of(page), {"python": run_python, "cpp": run_cpp}
    for block in filter(Block.parts_to_run, blocks):
        if block.file_name():
            write(block.text, block.file_name())
        elif block.language in ("sh", "console"):
            run_shell(block)
        else:
            assert block.language in ("python", "cpp"), f"no way to run this; is it `text`?\n{block.text}"
            if run := programs.pop(block.language, None):
                alike = [other for other in blocks if other.language == block.language and not other.file_name()]
                run(alike, checks.pop(block.language, ""))
    assert not checks, "the page has no code for these to follow"


# What the pages take for granted, and what their examples must give.

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@functools.cache
def flights():
    return vortex_tables.flights("flights")


@functools.cache
def flights_file():
    return column_tables.write("flights.vortex", flights()).read_bytes()


def write_flights():
    """Returns the delays, with NaN for null."""
    Path("flights.vortex").write_bytes(flights_file())
    return flights()["dep_delay"].to_numpy()


def lower(name, function, *args, **options):
    write(jax.jit(function, **options).lower(*args).as_text(), name)


def export(name, function, shape, *dtypes):
    extents = jax.export.symbolic_shape(shape)
    args = [jax.ShapeDtypeStruct(extents, dtype) for dtype in dtypes]
    Path(name).write_bytes(jax.export.export(jax.jit(function), platforms=["cpu"])(*args).serialize())


def result():
    return np.load("results/output_0.npy")


def readme(run):
    run(python=f"np.testing.assert_allclose(delay, {np.nanmean(write_flights())}, rtol=1e-5)")
    np.testing.assert_allclose(result(), softmax(np.load("x.npy"), axis=1), rtol=1e-5)
    assert Path("softmax.hotstart").exists()


def collectives(run):
    run(cpp="for (const Array& sum : {first, second}) assert(sum.to_values<float>()->back() == 22);")


def columns(run):
    from_jfk = write_flights()[flights()["origin"].to_numpy() == "JFK"]
    miles = flights()["distance"].to_numpy().sum()
    run(python=f"assert abs(minutes - {np.nanmean(from_jfk)}) < 1e-9 and miles == {miles}")


def command_line(run):
    write_flights()
    safetensors.numpy.save_file({"dense.w": X.reshape(-1, 2)[:4]}, "weights.safetensors")
    np.save("x.npy", X)
    np.save("doubles.npy", X.astype(np.float64))
    run()


def cpp_api(run):
    square = np.zeros((2, 2), np.float32)
    lower("model.mlir", lambda x: 2 * x, square)
    lower("step.mlir", lambda x: x + 1, square, donate_argnums=0)
    lower("shift.mlir", lambda: jax.ffi.ffi_call("add_offset", jax.ShapeDtypeStruct([1], np.int32))(np.int32([2])))
    export("model.export", lambda x: 2 * x, "b, 2", np.float32)
    with jax.enable_x64():
        export("count_late.export", lambda delay, valid: (valid & (delay >= 0)).sum(), "n", np.int64, bool)
    np.save("scales.npy", X.astype(ml_dtypes.float8_e4m3fn))
    safetensors.numpy.save_file({"w": X, "b": X[0]}, "weights.safetensors")
    os.symlink(handlers.library_path(), "handlers.so")
    late = (write_flights()[:100_000] >= 0).sum()
    checks = f"""
        const auto last = [](const Array& array) {{ return array.to_values<float>()->back(); }};
        assert(y.back() == 8 && !for_x.is_polymorphic() && saved.ok() && last(warm.call({{x}}).value()[0]) == 8);
        assert(scales.type().element == ElementType::F8E4M3FN && absent.status().code() == StatusCode::NotFound);
        assert(last(second.outputs()[0]) == 16 && bytes.size() == 16 && weights[0].name == "b" && last(state) == 104);
        assert(minutes.wait().ok() && is_known.wait().ok() && code == 1 && late.to_values<int64_t>()->at(0) == {late});
        assert(loaded.ok() && registered.ok() && shifted.to_values<int32_t>()->at(0) == 7 && small.threads() == 4);
    """
    run(cpp=checks)


def custom_calls(run):
    run(python="assert abs(jax.grad(lambert_w)(jnp.exp(1.0)) - 0.5 / jnp.e) < 1e-6")


def gpus(run):
    lower("model.mlir", jax.nn.softmax, X)
    run()
    assert "__global__" in Path("model.cu").read_text()


def jax_backend(run):
    write("import jax; assert jax.numpy.ones(3).sum().device.platform == 'hotstart'", "script.py")
    run(python="assert (y == jnp.sin(x)).all() and jnp.isfinite(strict_log(1e-40)) and jnp.isinf(jnp.log(1e-40))")


def kernels(run):
    x = np.arange(256, dtype=np.float32).reshape(4, 64)
    np.save("x.npy", x)
    run()
    np.testing.assert_array_equal(result(), x[:, ::-1], strict=True)


def stablehlo(run):
    np.save("x.npy", X)
    run()
    np.testing.assert_allclose(result(), softmax(X, axis=1), rtol=1e-6)


def tiers(run):
    lower("f.mlir", lambda x, y: jnp.tanh(x - y), *np.zeros((2, 100_000), np.float32))
    run()


AROUND = {
    "README.md": readme,
    "docs/collectives.md": collectives,
    "docs/columns.md": columns,
    "docs/command-line.md": command_line,
    "docs/cpp-api.md": cpp_api,
    "docs/custom-calls.md": custom_calls,
    "docs/gpus.md": gpus,
    "docs/jax.md": jax_backend,
    "docs/kernels.md": kernels,
    "docs/stablehlo.md": stablehlo,
    "docs/tiers.md": tiers,
}


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(Block.parts_to_run, blocks_of(page)))])
def test_the_examples_run(page):
    AROUND.get(page, lambda run: run())(functools.partial(run_page, page))


def test_the_lists_hold_nothing_stale():
    parts = [part for page in PAGES for block in blocks_of(page) for part in block.parts()]
    assert [pattern for pattern in NOT_RUN if not any(re.search(pattern, part) for part in parts)] == []
    assert [page for page in AROUND if not any(map(Block.parts_to_run, blocks_of(page)))] == []


def test_the_make_targets_exist():
    command = r"(?m)(?:`|^\$ |^    |^)make ([a-z][\w-]*)(?=`|$| +[#A-Z])"
    named = {target for page in PAGES for target in re.findall(command, text_of(page))}
    assert {"demo", "conformance", "bench-apps"} <= named
    assert named - set(re.findall(r"(?m)^([\w-]+):", text_of("Makefile"))) == set()


def anchors_of(path):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)", FENCE.sub("", path.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", text_of(page))):
            path = (ROOT / page).parent / file if file else ROOT / page
            if not path.exists() or (anchor and anchor not in anchors_of(path)):
                broken.append(f"{page}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page}) |" not in text_of("README.md")] == []
