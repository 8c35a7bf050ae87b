unit_tests(runtime startup.cpp budgets.cpp lanes.cpp handles.cpp checks.cpp reports.cpp misuse.cpp graphs.cpp manual.cpp
           claims.cpp streams.cpp)

affinity_program(runtime_faults CORE SOURCES faults.cpp)
affinity_test(runtime_faults COMMAND runtime_faults 53)

if(TARGET affinity::mpi)
    affinity_program(runtime_mpi CORE SOURCES mpi.cpp LINK affinity::mpi test_main)
    affinity_test(runtime_mpi RANKS 4 LABELS sanitize COMMAND runtime_mpi)
endif()

# One object, linked against each OpenMP runtime that can run it: LLVM's also serves code from g++.
affinity_program(runtime_openmp CORE LIBRARY OBJECT SOURCES openmp.cpp LINK OpenMP::OpenMP_CXX doctest::doctest)
function(test_on_openmp_runtime runtime library)
    add_executable(runtime_${runtime} $<TARGET_OBJECTS:runtime_openmp>)
    target_link_libraries(runtime_${runtime} PRIVATE affinity_core test_main ${library} ${CMAKE_DL_LIBS})
    affinity_test(runtime_${runtime} ENVIRONMENT EXPECTED_OPENMP_RUNTIME=${runtime} COMMAND runtime_${runtime})
    affinity_test(runtime_${runtime}_pinned
                  ENVIRONMENT EXPECTED_OPENMP_RUNTIME=${runtime} OMP_PLACES=threads OMP_PROC_BIND=spread
                  COMMAND runtime_${runtime})
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    test_on_openmp_runtime(libgomp OpenMP::OpenMP_CXX)
    find_library(AFFINITY_LIBOMP NAMES omp libomp.so.5)
    if(AFFINITY_LIBOMP)
        test_on_openmp_runtime(libomp ${AFFINITY_LIBOMP})
    else()
        affinity_test(runtime_libomp COMMAND sh -c "echo libomp is not installed && exit 77")
    endif()
else()
    test_on_openmp_runtime(libomp OpenMP::OpenMP_CXX)
endif()
