"""Ops that the importer writes in terms of others, against NumPy. JAX emits few of them, so most are given as text."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

from backend import run
from command import assert_same, fails, outputs, save, tensor_type, write


def data(*shape, dtype="f4", seed=0):
    """Small integers, whose sums are exact in any order."""
    return np.asarray(np.random.default_rng([seed, *shape]).integers(-9, 10, shape)).astype(dtype)


def types(arrays):
    return ", ".join(tensor_type(np.asarray(array)) for array in arrays)


def names(prefix, arrays):
    return ", ".join(f"%{prefix}{index}" for index in range(len(arrays)))


def program(body, inputs, results):
    """`body` makes %r0, %r1, ... from %a0, %a1, ...."""
    parameters = ", ".join(f"%a{index}: {types([array])}" for index, array in enumerate(inputs))
    ending = f"return {names('r', results)} : {types(results)}"
    return write(f"func.func @main({parameters}) -> ({types(results)}) {{\n{body}\n{ending}\n}}\n")


def one_op(name, attributes, inputs, results, region=""):
    call = f'"{name}"({names("a", inputs)}) {region} {{{attributes}}} : ({types(inputs)}) -> ({types(results)})'
    return program(f"{names('r', results)} = {call}", inputs, results)


def computed(path, inputs):
    dynamic, standalone = (outputs(path, *save(*inputs), "--dispatch", mode) for mode in ("dynamic", "standalone"))
    assert_same(dynamic, standalone)
    return dynamic


def expect(body, inputs, results):
    assert_same(computed(program(body, inputs, results), inputs), [np.asarray(result) for result in results])


def expect_op(name, attributes, inputs, results, region=""):
    assert_same(computed(one_op(name, attributes, inputs, results, region), inputs), results)


def refusal(path):
    message = fails("emit", path, "--stage", "graph")
    assert message.startswith("program.mlir:2:")
    return message


@pytest.mark.parametrize(("dtype", "tolerance", "feature"), [("f8", 1e-12, 0), ("f4", 1e-5, 1), ("f2", 2e-3, 1)])
def test_batch_norm(dtype, tolerance, feature):
    # There are more elements to a feature than an f16 can count.
    x, gradient = (np.moveaxis(data(3, 2, 40_000, dtype="f8", seed=seed), 0, feature).copy() / 64 for seed in (0, 1))
    scale, offset = np.array([1.5, -2, 0.25]), np.array([1.0, 2, 3])
    axes = (1 - feature, 2)

    def spread(per_feature):
        return per_feature.reshape((3, 1, 1) if feature == 0 else (3, 1))

    def normalise(x, scale, offset, mean=None, variance=None):
        mean, variance = (x.mean(axes), x.var(axes)) if mean is None else (mean, variance)
        return (x - spread(mean)) / spread(variance + 0.125) ** 0.5 * spread(scale) + spread(offset)

    def check(name, inputs, results):
        inputs, rounded = ([np.asarray(array, dtype) for array in arrays] for arrays in (inputs, results))
        path = one_op(
            f"stablehlo.batch_norm_{name}", f"epsilon = 0.125 : f32, feature_index = {feature}", inputs, rounded
        )
        for got, want in zip(computed(path, inputs), results, strict=True):
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)

    mean, variance = x.mean(axes), x.var(axes)
    check("training", [x, scale, offset], [normalise(x, scale, offset), mean, variance])
    check("inference", [x, scale, offset, -scale, offset], [normalise(x, scale, offset, -scale, offset)])
    with jax.enable_x64(True):
        derivatives = jax.jit(lambda g, *at: jax.vjp(normalise, *at)[1](g))(gradient, x, scale, offset)
    check("grad", [x, scale, mean, variance, gradient], derivatives)


def test_batch_norm_checks_its_operands():
    x, good, bad = data(2, 3), data(3), data(1)
    path = one_op(
        "stablehlo.batch_norm_training", "epsilon = 0.1 : f32, feature_index = 1", [x, good, bad], [x, good, good]
    )
    assert "stablehlo.batch_norm_training: expected operand 2 to be tensor<3xf32>, found tensor<1xf32>" in refusal(path)


@pytest.mark.parametrize(
    "config", ["ab,bc->ac", "abc,cba->b", "bad,cb->cba", "a,b->ba", "ab,cd->", "abc->ca", "ab->ba"]
)
def test_einsum(config):
    inputs = [data(*(ord(label) - 95 for label in term)) for term in config.split("->")[0].split(",")]
    name = "stablehlo.einsum" if len(inputs) == 2 else "stablehlo.unary_einsum"
    expect_op(name, f'einsum_config = "{config}"', inputs, [np.asarray(np.einsum(config, *inputs))])


@pytest.mark.parametrize(
    ("config", "message"),
    [("aa->a", "has twice"), ("...a->a", "ellipsis"), ("ab->c", "label 'c'"), ("a->a", "labels to be 2, found 1")],
)
def test_bad_einsums_are_refused(config, message):
    assert message in refusal(one_op("stablehlo.unary_einsum", f'einsum_config = "{config}"', [data(2, 2)], [data(2)]))


@pytest.mark.parametrize("shape", [(), (0, 2), (5, 37)])
def test_map(shape):
    x, n = data(*shape), np.asarray(data(*shape, dtype="i4", seed=1) % 4)
    dimensions = f"dimensions = dense<{list(range(len(shape))) or ''}> : tensor<{len(shape)}xi64>"
    compare = """({ ^bb0(%x: tensor<f32>, %n: tensor<i32>):
      %0 = stablehlo.convert %n : (tensor<i32>) -> tensor<f32>
      %1 = stablehlo.compare LT, %x, %0 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %1 : tensor<i1> })"""
    expect_op("stablehlo.map", dimensions, [x, n], [np.asarray(x < n)], compare)
    double = """({ ^bb0(%x: tensor<f32>, %n: tensor<i32>):
      %one = stablehlo.constant dense<1> : tensor<i32>
      %0:2 = stablehlo.while(%y = %x, %left = %n) : tensor<f32>, tensor<i32> cond {
        %more = stablehlo.compare GE, %left, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %twice = stablehlo.add %y, %y : tensor<f32>
        %fewer = stablehlo.subtract %left, %one : tensor<i32>
        stablehlo.return %twice, %fewer : tensor<f32>, tensor<i32>
      }
      stablehlo.return %0#0 : tensor<f32> })"""
    expect_op("stablehlo.map", dimensions, [x, n], [np.asarray(np.ldexp(x, n))], double)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("length", "declared"), [(0, "0"), (40, "40"), (40, "?")])
def test_scan(reverse, length, declared):
    x, first = data(3, length, dtype="i4"), data(3, dtype="i4")
    before, carry = np.empty_like(x), first
    for position in range(length)[:: -1 if reverse else 1]:
        before[:, position], carry = carry, x[:, position] - carry
    whole, part = f"tensor<3x{declared}xi32>", "tensor<3xi32>"
    path = write(f"""func.func @main(%x: {whole}, %first: {part}) -> ({whole}, {part}) {{
      %0:2 = chlo.scan(%x) inits(%first) dimension=1 attributes {{is_reverse = {str(reverse).lower()}}} {{
      ^bb0(%slice: {part}, %carry: {part}):
        %next = stablehlo.subtract %slice, %carry : {part}
        stablehlo.return %carry, %next : {part}, {part}
      }} : ({whole}, {part}) -> ({whole}, {part})
      return %0#0, %0#1 : {whole}, {part}
    }}""")
    assert_same(computed(path, [x, first]), [before, carry])


@pytest.mark.parametrize("sizes", [[2, 0, 4], [[2, 0, 4], [1, 5, 1]]])
def test_ragged_dot(sizes):
    sizes = np.array(sizes, np.int32)
    ends = np.broadcast_to(sizes.cumsum(-1), (2, 3))[..., None]
    member = ((ends - sizes[..., None] <= np.arange(7)) & (np.arange(7) < ends)).astype("f4")

    def check(numbers, lhs, rhs, result):
        expect_op(
            "chlo.ragged_dot",
            f"ragged_dot_dimension_numbers = #chlo.ragged_dot<{numbers}>",
            [lhs, rhs, sizes],
            [result],
        )

    lhs, rhs = data(7, 2, 5), data(2, 3, 5, 4)
    check(
        "lhs_batching_dimensions = [1], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], "
        "rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [0], rhs_group_dimensions = [1]",
        lhs,
        rhs,
        np.einsum("bgm,mbk,bgkn->bmn", member, lhs, rhs),
    )
    rhs = data(2, 4, 7)
    check(
        "lhs_batching_dimensions = [1], rhs_batching_dimensions = [0], lhs_contracting_dimensions = [0], "
        "rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [0]",
        lhs,
        rhs,
        np.einsum("bgk,kbm,bnk->gbmn", member, lhs, rhs),
    )


@pytest.mark.parametrize(
    ("preset", "rounded"), [("BF16_BF16_F32", ml_dtypes.bfloat16), ("BF16_BF16_F32_X6", "f4"), ("F16_F16_F16", "f2")]
)
def test_a_dot_algorithm_rounds_the_operands(preset, rounded):
    x = np.random.default_rng(0).normal(size=(5, 8)).astype("f4")
    got = run(lambda a, b: lax.dot(a, b, precision=lax.DotAlgorithmPreset[preset]), x, np.eye(8, dtype="f4"))
    assert_same([got], [x.astype(rounded).astype("f4")])


def test_a_convolution_of_any_layout_with_a_reversed_window():
    x, kernel = data(6, 2, 3, 5), data(4, 2, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), axis=(3, 0))
    attributes = """dimension_numbers = #stablehlo.conv<[1, b, f, 0]x[o, 0, i, 1]->[f, 0, b, 1]>,
      window_reversal = array<i1: false, true>, feature_group_count = 1, batch_group_count = 1"""
    expect_op(
        "stablehlo.convolution", attributes, [x, kernel], [np.einsum("wbihyx,oyix->ohbw", windows, kernel[..., ::-1])]
    )


@pytest.mark.parametrize(("search", "sign"), [(lax.approx_max_k, -1), (lax.approx_min_k, 1)])
@pytest.mark.parametrize("axis", [0, 1])
def test_approximate_top_k_is_exact(search, sign, axis):
    x = np.random.default_rng(0).permutation(40 * 300).reshape(40, 300).astype("f4")
    order = np.argsort(sign * x, axis).take(range(6), axis).astype("i4")
    assert_same(run(lambda x: search(x, 6, axis), x), [np.take_along_axis(x, order, axis), order])


def quantized(x, scale, zero_point, low=-128, high=127):
    return np.clip(x / np.float32(scale) + np.float32(zero_point), low, high).round().astype("i1")


def test_quantized_ops_compute_on_what_the_integers_stand_for():
    x, weights = data(4, 3) * 4, data(3, 2, dtype="i1")
    scales, zero_points = np.float32([0.5, 2]), np.float32([1, -3])
    product = (quantized(x, 0.25, 3) - np.float32(3)) * 0.25 @ ((weights - zero_points) * scales)
    of_x = "tensor<4x3x!quant.uniform<i8:f32, 0.25:3>>"
    of_weights = "tensor<3x2x!quant.uniform<i8:f32:1, {0.5:1, 2.0:-3}>>"
    of_product = "tensor<4x2x!quant.uniform<i8<-20:20>:f32, 16.0:-1>>"
    body = f"""%x = stablehlo.uniform_quantize %a0 : (tensor<4x3xf32>) -> {of_x}
      %w = stablehlo.bitcast_convert %a1 : (tensor<3x2xi8>) -> {of_weights}
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : ({of_x}, {of_weights}) -> {of_product}
      %r0 = stablehlo.bitcast_convert %y : ({of_product}) -> tensor<4x2xi8>
      %r1 = stablehlo.dot_general %a0, %w, contracting_dims = [1] x [0]
        : (tensor<4x3xf32>, {of_weights}) -> tensor<4x2xf32>"""
    expect(body, [x, weights], [quantized(product, 16, -1, -20, 20), x @ ((weights - zero_points) * scales)])


def test_moving_quantized_elements_loses_no_bit():
    stored = data(2, 3, dtype="i4") + 2**30
    before, after = (
        f"tensor<{shape}x!quant.uniform<i32:f32:{axis}, {{0.1, 0.3}}>>" for axis, shape in enumerate(["2x3", "3x2"])
    )
    body = f"""%0 = stablehlo.bitcast_convert %a0 : (tensor<2x3xi32>) -> {before}
      %1 = stablehlo.transpose %0, dims = [1, 0] : ({before}) -> {after}
      %r0 = stablehlo.bitcast_convert %1 : ({after}) -> tensor<3x2xi32>"""
    expect(body, [stored], [stored.T])


def test_nested_tuples_and_tokens_pass_through_a_loop():
    inner = "tuple<!stablehlo.token, tensor<3xf32>>"
    state = f"tuple<tuple<>, {inner}, tensor<i32>>"
    body = f"""%none = stablehlo.tuple : tuple<>
      %token = stablehlo.after_all : !stablehlo.token
      %pair = stablehlo.tuple %token, %a0 : {inner}
      %first = stablehlo.tuple %none, %pair, %a1 : {state}
      %one = stablehlo.constant dense<1> : tensor<i32>
      %last = stablehlo.while(%state = %first) : {state} cond {{
        %n = stablehlo.get_tuple_element %state[2] : ({state}) -> tensor<i32>
        %more = stablehlo.compare GE, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        %p = stablehlo.get_tuple_element %state[1] : ({state}) -> {inner}
        %x = stablehlo.get_tuple_element %p[1] : ({inner}) -> tensor<3xf32>
        %n = stablehlo.get_tuple_element %state[2] : ({state}) -> tensor<i32>
        %twice = stablehlo.add %x, %x : tensor<3xf32>
        %fewer = stablehlo.subtract %n, %one : tensor<i32>
        %q = stablehlo.tuple %token, %twice : {inner}
        %next = stablehlo.tuple %none, %q, %fewer : {state}
        stablehlo.return %next : {state}
      }}
      %end = stablehlo.get_tuple_element %last[1] : ({state}) -> {inner}
      %r0 = stablehlo.get_tuple_element %end[1] : ({inner}) -> tensor<3xf32>"""
    expect(body, [data(3), np.int32(5)], [data(3) * 32])


def test_a_composite_runs_its_decomposition():
    square = lax.composite(lambda x, *, by: x * x * by, "user.square")
    assert_same([run(lambda x: square(x, by=np.float32(3)), data(5))], [data(5) ** 2 * 3])


def test_collectives_and_shardings_on_one_device():
    mesh = jax.sharding.Mesh(np.array(jax.devices("hotstart")[:1]), "i")
    split = jax.sharding.PartitionSpec("i")

    @jax.shard_map(mesh=mesh, in_specs=split, out_specs=split)
    def exchange(x):
        gathered = lax.all_gather(lax.ppermute(x, "i", [(0, 0)]), "i", tiled=True)
        return lax.psum(x, "i") + 10 * gathered + lax.psum_scatter(x, "i", tiled=True) * lax.axis_index("i")

    x = data(4, 3)
    got = run(lambda x: exchange(lax.with_sharding_constraint(x, jax.sharding.NamedSharding(mesh, split))), x)
    assert_same([got], [11 * x])


def test_a_collective_of_more_devices_than_the_module_has_is_refused():
    groups = "all_gather_dim = 0, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
    message = refusal(one_op("stablehlo.all_gather", groups, [data(2)], [data(4)]))
    assert "stablehlo.all_gather: it names device 1, but the module's mhlo.num_replicas" in message


def test_operands_give_the_offsets_of_a_pad_and_a_slice():
    x, filler = data(3, 4), np.float32(77)
    padded = np.full((8, 4), filler)
    padded[2:7:2, :3] = x[:, 1:]
    expect_op("stablehlo.dynamic_pad", "", [x, filler, *np.int32([[2, -1], [1, 1], [1, 0]])], [padded])
    expect_op("stablehlo.real_dynamic_slice", "", [x, *np.int32([[1, 0], [3, 4], [1, 3]])], [x[1:, ::3]])


def test_checkpoints_save_memory():
    def loss(wrap, weights, x):
        def block(x, w):
            for _ in range(8):
                x = jnp.tanh(x @ w)
            return x

        for w in weights:
            x = wrap(block)(x, w)
        return x.sum()

    rng = np.random.default_rng(0)
    arrays = list(rng.standard_normal((8, 64, 64), "f4") / 8), rng.standard_normal((512, 64), "f4")
    plain, saving = (jax.grad(lambda *a, wrap=wrap: loss(wrap, *a)) for wrap in (lambda f: f, jax.checkpoint))
    placed = jax.device_put(arrays, jax.devices("hotstart")[0])
    before, after = (jax.jit(f).lower(*placed).compile().memory_analysis().temp_size_in_bytes for f in (plain, saving))
    assert after < before / 2
    np.testing.assert_allclose(run(saving, *arrays), run(plain, *arrays), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-1 / 3, 0.2, 1.5, -2.5, 3.0, -5.0])
def test_a_power_of_a_square_root(dtype, exponent):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, 1, 2, 1e-9, 12345.678], dtype)
    with np.errstate(all="ignore"):
        want = (np.sqrt(x.astype(np.longdouble)) ** dtype(exponent)).astype(dtype)
    got = run(lambda x: lax.pow(lax.sqrt(x), jnp.full_like(x, exponent)), x)
    np.testing.assert_allclose(got, want, rtol=4 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(np.signbit(got[:3]), np.signbit(want[:3]))
