#!/usr/bin/env bash
# The one copied file, with no build system: in two shared objects that share a context, and beside another version.

# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

"$root/.ci/amalgamate.py" --output generated
mkdir -p vendor/affinity other/affinity
cp generated/affinity/all.hpp vendor/affinity/
cp "$here"/copied/* .

hidden=(-std=c++20 -Ivendor -fPIC -fvisibility=hidden -fvisibility-inlines-hidden)
quietly "$CXX" "${hidden[@]}" -c owner.cpp guest.cpp
quietly "$CXX" -shared guest.o -o libguest.so
quietly "$CXX" -shared owner.o -L. -lguest -Wl,-rpath,"$work" -ldl -o libowner.so
quietly "$CXX" two_objects.cpp -L. -lowner -lguest -Wl,-rpath,"$work" -pthread -o two_objects
./two_objects

# The host's own use of fmt sees none of our settings.
printf '#include <affinity/all.hpp>\n#ifdef FMT_HEADER_ONLY\n#error "FMT_HEADER_ONLY leaks"\n#endif\n' >own_fmt.cpp
quietly "$CXX" -std=c++20 -Ivendor -E own_fmt.cpp -o /dev/null

# Another release, whose simulator has another name. Each copy must keep its own code in one statically linked program.
# This one has separate compilation, from the same file and with no fmt library.
sed -E -e 's/(AFFINITY_VERSION_MAJOR( !=)?) [0-9]+/\1 99/' -e 's/(affinity::inline v)[0-9]+/\199/' \
    -e 's/name = "simulated";/name = "other";/' vendor/affinity/all.hpp >other/affinity/all.hpp
quietly "$CXX" -std=c++20 -Iother -DAFFINITY_SEPARATE_COMPILATION -c two_versions.cpp core.cpp
quietly "$CXX" two_versions.o core.o owner.o guest.o -pthread -ldl -o two_versions
./two_versions

ours() { nm --defined-only --extern-only --format=just-symbols "$@" | grep affinity | sort -u; }
shared=$(comm -12 <(ours owner.o) <(ours two_versions.o core.o))
[[ -z $shared ]] || fail "two versions define the same symbols: $shared"

cp vendor/affinity/all.hpp same.hpp
echo "// from another project" >>same.hpp
printf '#include "vendor/affinity/all.hpp"\n#include "%s"\n' same.hpp >twice.cpp
[[ $("$CXX" -std=c++20 -E twice.cpp | grep -c '^struct bad_option') == 1 ]] || fail "a second copy is compiled again"
printf '#include "vendor/affinity/all.hpp"\n#include "%s"\n' other/affinity/all.hpp >mixed.cpp
refused "$CXX" -std=c++20 -E mixed.cpp -o /dev/null
said "Include one in each file"
