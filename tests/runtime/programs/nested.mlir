// table[i][j] becomes j for even j and -i for j = 1, and stays as it is elsewhere.
func.func @main(%table: tensor<40x50xi32> {tf.aliasing_output = 0 : i32}) -> tensor<40x50xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %height = stablehlo.constant dense<40> : tensor<i32>
  %width = stablehlo.constant dense<50> : tensor<i32>
  %end:2 = stablehlo.while(%i = %zero, %outer = %table) : tensor<i32>, tensor<40x50xi32>
  cond {
    %more = stablehlo.compare LT, %i, %height : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row_end:2 = stablehlo.while(%j = %zero, %inner = %outer) : tensor<i32>, tensor<40x50xi32>
    cond {
      %more = stablehlo.compare LT, %j, %width : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %odd = stablehlo.and %j, %one : tensor<i32>
      %branch = stablehlo.multiply %odd, %j : tensor<i32>
      %updated = "stablehlo.case"(%branch) ({
        %cell = stablehlo.reshape %j : (tensor<i32>) -> tensor<1x1xi32>
        %new = stablehlo.dynamic_update_slice %inner, %cell, %i, %j : (tensor<40x50xi32>, tensor<1x1xi32>, tensor<i32>, tensor<i32>) -> tensor<40x50xi32>
        stablehlo.return %new : tensor<40x50xi32>
      }, {
        %minus = stablehlo.negate %i : tensor<i32>
        %cell = stablehlo.reshape %minus : (tensor<i32>) -> tensor<1x1xi32>
        %new = stablehlo.dynamic_update_slice %inner, %cell, %i, %j : (tensor<40x50xi32>, tensor<1x1xi32>, tensor<i32>, tensor<i32>) -> tensor<40x50xi32>
        stablehlo.return %new : tensor<40x50xi32>
      }, {
        stablehlo.return %inner : tensor<40x50xi32>
      }) : (tensor<i32>) -> tensor<40x50xi32>
      %next = stablehlo.add %j, %one : tensor<i32>
      stablehlo.return %next, %updated : tensor<i32>, tensor<40x50xi32>
    }
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %row_end#1 : tensor<i32>, tensor<40x50xi32>
  }
  return %end#1 : tensor<40x50xi32>
}
