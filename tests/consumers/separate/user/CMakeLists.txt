# A user of the host's installed static library, who knows nothing of how that was compiled.

cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES CXX)

find_package(affinity REQUIRED)
include(${HOST_PREFIX}/share/cmake/host/host.cmake)

add_executable(user user.cpp)
target_link_libraries(user PRIVATE static_solver)
