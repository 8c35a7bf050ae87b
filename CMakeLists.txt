cmake_minimum_required(VERSION 3.21)
project(affinity VERSION 1.0.0 LANGUAGES CXX
        DESCRIPTION "The right GPU for every rank and thread, and a fair share of its memory")

option(AFFINITY_BUILD_TOOLS "Build the affinity command" ${PROJECT_IS_TOP_LEVEL})
option(AFFINITY_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})

include(tools/cmake/dependencies.cmake)
include(tools/cmake/targets.cmake)

if(AFFINITY_BUILD_TOOLS OR AFFINITY_BUILD_TESTS)
    include(tools/cmake/programs.cmake)
endif()
if(AFFINITY_BUILD_TOOLS AND EXISTS ${PROJECT_SOURCE_DIR}/tools/affinity/CMakeLists.txt)
    add_subdirectory(tools/affinity)
endif()
if(AFFINITY_BUILD_TESTS)
    enable_testing()
    include(tools/cmake/testing.cmake)
    add_subdirectory(examples)
    add_subdirectory(tests)
endif()
