include_directories(${CMAKE_CURRENT_SOURCE_DIR})
affinity_program(test_main LIBRARY STATIC SOURCES support/main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)

set(AFFINITY_TEST_FOLDERS
    core placement system group backend memory runtime adapters c_interface transfers command fuzz consumers
    compatibility benchmarks
    CACHE STRING "The folders of tests/ to build")
foreach(folder IN LISTS AFFINITY_TEST_FOLDERS)
    add_subdirectory(${folder})
endforeach()
