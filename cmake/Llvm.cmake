# The parts of LLVM that the JIT needs, linked statically. llvm-config is asked rather than LLVM's CMake package, which
# wants the development files of libraries that these parts do not use.

find_program(LLVM_CONFIG NAMES llvm-config-19 REQUIRED)

function(llvm_config variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

llvm_config(llvm_includes --includedir)
llvm_config(llvm_libraries --link-static --libfiles orcjit nativecodegen scalaropts)
find_library(LLVM_ZLIB z REQUIRED)
find_library(LLVM_ZSTD zstd REQUIRED)

add_library(hotstart_llvm INTERFACE)
target_include_directories(hotstart_llvm SYSTEM INTERFACE ${llvm_includes})
target_link_libraries(hotstart_llvm INTERFACE ${llvm_libraries} ${LLVM_ZLIB} ${LLVM_ZSTD} ${CMAKE_DL_LIBS}
                                              Threads::Threads)
# Another copy of LLVM in the process, such as jaxlib's, must not bind to ours.
list(TRANSFORM llvm_libraries REPLACE ".*/" "" OUTPUT_VARIABLE llvm_archives)
list(JOIN llvm_archives ":" llvm_archives)
target_link_options(hotstart_llvm INTERFACE LINKER:--exclude-libs,${llvm_archives})
