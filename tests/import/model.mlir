// One program with most of the syntax that JAX prints. model_generic.mlir is MLIR's generic print of it.
#loc1 = loc("x")
module @jit_model attributes {mhlo.num_partitions = 1 : i32, jax.notes = {a = [1.5e+00, "}>", @f::@g], b = (i32) -> i32}} {
  func.func public @main(%x: tensor<2x3xf32> {tf.aliasing_output = 0 : i32} loc(#loc1), %w: tensor<3x3xf32> {jax.buffer_donor = true, mhlo.layout_mode = "default"} loc("p[\22w\22]"), %i: tensor<2x1xi32> loc(#loc2), %p: tensor<i1> loc("model.py":3:4)) -> (tensor<2x3xf32> {jax.result_info = "result"}, tensor<2xi32>) {
    %zero = stablehlo.constant dense<0.000000e+00> : tensor<f32> loc(#loc3)
    %c = stablehlo.constant dense<[[1], [-2]]> : tensor<2x1xi32>
    %n = stablehlo.constant dense<1> : tensor<i32>
    %0:2 = stablehlo.optimization_barrier %x, %w : tensor<2x3xf32>, tensor<3x3xf32>
    %1 = stablehlo.dot_general %0#0, %0#1, contracting_dims = [1] x [0], precision = [DEFAULT, HIGHEST] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    %2 = chlo.erf %1 : tensor<2x3xf32> -> tensor<2x3xf32> loc(callsite(#loc1 at fused["a", "b.py":1:2]))
    %3 = stablehlo.reduce(%2 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0] : (tensor<2xf32>) -> tensor<2x3xf32>
    %5 = stablehlo.transpose %4, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %6 = stablehlo.pad %5, %zero, low = [1, -1], high = [0, 2], interior = [1, 0] : (tensor<3x2xf32>, tensor<f32>) -> tensor<6x3xf32>
    %7 = stablehlo.slice %6 [1:6:2, 0:3] : (tensor<6x3xf32>) -> tensor<3x3xf32>
    %8 = stablehlo.concatenate %7, %x, dim = 0 : (tensor<3x3xf32>, tensor<2x3xf32>) -> tensor<5x3xf32>
    %9 = stablehlo.dynamic_slice %8, %n, %n, sizes = [2, 3] : (tensor<5x3xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
    %10 = "stablehlo.gather"(%8, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 1, 3>}> : (tensor<5x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %11 = "stablehlo.scatter"(%9, %c, %10) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
    ^bb0(%old: tensor<f32> loc(unknown), %new: tensor<f32>):
      stablehlo.return %new : tensor<f32>
    }) : (tensor<2x3xf32>, tensor<2x1xi32>, tensor<2x3xf32>) -> tensor<2x3xf32>
    %12:2 = stablehlo.while(%go = %p, %state = %11) : tensor<i1>, tensor<2x3xf32> attributes {mhlo.frontend_attributes = {unroll = "no"}}
    cond {
      stablehlo.return %go : tensor<i1>
    } do {
      %20 = stablehlo.not %go : tensor<i1>
      %21 = "stablehlo.case"(%n) ({
        %22 = stablehlo.reverse %state, dims = [1] : tensor<2x3xf32>
        stablehlo.return %22 : tensor<2x3xf32>
      }, {
        %22 = stablehlo.reduce_precision %state, format = e5m10 : tensor<2x3xf32>
        stablehlo.return %22 : tensor<2x3xf32>
      }) : (tensor<i32>) -> tensor<2x3xf32>
      stablehlo.return %20, %21 : tensor<i1>, tensor<2x3xf32>
    }
    %13 = call @"arg max"(%12#1) : (tensor<2x3xf32>) -> tensor<2xi32>
    stablehlo.custom_call @check.expect_close(%x, %11) {has_side_effect = true} : (tensor<2x3xf32>, tensor<2x3xf32>) -> ()
    return %12#1, %13 : tensor<2x3xf32>, tensor<2xi32>
  } loc(#loc3)
  func.func private @"arg max"(%arg0: tensor<2x3xf32> loc(unknown)) -> tensor<2xi32> {
    %0 = stablehlo.iota dim = 1 : tensor<2x3xi32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %c = stablehlo.constant dense<"0x07000000"> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [1] : (tensor<2x3xf32>, tensor<2x3xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
     reducer(%a: tensor<f32> loc(#loc3), %b: tensor<f32>) (%ai: tensor<i32>, %bi: tensor<i32>)  {
      %2 = stablehlo.compare GE, %a, %b, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.maximum %a, %b : tensor<f32>
      %4 = stablehlo.select %2, %ai, %bi : tensor<i1>, tensor<i32>
      stablehlo.return %3, %4 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<2xi32>
  }
} loc(#loc3)
#loc2 = loc("indices")
#loc3 = loc("model.py":10:2 to :50)
