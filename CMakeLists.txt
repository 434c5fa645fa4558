cmake_minimum_required(VERSION 3.25)
project(hotstart VERSION 0.1.0 LANGUAGES C CXX)

option(HOTSTART_TESTS "Build the tests and benchmarks" ON)
option(HOTSTART_WERROR "Treat warnings as errors" OFF)
set(HOTSTART_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them")

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
include(cmake/Llvm.cmake)
include(cmake/Formats.cmake)

# A folder may include only the folders listed above it; scripts/check_layers.py reads the order from here.
hotstart_layer(base fmt::fmt Threads::Threads hwy::hwy nlohmann_json::nlohmann_json)
hotstart_layer(hal hotstart_base)
hotstart_layer(graph hotstart_base)
hotstart_layer(import hotstart_graph)
hotstart_layer(passes hotstart_graph)
hotstart_layer(kernel hotstart_graph)
hotstart_layer(codegen hotstart_kernel hotstart_llvm)
hotstart_layer(dispatch hotstart_graph)
# The device functions run with subnormals flushed or kept, so the compiler may assume neither.
target_compile_options(hotstart_dispatch PRIVATE -fdenormal-fp-math=dynamic)
hotstart_layer(library hotstart_base)
hotstart_layer(runtime hotstart_hal hotstart_passes hotstart_codegen hotstart_dispatch hotstart_library)
hotstart_layer(io hotstart_base hotstart_formats)
hotstart_layer(api hotstart_import hotstart_runtime hotstart_io)
hotstart_layer(cli hotstart_api)

include(cmake/Command.cmake)

if(HOTSTART_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
