# The project's own programs use whatever this machine has, and ask with if(TARGET affinity::NAME).

find_package(fmt 9 QUIET)
find_package(Threads REQUIRED)
find_package(CUDAToolkit 12.5 QUIET)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
affinity_find_adapters(cuda hip mpi thrust cuda_mr cufft)
