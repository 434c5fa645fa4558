find_package(GTest REQUIRED)
include(GoogleTest)

# Makes the program <folder>_test from tests/<folder>/*.cc. The other arguments are what it links.
function(hotstart_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${folder}_test PRIVATE HOTSTART_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_options(${folder}_test PRIVATE -O1)
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${folder} TIMEOUT 300)
endfunction()

add_test(NAME example_classify COMMAND example_classify ${PROJECT_SOURCE_DIR}/examples/spirals)
set_tests_properties(example_classify PROPERTIES LABELS api PASS_REGULAR_EXPRESSION "accuracy 0\\.9[5-9]")

hotstart_tests(base hotstart_base)
hotstart_tests(hal hotstart_hal)
target_link_options(hal_test PRIVATE LINKER:--wrap=_Znwm)  # To count allocations.
target_compile_definitions(hal_test PRIVATE HOTSTART_STANDIN_CUDA=$<BOOL:${STANDIN_CUDA}>
                                            HOTSTART_STANDIN_HIP=$<BOOL:${STANDIN_HIP}>)
if(STANDIN_CUDA OR STANDIN_HIP)
  # It finds the stand-in but does not link it, so a copy on another machine tests that machine's drivers.
  set_target_properties(hal_test PROPERTIES BUILD_RPATH ${STANDIN_DIR})
  target_link_options(hal_test PRIVATE LINKER:--disable-new-dtags)
  add_dependencies(hal_test standin)
endif()

find_library(SYSTEM_OPENCL libOpenCL.so.1)
if(SYSTEM_OPENCL)
  # A loader that injects faults. It has a folder of its own, which only the RPATH of its test names.
  add_library(faulty_opencl SHARED opencl/loader/loader.cc)
  set_target_properties(faulty_opencl PROPERTIES OUTPUT_NAME OpenCL SOVERSION 1
                                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/faulty_opencl)
  target_include_directories(faulty_opencl PRIVATE .)
  target_compile_definitions(faulty_opencl PRIVATE SYSTEM_OPENCL="${SYSTEM_OPENCL}")
  hotstart_tests(opencl hotstart_hal)
  target_sources(opencl_test PRIVATE hal/gpu_kernels.cc)
  set_target_properties(opencl_test PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR}/faulty_opencl)
  target_link_options(opencl_test PRIVATE LINKER:--disable-new-dtags)
  add_dependencies(opencl_test faulty_opencl)
endif()

hotstart_tests(graph hotstart_graph)
hotstart_tests(import hotstart_import)
hotstart_tests(passes hotstart_passes hotstart_import)
hotstart_tests(kernel hotstart_kernel)
hotstart_tests(codegen hotstart_codegen)
hotstart_tests(dispatch hotstart_dispatch)
hotstart_tests(library hotstart_library)
hotstart_tests(runtime hotstart_runtime hotstart_import)
hotstart_tests(routines hotstart_runtime)
if(STANDIN_CUDA OR STANDIN_HIP)
  use_standin(routines_test)
endif()
hotstart_tests(io hotstart_io)
hotstart_tests(vortex hotstart_vortex)
hotstart_tests(api hotstart_api)
hotstart_tests(hardening hotstart::hotstart)
hotstart_tests(collective hotstart_api)
add_executable(collective_trial collective/trial/main.cc)
target_link_libraries(collective_trial PRIVATE hotstart_api)
hotstart_tests(fuzz hotstart_runtime)

if(STANDIN_CUDA OR STANDIN_HIP)
  hotstart_tests(cuda hotstart_api)
  use_standin(cuda_test)
  hotstart_tests(vendors hotstart_hal)
endif()
if(STANDIN_CUDA)
  set(toolkit ${STANDIN_CUDA_INCLUDE}/../lib64)
  target_include_directories(vendors_test SYSTEM PRIVATE ${STANDIN_CUDA_INCLUDE})
  target_compile_definitions(vendors_test PRIVATE HOTSTART_REAL_CUDA_STUB="${toolkit}/stubs/libcuda.so"
                                                  HOTSTART_REAL_NVRTC="${toolkit}/libnvrtc.so.13")
endif()
if(STANDIN_HIP)
  target_include_directories(vendors_test SYSTEM PRIVATE ${STANDIN_HIP_INCLUDE})
  target_compile_definitions(vendors_test PRIVATE HOTSTART_REAL_HIP="libamdhip64.so.5")
endif()

if(TARGET test_handlers)
  hotstart_tests(ffi hotstart_api)
  add_dependencies(ffi_test test_handlers)
  target_compile_definitions(ffi_test PRIVATE HOTSTART_TEST_HANDLERS="$<TARGET_FILE:test_handlers>")
endif()

if(TARGET standin_cublas AND EXISTS ${STANDIN_CUDA_INCLUDE}/../bin/nvcc)
  hotstart_tests(standin standin_device standin_cuda standin_nvrtc standin_cublas)
  use_standin(standin_test)
  configure_file(standin/sample.cu ${STANDIN_DIR}/sample.cu COPYONLY)
  add_custom_command(
    OUTPUT ${STANDIN_DIR}/sample.fatbin
    COMMAND ${STANDIN_CUDA_INCLUDE}/../bin/nvcc --fatbin -gencode arch=compute_80,code=sm_80 sample.cu -o sample.fatbin
    DEPENDS ${STANDIN_DIR}/sample.cu
    WORKING_DIRECTORY ${STANDIN_DIR})
  target_sources(standin_test PRIVATE ${STANDIN_DIR}/sample.fatbin)
  target_compile_options(standin_test PRIVATE -O0)
  target_compile_definitions(standin_test PRIVATE STANDIN_SAMPLE_SOURCE="${STANDIN_DIR}/sample.cu"
                                                  STANDIN_SAMPLE_FATBIN="${STANDIN_DIR}/sample.fatbin")
endif()
