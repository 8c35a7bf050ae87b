if(NOT TARGET affinity::mpi)
    return()
endif()

set(vendor "")
if(TARGET affinity::hip AND AFFINITY_HIPBLAS_LIBRARY)
    set(vendor affinity::hip)
elseif(TARGET CUDA::cublas)
    set(vendor affinity::cuda)
endif()

affinity_program(matrix_product SOURCES matrix_product.cpp LINK affinity::mpi OpenMP::OpenMP_CXX ${vendor})
affinity_test(example.matrix_product RANKS 4 ENVIRONMENT OMP_NUM_THREADS=4 COMMAND matrix_product)

affinity_program(stencil SOURCES stencil.cpp LINK affinity::mpi ${vendor})
affinity_test(example.stencil RANKS 3 COMMAND stencil)

if(TARGET affinity::cuda AND TARGET CUDA::cublas)
    affinity_program(minimal SOURCES minimal.cpp LINK affinity::cuda affinity::mpi OpenMP::OpenMP_CXX)
    affinity_test(example.minimal RANKS 2 LABELS gpu ENVIRONMENT OMP_NUM_THREADS=4 COMMAND minimal)
endif()
