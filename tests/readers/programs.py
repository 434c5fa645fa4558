"""Small programs that reach most of the importer between them: what JAX writes, and the ops that it never does."""

import contextlib
import io
import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib.mlir.dialects import stablehlo

from test_export import effectful_identity

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_traceback_in_locations_limit", 2)

X = np.ones((4, 4), np.float32)
ROWS = np.zeros(4, np.int32)


def pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (2, 1), (2, 1), "SAME")


def foreign(x, i):
    call = jax.ffi.ffi_call(
        "target", x, input_output_aliases={0: 0}, input_layouts=[(1, 0), None], output_layouts=(1, 0)
    )
    return call(x, i.astype(jnp.int4), text="a", number=np.float32(1), array=ROWS, nested={"flag": True})


FUNCTIONS = [
    lambda x, i: jnp.tanh(x @ x.T).sum(axis=0),
    lambda x, i: jnp.concatenate([x[::2, ::-1], jnp.pad(x, ((1, 0), (0, 0)))]).reshape(-1),
    lambda x, i: (x[i], x.at[i].add(1), x.at[i].max(x)),
    lambda x, i: jnp.take_along_axis(x, i[:, None], axis=1),
    lambda x, i: lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i[0], 0), (1, 4)), (i[1], 0)),
    lambda x, i: lax.scan(lambda total, row: (total + row, total), x[0], x),
    lambda x, i: lax.switch(i[0], [jnp.sin, jnp.abs, lax.erf], x),
    lambda x, i: (jnp.argmax(x, axis=1), x.prod(axis=0), jnp.cumsum(x, axis=1)),
    lambda x, i: (jnp.argsort(x), lax.top_k(x, 2), lax.approx_min_k(x, 2)),
    lambda x, i: (pool(x), jax.grad(lambda x: pool(x).sum())(x)),
    lambda x, i: lax.conv_general_dilated(x[:, :, None], x[:, :2, None], (1,), "SAME", feature_group_count=2),
    lambda x, i: jnp.fft.irfft(jnp.fft.rfft(x).conj()),
    lambda x, i: lax.linalg.triangular_solve(lax.linalg.cholesky(x, symmetrize_input=False), x),
    lambda x, i: lax.rng_bit_generator(i.astype(np.uint32), x.shape, np.uint8),
    lambda x, i: (lax.bitcast_convert_type(x, np.int8), lax.reduce_precision(x, 5, 2), jnp.clip(x, 0, 1) > i),
    lambda x, i: lax.optimization_barrier(jnp.dot(x, x, precision="BF16_BF16_F32")),
    foreign,
]
ON_EACH_DEVICE = [
    lambda x: lax.psum(x, "y") + lax.axis_index("x"),
    lambda x: lax.psum_scatter(lax.all_gather(x, "y", tiled=True), "x", tiled=True),
    lambda x: lax.ppermute(lax.all_to_all(x, "x", 0, 1, tiled=True), "y", [(0, 1)]),
]

# `T2xf32` stands for `tensor<2xf32>`, and a line that is indented goes on with the one before.
ARGUMENTS = "%m: T4x4xf32, %v: T4xf32, %s: Tf32, %i: Ti32, %p: Ti1, %n: T2xi32, %t: !stablehlo.token"
OPS = """
%r:3 = "stablehlo.batch_norm_training"(%m, %v, %v) {epsilon = 0.1 : f32, feature_index = 1} : (M, V, V) -> (M, V, V)
%r:3 = "stablehlo.batch_norm_grad"(%m, %v, %v, %v, %m) {epsilon = 0.1 : f32, feature_index = 0}
  : (M, V, V, V, M) -> (M, V, V)
%r = "stablehlo.batch_norm_inference"(%m, %v, %v, %v, %v) {epsilon = 0.1 : f32, feature_index = 0}
  : (M, V, V, V, V) -> M
%r = stablehlo.einsum %m, %m, config = "ab,bc->c" : (M, M) -> V
%r = stablehlo.unary_einsum %m, config = "ab->ba" : (M) -> M
%r = stablehlo.dot %m, %v, precision = [HIGH, HIGH] : (M, V) -> V
%r = stablehlo.broadcast %v, sizes = [4] : (V) -> M
%r = "stablehlo.map"(%v, %v) ADD {dimensions = array<i64: 0>} : (V, V) -> V
%r = "stablehlo.torch_index_select"(%m, %n) {dim = 0, batch_dims = 0} : (M, T2xi32) -> T2x4xf32
%r = stablehlo.rng %s, %s, %n, distribution = NORMAL : (Tf32, Tf32, T2xi32) -> M
%r = stablehlo.rng %i, %i, %n, distribution = UNIFORM : (Ti32, Ti32, T2xi32) -> T4x4xi32
%c = stablehlo.constant dense<[1, 2]> : T2xui64
  %q, %r = stablehlo.rng_bit_generator %c, algorithm = THREE_FRY : (T2xui64) -> (T2xui64, T3x5xui16)
%r = stablehlo.real_dynamic_slice %m, %n, %n, %n : (M, T2xi32, T2xi32, T2xi32) -> T2x2xf32
%r = stablehlo.dynamic_pad %m, %s, %n, %n, %n : (M, Tf32, T2xi32, T2xi32, T2xi32) -> T5x6xf32
%r = stablehlo.dynamic_iota %n, dim = 0 : (T2xi32) -> M
%r = stablehlo.set_dimension_size %v, %i, dim = 0 : (V, Ti32) -> V
%r = "stablehlo.dynamic_gather"(%m, %i, %n) {dimension_numbers = #stablehlo.gather<offset_dims = [0],
  collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 0>} : (M, Ti32, T2xi32) -> V
%c = stablehlo.constant dense<1> : T1x2xi32 %x = stablehlo.reshape %m : (M) -> T4x2x2xf32
  %r = "stablehlo.dynamic_conv"(%x, %x, %c) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[o, 0, i]->[b, 0, f]>,
  feature_group_count = 1, batch_group_count = 1, window_reversal = array<i1: true>}
  : (T4x2x2xf32, T4x2x2xf32, T1x2xi32) -> T4x3x4xf32
%r = "stablehlo.if"(%p) ({ stablehlo.return %v : V }, { stablehlo.return %v : V }) : (Ti1) -> V
%q = stablehlo.tuple %v, %t : tuple<V, !stablehlo.token>
  %r = stablehlo.get_tuple_element %q[0] : (tuple<V, !stablehlo.token>) -> V
%r = stablehlo.composite "chlo.erf" %v {decomposition = @same, composite_attributes = {k = 1}} : (V) -> V
%r = stablehlo.cholesky %m, lower = true : M
  %q = "stablehlo.triangular_solve"(%r, %m) {left_side = true, lower = true, unit_diagonal = false,
  transpose_a = #stablehlo<transpose ADJOINT>} : (M, M) -> M
%c = stablehlo.complex %v, %v : tensor<4xcomplex<f32>> %r = stablehlo.log2 %c : tensor<4xcomplex<f32>>
  %q = chlo.square %c : tensor<4xcomplex<f32>> -> tensor<4xcomplex<f32>>
%r = stablehlo.exp2 %v : V %q = stablehlo.log2 %v : V %c = chlo.is_inf %v : V -> T4xi1
%r = chlo.broadcast_add %m, %v {broadcast_dimensions = array<i64: 0>} : (M, V) -> M
%r = "chlo.constant_like"(%v) {value = 1.0 : f32} : (V) -> V
%r:2 = chlo.scan(%v) inits(%s) dimension=0 attributes {is_reverse = true} { ^bb0(%a: Tf32, %b: Tf32):
  stablehlo.return %a, %b : Tf32, Tf32 } : (V, Tf32) -> (T?xf32, Tf32)
%g = stablehlo.broadcast %m, sizes = [2] : (M) -> T2x4x4xf32
  %r = "chlo.ragged_dot"(%m, %g, %n) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1],
  rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}
  : (M, T2x4x4xf32, T2xi32) -> M
%r = "chlo.ragged_dot"(%m, %m, %n) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1],
  rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [1]>} : (M, M, T2xi32) -> T2x4x4xf32
%q = stablehlo.uniform_quantize %v : (V) -> tensor<4x!quant.uniform<i8<-9:9>:f32:0, {0.5:1, 2.0, 1.0, 1.0}>>
  %r = stablehlo.abs %q : tensor<4x!quant.uniform<i8<-9:9>:f32:0, {0.5:1, 2.0, 1.0, 1.0}>>
%q = stablehlo.uniform_quantize %v : (V) -> tensor<4x!quant.uniform<u8:f32, 0.5:3>>
  %r = stablehlo.reverse %q, dims = [0] : tensor<4x!quant.uniform<u8:f32, 0.5:3>>
check.expect_almost_eq_const %v, dense<"0x0000803F"> : V, tolerance = 0.1
  check.expect_close %v, %v, max_ulp_difference = 2 : V, V
%r:3 = stablehlo.custom_call @LuDecomposition(%m) : (M) -> (M, T4xi32, T4xi32)
%r:2 = stablehlo.custom_call @mhlo.topk(%v) {mhlo.attributes = {k = 2}} : (V) -> (T2xf32, T2xi32)
%r:2 = stablehlo.custom_call @ApproxTopK(%v, %v, %s, %s) {called_computations = [@order],
  mhlo.backend_config = {reduction_dim = 0, top_k = 2}} : (V, V, Tf32, Tf32) -> (T2xf32, T2xf32)
%r = stablehlo.custom_call @old(%v) {backend_config = "a\\0A", api_version = 2 : i32} : (V) -> tuple<V>
%r = stablehlo.custom_call @new(%v) {backend_config = "{a = 1}", api_version = 4 : i32} : (V) -> V
%c = stablehlo.constant dense<0> : T64xui32
  %r = stablehlo.custom_call @hotstart.decode(%c) {mhlo.backend_config = {column =
  "i32[4] = add.i32(packed.i32, parameter.i32) | runs.i32*@ui16; ui64[2] = plain.ui64"}} : (T64xui32) -> T4xi32
%r = "stablehlo.all_reduce"(%v) ADD {GROUPS} : (V) -> V
%r = "stablehlo.collective_reduce"(%v) ADD {GROUPS} : (V) -> V
%r = "stablehlo.reduce_scatter"(%v) ({ ^bb0(%a: Tf32, %b: Tf32): stablehlo.return %b : Tf32 })
  {GROUPS, scatter_dimension = 0} : (V) -> T2xf32
%r = "stablehlo.collective_broadcast"(%v) {GROUPS} : (V) -> V %q = stablehlo.replica_id : Tui32
%r = "stablehlo.all_gather"(%v) {all_gather_dim = 0, replica_groups = #stablehlo.replica_group_mesh_axes<mesh =
  #stablehlo.mesh<axes = [<name = "a", size = 2>]>, axes = [#stablehlo.axis_ref<name = "a">]>} : (V) -> T8xf32
%r = stablehlo.custom_call @ragged_all_to_all(%m, %m, %n, %n, %n, %n) {backend_config = {GROUPS}, api_version = 4 : i32}
  : (M, M, T2xi32, T2xi32, T2xi32, T2xi32) -> M
%q = "stablehlo.send"(%v, %t) {CHANNEL} : (V, !stablehlo.token) -> !stablehlo.token
  %r:2 = "stablehlo.recv"(%q) {CHANNEL} : (!stablehlo.token) -> (V, !stablehlo.token)
%r:2 = "interpreter.run_parallel"(%v, %v) {programs = [[@same], [@same]], infeed = [@same]} : (V, V) -> (V, V)
%r = sdy.sharding_constraint %m <mesh<["x"=4], device_ids=[3, 2, 1, 0]>, [{"x":(2)2, ?}p0, {}],
  unreduced={"x":(1)2}> : M
  sdy.sharding_group %r group_id=0 : M
%r = stablehlo.custom_call @once(%v) {sdy.sharding = #sdy.sharding_per_value<[<mesh<[], device_ids=[1]>, []>]>}
  : (V) -> V
"""
CALLEES = {
    "@same": "(%a: V) -> V { return %a : V }",
    "@order": "(%a: Tf32, %b: Tf32, %c: Tf32, %d: Tf32) -> Ti1 { %r = stablehlo.is_finite %a : (Tf32) -> Ti1 "
    "return %r : Ti1 }",
}
SHORTHAND = {
    r"\bADD\b": "({ ^bb0(%a: Tf32, %b: Tf32): %c = stablehlo.add %a, %b : Tf32 stablehlo.return %c : Tf32 })",
    r"\bGROUPS\b": "replica_groups = dense<[[0, 1]]> : T1x2xi64",
    r"\bCHANNEL\b": "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, "
    "source_target_pairs = dense<[[0, 1]]> : T1x2xi64",
    r"\bM\b": "T4x4xf32",
    r"\bV\b": "T4xf32",
    r"\bT([\d?x]*(?:f|u?i)\d+)": r"tensor<\1>",
}
ALIASES = """
!e = f32
!t = tensor<2x!e, #stablehlo.bounds<2>>
#a = {b = [unit, @a::@b, (f32) -> f32, affine_map<(i) -> (i)>, 1.5e-3 : bf16], c = none}
func.func @main(%x: !t {jax.buffer_donor, a = #a} loc(#x)) -> !t {
  %c = stablehlo.constant dense_resource<numbers> : tensor<2xi16> loc(callsite(#x at fused["f.py":1:2 to :3]))
  return %x : !t
}
#x = loc("x\\22")
{-# dialect_resources: {builtin: {numbers: "0x400000000100FFFF"}}, external_resources: {} #-}
"""


def written_ops():
    yield ALIASES
    for ops in re.split(r"\n(?! )", OPS.strip()):
        ranks = "mhlo.num_partitions = 4" if re.search(r"sdy|CHANNEL", ops) else ""
        ranks = "mhlo.num_replicas = 2" if re.search(r"GROUPS|replica", ops) else ranks
        callee = "".join(f"func.func private {name}{rest}" for name, rest in CALLEES.items() if name in ops)
        text = f"module attributes {{{ranks}}} {{\nfunc.func @main({ARGUMENTS}) {{\n{ops}\nreturn\n}}\n{callee}}}"
        for short, long in SHORTHAND.items():
            text = re.sub(short, long, text)
        yield text


def polymorphic():
    rows = export.symbolic_shape("n")[0]
    x, i = jax.ShapeDtypeStruct((rows, 4), np.float32), jax.ShapeDtypeStruct((rows,), np.int32)
    for function in FUNCTIONS:
        with contextlib.suppress(Exception):  # Some need their sizes.
            yield export.export(jax.jit(function))(x, i)


def lowered():
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y"), axis_types=(AxisType.Auto,) * 2)
    both, rows = NamedSharding(mesh, P("x", "y")), NamedSharding(mesh, P(("y", "x")))
    for function in FUNCTIONS:
        yield jax.jit(function).lower(X, ROWS)
        yield jax.jit(function, in_shardings=(both, rows)).lower(X, ROWS)
    for function in ON_EACH_DEVICE:
        manual = jax.shard_map(function, mesh=mesh, in_specs=both.spec, out_specs=both.spec, check_vma=False)
        yield jax.jit(manual, donate_argnums=0).lower(X)


def texts():
    yield from written_ops()
    yield from (exported.mlir_module() for exported in polymorphic())
    for number, program in enumerate(lowered()):
        yield program.as_text(debug_info=number % 5 == 0)
        if number % 3 == 0:
            yield program.compiler_ir().operation.get_asm(print_generic_op_form=True)


def artifacts(text, number):
    """As many forms as jaxlib can write of it."""
    older = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.1.0", "1.10.0"][number % 7]
    newest = stablehlo.get_current_version()
    with contextlib.suppress(ValueError):
        yield stablehlo.serialize_portable_artifact_str(text, older)
    with contextlib.suppress(ValueError):
        yield stablehlo.serialize_portable_artifact_str(text, newest)
    with mlir.make_ir_context(), contextlib.suppress(ValueError, ir.MLIRError):
        unversioned = io.BytesIO()
        ir.Module.parse(text).operation.write_bytecode(unversioned, desired_version=4)
        yield unversioned.getvalue()
        yield stablehlo.serialize_portable_artifact(ir.Module.parse(text), newest, True)


def exports():
    yield from (exported.serialize() for exported in polymorphic())
    rows = jax.ShapeDtypeStruct(export.symbolic_shape("n, 2"), np.int8)
    for platforms in ["cpu"], ["tpu", "cpu"]:
        dropping = export.export(jax.jit(lambda x, state, *, key: x + state["used"]), platforms=platforms)
        for idle in None, [rows, X]:
            yield dropping(X, {"idle": idle, "used": X}, key=jax.random.key(0)).serialize()
        yield export.export(jax.jit(jnp.sin), platforms=platforms)(X).serialize(vjp_order=1)
        yield export.export(jax.jit(effectful_identity(), donate_argnums=0), platforms=platforms)(X).serialize()
