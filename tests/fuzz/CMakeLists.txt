option(AFFINITY_FUZZ "Build the libFuzzer program, which needs clang" OFF)
if(NOT AFFINITY_FUZZ)
    return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "AFFINITY_FUZZ needs libFuzzer. Configure with -DCMAKE_CXX_COMPILER=clang++.")
elseif(NOT TARGET affinity_cli_reader)
    message(FATAL_ERROR "AFFINITY_FUZZ needs the command's snapshot reader. Install RapidJSON, and leave AFFINITY_BUILD_TOOLS on.")
endif()

# RapidJSON 1.1 adds to a null pointer to see whether its stack has room.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all)
affinity_program(fuzz_parsers SOURCES main.cpp LINK affinity_cli_reader)
add_dependencies(sanitized_programs fuzz_parsers)
target_compile_options(fuzz_parsers PRIVATE ${sanitizers})
target_link_options(fuzz_parsers PRIVATE ${sanitizers})

foreach(target snapshot size option gpu launcher cpu_list kernel_text greetings rounds wire)
    affinity_test(fuzz.${target} LABELS fuzz sanitize
                  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:fuzz_parsers> ${target} -runs=1000 -seed=1)
endforeach()
