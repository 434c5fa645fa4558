"""Programs in the kernel IR, through the command, on every device."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command import ROOT, assert_same, fails, outputs, save, succeeds, write
from gpus import DRIVERS, environment

EXAMPLE = ROOT / "examples/kernels/normalise.kir"
PROGRAMS = ROOT / "tests/kernel/programs"
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


@pytest.fixture(params=["cpu", *DRIVERS])
def on(request, monkeypatch):
    """The flags that choose a device. CUDA and HIP are the stand-in's."""
    for name, value in environment(request.param).items():
        monkeypatch.setenv(name, value)
    return ["--device", request.param]


def test_example(on):
    x = np.random.default_rng(0).normal(0, 2, (8, 1000)).astype(np.float32)
    got = outputs(EXAMPLE, *save(x), *on)
    clipped = np.clip(x.astype(np.float64), -2, 2)
    lengths = np.linalg.norm(clipped, axis=1)
    np.testing.assert_allclose(got[0], clipped / lengths[:, None], rtol=1e-6)
    np.testing.assert_allclose(got[1], lengths, rtol=1e-6)
    assert_same(got, outputs(EXAMPLE, *save(x)))


def test_threads_and_memory(on):
    x = np.random.default_rng(1).integers(-9, 5, (3, 32), np.int32)
    fours = x.reshape(3, 8, 4)
    sums = fours.sum(axis=2, dtype=np.int32) + x[:, :1] + x[:, 1:2]
    sums[:, [0, 6, 7]] = 0
    want = [x[:, ::-1], np.maximum(fours[..., [1, 0, 3, 2]], 0).reshape(3, 32), (fours > 0).any(axis=2), sums]
    assert_same(outputs(PROGRAMS / "threads.kir", *save(x), *on), want)


def results_of_host_kir():
    """For the numbers from 1 to 16, of which 12 count."""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    want = np.array([steps(n) if n <= 12 else 0 for n in range(1, 17)])
    marks = np.array([[-6, -18, -30], [0, 0, 0]], np.float32)
    return [want, np.array((want.max() + 1) // 2), marks, np.zeros(0, np.float32)]


def test_host_code_that_follows_the_kernels_results(on):
    got = outputs(PROGRAMS / "host.kir", *save(np.arange(1, 17), np.array(12)), "--trace", "trace.json", *on)
    assert_same(got, results_of_host_kir())
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "launch"] == ["main"]


def test_printed_host_code_is_right_when_work_is_queued_and_memory_is_apart():
    text = succeeds("emit", PROGRAMS / "host.kir", "--stage", "hip")
    text = re.sub(r"(\w+)<<<(.*), 1, 0, stream>>>\(", r"launch(\1, \2, ", text)
    write(text, "host.hip")
    write("", "hip/hip_runtime.h")
    subprocess.run(["c++", "-std=c++20", "-I.", PROGRAMS / "host_runtime.cpp", "-o", "host"], check=True, timeout=120)
    printed = subprocess.run(["./host"], check=True, timeout=20, stdout=subprocess.PIPE).stdout
    assert printed == b"".join(array.tobytes() for array in results_of_host_kir())


def test_a_block_loops_on_what_its_threads_store(on):
    assert_same(outputs(PROGRAMS / "countdown.kir", *on), [np.full((2, 64), sum(range(1, 2001)))])


def test_barriers_keep_a_block_together():
    """CPUs run a block's threads in turn, which hides the lack of any of these."""
    text = succeeds("emit", PROGRAMS / "countdown.kir", "--stage", "cuda").split("__global__")[1].split("#if")[0]
    marks = {r"__syncthreads": "|", r"= v\d+\[": "load", r"\] = ": "store", r"== 0\) asked": "poll", r"break": "leave"}
    found = [mark for line in text.splitlines() for pattern, mark in marks.items() if re.search(pattern, line)]
    assert " ".join(found) == "store | load | poll | | leave load | load store store |"


def test_device_functions_that_call_each_other(on):
    if "opencl" in on:
        assert "@even: OpenCL has no recursion" in fails("run", PROGRAMS / "recursion.kir", *on)
    else:
        assert_same(outputs(PROGRAMS / "recursion.kir", *on), [np.arange(10) % 2 == 0])


TYPES = {"i1": np.dtype(bool)} | {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iuf" for size in (1, 2, 4, 8) if kind != "f" or size > 2
}
TYPES = {name.replace("u", "ui"): dtype for name, dtype in TYPES.items()}
PAIRS = 100


def edge_values(dtype):
    if dtype.kind == "b":
        return np.arange(10) % 2 == 0
    if dtype.kind == "f":
        subnormal = np.finfo(dtype).smallest_subnormal
        return np.array([0, -0.0, 2.5, -3.5, 1 / 3, 100.75, 3 * subnormal, np.finfo(dtype).max, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 7, 100, -1, -5, limits.min, limits.max, limits.max // 3]
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def lanewise_ops(name):
    """The lines that prepare operands for which all is defined, and then the ops on %a and %b with their types."""
    dtype, v = TYPES[name], f"{name}x2"
    lines = ["%less: i1x2 = lt %a, %b", f"%zero: {v} = constant [0]", f"%one: {v} = constant [1]"]
    ops = [("i1", f"{op} %a, %b") for op in ("eq", "ne", "lt", "le")]
    same = ["min %a, %b", "max %a, %b", "select %less, %b, %a", "opaque %a"]
    if dtype.kind != "b":
        same += ["add %a, %b", "sub %a, %b", "mul %a, %b", "neg %a", "abs %a"]
        ops += [(to, "bitcast %a") for to in TYPES if to != "i1" and TYPES[to].itemsize == dtype.itemsize]
    if dtype.kind != "f":
        same += ["and %a, %b", "or %a, %b", "xor %a, %b", "not %a"]
    if dtype.kind in "iu":
        lines += [
            f"%most: {v} = constant [{8 * dtype.itemsize - 1}]",
            f"%amount: {v} = and %b, %most",
            f"%next: {v} = add %b, %one",
            f"%product: {v} = mul %b, %next",
            "%traps: i1x2 = eq %product, %zero",
            f"%divisor: {v} = select %traps, %one, %b",
        ]
        same += ["div %a, %divisor", "rem %a, %divisor", "mulhi %a, %b", "shl %a, %amount", "shr %a, %amount"]
        same += ["popcount %a", "clz %a"]
    if dtype.kind == "f":
        lines += [f"%limit: {v} = constant [127]", f"%size: {v} = abs %a", f"%small: {v} = min %size, %limit"]
        same += [
            "div %a, %b",
            "fma %a, %b, %a",
            *(f"{op} %a" for op in ("sqrt", "floor", "ceil", "trunc", "round_even")),
        ]
    ops += [(to, "convert %small" if dtype.kind == "f" and TYPES[to].kind in "iu" else "convert %a") for to in TYPES]
    return lines, ops + [(name, op) for op in same]


def program_of_every_op():
    """Returns its text, and by type the op of each row of that output. Half of an output is the host's work."""
    rows = {name: [] for name in TYPES}
    pointers = ", ".join(f"%out_{name}: {name}*" for name in TYPES)
    text = ""
    for name in TYPES:
        lines, ops = lanewise_ops(name)
        lines[:0] = [
            f"%pairs: i64 = constant [{PAIRS}]",
            "%j: i64 = add %i, %pairs",
            f"%a: {name}x2 = load %x, %i [1]",
            f"%b: {name}x2 = load %x, %j [1]",
        ]
        for n, (result, op) in enumerate(ops):
            lines += [
                f"%r{n}: {result}x2 = {op}",
                f"%row{n}: i64 = constant [{len(rows[result]) * PAIRS}]",
                f"%at{n}: i64 = add %row{n}, %i",
                f"store %out_{result}, %at{n}, %r{n} [1]",
            ]
            rows[result].append(f"{op} of {name}")
        text += f"host @ops_{name}(%i: i64, %x: {name}*, {pointers}) {{\n" + "\n".join(lines) + "\n}\n"

    def calls(side):
        arrays = ", ".join(f"%{side}_{name}" for name in TYPES)
        return "".join(f"call @ops_{name} %i, %x_{name}, {arrays}\n" for name in TYPES)

    arrays = [f"%x_{name}: in {name}[2, {PAIRS}]" for name in TYPES]
    arrays += [f"%{side}_{t}: out {t}[{len(rows[t])}, {PAIRS}]" for side in ("device", "host") for t in TYPES]
    text += f"entry host @main({', '.join(arrays)}) {{\n"
    text += "".join(f"%own_{t}: {t}* = alloca [{len(rows[t]) * PAIRS}]\n" for t in TYPES)
    text += f"""%zero: i64 = constant [0]
        %pairs: i64 = constant [{PAIRS}]
        %blocks: i64 = constant [{PAIRS // 2}]
        device %blocks (%block: i64) {{
          %i: i64 = add %block, %block
          {calls("device")}
        }}
        for %zero, %pairs [2] (%i: i64) {{
          {calls("own")}
        }}
    """
    text += "".join(f"copy %host_{t}, %own_{t} [{len(rows[t]) * PAIRS}]\n" for t in TYPES)
    return text + "}\n", rows


@pytest.mark.parametrize("on", DRIVERS, indirect=True)
def test_every_lanewise_op_gives_the_cpus_bits_in_device_code_and_in_host_code(on):
    text, rows = program_of_every_op()
    inputs = [np.stack(np.meshgrid(*[edge_values(dtype)] * 2)).reshape(2, PAIRS) for dtype in TYPES.values()]
    arguments = [write(text, "ops.kir"), *save(*inputs), "--subnormals", "keep"]

    def bits(row):
        return (np.where(np.isnan(row), np.nan, row) if row.dtype.kind == "f" else row).tobytes()

    sides = [(side, name) for side in ("device", "host") for name in TYPES]
    differences = [
        f"{op} to {name} on the {side}"
        for (side, name), got, want in zip(sides, outputs(*arguments, *on), outputs(*arguments), strict=True)
        for op, a, b in zip(rows[name], got, want, strict=True)
        if bits(a) != bits(b)
    ]
    assert differences == []


def host_program(body, functions=""):
    return write(f"entry host @main(%y: out i64[4]) {{\n%n: i64 = constant [4]\n{body}\n}}\n{functions}", "host.kir")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("store %y, %n, %n [1]", "store in @main: 4 is outside an array of 4"),
        ("%own: i64* = alloca [8]\ncopy %y, %own [5]", "copy in @main: 4 is outside an array of 4"),
        ("%z: i64 = sub %n, %n\n%q: i64 = div %n, %z\nstore %y, %z, %q [1]", "div in @main: the divisor is zero"),
        (
            "%many: i64 = constant [0x4000000000000000]\ndevice %many (%i: i64) {\nstore %y, %i, %n [1]\n}",
            "more than a GPU's",
        ),
        ("call @again", "@again: the host's calls and blocks nest deeper than 1000"),
    ],
)
def test_a_gpus_host_code_is_checked_as_it_runs(body, message):
    assert message in fails("run", host_program(body, "host @again() {\ncall @again\n}"), "--device", "opencl")


@pytest.mark.parametrize("on", ["cpu", "opencl"], indirect=True)
def test_a_long_loop_of_launches(on):
    program = host_program("""%end: i64 = constant [5004]
        for %n, %end [1] (%i: i64) {
          device %n (%block: i64) {
            %old: i64 = load %y, %block [1]
            %new: i64 = add %old, %i
            store %y, %block, %new [1]
          }
        }""")
    assert_same(outputs(program, *on), [np.full(4, sum(range(4, 5004)))])


def test_errors_show_their_place():
    assert fails("run", host_program("  %x: f32 = neg %n")).splitlines() == [
        "host.kir:3:3: error: neg in @main: expected results (i64), found (f32)",
        "  %x: f32 = neg %n",
        "  ^",
    ]
    assert "1:1: error: expected 'host', 'kernel' or 'device'" in fails("run", write("main() {}", "a.kir"))
    assert "must be tensor<8x1000xf32>, but input_0.npy is" in fails("run", EXAMPLE, *save(np.zeros(3)))
    assert "has no graph" in fails("emit", EXAMPLE, "--stage", "fused")


@pytest.mark.parametrize("stage", ["kernel", "split"])
def test_emitted_text_is_the_same_program(stage):
    text = succeeds("emit", PROGRAMS / "host.kir", "--stage", stage)
    assert ("kernel @step_all_kernel" in text) == (stage == "split")
    again = write(text, "without_a_suffix")
    assert succeeds("emit", again, "--stage", "kernel") == text
    inputs = save(np.arange(1, 17), np.array(16))
    assert_same(outputs(again, *inputs), outputs(PROGRAMS / "host.kir", *inputs))


@pytest.mark.parametrize("stage", ["cuda", "hip"])
def test_a_functions_kind_decides_how_it_prints(stage):
    text = succeeds("emit", EXAMPLE, "--stage", stage)
    assert re.findall(r"__global__ void .* hs\d+_(\w+)\(.* \{", text) == ["measure", "scale"]
    assert re.findall(r"__device__ .*f32 hs\d+_(\w+)\(.* \{", text) == ["clipped"]


def test_other_stages():
    assert succeeds("emit", EXAMPLE, "--stage", "opencl").count("__kernel ") == 2
    assert "define void @hotstart_entry" in succeeds("emit", EXAMPLE, "--stage", "llvm")


@pytest.mark.skipif(NVCC is None, reason="there is no nvcc")
@pytest.mark.parametrize(("program", "entry"), [(EXAMPLE, b"hs0_normalise"), (PROGRAMS / "host.kir", b"hs0_main")])
def test_nvcc_compiles_a_program_as_it_is(program, entry):
    source = write(succeeds("emit", program, "--stage", "cuda"), "program.cu")
    subprocess.run([NVCC, "-c", source], check=True, timeout=120)
    assert entry in Path("program.o").read_bytes()
