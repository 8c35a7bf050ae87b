enable_language(C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wconversion;-Wstrict-prototypes>"
                    "$<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${AFFINITY_WERROR}>>:-Werror>")

affinity_program(c_implementation LIBRARY STATIC SOURCES implementation.cpp)
affinity_program(test_c_interface SEPARATE SOURCES main.c checks.c options.c errors.c memory.c lanes.c
                 LINK c_implementation)
target_compile_definitions(test_c_interface PRIVATE _POSIX_C_SOURCE=200809L)
affinity_test(c_interface LABELS sanitize COMMAND test_c_interface simulated)

affinity_program(c_first_program SOURCES first_program.c LINK c_implementation)
affinity_test(c_first_program COMMAND c_first_program "simulated_gpus=2 cap=1GiB")
set_tests_properties(c_first_program PROPERTIES PASS_REGULAR_EXPRESSION "^512 MiB at [^\n]*\n$")

if(TARGET affinity::mpi)
    target_link_libraries(c_implementation PUBLIC affinity::mpi)
    target_sources(test_c_interface PRIVATE ranks.c)
    affinity_test(c_interface_ranks RANKS 5 COMMAND test_c_interface ranks)
endif()

if(TARGET affinity::cuda AND TARGET CUDA::cublas)
    target_link_libraries(c_implementation PUBLIC affinity::cuda)
    target_sources(test_c_interface PRIVATE cuda.c)
    affinity_test(c_interface_cuda LABELS gpu COMMAND test_c_interface cuda)
endif()

# One object that needs no Fortran runtime, so the language is not worth enabling.
find_program(AFFINITY_GFORTRAN NAMES gfortran gfortran-12)
if(AFFINITY_GFORTRAN)
    add_custom_command(OUTPUT from_fortran.o DEPENDS from_fortran.f90 VERBATIM
                       COMMAND ${AFFINITY_GFORTRAN} -std=f2008 -fPIC -c ${CMAKE_CURRENT_SOURCE_DIR}/from_fortran.f90)
    target_sources(test_c_interface PRIVATE from_fortran.o)
    target_compile_definitions(test_c_interface PRIVATE WITH_FORTRAN)
    affinity_test(c_interface_fortran COMMAND test_c_interface fortran)
endif()
