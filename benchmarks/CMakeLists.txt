if(TARGET affinity_cli_reader)
    affinity_program(placement_benchmark ON_REQUEST SOURCES placement.cpp LINK affinity_cli_reader OPTIMIZE 2)
endif()
foreach(vendor cuda hip)
    if(TARGET affinity::mpi AND TARGET affinity::${vendor} AND NOT TARGET transfers_benchmark)
        affinity_program(transfers_benchmark ON_REQUEST SOURCES transfers.cpp LINK affinity::mpi affinity::${vendor})
    endif()
endforeach()
if(NOT TARGET CUDA::cublas)
    return()
endif()

set(AFFINITY_BENCHMARK_HEADER "" CACHE FILEPATH "Another release's single header, to run beside this one in the benchmark")

affinity_program(allocators ON_REQUEST SEPARATE SOURCES main.cpp runtime.cpp LINK affinity::cuda OPTIMIZE 2)
target_compile_definitions(allocators PRIVATE TRACES_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/traces")

# add_copy(TARGET NAME SOURCE...): a copy of the library. Each has a namespace of its own, whatever its version.
function(add_copy target name)
    affinity_program(${target} ON_REQUEST SEPARATE LIBRARY OBJECT SOURCES ${ARGN} LINK affinity::cuda OPTIMIZE 2)
    target_compile_definitions(${target} PRIVATE CONTENDER_NAME="${name}" affinity=${target})
    target_link_libraries(allocators PRIVATE ${target})
endfunction()

add_copy(allocators_own affinity own.cpp)

file(CONFIGURE OUTPUT core.cpp CONTENT "#define AFFINITY_IMPLEMENTATION\n#include <affinity/all.hpp>\n")
add_copy(allocators_separate "affinity, separate" own.cpp ${CMAKE_CURRENT_BINARY_DIR}/core.cpp)
target_compile_definitions(allocators_separate PRIVATE AFFINITY_SEPARATE_COMPILATION)

if(AFFINITY_BENCHMARK_HEADER)
    configure_file(${AFFINITY_BENCHMARK_HEADER} other/affinity/all.hpp COPYONLY)
    file(STRINGS ${AFFINITY_BENCHMARK_HEADER} numbers REGEX "^#define AFFINITY_VERSION_")
    string(REGEX MATCHALL "[0-9]+" numbers "${numbers}")
    list(JOIN numbers . version)
    add_copy(allocators_other "affinity ${version}" own.cpp)
    target_include_directories(allocators_other BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/other)
endif()

function(add_peer source)
    target_sources(allocators PRIVATE ${source})
    target_link_libraries(allocators PRIVATE ${ARGN})
endfunction()

find_package(rmm QUIET)
if(TARGET rmm::rmm)
    add_peer(rmm.cpp rmm::rmm)
endif()

# PyTorch's own CMake package changes global flags, so its folder is asked of Python.
set(Python3_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python3 QUIET COMPONENTS Interpreter)
execute_process(COMMAND ${Python3_EXECUTABLE} -c
                "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
                OUTPUT_VARIABLE torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(torch AND EXISTS ${torch}/lib/libtorch_cuda.so)
    list(TRANSFORM torch APPEND /lib/lib OUTPUT_VARIABLE prefix)
    add_peer(torch.cpp ${prefix}torch_cuda.so ${prefix}torch_cpu.so ${prefix}c10_cuda.so ${prefix}c10.so)
    # Only for that file, because the folder holds another version of fmt.
    set_source_files_properties(torch.cpp PROPERTIES COMPILE_OPTIONS "-isystem;${torch}/include;-DFMT_HEADER_ONLY")
    target_link_options(allocators PRIVATE LINKER:--allow-shlib-undefined)
endif()
