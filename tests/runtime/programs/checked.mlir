func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %doubled = stablehlo.add %x, %x : tensor<3xi32>
  check.expect_eq_const %doubled, dense<[2, 4, 6]> : tensor<3xi32>
  return %doubled : tensor<3xi32>
}
