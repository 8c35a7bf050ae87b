affinity_program(test_c_interface SEPARATE SOURCES main.c checks.c options.c errors.c memory.c lanes.c
                 LINK c_implementation)
target_compile_definitions(test_c_interface PRIVATE _POSIX_C_SOURCE=200809L)
affinity_test(c_interface LABELS sanitize COMMAND test_c_interface simulated)

if(TARGET affinity::mpi)
    target_link_libraries(test_c_interface PRIVATE affinity::mpi)
    target_sources(test_c_interface PRIVATE ranks.c)
    affinity_test(c_interface_ranks RANKS 5 LABELS sanitize COMMAND test_c_interface ranks)
endif()

foreach(adapter IN LISTS vendor_adapters)
    target_link_libraries(test_c_interface PRIVATE $<TARGET_NAME_IF_EXISTS:affinity::${adapter}>)
endforeach()
if(TARGET CUDA::cublas OR (AFFINITY_HIPBLAS_LIBRARY AND NOT TARGET affinity::cuda))
    target_sources(test_c_interface PRIVATE vendor.c)
    target_compile_definitions(test_c_interface PRIVATE WITH_BLAS)
    affinity_test(c_interface_gpu LABELS gpu COMMAND test_c_interface gpu)
endif()

if(NOT CMAKE_Fortran_COMPILER_LOADED)
    return()
endif()

add_library(fortran_checks STATIC checks.f90)
target_link_libraries(fortran_checks PUBLIC c_implementation)

add_executable(test_fortran module.f90)
target_link_libraries(test_fortran PRIVATE fortran_checks)
affinity_test(fortran COMMAND test_fortran)
affinity_test(fortran_without_stat COMMAND sh -c "\"$0\" without_stat; echo status $?" $<TARGET_FILE:test_fortran>)
set_tests_properties(fortran_without_stat PROPERTIES
                     PASS_REGULAR_EXPRESSION "^affinity: [^\n]*index 7.*\nstatus 1\n$" TIMEOUT 60)

add_executable(test_fortran_gpu vendor.f90)
target_link_libraries(test_fortran_gpu PRIVATE fortran_checks)
affinity_test(fortran_gpu LABELS gpu COMMAND test_fortran_gpu)

# The file that users copy, away from the sources that it was joined from.
affinity_test(fortran_single_file
              COMMAND ${CMAKE_COMMAND} -E chdir single_file
                      ${CMAKE_Fortran_COMPILER} -c ${PROJECT_SOURCE_DIR}/single_include/affinity/affinity.f90)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/single_file)

if(TARGET MPI::MPI_Fortran AND MPI_Fortran_HAVE_F08_MODULE)
    add_executable(test_fortran_ranks ranks.f90)
    target_link_libraries(test_fortran_ranks PRIVATE fortran_checks MPI::MPI_Fortran)
    affinity_test(fortran_ranks RANKS 3 COMMAND test_fortran_ranks)
endif()
