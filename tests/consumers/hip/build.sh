#!/bin/sh
# Builds the host in this folder with each of ROCm's ways to compile HIP.
#
#     build.sh JOBS
set -eu
here=$(dirname "$0")
jobs=$1

build() {
    folder=/tmp/$1
    shift
    cmake -S "$here" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH=/usr "$@"
    cmake --build "$folder" --parallel "$jobs"
}
build language -DCMAKE_CXX_COMPILER=g++-14 -DCMAKE_HIP_COMPILER=clang++-22 -DCMAKE_HIP_ARCHITECTURES=gfx942
export HIP_PATH=/usr # or hipcc looks for itself in /proc
build hipcc -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS=--offload-arch=gfx942
