# The libraries behind the file formats of src/io.

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

add_library(hotstart_formats INTERFACE)
target_link_libraries(hotstart_formats INTERFACE PkgConfig::LIBZIP)
