// Each axis is one call, and a leading one is transformed where it lies.
// graph 0: transpose
// graph 1: from_real outer=24 length=64 inner=1
// graph 1: forward outer=2 length=12 inner=33
func.func @main(%a: tensor<2x12x64xf32>) -> tensor<2x12x33xcomplex<f32>> {
  %0 = stablehlo.fft %a, type = RFFT, length = [12, 64] : (tensor<2x12x64xf32>) -> tensor<2x12x33xcomplex<f32>>
  return %0 : tensor<2x12x33xcomplex<f32>>
}

// -----
// So is an axis that the program moves to the end and back.
// graph 0: transpose
// graph 1: to_real outer=1 length=64 inner=12
func.func @main(%a: tensor<33x12xcomplex<f32>>) -> tensor<64x12xf32> {
  %0 = stablehlo.transpose %a, dims = [1, 0] : (tensor<33x12xcomplex<f32>>) -> tensor<12x33xcomplex<f32>>
  %1 = stablehlo.fft %0, type = IRFFT, length = [64] : (tensor<12x33xcomplex<f32>>) -> tensor<12x64xf32>
  %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<12x64xf32>) -> tensor<64x12xf32>
  return %2 : tensor<64x12xf32>
}

// -----
// A complex argument and a complex result are neither split nor joined.
// graph 1: inner=1 interleaved_input interleaved_output
// fused 0: fusion
func.func @main(%a: tensor<4x64xcomplex<f32>>) -> tensor<4x64xcomplex<f32>> {
  %0 = stablehlo.fft %a, type = FFT, length = [64] : (tensor<4x64xcomplex<f32>>) -> tensor<4x64xcomplex<f32>>
  return %0 : tensor<4x64xcomplex<f32>>
}

// -----
// A result whose part has another user stays planar, and is computed once.
// graph 1: fft_rows
// graph 0: interleaved_output
func.func @main(%a: tensor<64xcomplex<f32>>) -> (tensor<64xcomplex<f32>>, tensor<64xf32>) {
  %0 = stablehlo.fft %a, type = FFT, length = [64] : (tensor<64xcomplex<f32>>) -> tensor<64xcomplex<f32>>
  %1 = stablehlo.imag %0 : (tensor<64xcomplex<f32>>) -> tensor<64xf32>
  return %0, %1 : tensor<64xcomplex<f32>>, tensor<64xf32>
}

// -----
// A large prime factor takes a convolution, along the last axis. An axis of length 1 needs nothing.
// graph 2: fft_rows
// graph 1: inverse outer=8 length=67 inner=1 chirp=16x16
func.func @main(%a: tensor<67x1x8xcomplex<f64>>) -> tensor<67x1x8xcomplex<f64>> {
  %0 = stablehlo.fft %a, type = IFFT, length = [67, 1, 8] : (tensor<67x1x8xcomplex<f64>>) -> tensor<67x1x8xcomplex<f64>>
  return %0 : tensor<67x1x8xcomplex<f64>>
}

// -----
// Tiny systems are core ops, which can run inside a loop's kernel.
// graph 0: factor_cholesky
// graph 0: solve_triangular
// graph 3: sqrt
func.func @main(%a: tensor<3x3xf32>, %b: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %0 = stablehlo.cholesky %a, lower = true : tensor<3x3xf32>
  %1 = "stablehlo.triangular_solve"(%0, %b) <{left_side = true, lower = true, unit_diagonal = false,
      transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<3x3xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// -----
// A solve reads through the transpose of its triangle.
// graph 0: = transpose
// graph 1: batch=1 n=30 count=2 left lower transposed
func.func @main(%a: tensor<30x30xf32>, %b: tensor<30x2xf32>) -> tensor<30x2xf32> {
  %0 = stablehlo.transpose %a, dims = [1, 0] : (tensor<30x30xf32>) -> tensor<30x30xf32>
  %1 = "stablehlo.triangular_solve"(%0, %b) <{left_side = true, lower = false, unit_diagonal = false,
      transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<30x30xf32>, tensor<30x2xf32>) -> tensor<30x2xf32>
  return %1 : tensor<30x2xf32>
}

// -----
// So is a tiny LU, with its permutation.
// graph 0: getrf
// graph 0: factor_lu
// graph 0: while
// graph 3: divide
func.func @main(%a: tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3xi32>) {
  %0:3 = stablehlo.custom_call @LuDecomposition(%a) : (tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3xi32>, tensor<3xi32>)
  return %0#0, %0#2 : tensor<3x3xf32>, tensor<3xi32>
}

// -----
// A small one is a library call, which needs no change of layout.
// graph 1: factor_lu
// graph 0: transpose
func.func @main(%a: tensor<2x64x5xf64>) -> tensor<2x64x5xf64> {
  %0:3 = stablehlo.custom_call @LuDecomposition(%a)
      : (tensor<2x64x5xf64>) -> (tensor<2x64x5xf64>, tensor<2x5xi32>, tensor<2x64xi32>)
  return %0#0 : tensor<2x64x5xf64>
}

// -----
// An empty batch needs no LAPACK.
// graph 0: getrf
func.func @main(%a: tensor<0x8x8xf32>) -> tensor<0x8x8xf32> {
  %0:3 = stablehlo.custom_call @LuDecomposition(%a)
      : (tensor<0x8x8xf32>) -> (tensor<0x8x8xf32>, tensor<0x8xi32>, tensor<0x8xi32>)
  return %0#0 : tensor<0x8x8xf32>
}

// -----
// A larger one is left to LAPACK.
// graph 1: lapack_dgetrf_ffi
func.func @main(%a: tensor<65x5xf64>) -> tensor<65x5xf64> {
  %0:3 = stablehlo.custom_call @LuDecomposition(%a) : (tensor<65x5xf64>) -> (tensor<65x5xf64>, tensor<5xi32>, tensor<65xi32>)
  return %0#0 : tensor<65x5xf64>
}
