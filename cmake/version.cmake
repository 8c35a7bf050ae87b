# Sets PROJECT_VERSION from front/version.hpp, the one place where it is written.

set(version_header ${PROJECT_SOURCE_DIR}/include/affinity/api/version.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} version_parts REGEX "^#define AFFINITY_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version_parts REPLACE "^.* " "")
list(JOIN version_parts "." PROJECT_VERSION)
list(JOIN version_parts "_" version_suffix)

file(STRINGS ${version_header} namespace_line REGEX "^#define AFFINITY_NAMESPACE .* v${version_suffix}$")
if(NOT namespace_line)
    message(FATAL_ERROR "The version is ${PROJECT_VERSION}, so AFFINITY_NAMESPACE must end in v${version_suffix}. "
                        "Change it in ${version_header}.")
endif()
