// Softmax is one launch, which computes each exponential once.
// fused 1: = fusion
// fused 1: exponential
// fused 1: rows (i0 < 512)
// fused 1: : 1024 x f32
func.func @main(%x: tensor<512x1024xf32>) -> tensor<512x1024xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<512x1024xf32>, tensor<f32>) -> tensor<512xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<512xf32>) -> tensor<512x1024xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<512x1024xf32>
  %3 = stablehlo.exponential %2 : tensor<512x1024xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x1024xf32>, tensor<f32>) -> tensor<512xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<512xf32>) -> tensor<512x1024xf32>
  %6 = stablehlo.divide %3, %5 : tensor<512x1024xf32>
  return %6 : tensor<512x1024xf32>
}

// -----
// So is layer normalisation.
// fused 1: = fusion
// fused 2: = reduce
func.func @main(%x: tensor<512x768xf32>) -> tensor<512x768xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %n = stablehlo.constant dense<768.0> : tensor<512xf32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x768xf32>, tensor<f32>) -> tensor<512xf32>
  %1 = stablehlo.divide %0, %n : tensor<512xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<512xf32>) -> tensor<512x768xf32>
  %3 = stablehlo.subtract %x, %2 : tensor<512x768xf32>
  %4 = stablehlo.multiply %3, %3 : tensor<512x768xf32>
  %5 = stablehlo.reduce(%4 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x768xf32>, tensor<f32>) -> tensor<512xf32>
  %6 = stablehlo.rsqrt %5 : tensor<512xf32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0] : (tensor<512xf32>) -> tensor<512x768xf32>
  %8 = stablehlo.multiply %3, %7 : tensor<512x768xf32>
  return %8 : tensor<512x768xf32>
}

// -----
// An all-pairs matrix is not stored, even when it is reduced both ways.
// fused 0: f32[2000, 2000]
func.func @main(%x: tensor<2000xf32>, %y: tensor<2000xf32>) -> (tensor<2000xf32>, tensor<2000xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<2000xf32>) -> tensor<2000x2000xf32>
  %1 = stablehlo.broadcast_in_dim %y, dims = [1] : (tensor<2000xf32>) -> tensor<2000x2000xf32>
  %2 = stablehlo.subtract %0, %1 : tensor<2000x2000xf32>
  %3 = stablehlo.exponential %2 : tensor<2000x2000xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2000x2000xf32>, tensor<f32>) -> tensor<2000xf32>
  %5 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2000x2000xf32>, tensor<f32>) -> tensor<2000xf32>
  return %4, %5 : tensor<2000xf32>, tensor<2000xf32>
}

// -----
// Siblings share their loads, in one stage with two outputs.
// fused 1: = fusion
// fused 1: stage
// fused 1: = in0[
func.func @main(%x: tensor<600x600xf32>) -> (tensor<600xf32>, tensor<600xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<600x600xf32>, tensor<f32>) -> tensor<600xf32>
  %1 = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [1] : (tensor<600x600xf32>, tensor<f32>) -> tensor<600xf32>
  return %0, %1 : tensor<600xf32>, tensor<600xf32>
}

// -----
// Reshapes around a transpose split the axes, so the index stays affine.
// fused 0: divide
// fused 1: in0[20*i0 + 120*i1 + i2]
func.func @main(%x: tensor<4x120xf32>) -> tensor<480xf32> {
  %0 = stablehlo.reshape %x : (tensor<4x120xf32>) -> tensor<4x6x20xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0, 2] : (tensor<4x6x20xf32>) -> tensor<6x4x20xf32>
  %2 = stablehlo.reshape %1 : (tensor<6x4x20xf32>) -> tensor<480xf32>
  %3 = stablehlo.negate %2 : tensor<480xf32>
  return %3 : tensor<480xf32>
}

// -----
// An update that reads its target is computed first, so that the target need not be copied.
// fused 2: = fusion
// fused 1: f32[1] = fusion
// fused 1: out0 updates in0
func.func @main(%x: tensor<1000xf32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<1000xf32> {
  %0 = stablehlo.dynamic_slice %x, %i, sizes = [1] : (tensor<1000xf32>, tensor<i32>) -> tensor<1xf32>
  %1 = stablehlo.negate %0 : tensor<1xf32>
  %2 = stablehlo.dynamic_update_slice %x, %1, %j : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  return %2 : tensor<1000xf32>
}

// -----
// Pieces of unequal length are copied with affine indices, whichever dimension they join on.
// fused 0: divide
// fused 0: remainder
func.func @main(%a: tensor<8x203x200xf32>, %b: tensor<8x1x200xf32>, %c: tensor<499x500xf32>, %d: tensor<1x500xf32>) -> (tensor<8x204x200xf32>, tensor<500x500xf32>) {
  %0 = stablehlo.concatenate %a, %b, dim = 1 : (tensor<8x203x200xf32>, tensor<8x1x200xf32>) -> tensor<8x204x200xf32>
  %1 = stablehlo.concatenate %d, %c, dim = 0 : (tensor<1x500xf32>, tensor<499x500xf32>) -> tensor<500x500xf32>
  return %0, %1 : tensor<8x204x200xf32>, tensor<500x500xf32>
}

// -----
// Two tensors that are each updated from the other: the second's row is read before the first is overwritten.
// fused 1: f32[1] = fusion
// fused 2: updates in0
func.func @main(%x: tensor<1000xf32>, %y: tensor<1000xf32>, %i: tensor<i32>) -> (tensor<1000xf32>, tensor<1000xf32>) {
  %0 = stablehlo.dynamic_slice %x, %i, sizes = [1] : (tensor<1000xf32>, tensor<i32>) -> tensor<1xf32>
  %1 = stablehlo.dynamic_slice %y, %i, sizes = [1] : (tensor<1000xf32>, tensor<i32>) -> tensor<1xf32>
  %2 = stablehlo.dynamic_update_slice %x, %1, %i : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  %3 = stablehlo.dynamic_update_slice %y, %0, %i : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  return %2, %3 : tensor<1000xf32>, tensor<1000xf32>
}

// -----
// An update waits for a later read of its operand.
// fused 1: %3: f32[1] = fusion %0, %2
// fused 1: %4: f32[1000] = fusion %0
func.func @main(%x: tensor<1000xf32>, %u: tensor<1xf32>, %i: tensor<i32>) -> (tensor<1000xf32>, tensor<1xf32>) {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<1000xf32>, tensor<1xf32>, tensor<i32>) -> tensor<1000xf32>
  %1 = stablehlo.dynamic_slice %x, %i, sizes = [1] : (tensor<1000xf32>, tensor<i32>) -> tensor<1xf32>
  return %0, %1 : tensor<1000xf32>, tensor<1xf32>
}

// -----
// Sums that share a term compute it once and store none of it, though their length leaves the last block short.
// fused 0: f32[100003] = fusion
// fused 1: exponential
func.func @main(%x: tensor<100003xf32>) -> (tensor<f32>, tensor<f32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<100003xf32>
  %1 = stablehlo.multiply %0, %x : tensor<100003xf32>
  %2 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<100003xf32>, tensor<f32>) -> tensor<f32>
  %3 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<100003xf32>, tensor<f32>) -> tensor<f32>
  return %2, %3 : tensor<f32>, tensor<f32>
}

// -----
// Whole rows of a slice lie in order, so blocks that straddle them need no division.
// fused 0: divide
// fused 0: remainder
func.func @main(%x: tensor<2004x7x5xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.slice %x [1:2004, 0:7, 0:5] : (tensor<2004x7x5xf32>) -> tensor<2003x7x5xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0, 1, 2] : (tensor<2003x7x5xf32>, tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// -----
// A stack of a few scalars is written out, so that no element waits for the others.
// fused 0: vector
func.func @main(%a: tensor<1xf32>, %b: tensor<1xf32>, %state: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.concatenate %a, %b, dim = 0 : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
  %1 = stablehlo.add %0, %state : tensor<2xf32>
  return %1 : tensor<2xf32>
}
