// Calls are inlined, equal ops are shared whatever the order of their operands, and unused ones go.
// graph 0: call
// graph 1: multiply
// graph 0: tanh
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @times(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = call @times(%b, %a) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = stablehlo.tanh %0 : tensor<4xf32>
  %3 = stablehlo.subtract %0, %1 : tensor<4xf32>
  return %3 : tensor<4xf32>
}
func.func private @times(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.multiply %a, %b : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
// Arithmetic moves before a broadcast.
// graph 1: f32[8] = exponential
// graph 1: broadcast_in_dim
func.func @main(%a: tensor<8xf32>) -> tensor<8x100xf32> {
  %0 = stablehlo.broadcast_in_dim %a, dims = [0] : (tensor<8xf32>) -> tensor<8x1xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<8x1xf32>) -> tensor<8x100xf32>
  %2 = stablehlo.exponential %1 : tensor<8x100xf32>
  return %2 : tensor<8x100xf32>
}

// -----
// Adding zero is nothing for integers, but turns -0.0 into 0.0. Only a power of two has an exact reciprocal.
// graph 0: i32 = add
// graph 1: f32 = add
// graph 1: constant 0.25
// graph 1: divide
func.func @main(%i: tensor<i32>, %x: tensor<f32>) -> (tensor<i32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  %izero = stablehlo.constant dense<0> : tensor<i32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %three = stablehlo.constant dense<3.0> : tensor<f32>
  %two = stablehlo.constant dense<2.0> : tensor<f32>
  %four = stablehlo.add %two, %two : tensor<f32>
  %0 = stablehlo.add %i, %izero : tensor<i32>
  %1 = stablehlo.add %x, %zero : tensor<f32>
  %2 = stablehlo.divide %x, %four : tensor<f32>
  %3 = stablehlo.divide %x, %three : tensor<f32>
  return %0, %1, %2, %3 : tensor<i32>, tensor<f32>, tensor<f32>, tensor<f32>
}

// -----
// A product with one user joins its sum. One with two users keeps its own rounding.
// graph 1: fma
// graph 1: multiply
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = stablehlo.multiply %a, %a : tensor<4xf32>
  %1 = stablehlo.add %0, %b : tensor<4xf32>
  %2 = stablehlo.multiply %b, %b : tensor<4xf32>
  %3 = stablehlo.add %2, %a : tensor<4xf32>
  return %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// -----
// A slice of a concatenation reads the piece, and an empty piece is dropped.
// graph 0: concatenate
// graph 1: [1:3]
func.func @main(%a: tensor<4xf32>, %b: tensor<0xf32>, %c: tensor<5xf32>) -> tensor<2xf32> {
  %0 = stablehlo.concatenate %a, %b, %c, dim = 0 : (tensor<4xf32>, tensor<0xf32>, tensor<5xf32>) -> tensor<9xf32>
  %1 = stablehlo.slice %0 [5:7] : (tensor<9xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----
// A computed NaN is settled before its bits can be read, even through shape ops. An argument's bits are left alone.
// graph 1: not_equal
// graph 1: constant nan
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<8xi32> {
  %0 = stablehlo.divide %a, %b : tensor<4xf32>
  %1 = stablehlo.concatenate %0, %b, dim = 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %2 = stablehlo.bitcast_convert %1 : (tensor<8xf32>) -> tensor<8xi32>
  return %2 : tensor<8xi32>
}
