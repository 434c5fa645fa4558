# The PJRT plugin, written to where the Python package looks for it.

hotstart_exports(hotstart_pjrt src/pjrt/exports.map)
set_target_properties(hotstart_pjrt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/hotstart)
