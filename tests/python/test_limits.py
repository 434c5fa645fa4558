"""Small files that describe huge things, and large ones that repeat something, under caps on memory and on time."""

import io
import json
import re
import resource
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

from command import fails, identity, save, succeeds, write

F32 = "tensor<f32>"


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


# Each thread takes address space for a stack and a heap of its own.
CAPPED = {"preexec_fn": cap, "env": {"HOTSTART_THREADS": "1", "MALLOC_ARENA_MAX": "1"}}


def lines(count, line):
    return "".join(line(i) + "\n" for i in range(count))


def listed(count, item):
    return ", ".join(map(item, range(count)))


def main(ops="", arguments=f"%x: {F32}", name="@main"):
    return f"func.func {name}({arguments}) {{\n{ops}\nreturn\n}}\n"


def partitioned(members):
    return f"module attributes {{mhlo.num_partitions = 2}} {{\n{members}}}"


def doubled_tuples(levels, leaf=F32):
    return f"!t0 = {leaf}\n" + lines(levels, lambda i: f"!t{i + 1} = tuple<!t{i}, !t{i}>")


def calls(depth, body, leaf=""):
    """`body` gets the line that calls the next function."""

    def call(i):
        return f"func.call @f{i}(%x) : ({F32}) -> ()\n"

    functions = lines(depth, lambda i: main(body(call(i + 1)), name=f"private @f{i}"))
    return functions + main(leaf, name=f"private @f{depth}") + main(call(0))


def inside(depth, ops):
    """Regions that leave no region in the graph."""
    return '"stablehlo.async_start"() ({' * depth + ops + "stablehlo.return }) : () -> ()\n" * depth


def shapes_that_double(depth):
    """No two calls have the same shapes, so none shares another's instance."""
    vector = "tensor<?xi1>"

    def function(i):
        grow = f"stablehlo.concatenate %x, %x, dim = 0 : ({vector}, {vector}) -> {vector}"
        more = f"stablehlo.pad %a, %p, low = [1], high = [0], interior = [0] : ({vector}, tensor<i1>) -> {vector}"
        both = "".join(f"call @f{i + 1}({x}, %p) : ({vector}, tensor<i1>) -> ()\n" for x in ("%a", "%b"))
        return main(f"%a = {grow}\n%b = {more}\n{both * (i < depth)}", f"%x: {vector}, %p: tensor<i1>", f"@f{i}")

    first = "call @f0(%x, %p) : (tensor<1xi1>, tensor<i1>) -> ()"
    return lines(depth + 1, function) + main(first, "%x: tensor<1xi1>, %p: tensor<i1>")


def foreign(attributes):
    return f"stablehlo.custom_call @target() {{{attributes}}} : () -> ()\n"


def bytecode(text):
    return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())


def compiled_file(program, first_line):
    digits = bytes(first_line >> shift & 127 | (128 if shift < 28 else 0) for shift in range(0, 35, 7))
    rest = b"\x12" + bytes([len(program)]) + program + b"\x18" + digits
    return b"\x89HOTSTRT" + struct.pack("<IIQ", 1, zlib.crc32(rest), len(rest)) + rest


DEEP = 100_000
LONG = "n" * 1_000_000
STEPS = "steps to translate"
REFUSED = {
    "rank": (lambda: main("", f"%x: tensor<{'1x' * DEEP}f32>"), "more dimensions than the limit of 64"),
    "rank in partitions": (lambda: partitioned(main("", f"%x: tensor<{'1x' * 64}f32>")), "limit of 63"),
    "elements": (lambda: main("", "%x: tensor<4294967296x4294967296xf32>"), "more elements than the limit"),
    "nested types": (lambda: main("", "%x: " + "tuple<" * DEEP), "deeper than the limit of 1000"),
    "nested attributes": (lambda: main(foreign("a = " + "[{a = " * DEEP)), "deeper than the limit of 1000"),
    "nested locations": (lambda: main(foreign("") + "loc(" + "fused[" * DEEP), "deeper than the limit of 1000"),
    "nested regions": (lambda: main(inside(DEEP, "")), "deeper than the limit of 200"),
    "nested calls": (lambda: calls(1000, lambda call: call), "deeper than the limit of 200"),
    "calls in inlined regions": (lambda: calls(190, lambda call: inside(190, call)), "deeper than the limit of 200"),
    "recursion": (lambda: main(f"call @main(%x) : ({F32}) -> ()"), "recursive"),
    "tree of calls": (lambda: calls(60, lambda call: 2 * call), "once its calls are inlined"),
    "tree of wide ops": (
        lambda: calls(18, lambda call: 2 * call, foreign("has_side_effect")[:-3] + f"({listed(5000, lambda i: F32)})"),
        "once its calls are inlined",
    ),
    "tree of instances": (lambda: shapes_that_double(40), STEPS),
    "tree of aliases": (lambda: doubled_tuples(60) + main(), "the aliases take more than the limit"),
    "alias used often": (
        lambda: f'#a = "{LONG}"\n' + main(foreign("backend_config = #a") * 2000),
        "the aliases take more than the limit",
    ),
    "tuples as inputs": (
        lambda: f"// {LONG}\n" + doubled_tuples(14) + main("", listed(9, lambda i: f"%a{i}: !t14")),
        "more inputs and outputs than the limit",
    ),
    "tuple shared in bytecode": (
        lambda: bytecode(doubled_tuples(10) + main(lines(300, lambda i: foreign("")[:-3] + "!t10"))),
        "out of all proportion",
    ),
    "string shared in bytecode": (
        lambda: bytecode(f'#a = "{LONG[:100_000]}"\n' + main(foreign("backend_config = #a") * 8000)),
        STEPS,
    ),
    "splat as an attribute": (
        lambda: main(foreign("mhlo.backend_config = {a = dense<0> : tensor<1000000000xi8>}")),
        STEPS,
    ),
    "splat as a list": (
        lambda: main(f'"stablehlo.reverse"(%x) {{dimensions = dense<0> : tensor<1000000000xi64>}} : ({F32}) -> {F32}'),
        "longer than the limit of 1024",
    ),
    "ranks": (lambda: f"module attributes {{mhlo.num_replicas = 1000000000}} {{{main()}}}", "limit of 512"),
    "meshes": (
        lambda: partitioned(lines(5000, lambda i: f'sdy.mesh @m{i} = <["x"=2]>') + main()),
        "more meshes than the limit",
    ),
    "axes of a mesh": (
        lambda: partitioned(
            'sdy.mesh @m = <["x"=2' + ', "y"=1' * DEEP + "]>\n"
            + main(f"sdy.sharding_constraint %x <@m, []> : {F32}\n" * 1000)
        ),
        "more axes than the limit",
    ),
    "kernel's first line": (lambda: compiled_file(b"entry host", 2**31 - 1), ":2147483647:11: error: expected"),
    "kernel's blocks": (lambda: "entry host @f() {" + "while {" * DEEP, "nest deeper than 256"),
    "kernel's name": (lambda: f"entry host @{LONG}() {{\n}}", "longer than the limit of 1024"),
    "kernel's stack": (lambda: "entry host @f() {\n%a: f32* = alloca [1000000000000]\n}", "bytes of stack"),
}  # fmt: skip


def store(program):
    path = Path("program")
    path.write_bytes(program.encode() if isinstance(program, str) else program)
    return path


@pytest.mark.parametrize("case", REFUSED)
def test_past_a_limit_the_refusal_is_quick_and_short(case):
    make, cause = REFUSED[case]
    message = fails("emit", store(make()), "--stage", "graph", **CAPPED)
    assert cause in message
    assert len(message) < 1000


HUGE = "tensor<1000000000000xi32>"


def summed(op):
    return f"""func.func @main() -> tensor<i32> {{
      %a = {op} : {HUGE}
      %b = stablehlo.multiply %a, %a : {HUGE}
      %z = stablehlo.constant dense<0> : tensor<i32>
      %c = stablehlo.reduce(%b init: %z) applies stablehlo.add across dimensions = [0]
        : ({HUGE}, tensor<i32>) -> tensor<i32>
      return %c : tensor<i32>
    }}"""


def chain_of_broadcasts(count):
    ops = lines(count, lambda i: f"%{i + 1} = stablehlo.broadcast_in_dim %{i}, dims = [] : ({F32}) -> {F32}")
    return partitioned(f"func.func @main(%0: {F32}) -> {F32} {{\n{ops}return %{count} : {F32}\n}}")


def shared_name(count):
    return main("", listed(count, lambda i: f"%a{i}: {F32} loc(#a)")) + f'#a = loc("{LONG}\\n")'


def chain_of_kernel_calls(count):
    functions = lines(count, lambda i: f"host @f{i}() {{\ncall @f{i + 1}\n}}")
    return f"entry host @main() {{\ncall @f0\n}}\n{functions}host @f{count}() {{\n}}\n"


ACCEPTED = {
    "huge splat": (lambda: summed("stablehlo.constant dense<3>"), "thunks", "launch"),
    "huge iota": (lambda: summed("stablehlo.iota dim = 0"), "thunks", "launch"),
    "long name of a function": (lambda: main(name="@" + LONG), "graph", "nnn..."),
    "long name of many parameters": (lambda: shared_name(2000), "graph", f'"{LONG[:1024]}"'),
    "long memory kind of a tuple": (
        lambda: doubled_tuples(11) + main("", f'%x: !t11 {{mhlo.memory_kind = "{LONG}"}}'),
        "graph",
        "%2047: f32",
    ),
    "one line of types with a '<'": (
        lambda: main(foreign("a = [" + listed(DEEP, lambda i: 'tensor<f32, "<">') + "]")),
        "graph",
        "function @main",
    ),
    "types that hold a long one": (
        lambda: main(foreign("a = " + "tensor<!stablehlo.future<" * 450 + f'!a.b<"{LONG * 2}">' + ">>" * 450)),
        "graph",
        "function @main",
    ),
    "chain of broadcasts": (lambda: chain_of_broadcasts(DEEP), "graph", "return %0"),
    "chain of a kernel's calls": (lambda: chain_of_kernel_calls(30_000), "cuda", "_f30000"),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_within_the_limits_a_program_costs_what_its_size_suggests(case):
    make, stage, expected = ACCEPTED[case]
    assert expected in succeeds("emit", store(make()), "--stage", stage, **CAPPED)


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    return file.getvalue()


def archive(member, claimed_size):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("a.npy", member)
    return file.getvalue().replace(struct.pack("<I", len(member)), struct.pack("<I", claimed_size))


def overlapping_archive(count, size):
    """Each member is an array of bytes that holds all the members after it."""
    body, records = bytes(size), []
    for number in range(count):
        name, member = b"%04d" % number, npy_header((len(body),)) + body
        fields = struct.pack("<5H3I2H", 20, 0, 0, 0, 33, zlib.crc32(member), len(member), len(member), len(name), 0)
        body = b"PK\3\4" + fields + name + member
        records.insert(0, (fields, name, len(body)))
    directory = b"".join(
        b"PK\1\2\x14\0" + fields + bytes(10) + struct.pack("<I", len(body) - length) + name
        for fields, name, length in records
    )
    return body + directory + b"PK\5\6" + struct.pack("<4H2IH", 0, 0, count, count, len(directory), len(body), 0)


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


ARRAYS = {
    "shape": (lambda: npy_header((1 << 40,)), "truncated"),
    "header": (lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff", "past the limit"),
    "size of a member": (lambda: archive(npy_header((1 << 31,)), (1 << 31) + 128), "more than the archive can hold"),
    "safetensors' header": (lambda: struct.pack("<Q", 99_000_000) + b"{}", "truncated"),
    "safetensors' nesting": (lambda: safetensors(b'{"__metadata__":' + b"[" * 1_000_000), "not valid JSON"),
    "safetensors' rank": (lambda: safetensors(b'{"a":{"shape":[' + b"1," * DEEP), "limit of 64"),
    "members that overlap": (lambda: overlapping_archive(20, 100_000), "more than the archive can hold"),
}


@pytest.mark.parametrize("case", ARRAYS)
def test_a_file_of_arrays_cannot_claim_more_than_it_holds(case):
    make, cause = ARRAYS[case]
    Path("input").write_bytes(make())
    assert cause in fails("run", identity(np.zeros(1, np.uint8)), "input", **CAPPED)


# As MLIR spells it. Each part could end a string, a comment or a line in some language, or is not UTF-8.
NAME = r"\22\27\5C\0A\0D*/\00\1B\FF\C3\0AINJECTED\5C"
FILE = 'a"\\\n\udcffINJECTED'


def named_program(form):
    """It has an op, so that there is a kernel. The custom call is only for the listings, as nobody registers it."""
    place = f'loc("{NAME}"("{NAME}":1:1))'
    text = f"""module @"{NAME}" {{ func.func @"{NAME}"(%x: tensor<8xf32> loc("{NAME}")) -> tensor<8xf32> {{
      %y = stablehlo.sine %x : tensor<8xf32> {place}
      CALL
      return %y : tensor<8xf32>
    }} }}"""
    call = f'stablehlo.custom_call @"{NAME}"() {{has_side_effect = true}} : () -> () {place}'
    paths = Path(FILE + "1"), Path(FILE + "2")
    for path, program in zip(paths, (text.replace("CALL", ""), text.replace("CALL", call)), strict=True):
        path.write_bytes(bytecode(program) if form == "bytecode" else program.encode())
    return paths


def assert_plain(text):
    """The command's output has been read as UTF-8 already."""
    assert not re.search(r"[\0-\t\v-\x1f]", text)


@pytest.mark.parametrize("form", ["text", "bytecode"])
def test_names_stay_text(form):
    runnable, calling = named_program(form)
    for stage in "kernel", "split", "llvm", "cuda", "hip", "opencl":
        assert "INJECTED" not in succeeds("emit", runnable, "--stage", stage)
    for stage in "graph", "fused", "thunks", "plan":
        listing = succeeds("emit", calling, "--stage", stage)
        assert_plain(listing)
        assert "INJECTED" in listing or (stage, form) == ("plan", "text")
        assert not re.search(r"^\W?INJECTED", listing, re.MULTILINE)

    inputs = save(np.zeros(8, np.float32))
    assert_plain(fails("run", calling, *inputs))
    succeeds("run", runnable, *inputs, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_bytes().decode())["traceEvents"]
    assert any("INJECTED" in event.get("args", {}).get("source", "") for event in events)


def test_a_kernels_names_stay_names():
    def module(name):
        return write(f"kernel @{name}() {{\n}}\nentry host @main() {{\n%n: i64 = constant [1]\nlaunch @{name} %n\n}}\n")

    for stage in "cuda", "hip", "opencl":
        assert "hs0_1__if_x(" in succeeds("emit", module("1+-if.x"), "--stage", stage)
    assert '@"hotstart.1+-if.x"(' in succeeds("emit", module("1+-if.x"), "--stage", "llvm")
    for mark in '"', "\\", "*/", "\N{EURO SIGN}":
        assert ":1:10: error: expected '{'" in fails("emit", module("k" + mark), "--stage", "cuda")
