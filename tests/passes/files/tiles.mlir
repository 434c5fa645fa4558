// A hidden layer of 32 MB is made and used in tiles of rows.
// graph 1: = while
// graph 0: f32[8192, 1024]
// graph 1: m=512 n=1024 k=64
// graph 1: m=512 n=64 k=1024
func.func @main(%x: tensor<8192x64xf32>, %up: tensor<64x1024xf32>, %down: tensor<1024x64xf32>) -> tensor<8192x64xf32> {
  %0 = stablehlo.dot_general %x, %up, contracting_dims = [1] x [0] : (tensor<8192x64xf32>, tensor<64x1024xf32>) -> tensor<8192x1024xf32>
  %1 = stablehlo.tanh %0 : tensor<8192x1024xf32>
  %2 = stablehlo.dot_general %1, %down, contracting_dims = [1] x [0] : (tensor<8192x1024xf32>, tensor<1024x64xf32>) -> tensor<8192x64xf32>
  return %2 : tensor<8192x64xf32>
}

// -----
// A chain whose result is as large as its product spares nothing.
// graph 0: while
func.func @main(%x: tensor<8192x64xf32>, %up: tensor<64x1024xf32>) -> tensor<8192x1024xf32> {
  %0 = stablehlo.dot_general %x, %up, contracting_dims = [1] x [0] : (tensor<8192x64xf32>, tensor<64x1024xf32>) -> tensor<8192x1024xf32>
  %1 = stablehlo.tanh %0 : tensor<8192x1024xf32>
  return %1 : tensor<8192x1024xf32>
}

// -----
// A histogram fills 16 tables, which are rows for the threads and not lanes. One comparison guards both ends.
// fused 1: rows (i0 < 16)
// fused 1: = less
func.func @main(%table: tensor<100xf32>, %places: tensor<160000x1xi32>, %weights: tensor<160000xf32>) -> tensor<100xf32> {
  %0 = "stablehlo.scatter"(%table, %places, %weights) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<100xf32>, tensor<160000x1xi32>, tensor<160000xf32>) -> tensor<100xf32>
  return %0 : tensor<100xf32>
}

// -----
// A table that is large beside its updates stays one.
// graph 1: = scatter
// graph 0: = reduce
func.func @main(%table: tensor<100000xf32>, %places: tensor<160000x1xi32>, %weights: tensor<160000xf32>) -> tensor<100000xf32> {
  %0 = "stablehlo.scatter"(%table, %places, %weights) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<100000xf32>, tensor<160000x1xi32>, tensor<160000xf32>) -> tensor<100000xf32>
  return %0 : tensor<100000xf32>
}

// -----
// Large bf16 weights are read where they lie, and not copied tile by tile.
// graph 0: while
// graph 1: b=bf16[4096, 1]
func.func @main(%x: tensor<1x4096xbf16>, %w: tensor<4096x4096xbf16>) -> tensor<1x4096xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<1x4096xf32>
  return %0 : tensor<1x4096xf32>
}
