# The library c_implementation, which all the examples and tests in C and Fortran link. Those in Fortran ask with
# if(CMAKE_Fortran_COMPILER_LOADED), and with if(TARGET MPI::MPI_Fortran).

enable_language(C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
endif()
if(CMAKE_Fortran_COMPILER AND TARGET affinity::mpi)
    # Where there are several MPIs, the Fortran wrapper must belong to the same one as the C++ wrapper.
    string(REGEX REPLACE "mpi(cxx|c\\+\\+|CC)([^/]*)$" "mpif90\\2" mpi_fortran_wrapper "${MPI_CXX_COMPILER}")
    if(EXISTS "${mpi_fortran_wrapper}" AND NOT mpi_fortran_wrapper STREQUAL MPI_CXX_COMPILER)
        set(MPI_Fortran_COMPILER ${mpi_fortran_wrapper} CACHE FILEPATH "MPI compiler for Fortran")
    endif()
    find_package(MPI QUIET COMPONENTS Fortran)
endif()

set(c_adapters affinity_core)
set(vendor_adapters cuda cusolver cusparse)
if(NOT TARGET affinity::cuda)
    set(vendor_adapters hip hipsolver hipsparse)
endif()
foreach(adapter mpi ${vendor_adapters})
    if(TARGET affinity::${adapter})
        list(APPEND c_adapters affinity::${adapter})
    endif()
endforeach()
if(CMAKE_Fortran_COMPILER)
    affinity_fortran_library(c_implementation LINK ${c_adapters})
else()
    affinity_c_library(c_implementation LINK ${c_adapters})
endif()
set_target_properties(c_implementation PROPERTIES EXCLUDE_FROM_ALL ON)

set(warnings -Wall -Wextra -Wpedantic $<$<BOOL:${AFFINITY_WERROR}>:-Werror>)
target_compile_options(c_implementation PUBLIC
    "$<$<COMPILE_LANGUAGE:C,CXX>:${warnings};-Wshadow;-Wconversion>" $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>
    "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:${warnings};-Wno-compare-reals>")
target_compile_options(c_implementation PRIVATE "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-std=f2008;-fcheck=bounds,pointer>")
