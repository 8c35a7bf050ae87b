# shellcheck shell=bash
# What the consumers' tests share. Each works in a new folder outside the checkout.

set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
export CXX=${CXX:-c++} CMAKE=${CMAKE:-cmake} CPACK=${CPACK:-cpack}
work=$(mktemp -d "${TMPDIR:-/tmp}/affinity consumer.XXXXXX") # paths may have spaces
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    "$@" >"$work/log" 2>&1 || fail "$*"$'\n'"$(cat "$work/log")"
}

# said TEXT...: the last command's output has each TEXT, however its lines were wrapped.
said() {
    local output text
    output=$(tr -s ' \n' ' ' <"$work/log")
    for text in "$@"; do
        [[ $output == *"$text"* ]] || fail "no \"$text\" in:"$'\n'"$(cat "$work/log")"
    done
}

# refused COMMAND...: it must fail. Follow with `said`.
refused() {
    if "$@" >"$work/log" 2>&1; then fail "succeeded: $*"; fi
}

# copy_project DIR: the working tree, as a user would have it.
copy_project() {
    mkdir "$1"
    cp -R "$root"/{CMakeLists.txt,LICENSE,cmake,include,tools,tests,examples,benchmarks} "$1"
}
