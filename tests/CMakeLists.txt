find_package(doctest QUIET)
set(Python3_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(NOT doctest_FOUND OR NOT Python3_FOUND)
    message(WARNING "affinity: only the examples are built, because the tests need doctest (Debian: doctest-dev) and "
                    "Python 3.10 or later.")
    return()
endif()

include_directories(${CMAKE_CURRENT_SOURCE_DIR})
add_compile_definitions(DOCTEST_CONFIG_SUPER_FAST_ASSERTS) # no try block for each assertion
if(TARGET fmt::fmt) # quicker to compile; the examples and consumers take it header-only
    add_compile_definitions(AFFINITY_LINKS_FMT)
    add_compile_options($<$<COMPILE_LANGUAGE:CXX,CUDA>:-UFMT_HEADER_ONLY>)
    link_libraries(fmt::fmt)
endif()
affinity_program(test_main LIBRARY STATIC SOURCES support/main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)

# The tests that need nothing but the simulator are one source file to the compiler, which would otherwise spend most
# of its time on the same headers. So names at file scope must differ between them.
affinity_program(unit_tests SOURCES support/machines.hpp support/assertions.hpp LINK test_main)

# unit_tests(NAME SOURCE...): adds a folder's sources to that program, and a test that runs just those, but for the
# suite "slow".
function(unit_tests name)
    target_sources(unit_tests PRIVATE ${ARGN})
    affinity_test(${name} LABELS sanitize COMMAND unit_tests --source-file=${CMAKE_CURRENT_SOURCE_DIR}/*
                                                  --test-suite-exclude=slow)
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

set(AFFINITY_TEST_FOLDERS
    core/text core/placement core/system core/group core/memory core/runtime backends backends/vendors adapters c
    transfers command fuzz consumers compatibility compatibility/1.1 enforce
    CACHE STRING "The folders of tests/ to build")
foreach(folder IN LISTS AFFINITY_TEST_FOLDERS)
    add_subdirectory(${folder})
endforeach()
