# A host that has the core compiled once, for a shared library, a static one and a program. It takes affinity from AFFINITY_SOURCE,
# or else as an installed package.

cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES CXX)

set(AFFINITY_SEPARATE_COMPILATION ON)
if(AFFINITY_SOURCE)
    add_subdirectory(${AFFINITY_SOURCE} affinity)
else()
    find_package(affinity REQUIRED)
endif()

add_library(solver SHARED solver.cpp)
target_link_libraries(solver PUBLIC affinity::affinity)
add_library(static_solver STATIC solver.cpp)
target_link_libraries(static_solver PUBLIC affinity::affinity)
install(TARGETS solver static_solver EXPORT host)
install(EXPORT host DESTINATION share/cmake/host)

add_executable(host host.cpp)
target_link_libraries(host PRIVATE solver)
