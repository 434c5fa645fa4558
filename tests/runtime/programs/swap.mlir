// Swaps two tensors %count times, or for ever if that is negative. Beside them travels a tensor with no elements.
func.func @main(%count: tensor<i32>, %x: tensor<4xi32>, %y: tensor<4xi32>, %nothing: tensor<0x3xi32>) -> (tensor<4xi32>, tensor<4xi32>, tensor<0x3xi32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end:4 = stablehlo.while(%left = %count, %a = %x, %b = %y, %empty = %nothing) : tensor<i32>, tensor<4xi32>, tensor<4xi32>, tensor<0x3xi32>
  cond {
    %more = stablehlo.compare NE, %left, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %less = stablehlo.subtract %left, %one : tensor<i32>
    %is_endless = stablehlo.compare LT, %left, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %counter = stablehlo.select %is_endless, %left, %less : tensor<i1>, tensor<i32>
    %negated = stablehlo.negate %empty : tensor<0x3xi32>
    stablehlo.return %counter, %b, %a, %negated : tensor<i32>, tensor<4xi32>, tensor<4xi32>, tensor<0x3xi32>
  }
  return %end#1, %end#2, %end#3 : tensor<4xi32>, tensor<4xi32>, tensor<0x3xi32>
}
