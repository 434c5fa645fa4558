# The `hotstart` command.

find_package(CLI11 REQUIRED)

add_executable(hotstart src/cli/main.cc)
target_link_libraries(hotstart PRIVATE hotstart_cli CLI11::CLI11)
install(TARGETS hotstart)
