affinity_program(first_program CORE SOURCES first_program.cpp)
affinity_test(example.first_program COMMAND first_program)

affinity_program(c_first_program SOURCES first_program.c LINK c_implementation)
affinity_test(example.c_first_program COMMAND c_first_program "simulated_gpus=2 cap=1GiB")
set_tests_properties(example.c_first_program PROPERTIES PASS_REGULAR_EXPRESSION "^512 MiB at [^\n]*\n$")

if(TARGET MPI::MPI_Fortran AND MPI_Fortran_HAVE_F08_MODULE)
    add_executable(dot_product dot_product.F90)
    target_link_libraries(dot_product PRIVATE c_implementation MPI::MPI_Fortran)
    if(TARGET affinity::cuda AND TARGET CUDA::cublas)
        target_compile_definitions(dot_product PRIVATE AFFINITY_WITH_CUDA)
    endif()
    affinity_test(example.dot_product RANKS 3 COMMAND dot_product)
endif()

# has_device_addr needs gfortran 12. Without its offload compiler (gcc-12-offload-nvptx) the example is only compiled.
if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND CMAKE_Fortran_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    # CUDA 12 and later cannot assemble for GCC's default GPU.
    set(offload_flags -fopenmp -foffload=nvptx-none -foffload-options=-misa=sm_75)
    list(JOIN offload_flags " " CMAKE_REQUIRED_FLAGS)
    include(CheckSourceCompiles)
    check_source_compiles(Fortran "!$omp target\n!$omp end target\nend" AFFINITY_FORTRAN_OFFLOADS)
    unset(CMAKE_REQUIRED_FLAGS)
    if(AFFINITY_FORTRAN_OFFLOADS AND TARGET affinity::cuda)
        affinity_test(example.openmp_target LABELS gpu COMMAND openmp_target)
    else()
        set(offload_flags -fopenmp -foffload=disable)
    endif()
    add_executable(openmp_target openmp_target.f90)
    target_link_libraries(openmp_target PRIVATE c_implementation)
    target_compile_options(openmp_target PRIVATE ${offload_flags})
    target_link_options(openmp_target PRIVATE ${offload_flags} -no-pie) # GCC 12's offload table is not relocatable
    set_target_properties(openmp_target PROPERTIES LINKER_LANGUAGE Fortran)
endif()

if(AFFINITY_HAS_NVCC AND TARGET affinity::cuda_mr AND TARGET affinity::cufft AND TARGET affinity::cusolver)
    affinity_nvcc_program(libraries SOURCES libraries.cu
                          LINK affinity::thrust affinity::cuda_mr affinity::cufft affinity::cusolver)
    affinity_test(example.libraries LABELS gpu COMMAND libraries)
endif()

if(AFFINITY_HAS_NVCC AND TARGET CUDA::cublas AND TARGET affinity::cusolver AND TARGET affinity::cusparse)
    affinity_nvcc_program(solver SOURCES solver.cu
                          LINK affinity_core affinity::thrust affinity::cusolver affinity::cusparse OpenMP::OpenMP_CXX)
    target_compile_options(solver PRIVATE -Xcompiler=-fopenmp) # nvcc's host compiler need not be the project's
    affinity_test(example.solver LABELS gpu ENVIRONMENT OMP_NUM_THREADS=16 COMMAND solver)
    affinity_test(example.solver.capped LABELS gpu ENVIRONMENT OMP_NUM_THREADS=16 AFFINITY_CAP=1GiB COMMAND solver)
endif()

if(TARGET affinity::cuda AND TARGET CUDA::cublas)
    affinity_program(hooks LIBRARY OBJECT CORE SOURCES hooks.cpp LINK affinity::cuda)
endif()

if(NOT TARGET affinity::mpi)
    return()
endif()

set(vendor "")
if(TARGET affinity::hip AND AFFINITY_HIPBLAS_LIBRARY)
    set(vendor affinity::hip)
elseif(TARGET CUDA::cublas)
    set(vendor affinity::cuda)
endif()

# Header-only, as a user first builds it.
affinity_program(matrix_product SOURCES matrix_product.cpp LINK affinity::mpi OpenMP::OpenMP_CXX ${vendor})
affinity_test(example.matrix_product RANKS 4 ENVIRONMENT OMP_NUM_THREADS=4 COMMAND matrix_product)

affinity_program(stencil CORE SOURCES stencil.cpp LINK affinity::mpi ${vendor})
affinity_test(example.stencil RANKS 3 COMMAND stencil)

if(TARGET affinity::cuda AND TARGET CUDA::cublas)
    affinity_program(minimal CORE SOURCES minimal.cpp LINK affinity::cuda affinity::mpi OpenMP::OpenMP_CXX)
    affinity_test(example.minimal RANKS 2 LABELS gpu ENVIRONMENT OMP_NUM_THREADS=4 COMMAND minimal)
endif()
