set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(machine CXX=${CMAKE_CXX_COMPILER} CMAKE=${CMAKE_COMMAND} CPACK=${CMAKE_CPACK_COMMAND})
find_program(AFFINITY_NVCC nvcc HINTS ${CUDAToolkit_BIN_DIR})
if(AFFINITY_NVCC AND TARGET affinity::cuda)
    file(REAL_PATH ${AFFINITY_NVCC} nvcc) # called through a link, it does not find its own files
    list(APPEND machine CUDACXX=${nvcc})
endif()
foreach(route copied fetched installed messages)
    affinity_test(consumers.${route} ENVIRONMENT ${machine} COMMAND ${here}/${route}_test.sh)
endforeach()
affinity_test(consumers.tools COMMAND ${here}/tools_test.py)

unit_tests(consumers.foreign_memory foreign_memory_test.cpp)
target_link_libraries(unit_tests PRIVATE affinity::thrust)

if(nvcc AND TARGET affinity::cuda_mr AND TARGET affinity::cufft AND TARGET CUDA::cusolver)
    set(CMAKE_CUDA_COMPILER ${nvcc})
    enable_language(CUDA)
    add_executable(libraries ${PROJECT_SOURCE_DIR}/examples/libraries.cu)
    target_link_libraries(libraries PRIVATE affinity::thrust affinity::cuda_mr affinity::cufft CUDA::cusolver)
    target_compile_options(libraries PRIVATE -Xcompiler=-Wall,-Wextra $<$<BOOL:${AFFINITY_WERROR}>:-Werror=all-warnings>)
    set_target_properties(libraries PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # clang-tidy cannot read nvcc's flags
    set_target_properties(libraries PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR}) # CMake omits nvcc's own folders
    affinity_test(example.libraries LABELS gpu COMMAND libraries)
endif()
