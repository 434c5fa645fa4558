// Narrow integers are read where they lie.
// graph 0: convert
// graph 1: m=64 n=96 k=128 a=i8[128, 1] b=ui8[1, 128]
func.func @main(%a: tensor<64x128xi8>, %b: tensor<96x128xui8>) -> tensor<64x96xi32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] : (tensor<64x128xi8>, tensor<96x128xui8>) -> tensor<64x96xi32>
  return %0 : tensor<64x96xi32>
}

// -----
// So are bf16 weights that are each used once, but not the vector.
// graph 1: shift_left
// graph 1: m=1 n=512 k=256 a=[1, 1] b=bf16[512, 1]
func.func @main(%a: tensor<1x256xbf16>, %b: tensor<256x512xbf16>) -> tensor<1x512xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<1x256xbf16>, tensor<256x512xbf16>) -> tensor<1x512xf32>
  return %0 : tensor<1x512xf32>
}

// -----
// Weights that are used many times are widened first.
// graph 1: = convert
// graph 1: m=256 n=512 k=256 a=[256, 1] b=[512, 1]
func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x512xi8>) -> tensor<256x512xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<256x256xf32>, tensor<256x512xi8>) -> tensor<256x512xf32>
  return %0 : tensor<256x512xf32>
}

// -----
// The gradient of a bf16 weight is made in its own layout, although a rounding follows the product.
// graph 0: transpose
// graph 1: m=96 n=64 k=128
func.func @main(%a: tensor<128x64xbf16>, %b: tensor<128x96xbf16>) -> tensor<96x64xbf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0] : (tensor<128x64xbf16>, tensor<128x96xbf16>) -> tensor<64x96xbf16>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<64x96xbf16>) -> tensor<96x64xbf16>
  return %1 : tensor<96x64xbf16>
}
