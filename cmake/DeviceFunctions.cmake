# Flags for the device functions of src/dispatch/functions.

# They run with subnormals flushed or kept, so the compiler may assume neither.
target_compile_options(hotstart_dispatch PRIVATE -fdenormal-fp-math=dynamic)

# These halve the time to compile them with sanitizers. AddressSanitizer still checks every access.
if(HOTSTART_SANITIZE MATCHES "address")
  file(GLOB targets src/dispatch/functions/*.cc)
  set_source_files_properties(${targets} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize=alignment,null,object-size,pointer-overflow;-fsanitize-address-outline-instrumentation")
endif()
