if(NOT TARGET CUDA::cublas)
    return()
endif()

affinity_program(allocators ON_REQUEST SOURCES main.cpp own.cpp runtime.cpp absent_peers.cpp
                 LINK affinity::cuda OPTIMIZE 2)

function(add_peer source)
    target_sources(allocators PRIVATE ${source})
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    target_link_libraries(allocators PRIVATE ${ARGN})
endfunction()

find_package(rmm QUIET)
if(TARGET rmm::rmm)
    add_peer(rmm.cpp rmm::rmm)
endif()

# PyTorch's own CMake package changes global flags, so its folder is asked of Python.
execute_process(COMMAND ${Python3_EXECUTABLE} -c
                "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
                OUTPUT_VARIABLE torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(torch AND EXISTS ${torch}/lib/libtorch_cuda.so)
    list(TRANSFORM torch APPEND /lib/lib OUTPUT_VARIABLE prefix)
    add_peer(torch.cpp ${prefix}torch_cuda.so ${prefix}torch_cpu.so ${prefix}c10_cuda.so ${prefix}c10.so)
    target_include_directories(allocators SYSTEM PRIVATE ${torch}/include)
    target_link_options(allocators PRIVATE LINKER:--allow-shlib-undefined)
endif()
