// Results that nothing computes: a parameter, a duplicate, a constant and a splat.
func.func @main(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<3000xi32>) {
  %negated = stablehlo.negate %x : tensor<2xi32>
  %constant = stablehlo.constant dense<[5, 6]> : tensor<2xi32>
  %splat = stablehlo.constant dense<7> : tensor<3000xi32>
  return %x, %negated, %negated, %constant, %splat : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<3000xi32>
}
