# Part of Hotstart's own build, and also a project of its own for a Hotstart that is installed.

cmake_minimum_required(VERSION 3.25)
project(hotstart_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(hotstart REQUIRED)
endif()

add_executable(example_classify classify.cc)
target_link_libraries(example_classify PRIVATE hotstart::hotstart)

# These two are for the tokenizer.
find_package(nlohmann_json QUIET)
find_library(PCRE2 pcre2-8)
if(nlohmann_json_FOUND AND PCRE2)
  add_executable(example_gpt2 gpt2/generate.cc gpt2/tokenizer.cc)
  target_link_libraries(example_gpt2 PRIVATE hotstart::hotstart nlohmann_json::nlohmann_json ${PCRE2})
else()
  message(STATUS "example_gpt2 is left out: it needs nlohmann-json3-dev and libpcre2-dev")
endif()
