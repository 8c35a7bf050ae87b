affinity_program(compatibility_api_1_1 CORE SOURCES api-1.1.cpp)
affinity_test(compatibility_api_1_1 COMMAND compatibility_api_1_1)

affinity_program(compatibility_c SOURCES api-1.1.c LINK c_implementation)
affinity_test(compatibility_c COMMAND compatibility_c)

if(CMAKE_Fortran_COMPILER_LOADED)
    add_executable(compatibility_fortran api-1.1.f90)
    target_link_libraries(compatibility_fortran PRIVATE c_implementation)
    affinity_test(compatibility_fortran COMMAND compatibility_fortran)
endif()
