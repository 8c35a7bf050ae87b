find_package(OpenMP REQUIRED COMPONENTS CXX)

# What affinity_program's CORE links. The compiled fmt spares each of those programs a second or two as well.
if(NOT TARGET affinity_core)
    affinity_detail_core(${PROJECT_SOURCE_DIR}/include)
    if(TARGET fmt::fmt)
        target_link_libraries(affinity_core PUBLIC fmt::fmt)
        target_compile_definitions(affinity_core PUBLIC AFFINITY_LINKS_FMT)
        target_compile_options(affinity_core PUBLIC $<$<COMPILE_LANGUAGE:CXX,CUDA>:-UFMT_HEADER_ONLY>)
    endif()
endif()

# The .cu programs are built where nvcc works and has C++20, which AFFINITY_HAS_NVCC tells.
if(TARGET affinity::cuda)
    if(NOT DEFINED ENV{CUDACXX} AND CUDAToolkit_NVCC_EXECUTABLE)
        file(REAL_PATH ${CUDAToolkit_NVCC_EXECUTABLE} nvcc) # called through a link, it does not find its own files
        set(ENV{CUDACXX} ${nvcc})
    endif()
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
        enable_language(CUDA)
    endif()
endif()
set(AFFINITY_HAS_NVCC OFF)
if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    set(AFFINITY_HAS_NVCC ON)
endif()

# affinity_nvcc_program(NAME SOURCES ... LINK ...)
function(affinity_nvcc_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE ${arg_LINK})
    set(warnings -Xcompiler=-Wall,-Wextra $<$<BOOL:${AFFINITY_WERROR}>:-Werror=all-warnings>)
    target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${warnings}>")
    set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # clang-tidy cannot read nvcc's flags
    set_target_properties(${name} PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR}) # CMake omits nvcc's own folders
endfunction()

add_custom_target(sanitized_programs)

# affinity_test(NAME [RANKS N] [LABELS ...] [ENVIRONMENT ...] COMMAND ...)
# With RANKS it runs under the MPI launcher, as root and on few cores too, and gets the label "mpi".
# With the label "sanitize", CI also runs it under the sanitizers, where it builds only sanitized_programs.
# With the label "gpu" it runs alone, since such tests fill the GPU or measure its free memory.
# Exit status 77 means skipped.
function(affinity_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "RANKS" "LABELS;ENVIRONMENT;COMMAND")
    list(GET arg_COMMAND 0 program)
    if(sanitize IN_LIST arg_LABELS AND TARGET ${program})
        add_dependencies(sanitized_programs ${program})
    endif()
    if(arg_RANKS)
        list(POP_FRONT arg_COMMAND)
        if(TARGET ${program})
            set(program $<TARGET_FILE:${program}>)
        endif()
        list(PREPEND arg_COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${arg_RANKS} ${program})
        list(APPEND arg_LABELS mpi)
        list(APPEND arg_ENVIRONMENT LSAN_OPTIONS=detect_leaks=0) # MPI libraries keep memory until exit
    endif()
    add_test(NAME ${name} COMMAND ${arg_COMMAND})
    file(STRINGS ${PROJECT_SOURCE_DIR}/tools/small_machine.env small_machine REGEX "^[A-Z]")
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 300
                         ENVIRONMENT "${small_machine};${arg_ENVIRONMENT}")
    if(gpu IN_LIST arg_LABELS)
        set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    endif()
endfunction()
