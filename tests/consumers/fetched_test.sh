#!/usr/bin/env bash
# FetchContent from a git URL.

# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

unset "${!GIT_@}" # under a git hook these would name the checkout
copy_project repository
git=(git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
quietly "${git[@]}" init
quietly "${git[@]}" add .
quietly "${git[@]}" commit -m "The working tree"
quietly "${git[@]}" tag v1.0.0

with_nvcc=OFF
if [[ -n ${CUDACXX:-} ]]; then with_nvcc=ON; else echo "skipped, with no nvcc: the host's CUDA file"; fi
cp -R "$here/fetched" host
quietly "$CMAKE" -S host -B build -DAFFINITY_URL="file://$work/repository" -DWITH_NVCC=$with_nvcc
quietly "$CMAKE" --build build
quietly build/host
said "8192 bytes in use"

if grep -q '^MPI' build/CMakeCache.txt; then fail "MPI was looked for, though nothing links affinity::mpi"; fi
quietly "$CMAKE" --install build --prefix prefix
[[ ! -e prefix/include ]] || fail "the parent installed affinity's headers"
