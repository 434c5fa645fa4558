# The libraries behind the file formats of src/io and src/vortex.

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

find_package(ZLIB REQUIRED)

add_library(hotstart_formats INTERFACE)
target_link_libraries(hotstart_formats INTERFACE PkgConfig::LIBZIP ZLIB::ZLIB)

pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
add_library(hotstart_vortex_formats INTERFACE)
target_link_libraries(hotstart_vortex_formats INTERFACE PkgConfig::ZSTD)
