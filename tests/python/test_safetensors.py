"""Inputs from safetensors files, as the format's own library writes them."""

import json
import struct
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from command import assert_same, fails, identity, outputs, save, write

RNG = np.random.default_rng(0)
TYPES = [np.dtype(code).name for code in "?bhiqBHIQefdF"]


def store(name="t.safetensors", shift=0, **tensors):
    """With the data `shift` bytes off its alignment, as in older files."""
    contents = safetensors.numpy.save(tensors, metadata={"format": "pt", "shape": "{"})
    end = 8 + struct.unpack_from("<Q", contents)[0]
    Path(name).write_bytes(struct.pack("<Q", end - 8 + shift) + contents[8:end] + b" " * shift + contents[end:])
    return name


def raw(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    Path("t.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return "t.safetensors"


def exported(function, *args):
    Path("f.export").write_bytes(jax.export.export(jax.jit(function), platforms=["cpu"])(*args).serialize())
    return "f.export"


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_every_type_comes_in_the_order_of_the_names(shift):
    tensors = {name: RNG.integers(0, 3, (3, 5)).astype(name) for name in TYPES}
    tensors |= {"empty": np.zeros((0, 2), np.float32), "scalar é": np.array(7, np.int32)}
    expected = [tensors[name] for name in sorted(tensors)]
    assert_same(outputs(identity(*expected), store("no extension", shift, **tensors)), expected)


@pytest.mark.parametrize(
    ("dtype", "name"), [("BF16", "bfloat16"), ("F8_E4M3", "float8_e4m3fn"), ("F8_E5M2", "float8_e5m2")]
)
def test_types_that_numpy_lacks(dtype, name):
    x = np.array([1.5, -0.25, 8]).astype(getattr(ml_dtypes, name))
    file = raw({"x": {"dtype": dtype, "shape": [3], "data_offsets": [0, x.nbytes]}}, x.tobytes())
    assert_same(outputs(exported(lambda x: x.astype(jnp.float32), x), file), [x.astype(np.float32)])


def test_arguments_are_found_by_name_and_other_tensors_are_left():
    a, b, c, x = (RNG.standard_normal(4).astype(np.float32) for _ in range(4))
    program = exported(lambda params, x: (*jax.tree.leaves(params), x), {"z": [{"w": a}, b], "h.10.bias": c}, x)
    for separator in "./":
        tensors = {f"z{separator}0{separator}w": a, f"params{separator}z{separator}1": b, "h.10.bias": c, "mask": -x}
        assert_same(outputs(program, store(**tensors), *save(x)), [c, a, b, x])
    assert_same(outputs(program, store(x=x, **tensors)), [c, a, b, x])

    two = exported(lambda first, second: first["w"] - second["w"], {"w": a}, {"w": b})
    assert_same(outputs(two, store("a", w=a), store("b", w=b)), [a - b])


def test_it_never_guesses():
    x = np.zeros(2, np.float32)
    nested = exported(lambda p: p["head"]["bias"] + 1, {"head": {"bias": x}})
    assert "no tensor for the argument p['head']['bias']; it has 'bias'" in fails("run", nested, store(bias=x))
    pair = exported(lambda query, value: query - value, x, x)
    assert "no tensor for the argument query" in fails("run", pair, store(value=x, wq=x))
    assert_same(outputs(pair, store(a=x + 1, b=x)), [x + 1])

    assert "either 'w10' or 'w2' could come first" in fails("run", identity(x, x), store(w2=x, w10=x))
    for order in [(x, x[:1]), (x[:1], x)]:
        assert_same(outputs(identity(*order), store(w2=x, w10=x[:1])), order)


def test_one_tensor_can_be_named():
    a, b = np.arange(3), np.arange(4.0)
    file = store(**{"a:0": a, "b": b})
    assert_same(outputs(identity(b, a, b), f"{file}:b", f"{file}:a:0", f"{file}:b"), [b, a, b])
    assert "has no tensor 'c'; it has 'a:0', 'b'" in fails("run", identity(b), f"{file}:c")
    assert "but 'a:0' in t.safetensors is tensor<3xi64>" in fails("run", identity(b), f"{file}:a:0")
    assert "absent.safetensors: cannot open" in fails("run", identity(b), "absent.safetensors:b")


@pytest.mark.parametrize("mode", ["standalone", "dynamic"])
def test_unaligned_data_gives_the_same_bits_and_is_never_written(mode):
    def f(a, v):
        spd = a @ a.T + 100 * jnp.eye(96)
        calls = jnp.linalg.qr(a)[1], jnp.linalg.cholesky(spd), jnp.sort(a), jnp.cumsum(v), jnp.abs(jnp.fft.rfft(a))
        return a + 1, a @ v, v @ a, a[jnp.argsort(v)], jax.nn.softmax(a), *calls

    a, v = RNG.standard_normal((96, 96)).astype(np.float32), RNG.standard_normal(96).astype(np.float32)
    for function in [f, lambda a, v: f(a, v)[:5]]:  # With custom calls, which get a copy, and without.
        program = write(jax.jit(function, donate_argnums=0).lower(a, v).as_text())
        before = Path(store(shift=1, a=a, v=v)).read_bytes()
        assert_same(outputs(program, "t.safetensors", "--dispatch", mode), outputs(program, *save(a, v)))
        assert Path("t.safetensors").read_bytes() == before


def entry(begin=0, end=4, **fields):
    return {"dtype": "F32", "shape": [1], "data_offsets": [begin, end]} | fields


@pytest.mark.parametrize(
    ("header", "size", "cause"),
    [
        ('{"x": ', 0, "not valid JSON"),
        ("[]", 0, "no JSON object"),
        ({"x": 1}, 0, "'x' is not described by a JSON object"),
        ({"w": entry(), "x": [1]}, 4, "'x' is not described by a JSON object"),
        ({"x": {"dtype": "F32"}}, 0, "'x': it needs a dtype, a shape and data_offsets"),
        ({"x": entry(dtype="F4")}, 4, "'x': the dtype 'F4' is not supported"),
        ({"x": entry(dtype=3)}, 4, "the dtype of 'x' must be a string"),
        ({"x": entry(shape=[-1])}, 4, "the shape of 'x' must be a list of whole numbers"),
        ({"x": entry(shape=[[1]])}, 4, "the shape of 'x' must be a list of whole numbers"),
        ({"x": entry(shape=[1] * 65)}, 4, "the limit of 64"),
        ({"x": entry(shape=[1 << 40, 1 << 40])}, 4, "has more than"),
        ({"x": entry(shape=[2])}, 4, "do not span the 8 bytes"),
        ({"x": entry()}, 3, "'x': truncated"),
        ({"x": entry()}, 5, "trailing data"),
        ({"x": entry(4, 8)}, 8, "a gap before 'x'"),
        ({"x": entry(), "y": entry(2, 6)}, 6, "'y' overlaps"),
        (f'{{"x": {json.dumps(entry())}, "x": {json.dumps(entry(4, 8))}}}', 8, "two tensors are named 'x'"),
        ({"x": entry(dtype="BOOL", shape=[4])}, 4, "must be 0 or 1"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(header, size, cause):
    message = fails("run", identity(np.zeros(1, np.float32)), raw(header, b"\x02" * size))
    assert cause in message and "t.safetensors: " in message


def test_what_is_no_safetensors_file_at_all():
    program = identity(np.zeros(1, np.float32))
    for text, cause in [("", "truncated"), ("version https://git-lfs.github.com/spec/v1\n", "not in the safetensors")]:
        assert cause in fails("run", program, write(text, "t.safetensors"))
