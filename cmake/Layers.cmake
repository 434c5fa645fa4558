# Makes the library hotstart_<folder> from everything under src/<folder>. The other arguments are what it links.
function(hotstart_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cc src/${folder}/*.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(hotstart_${folder} STATIC ${sources} ${PROJECT_SOURCE_DIR}/include/hotstart/status.h)
  set_target_properties(hotstart_${folder} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(hotstart_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(hotstart_${folder} PUBLIC ${ARGN})
endfunction()
