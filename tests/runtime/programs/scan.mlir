// The running sums of the rows of %rows.
func.func @main(%rows: tensor<64x512xi32>) -> tensor<64x512xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %count = stablehlo.constant dense<64> : tensor<i32>
  %no_sum = stablehlo.constant dense<0> : tensor<1x512xi32>
  %no_sums = stablehlo.constant dense<0> : tensor<64x512xi32>
  %end:3 = stablehlo.while(%i = %zero, %sum = %no_sum, %sums = %no_sums) : tensor<i32>, tensor<1x512xi32>, tensor<64x512xi32>
  cond {
    %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %rows, %i, %zero, sizes = [1, 512] : (tensor<64x512xi32>, tensor<i32>, tensor<i32>) -> tensor<1x512xi32>
    %next_sum = stablehlo.add %sum, %row : tensor<1x512xi32>
    %next_sums = stablehlo.dynamic_update_slice %sums, %next_sum, %i, %zero : (tensor<64x512xi32>, tensor<1x512xi32>, tensor<i32>, tensor<i32>) -> tensor<64x512xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %next_sum, %next_sums : tensor<i32>, tensor<1x512xi32>, tensor<64x512xi32>
  }
  return %end#2 : tensor<64x512xi32>
}
