# What the project's own programs have in common. Nothing here reaches a user's targets.

option(AFFINITY_WERROR "Treat warnings in the project's own programs as errors" OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# affinity_program(NAME [LIBRARY STATIC|SHARED|OBJECT] SOURCES ... [LINK ...] [OPTIMIZE LEVEL] [CORE] [SEPARATE]
#                  [ON_REQUEST])
# CORE links the compiled core, which builds much faster; the sources may then include only the public headers.
# The sources are compiled as one unit, unless SEPARATE, because the headers dominate the compile time.
# OPTIMIZE applies where no build type is set; it is 0 by default. ON_REQUEST keeps it out of the default build.
function(affinity_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "CORE;SEPARATE;ON_REQUEST" "LIBRARY;OPTIMIZE" "SOURCES;LINK")
    if(arg_LIBRARY)
        add_library(${name} ${arg_LIBRARY} ${arg_SOURCES})
    else()
        add_executable(${name} ${arg_SOURCES})
    endif()
    target_link_libraries(${name} PRIVATE affinity::affinity ${arg_LINK})
    if(arg_CORE)
        target_link_libraries(${name} PRIVATE affinity_core)
    endif()
    target_compile_options(${name} PRIVATE
        "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wconversion>"
        "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${AFFINITY_WERROR}>>:-Werror>")
    if(arg_OPTIMIZE AND NOT CMAKE_BUILD_TYPE)
        target_compile_options(${name} PRIVATE -O${arg_OPTIMIZE})
    endif()
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ${arg_ON_REQUEST})
    list(LENGTH arg_SOURCES count)
    if(count GREATER 1 AND NOT arg_SEPARATE)
        set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    endif()
endfunction()
