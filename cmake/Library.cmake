# libhotstart.so, which is the C++ API and nothing else, and what `cmake --install` puts beside it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_source_files_properties(src/api/device.cc PROPERTIES COMPILE_DEFINITIONS HOTSTART_VERSION="${PROJECT_VERSION}")

# A library of custom calls registers itself through this function of the executable or library that loads it.
target_link_options(hotstart_api INTERFACE LINKER:--export-dynamic-symbol=XLA_FFI_GetApi)

# Public functions lie in these three folders, and nothing else may call them.
add_library(hotstart_shared SHARED $<TARGET_OBJECTS:hotstart_api> $<TARGET_OBJECTS:hotstart_collective>
                                   $<TARGET_OBJECTS:hotstart_base>)
add_library(hotstart::hotstart ALIAS hotstart_shared)
target_link_libraries(hotstart_shared PRIVATE hotstart_api)
target_compile_features(hotstart_shared INTERFACE cxx_std_20)
target_include_directories(hotstart_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
hotstart_exports(hotstart_shared src/api/exports.map)
set_target_properties(hotstart_shared PROPERTIES
  LINKER_LANGUAGE CXX OUTPUT_NAME hotstart EXPORT_NAME hotstart LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/hotstart)
write_basic_package_version_file(hotstartConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS hotstart_shared EXPORT hotstart INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/hotstart TYPE INCLUDE)
install(EXPORT hotstart NAMESPACE hotstart:: FILE hotstartConfig.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/hotstartConfigVersion.cmake DESTINATION ${package})
