# The Python package: what a wheel holds, and a copy in the build folder that works from PYTHONPATH with no install.

if(SKBUILD)
  install(TARGETS hotstart_pjrt LIBRARY DESTINATION hotstart COMPONENT python)
  install(TARGETS hotstart RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  # The notices of what is linked in, or copied in by `make wheel`.
  foreach(package llvm-19-dev libhwy1 libfmt9 libzip4 libzstd1 libbz2-1.0 libssl3 libgloo-dev libcli11-dev
                  nlohmann-json3-dev libflatbuffers-dev libprotozero-dev libhiredis0.14 libibverbs1 libnl-3-200)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${package}
            COMPONENT python OPTIONAL)
  endforeach()
  return()
endif()

set(staged ${PROJECT_BINARY_DIR}/python)
file(MAKE_DIRECTORY ${staged}/hotstart)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python ${PROJECT_SOURCE_DIR}/python/hotstart/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${module} ${staged}/${module} SYMBOLIC)
endforeach()

# JAX finds plugins by their entry points, which pip would write from pyproject.toml.
file(WRITE ${staged}/hotstart.dist-info/METADATA "Metadata-Version: 2.1\nName: hotstart\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${staged}/hotstart.dist-info/entry_points.txt "[jax_plugins]\nhotstart = hotstart\n")

add_custom_target(python_package)
add_dependencies(python_package hotstart_pjrt)
