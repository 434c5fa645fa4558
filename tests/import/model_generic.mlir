"builtin.module"() <{sym_name = "jit_model"}> ({
  "func.func"() <{arg_attrs = [{tf.aliasing_output = 0 : i32}, {jax.buffer_donor = true, mhlo.layout_mode = "default"}, {}, {}], function_type = (tensor<2x3xf32>, tensor<3x3xf32>, tensor<2x1xi32>, tensor<i1>) -> (tensor<2x3xf32>, tensor<2xi32>), res_attrs = [{jax.result_info = "result"}, {}], sym_name = "main", sym_visibility = "public"}> ({
  ^bb0(%arg5: tensor<2x3xf32> loc("x"), %arg6: tensor<3x3xf32> loc("p[\22w\22]"), %arg7: tensor<2x1xi32> loc("indices"), %arg8: tensor<i1> loc("model.py":3:4)):
    %7 = "stablehlo.constant"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32> loc("model.py":10:2 to :50)
    %8 = "stablehlo.constant"() <{value = dense<[[1], [-2]]> : tensor<2x1xi32>}> : () -> tensor<2x1xi32>
    %9 = "stablehlo.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %10:2 = "stablehlo.optimization_barrier"(%arg5, %arg6) : (tensor<2x3xf32>, tensor<3x3xf32>) -> (tensor<2x3xf32>, tensor<3x3xf32>)
    %11 = "stablehlo.dot_general"(%10#0, %10#1) <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision HIGHEST>]}> : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    %12 = "chlo.erf"(%11) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc(callsite("x" at fused["a", "b.py":1:2]))
    %13 = "stablehlo.reduce"(%12, %7) <{dimensions = array<i64: 1>}> ({
    ^bb0(%arg15: tensor<f32>, %arg16: tensor<f32>):
      %28 = "stablehlo.add"(%arg15, %arg16) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%28) : (tensor<f32>) -> ()
    }) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
    %14 = "stablehlo.broadcast_in_dim"(%13) <{broadcast_dimensions = array<i64: 0>}> : (tensor<2xf32>) -> tensor<2x3xf32>
    %15 = "stablehlo.transpose"(%14) <{permutation = array<i64: 1, 0>}> : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %16 = "stablehlo.pad"(%15, %7) <{edge_padding_high = array<i64: 0, 2>, edge_padding_low = array<i64: 1, -1>, interior_padding = array<i64: 1, 0>}> : (tensor<3x2xf32>, tensor<f32>) -> tensor<6x3xf32>
    %17 = "stablehlo.slice"(%16) <{limit_indices = array<i64: 6, 3>, start_indices = array<i64: 1, 0>, strides = array<i64: 2, 1>}> : (tensor<6x3xf32>) -> tensor<3x3xf32>
    %18 = "stablehlo.concatenate"(%17, %arg5) <{dimension = 0 : i64}> : (tensor<3x3xf32>, tensor<2x3xf32>) -> tensor<5x3xf32>
    %19 = "stablehlo.dynamic_slice"(%18, %9, %9) <{slice_sizes = array<i64: 2, 3>}> : (tensor<5x3xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
    %20 = "stablehlo.gather"(%18, %arg7) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 1, 3>}> : (tensor<5x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %21 = "stablehlo.scatter"(%19, %8, %20) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
    ^bb0(%arg13: tensor<f32> loc(unknown), %arg14: tensor<f32>):
      "stablehlo.return"(%arg14) : (tensor<f32>) -> ()
    }) : (tensor<2x3xf32>, tensor<2x1xi32>, tensor<2x3xf32>) -> tensor<2x3xf32>
    %22:2 = "stablehlo.while"(%arg8, %21) ({
    ^bb0(%arg11: tensor<i1>, %arg12: tensor<2x3xf32>):
      "stablehlo.return"(%arg11) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg9: tensor<i1>, %arg10: tensor<2x3xf32>):
      %24 = "stablehlo.not"(%arg9) : (tensor<i1>) -> tensor<i1>
      %25 = "stablehlo.case"(%9) ({
        %27 = "stablehlo.reverse"(%arg10) <{dimensions = array<i64: 1>}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
        "stablehlo.return"(%27) : (tensor<2x3xf32>) -> ()
      }, {
        %26 = "stablehlo.reduce_precision"(%arg10) <{exponent_bits = 5 : i32, mantissa_bits = 10 : i32}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
        "stablehlo.return"(%26) : (tensor<2x3xf32>) -> ()
      }) : (tensor<i32>) -> tensor<2x3xf32>
      "stablehlo.return"(%24, %25) : (tensor<i1>, tensor<2x3xf32>) -> ()
    }) {mhlo.frontend_attributes = {unroll = "no"}} : (tensor<i1>, tensor<2x3xf32>) -> (tensor<i1>, tensor<2x3xf32>)
    %23 = "func.call"(%22#1) <{callee = @"arg max"}> : (tensor<2x3xf32>) -> tensor<2xi32>
    "stablehlo.custom_call"(%arg5, %21) <{call_target_name = "check.expect_close", has_side_effect = true}> : (tensor<2x3xf32>, tensor<2x3xf32>) -> ()
    "func.return"(%22#1, %23) : (tensor<2x3xf32>, tensor<2xi32>) -> ()
  }) : () -> () loc("model.py":10:2 to :50)
  "func.func"() <{function_type = (tensor<2x3xf32>) -> tensor<2xi32>, sym_name = "arg max", sym_visibility = "private"}> ({
  ^bb0(%arg0: tensor<2x3xf32> loc(unknown)):
    %0 = "stablehlo.iota"() <{iota_dimension = 1 : i64}> : () -> tensor<2x3xi32>
    %1 = "stablehlo.constant"() <{value = dense<0xFF800000> : tensor<f32>}> : () -> tensor<f32>
    %2 = "stablehlo.constant"() <{value = dense<7> : tensor<i32>}> : () -> tensor<i32>
    %3:2 = "stablehlo.reduce"(%arg0, %0, %1, %2) <{dimensions = array<i64: 1>}> ({
    ^bb0(%arg1: tensor<f32> loc("model.py":10:2 to :50), %arg2: tensor<i32>, %arg3: tensor<f32>, %arg4: tensor<i32>):
      %4 = "stablehlo.compare"(%arg1, %arg3) <{compare_type = #stablehlo<comparison_type FLOAT>, comparison_direction = #stablehlo<comparison_direction GE>}> : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %5 = "stablehlo.maximum"(%arg1, %arg3) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      %6 = "stablehlo.select"(%4, %arg2, %arg4) : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
      "stablehlo.return"(%5, %6) : (tensor<f32>, tensor<i32>) -> ()
    }) : (tensor<2x3xf32>, tensor<2x3xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
    "func.return"(%3#1) : (tensor<2xi32>) -> ()
  }) : () -> ()
}) {jax.notes = {a = [1.500000e+00, "}>", @f::@g], b = (i32) -> i32}, mhlo.num_partitions = 1 : i32} : () -> () loc("model.py":10:2 to :50)
