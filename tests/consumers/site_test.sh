#!/usr/bin/env bash
# This build, installed and then moved, as a site uses it: through its module file, pkg-config and the man page.

# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/common.sh"

prefix=$(mktemp -d) # pkg-config's flags cannot hold a space
trap 'rm -rf "$work" "$prefix"' EXIT
DESTDIR="" quietly "$CMAKE" --install "$BUILD" --prefix "$prefix/first"
mv "$prefix/first" "$prefix/moved"

if [[ -x /usr/bin/modulecmd ]]; then
    eval "$(MODULEPATH=$prefix/moved/share/modulefiles /usr/bin/modulecmd bash load affinity)"
else
    echo "skipped, with no Environment Modules: the module file"
    export PATH=$prefix/moved/bin:$PATH MANPATH=$prefix/moved/share/man PKG_CONFIG_PATH=$prefix/moved/share/pkgconfig
fi
[[ $(command -v affinity) == "$prefix/moved/bin/affinity" ]] || fail "the command is not on PATH"

quietly affinity --version
said "$(pkg-config --modversion affinity)"
printf '#include <affinity/all.hpp>\nint main() { return affinity::options{}.devices - 1; }\n' >host.cpp
read -ra flags <<<"$(pkg-config --cflags --libs affinity)"
CPATH="" quietly "$CXX" -std=c++20 -DAFFINITY_SEPARATE_COMPILATION host.cpp "${flags[@]}" -o host
quietly ./host

page=$(sed 's/\\[&]//g; s/\\-/-/g' "${MANPATH%%:*}/man1/affinity.1")
for flag in $(affinity --help | grep -oE '^  --[a-z-]+'); do
    [[ $page == *"\\fB$flag\\fR"* ]] || fail "the man page lacks $flag"
done
if [[ $(man -w affinity 2>/dev/null) == */affinity.1 ]]; then # a minimal system has only a stub
    MANWIDTH=200 quietly man --warnings affinity
    said "--headroom SIZE memory left out"
    [[ $(<log) != *warning:* ]] || fail "$(<log)"
fi
