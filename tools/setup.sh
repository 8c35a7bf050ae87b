#!/usr/bin/env bash
# Installs what is missing of the packages for the example and the tests, and of any that are named.
# A GPU toolkit is used where there is one, and never installed.
set -euo pipefail

packages=(g++ cmake ninja-build git python3 libfmt-dev doctest-dev "$@")
command -v mpicxx >/dev/null || packages+=(libopenmpi-dev openmpi-bin)

if ! command -v apt-get >/dev/null; then
    echo "There is no apt here, so this machine must already have the like of: ${packages[*]}" >&2
    exit 0
fi

missing=()
for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
