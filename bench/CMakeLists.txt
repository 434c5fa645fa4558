# The matrix product's baseline is OpenBLAS, which nothing else needs.
pkg_check_modules(OPENBLAS IMPORTED_TARGET openblas)
if(OPENBLAS_FOUND)
  add_executable(matmul_bench matmul.cc)
  target_link_libraries(matmul_bench PRIVATE hotstart_library PkgConfig::OPENBLAS)
endif()

# It shares its references with the tests.
add_executable(accuracy_bench accuracy.cc)
target_include_directories(accuracy_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(accuracy_bench PRIVATE hotstart_codegen CLI11::CLI11)

add_executable(calls_bench calls.cc)
target_link_libraries(calls_bench PRIVATE hotstart_dispatch CLI11::CLI11)

foreach(name compile_time churn)
  add_executable(${name}_bench ${name}.cc)
  target_link_libraries(${name}_bench PRIVATE hotstart_api)
endforeach()

add_executable(machine_bench machine.cc)
target_link_libraries(machine_bench PRIVATE hotstart_hal)
