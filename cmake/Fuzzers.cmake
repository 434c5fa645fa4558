# libFuzzer with sanitizers on each reader, for `make fuzz`. Nothing here is built by default.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

set(fuzz_flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -O1 -g1 -fno-omit-frame-pointer)

# Makes fuzzed_<name>: a second build of the sources that the other arguments match. A fuzzer links it ahead of the
# plain libraries, so the rest of the project needs no sanitizers.
function(hotstart_fuzzed name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_library(fuzzed_${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(fuzzed_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(fuzzed_${name} PUBLIC ${fuzz_flags} -D_GLIBCXX_ASSERTIONS)
  target_link_libraries(fuzzed_${name} PUBLIC hotstart_base)
endfunction()

# Makes <reader>_fuzzer from tests/readers/<reader>_fuzzer.cc. The other arguments are what it links.
function(hotstart_fuzzer reader)
  add_executable(${reader}_fuzzer EXCLUDE_FROM_ALL tests/readers/${reader}_fuzzer.cc)
  target_include_directories(${reader}_fuzzer PRIVATE tests)
  target_link_options(${reader}_fuzzer PRIVATE ${fuzz_flags})
  target_link_libraries(${reader}_fuzzer PRIVATE ${ARGN})
endfunction()

hotstart_fuzzed(programs src/import/*.cc src/graph/verify.cc src/graph/verify/*.cc src/passes/partition/*.cc)
hotstart_fuzzed(kernels src/kernel/parse.cc src/kernel/verify.cc src/kernel/placement.cc src/kernel/program.cc
                src/kernel/print.cc)
hotstart_fuzzed(io src/io/*.cc)
hotstart_fuzzed(loading src/api/program.cc src/api/compiled.cc)
hotstart_fuzzed(vortex src/vortex/*.cc)
add_library(token_mutator OBJECT EXCLUDE_FROM_ALL tests/readers/token_mutator.cc)

hotstart_fuzzer(text fuzzed_programs hotstart_passes token_mutator)
hotstart_fuzzer(bytecode fuzzed_programs hotstart_passes)
hotstart_fuzzer(export fuzzed_programs hotstart_passes)
hotstart_fuzzer(kernel fuzzed_kernels hotstart_kernel token_mutator)
hotstart_fuzzer(npy fuzzed_io hotstart_formats)
hotstart_fuzzer(safetensors fuzzed_io hotstart_formats token_mutator)
hotstart_fuzzer(compiled fuzzed_io fuzzed_loading fuzzed_programs fuzzed_kernels hotstart_api)
hotstart_fuzzer(vortex fuzzed_vortex hotstart_graph hotstart_vortex_formats)

add_executable(vortex_seeds EXCLUDE_FROM_ALL tests/readers/vortex_seeds.cc tests/vortex/samples.cc
                                             tests/vortex/writer.cc)
target_include_directories(vortex_seeds PRIVATE tests)
target_compile_options(vortex_seeds PRIVATE -O0)
target_link_libraries(vortex_seeds PRIVATE hotstart_base hotstart_vortex_formats)

# These write some of the seeds.
add_dependencies(vortex_fuzzer vortex_seeds)
add_dependencies(compiled_fuzzer hotstart)
