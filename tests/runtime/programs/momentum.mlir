// One step of gradient descent with momentum, on donated weights and velocities.
func.func @main(%weights: tensor<2000xi32> {tf.aliasing_output = 0 : i32}, %velocity: tensor<2000xi32> {tf.aliasing_output = 1 : i32}, %gradient: tensor<2000xi32>) -> (tensor<2000xi32>, tensor<2000xi32>) {
  %new_velocity = stablehlo.add %velocity, %gradient : tensor<2000xi32>
  %new_weights = stablehlo.subtract %weights, %new_velocity : tensor<2000xi32>
  return %new_weights, %new_velocity : tensor<2000xi32>, tensor<2000xi32>
}
