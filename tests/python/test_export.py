"""The files of jax.export, through the command."""

import dataclasses
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax._src import core, effects
from jax.extend.core import Primitive
from jax.interpreters import mlir

from command import assert_same, fails, outputs, save, succeeds

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def store(exported, **options):
    path = Path("program.export")
    path.write_bytes(exported.serialize(**options))
    return path


def exported(function, *args, platforms=("cpu",), **kwargs):
    return store(export.export(jax.jit(function), platforms=platforms)(*args, **kwargs))


def polymorphic(shape):
    return jax.ShapeDtypeStruct(export.symbolic_shape(shape), np.float32)


def test_pytrees_are_flat():
    def function(layers, x, *, scale):
        return {"z": x @ layers[0]["w"] + layers[0]["b"], "a": [None, x * scale]}

    b, scale = np.ones(2, np.float32), np.float32(3)
    program = exported(function, [{"w": X.T, "b": b}], X, scale=scale)
    assert_same(outputs(program, *save(b, X.T, X, scale)), [X * 3, X @ X.T + 1])


def test_dropped_arguments_are_taken_checked_and_named():
    def function(first, x, state, *, key):
        return x + state["used"]

    state = {"idle": np.zeros((1, 4), np.int8), "used": X}
    program = exported(function, True, X, state, key=jax.random.key(0))
    assert_same(outputs(program, *save(np.True_, X, state["idle"], X, np.zeros(2, np.uint32))), [X + X])
    assert re.findall(r"argument \d \((.*)\): (.*)", fails("run", program, *save(X))) == [
        ("args[0]", "tensor<i1>"),
        ("x", "tensor<2x3xf32>"),
        ("args[2]['idle']", "tensor<1x4xi8>"),
        ("state['used']", "tensor<2x3xf32>"),
        ("kwargs['key']", "tensor<2xui32>"),
    ]


def test_no_arguments():
    assert_same(outputs(exported(lambda: jnp.arange(3))), [np.arange(3, dtype=np.int32)])


def test_a_gradient_in_the_file_is_left_alone():
    program = store(export.export(jax.jit(lambda x: x * x))(X), vjp_order=1)
    assert_same(outputs(program, *save(X)), [X * X])


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu"]])
def test_polymorphic_shapes_follow_the_inputs(rows, platforms):
    def function(x, unused):
        flat = jnp.concatenate([x, x + jnp.arange(x.shape[0], dtype=x.dtype)[:, None]]).reshape(-1)
        return flat[1:], x.sum(axis=0) * x.shape[0]

    x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
    flat = np.concatenate([x, x + np.arange(rows, dtype=x.dtype)[:, None]]).reshape(-1)
    program = exported(function, polymorphic("rows, 2 * half"), X, platforms=platforms)
    assert_same(outputs(program, *save(x, X)), [flat[1:], x.sum(axis=0) * rows])


def test_emit_and_bench_take_their_shapes_from_the_inputs():
    program = exported(lambda x: x.T * 2, polymorphic("rows, 3"))
    assert "f32[3, 2]" in succeeds("emit", program, *save(X), "--stage", "graph")
    assert "steady" in succeeds("bench", program, *save(X), "--warmup", "0", "--duration", "0")
    for command in ["emit", program, "--stage", "graph"], ["bench", program]:
        assert "argument 0 (x): tensor<?x3xf32>" in fails(*command)
    assert "must be tensor<?x3xf32>, but input_0.npy is tensor<3x2xf32>" in fails("run", program, *save(X.T))


def test_shape_assertions_are_checked():
    square = polymorphic("n, n")
    program = exported(lambda left, right: left @ right, square, square)
    message = fails("run", program, *save(X[:, :2], X))
    assert "Input shapes do not match the polymorphic shapes specification" in message
    assert "args[1].shape[1] (= 3)" in message
    assert "Expected value >= 1" in fails("run", program, *save(X[:0, :0], X[:0, :0]))
    assert "argument 1 (right)" in fails("run", program, *save(X[:, :2], X[0]))


@pytest.mark.parametrize(
    ("platforms", "added"),
    [(["cpu", "tpu"], 1), (["tpu", "cuda", "cpu"], 1), (["tpu"], 2), (["cuda", "tpu"], 3)],
)
@pytest.mark.parametrize("wide", [False, True])
def test_cpu_is_chosen_and_else_the_first_platform(platforms, added, wide):
    def function(x):
        return lax.platform_dependent(x, cpu=lambda x: x + 1, tpu=lambda x: x + 2, cuda=lambda x: x + 3)

    with jax.enable_x64(wide):
        program = exported(function, X, platforms=platforms)
    assert_same(outputs(program, *save(X)), [X + added])


def test_another_platforms_custom_call_is_refused_by_name():
    program = exported(lambda x: jnp.linalg.qr(x)[0], X, platforms=["cuda"])
    assert re.search(r"test_export.py:\d+:\d+: error: .*cusolver_geqrf", fails("run", program, *save(X)))


@dataclasses.dataclass(frozen=True)
class Ordered(effects.Effect):
    """An effect that does nothing but pass its token on."""


def effectful_identity():
    for kind in (effects.ordered_effects, effects.lowerable_effects):
        kind.add_type(Ordered)
    touch = Primitive("touch")
    touch.def_effectful_abstract_eval(lambda x: (core.ShapedArray(x.shape, x.dtype), {Ordered()}))

    def lower(context, x):
        context.set_tokens_out(context.tokens_in)
        return [x]

    mlir.register_lowering(touch, lower)
    return lambda x: touch.bind(x)


def test_tokens_are_hidden_and_donation_is_kept():
    touch = effectful_identity()
    function = jax.jit(lambda unused, x: (x.sum(), touch(x) * 2), donate_argnums=1)
    result = export.export(function, platforms=["tpu", "cpu"])(X[0], X)
    assert len(result.ordered_effects) == 1
    program = store(result)
    assert_same(outputs(program, *save(X[0], X)), [np.array(X.sum()), X * 2])
    thunks = succeeds("emit", program, "--stage", "thunks")
    donated = re.search(r"(b\d+): f32\[6\], donated parameter 1", thunks)[1]
    assert re.search(rf"return b\d+, {donated}\n", thunks)


def test_a_newer_calling_convention_is_refused():
    newer = dataclasses.replace(export.export(jax.jit(jnp.negative))(X), calling_convention_version=11)
    assert "calling convention 11" in fails("run", store(newer))


def test_a_truncated_file_is_refused():
    program = exported(jnp.negative, X)
    program.write_bytes(program.read_bytes()[:300])
    assert "program.export: error: this is no jax.export file, or a damaged one" in fails("run", program)
