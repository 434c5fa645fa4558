add_library(hotstart_llvm INTERFACE)
