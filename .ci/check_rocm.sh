#!/usr/bin/env bash
# The tests on AMD's real runtime, in its model mode, and HIP's compilers as consumers. Exits with 77 where Debian's
# packages cannot be had.
#
#     .ci/check_rocm.sh [JOBS]
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=${1:-$(nproc)}
folder=$PWD/build-rocm

if ! .ci/unpack_rocm.sh "$folder"; then
    echo "skipped: Debian's packages of ROCm 7.2 cannot be had here"
    exit 77
fi

# Programs are compiled by this machine's compilers, and start through the loader and C library of those packages.
libraries=$folder/root/usr/lib/x86_64-linux-gnu
prefixes=("$folder"/prefixes/*)
cmake -S . -B "$folder/build" -G Ninja --log-level=WARNING -DAFFINITY_WERROR=ON -DAFFINITY_CLI_BACKEND=hip \
    -DCMAKE_PREFIX_PATH="$(IFS=';' && echo "${prefixes[*]}")" -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON \
    -DAFFINITY_TEST_FOLDERS="backends;backends/vendors;c;backends/rocm" -DAFFINITY_ROCM_LIBRARIES="$folder/missing" \
    -DCMAKE_EXE_LINKER_FLAGS="-Wl,--allow-shlib-undefined,--dynamic-linker=$libraries/ld-linux-x86-64.so.2 \
-Wl,--disable-new-dtags,-rpath,$libraries"
cmake --build "$folder/build" --parallel "$jobs" --target rocm_tests
ctest --test-dir "$folder/build" --parallel "$jobs" --output-on-failure --tests-regex '^(rocm|adapters)\.'
grep -h '^skipped' "$folder/build/Testing/Temporary/LastTest.log" | sort -u

# The compilers start others of their kind, so they get the folder as their root.
root=$folder/root
rm -rf "$root/source" "$root/tmp"
mkdir -p "$root"/{source/tests,tmp,dev}
: >"$root/dev/null"
cp -r CMakeLists.txt cmake examples include "$root/source"
cp -r tests/consumers "$root/source/tests"
as_root=()
((EUID == 0)) || as_root=(unshare --map-root-user)
"${as_root[@]}" /usr/sbin/chroot "$root" /usr/bin/env -i PATH=/usr/bin /bin/sh /source/tests/consumers/hip/build.sh "$jobs"
