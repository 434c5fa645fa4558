# A compiled file's kernels serve only a build that would make the same ones of their IR, and call them in the same way.
# A version number would not tell two commits apart, so the sources that decide this are digested.

file(GLOB deciding src/codegen/*.cc src/codegen/*.h src/kernel/ir.h src/kernel/threads_to_loops.cc src/base/kernel_abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${deciding})
set(digest ${PROJECT_VERSION})
foreach(source ${deciding})
  file(SHA256 ${source} part)
  string(SHA256 digest "${digest} ${part}")
endforeach()
set_source_files_properties(src/codegen/identity.cc PROPERTIES COMPILE_DEFINITIONS HOTSTART_CODEGEN_DIGEST="${digest}")
