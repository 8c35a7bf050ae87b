#!/usr/bin/env bash
# Each mistake in building gives a message that names the fix.

# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

"$root/.ci/amalgamate.py" --output vendor

# compile CODE FLAG...
compile() {
    printf '#include <affinity/all.hpp>\n%s\n' "$1" >mistake.cpp
    refused "$CXX" -Ivendor "${@:2}" mistake.cpp
}

compile 'affinity::device_context<affinity::cuda> a;
affinity::device_context<affinity::hip> b;
affinity::device_context<affinity::default_backend> c;
affinity::mpi_group d{0};
struct no_blas : affinity::simulated {};
auto e(const affinity::lane<no_blas>& lane) { return lane.blas(); }' -std=c++20 -fsyntax-only
said define_AFFINITY_WITH_{CUDA,HIP,MPI,CUDA_or_AFFINITY_WITH_HIP}_to_use_this "blas() needs the backend's BLAS header"
compile "" -std=c++20 -E -o /dev/null -DAFFINITY_WITH_CUDA -DAFFINITY_WITH_HIP
said "choose one in each file"
compile "" -std=c++20 -E -o /dev/null -DAFFINITY_WITH_CUFFT
said "need AFFINITY_WITH_CUDA"
compile "affinity::device_context<affinity::cuda> gpu;" -std=c++17 -fsyntax-only
said "needs C++20"
compile "" -std=c++17 -fsyntax-only -DAFFINITY_C_IMPLEMENTATION
said "must be compiled as C++20"

# parent_linking TARGET: a parent that uses add_subdirectory.
parent_linking() {
    cat >parent/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.21)
project(parent CXX)
add_subdirectory(affinity)
add_executable(parent ../mistake.cpp)
target_link_libraries(parent PRIVATE $1)
END
}
mkdir parent
copy_project parent/affinity
configure=("$CMAKE" -S parent -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)

parent_linking affinity::affinity
refused "${configure[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON
said "needs fmt 9 or later" libfmt-dev
parent_linking affinity::cuda
refused "${configure[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_fmt=OFF -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
said "affinity::cuda is missing" "Set CUDAToolkit_ROOT"
parent_linking 'affinity::affinity $<TARGET_NAME_IF_EXISTS:affinity::cuda>'
quietly "${configure[@]}"
if grep missing log; then fail "a warning about an optional adapter"; fi
parent_linking affinity::opencl
refused "${configure[@]}"
said "no such adapter"

# One variable chooses between the compiled fmt and the header-only one.
parent_linking affinity::affinity
quietly "${configure[@]}"
if grep FMT_HEADER_ONLY build/compile_commands.json; then fail "the default is not the compiled fmt"; fi
quietly "${configure[@]}" -DAFFINITY_LINKS_FMT=OFF
grep -q FMT_HEADER_ONLY build/compile_commands.json || fail "the header-only fmt cannot be had"

# HIP from a folder that has no hipBLAS.
mkdir -p rocm/include/hip rocm/lib
touch rocm/include/hip/hip_runtime_api.h rocm/lib/libamdhip64.so
parent_linking affinity::hip
quietly "${configure[@]}" -DROCM_PATH="$work/rocm" -DAFFINITY_HIPBLAS_LIBRARY=OFF
quietly cat build/compile_commands.json
said -DAFFINITY_WITH_HIP -D__HIP_PLATFORM_AMD__ -DAFFINITY_WITHOUT_BLAS "$work/rocm/include"
touch rocm/lib/libhipsolver.so
parent_linking affinity::hipsolver
refused "${configure[@]}"
said "hipsolver/hipsolver.h was not found"
mkdir rocm/include/hipsolver
touch rocm/include/hipsolver/hipsolver.h
quietly "${configure[@]}"
quietly cat build/compile_commands.json
said -DAFFINITY_WITH_HIP -DAFFINITY_WITH_HIPSOLVER
parent_linking affinity::hipsparse
refused "${configure[@]}" -DAFFINITY_HIPSPARSE_LIBRARY=OFF
said "hipSPARSE was not found"

sed -i -E 's/(define AFFINITY_VERSION_PATCH) .*/\1 99/' parent/affinity/include/affinity/api/version.hpp
refused "${configure[@]}"
said "AFFINITY_NAMESPACE must end in"
