# Makes the library hotstart_<folder> from everything under src/<folder>. The other arguments are what it links.
# It is static, unless MODULE asks for one to load at run time.
function(hotstart_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer MODULE "" "")
  set(kind STATIC)
  if(layer_MODULE)
    set(kind MODULE)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cc src/${folder}/*.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(hotstart_${folder} ${kind} ${sources} ${PROJECT_SOURCE_DIR}/include/hotstart/status.h)
  set_target_properties(hotstart_${folder} PROPERTIES LINKER_LANGUAGE CXX)
  if(NOT layer_MODULE)
    # The public headers alone give their names the default visibility.
    set_target_properties(hotstart_${folder} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  endif()
  target_include_directories(hotstart_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(hotstart_${folder} PUBLIC ${layer_UNPARSED_ARGUMENTS})
endfunction()

# Has a shared library export only what the version script `map` lists, so that its LLVM meets no other in a process.
function(hotstart_exports target map)
  # Its threads would outlive a dlclose, hence nodelete.
  target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/${map} LINKER:-z,nodelete)
  if(NOT HOTSTART_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/${map})
endfunction()
