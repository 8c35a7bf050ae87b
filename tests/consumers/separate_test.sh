#!/usr/bin/env bash
# The CMake switch for separate compilation.

# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

# As a subproject, the same targets are made by the same code, so the build's rules are enough to see.
quietly "$CMAKE" -S "$here/separate" -B subproject -DAFFINITY_SOURCE="$root"
quietly grep -rh -e -DAFFINITY_SEPARATE_COMPILATION -e libaffinity_core subproject
said -DAFFINITY_SEPARATE_COMPILATION libaffinity_core.a

quietly "$CMAKE" -S "$root" -B packing -DAFFINITY_BUILD_{TOOLS,TESTS}=OFF
quietly "$CMAKE" --install packing --prefix prefix
quietly "$CMAKE" -S "$here/separate" -B build -DCMAKE_PREFIX_PATH="$work/prefix"
quietly "$CMAKE" --build build
quietly build/host
said "8192 bytes in use" "the core's error was caught"

core=$(nm --defined-only --extern-only --portability build/libaffinity_core.a | awk '$2 == "T" { print $1 }')
[[ -n $core ]] || fail "the core defines nothing"
if nm --defined-only build/CMakeFiles/host.dir/host.cpp.o | grep -Fwf <(echo "$core"); then
    fail "the host's own file compiled those parts of the core"
fi

quietly "$CMAKE" --install build --prefix host_prefix
quietly "$CMAKE" -S "$here/separate/user" -B user -DCMAKE_PREFIX_PATH="$work/prefix" -DHOST_PREFIX="$work/host_prefix"
quietly "$CMAKE" --build user
quietly user/user
