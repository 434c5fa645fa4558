# The matrix product's baseline is OpenBLAS, which nothing else needs.
pkg_check_modules(OPENBLAS IMPORTED_TARGET openblas)
if(OPENBLAS_FOUND)
  add_executable(matmul_bench matmul.cc)
  target_link_libraries(matmul_bench PRIVATE hotstart_library PkgConfig::OPENBLAS)
endif()
