// A product reads through a transpose and a slice, and a transposed result swaps its operands.
// graph 0: transpose
// graph 0: slice
// graph 1: matmul %1, %0 m=32 n=64 k=128
func.func @main(%a: tensor<128x64xf32>, %b: tensor<128x96xf32>) -> tensor<32x64xf32> {
  %0 = stablehlo.transpose %a, dims = [1, 0] : (tensor<128x64xf32>) -> tensor<64x128xf32>
  %1 = stablehlo.slice %b [0:128, 32:64] : (tensor<128x96xf32>) -> tensor<128x32xf32>
  %2 = stablehlo.dot_general %0, %1, contracting_dims = [1] x [0] : (tensor<64x128xf32>, tensor<128x32xf32>) -> tensor<64x32xf32>
  %3 = stablehlo.transpose %2, dims = [1, 0] : (tensor<64x32xf32>) -> tensor<32x64xf32>
  return %3 : tensor<32x64xf32>
}

// -----
// A tiny product is an expression.
// graph 0: matmul
// fused 3: fma
func.func @main(%a: tensor<3x3xf64>, %b: tensor<3x3xf64>) -> tensor<3x3xf64> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<3x3xf64>, tensor<3x3xf64>) -> tensor<3x3xf64>
  return %0 : tensor<3x3xf64>
}

// -----
// A long sum is cut into blocks, even if its length is prime.
// graph 2: = reduce
// graph 1: f32[245, 4096] = reshape
// fused 1: rows (i0 < 245)
func.func @main(%a: tensor<1000003xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%a init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1000003xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----
// A scatter of one known window is an update in place.
// graph 0: scatter
// fused 1: out0[i0 + 2] =
func.func @main(%a: tensor<10xf32>, %b: tensor<5xf32>) -> tensor<10xf32> {
  %at = stablehlo.constant dense<2> : tensor<1xi32>
  %0 = "stablehlo.scatter"(%a, %at, %b) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    stablehlo.return %new : tensor<f32>
  }) : (tensor<10xf32>, tensor<1xi32>, tensor<5xf32>) -> tensor<10xf32>
  return %0 : tensor<10xf32>
}

// -----
// Adding windows of zero tensors, as the gradient of indexing does, touches only the windows.
// graph 0: f32[1000] = add
// graph 0: f32[1000] = constant
// graph 2: f32[1] = add
func.func @main(%a: tensor<1000xf32>, %u: tensor<1xf32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<1000xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<1000xf32>
  %0 = stablehlo.dynamic_update_slice %zeros, %u, %i : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  %1 = stablehlo.dynamic_update_slice %zeros, %u, %j : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  %2 = stablehlo.add %0, %1 : tensor<1000xf32>
  %3 = stablehlo.add %a, %2 : tensor<1000xf32>
  return %3 : tensor<1000xf32>
}
