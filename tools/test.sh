#!/usr/bin/env bash
# Sets up, builds everything, and runs the tests. Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/setup.sh
cmake -S . -B build -G Ninja --log-level=WARNING -DAFFINITY_BUILD_TESTS=ON "$@"
cmake --build build --parallel "$(nproc)"
ctest --test-dir build --parallel "$(nproc)" --output-on-failure
