set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(machine CXX=${CMAKE_CXX_COMPILER} CMAKE=${CMAKE_COMMAND} CPACK=${CMAKE_CPACK_COMMAND})
if(AFFINITY_HAS_NVCC)
    list(APPEND machine CUDACXX=${CMAKE_CUDA_COMPILER})
endif()
foreach(route copied fetched installed messages separate cuda_below)
    affinity_test(consumers.${route} ENVIRONMENT ${machine} COMMAND ${here}/${route}_test.sh)
    set_tests_properties(consumers.${route} PROPERTIES TIMEOUT 900) # they compile
endforeach()
affinity_test(consumers.tools COMMAND ${here}/tools_test.py)

if(TARGET affinity::mpi)
    affinity_program(ports_implementation LIBRARY STATIC CORE
                     SOURCES ${PROJECT_SOURCE_DIR}/examples/ports/implementation.cpp LINK affinity::mpi)
    # As C++14, like RELION, and so without the library's own target.
    add_executable(ports_test ports_test.cpp)
    set_target_properties(ports_test PROPERTIES CXX_STANDARD 14)
    target_include_directories(ports_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(ports_test PRIVATE ports_implementation MPI::MPI_CXX OpenMP::OpenMP_CXX doctest::doctest)
    affinity_test(consumers.ports RANKS 5 ENVIRONMENT OMP_NUM_THREADS=2 COMMAND ports_test)

    set(mpi_c_libraries ${MPI_CXX_LIBRARIES})
    list(FILTER mpi_c_libraries EXCLUDE REGEX "mpi_cxx")
    affinity_program(mpi_link SOURCES mpi_link.cpp LINK ${mpi_c_libraries})
    target_include_directories(mpi_link SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
    affinity_test(consumers.mpi_link COMMAND mpi_link)
endif()
