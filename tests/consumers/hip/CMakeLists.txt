# A host with a HIP kernel that fetches affinity: with the language HIP beside g++, or with a HIP compiler for all.

cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES CXX)
set(affinity_source ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
add_compile_options(-Wall -Wextra -Werror -O0)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    enable_language(HIP)
    set(AFFINITY_SEPARATE_COMPILATION ON)
endif()

include(FetchContent)
FetchContent_Declare(affinity SOURCE_DIR ${affinity_source})
FetchContent_MakeAvailable(affinity)

add_executable(kernel kernel.cpp)
target_link_libraries(kernel PRIVATE affinity::hip)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_executable(solver ${affinity_source}/examples/solver.cu)
    target_link_libraries(solver PRIVATE affinity::hipsolver affinity::hipsparse affinity::thrust)
    target_compile_options(solver PRIVATE -fopenmp -Wno-sign-compare)
    target_link_options(solver PRIVATE -fopenmp)
    set_source_files_properties(kernel.cpp ${affinity_source}/examples/solver.cu PROPERTIES LANGUAGE HIP)
endif()
