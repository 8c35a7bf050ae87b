# The project's own programs use whatever this machine has, and ask with if(TARGET affinity::NAME).

find_package(fmt 9 QUIET)
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED AFFINITY_LINKS_FMT)
    set(AFFINITY_LINKS_FMT OFF) # the tests link fmt, but the command should not need it to start
endif()
find_package(Threads REQUIRED)
affinity_detail_find_toolkit()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
affinity_find_adapters(cuda hip mpi thrust cuda_mr cufft cusolver cusparse hipsolver hipsparse)
