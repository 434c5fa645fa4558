"""`hotstart compile`, and the files that it writes."""

import json
import os
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from command import COMMAND, ROOT, assert_same, fails, outputs, save, succeeds, write

FIXTURES = ROOT / "tests/python/compiled"
HEADER = struct.Struct("<8sIIQ")
X = np.random.default_rng(0).standard_normal((48, 64)).astype(np.float32)


def model(x):
    y = jax.lax.fori_loop(0, 300, lambda _, y: jnp.sin(y) + 1, x[0, :4])
    return jax.nn.softmax(x @ x.T), y


@pytest.fixture
def compiled():
    write(jax.jit(model).lower(X).as_text(), "model.mlir")
    assert "model.hotstart" in succeeds("compile", "model.mlir")
    return Path("model.hotstart")


def traced(*args, **options):
    """The outputs, the categories of the trace, and the tiers of its launches."""
    got = outputs(*args, "--trace", "trace.json", **options)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    tiers = {event["args"]["tier"] for event in events if event.get("cat") == "launch"}
    return got, {event.get("cat") for event in events}, tiers - {"library"}


def with_rest(path, change):
    """Changes what follows the header, and mends the header."""
    contents = path.read_bytes()
    magic, version, _, _ = HEADER.unpack_from(contents)
    rest = change(contents[HEADER.size :])
    path.write_bytes(HEADER.pack(magic, version, zlib.crc32(rest), len(rest)) + rest)


def test_it_starts_in_its_kernels_with_the_same_bits_and_needs_nothing_else(compiled):
    expected = outputs("model.mlir", *save(X), "--dispatch", "dynamic")
    os.remove("model.mlir")
    got, categories, tiers = traced(compiled.rename("deployed.bin"), *save(X), "--threads", "3")
    assert_same(got, expected)
    assert (tiers, "load" in categories, "compile" in categories) == ({"standalone"}, True, False)
    assert "plan until hot" not in succeeds("emit", "deployed.bin", "--stage", "plan")


def test_dynamic_runs_none_of_its_code(compiled):
    _, categories, tiers = traced(compiled, *save(X), "--dispatch", "dynamic")
    assert (tiers, categories & {"load", "compile"}) == ({"plan"}, set())


@pytest.mark.parametrize("other", ["release", "cpu"])
def test_another_release_or_cpu_compiles_again(compiled, other):
    if other == "release":
        # With another code generator, kernels that would trap, and a field that is new.
        with_rest(compiled, lambda rest: rest.replace(b" LLVM ", b" LLVN ").replace(b"\x7fELF", b"junk") + b"\x78\x01")
    flags = ["--isa", "baseline"] if other == "cpu" else []
    expected = outputs("model.mlir", *save(X))
    for mode, tier in [("auto", "plan"), ("standalone", "standalone")]:
        got, categories, tiers = traced(compiled, *save(X), "--dispatch", mode, *flags)
        assert_same(got, expected)
        assert tier in tiers and "load" not in categories


def test_the_settings_that_were_chosen_are_its_defaults():
    program = write(jax.jit(lambda x: x * 0.5).lower(np.float32(0)).as_text())
    succeeds("compile", program, "-o", "keep", "--subnormals", "keep", "--isa", "baseline")
    tiny = save(np.float32(2e-38))
    (half,), categories, _ = traced("keep", *tiny)
    assert (half, "compile" in categories) == (np.float32(2e-38) / 2, False)
    assert outputs("keep", *tiny, "--subnormals", "flush") == [0]
    assert outputs("keep", *tiny, env={"HOTSTART_SUBNORMALS": "flush"}) == [0]


def test_a_polymorphic_export_is_stored_for_its_inputs():
    any_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 64"), jnp.float32)
    Path("model.export").write_bytes(jax.export.export(jax.jit(model), platforms=["cpu"])(any_rows).serialize())
    assert "takes 1 input" in fails("compile", "model.export")
    succeeds("compile", "model.export", *save(X))
    got, categories, _ = traced("model.hotstart", *save(X))
    assert_same(got, outputs("model.export", *save(X)))
    assert "compile" not in categories
    assert "must be tensor<48x64xf32>" in fails("run", "model.hotstart", *save(X[:5]))
    # Compiling it again, as after an upgrade, keeps it whole.
    before = Path("model.hotstart").read_bytes()
    succeeds("compile", "model.hotstart")
    assert Path("model.hotstart").read_bytes() == before


def test_kernel_ir_can_be_compiled():
    source = ROOT / "examples/kernels/normalise.kir"
    succeeds("compile", source, "-o", "kernel")
    assert succeeds("emit", "kernel", "--stage", "split") == succeeds("emit", source, "--stage", "split")
    succeeds("bench", "kernel", "--warmup", "0", "--duration", "0", "--trace", "trace.json")
    assert '"cat":"load"' in Path("trace.json").read_text()


def test_targets_are_needed_only_to_run_it_and_messages_quote_the_program():
    program = write("""func.func @main() -> tensor<f32> {
  %0 = stablehlo.custom_call @absent() {api_version = 4 : i32} : () -> tensor<f32>
  return %0 : tensor<f32>
}""")
    succeeds("compile", program)
    program.unlink()
    message = fails("run", "program.hotstart")
    assert "program.mlir:2:" in message and "custom_call @absent" in message


def test_damage_is_refused(compiled):
    whole = compiled.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for contents, cause in [
        (whole[:12], "truncated"),
        (whole[:-1], "truncated"),
        (whole + b"\n", "too long"),
        (flipped, "checksum"),
        (whole[:8] + b"\x07" + whole[9:], "format 7"),
    ]:
        compiled.write_bytes(contents)
        message = fails("run", compiled, *save(X))
        assert cause in message and compiled.name in message
    compiled.write_bytes(whole)
    with_rest(compiled, lambda rest: rest[:-1])
    assert "damaged" in fails("run", compiled, *save(X))


def test_a_failure_leaves_the_old_file_and_nothing_else(compiled):
    before = compiled.read_bytes()
    write("func.func @main( {", "bad.mlir")
    fails("compile", "bad.mlir", "-o", compiled)
    full = subprocess.run(
        ["prlimit", "--fsize=1000", COMMAND, "compile", "model.mlir"], capture_output=True, check=False
    )
    assert full.returncode == 1 and b"model.hotstart: cannot write" in full.stderr
    assert "cannot write" in fails("compile", "model.mlir", "-o", "absent/model.hotstart")
    assert "no regular file" in fails("compile", "model.mlir", "-o", os.mkfifo("pipe") or "pipe")
    assert compiled.read_bytes() == before
    assert sorted(os.listdir()) == ["bad.mlir", "model.hotstart", "model.mlir", "pipe"]


def test_a_link_is_written_through_and_permissions_stay(compiled):
    os.symlink("real", "link")
    succeeds("compile", "model.mlir", "-o", "link")
    os.chmod("real", 0o600)
    succeeds("compile", "model.mlir", "-o", "link")
    assert Path("link").is_symlink() and Path("real").read_bytes() == compiled.read_bytes()
    assert Path("real").stat().st_mode & 0o777 == 0o600


def test_it_never_replaces_what_it_reads(compiled):
    (x,) = save(X)
    for output in ["model.mlir", f"./{x}"]:
        assert "would replace" in fails("compile", "model.mlir", x, "-o", output)
    assert outputs("model.mlir", x)


# Every later release must open these. They are never written again; see their README.
@pytest.mark.parametrize("mode", ["auto", "standalone", "dynamic"])
def test_files_of_format_1_still_run(mode):
    x = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
    for name in ["text", "export"]:
        shutil.copy(FIXTURES / f"format-1-{name}.hotstart", "old")
        scaled, total = outputs("old", *save(x), "--dispatch", mode)
        np.testing.assert_allclose(scaled, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-6)
        np.testing.assert_allclose(total, x[0] + 100, rtol=1e-5)
