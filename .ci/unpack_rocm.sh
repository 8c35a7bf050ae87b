#!/usr/bin/env bash
# Unpacks Debian's ROCm 7.2 into FOLDER/root, with the C library and compilers that it needs. Nothing is installed.
# FOLDER/prefixes has a prefix for each package, as Spack would.
#
#     .ci/unpack_rocm.sh FOLDER
set -euo pipefail
folder=$(realpath -m "$1")
mkdir -p "$folder"
exec 9>"$folder/lock" # several steps of CI wait for it
flock 9
[[ ! -e $folder/unpacked ]] || exit 0
[[ $(uname -m) == x86_64 ]]

mkdir -p "$folder"/{lists,archives}/partial "$folder/root"
: >"$folder/status"
for suite in sid experimental; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main"
done >"$folder/sources.list"

apt_get() {
    apt-get -qq -o Dir::Etc::SourceList="$folder/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$folder/lists" -o Dir::State::Status="$folder/status" -o Dir::Cache="$folder" \
        -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none \
        -o Acquire::http::Timeout=20 "$@"
}
apt_get --error-on=any update
apt_get -t experimental --no-install-recommends --download-only install \
    libamdhip64-dev libhipblas-dev libhipsolver-dev libhipsparse-dev librocthrust-dev hipcc libomp-22-dev \
    g++-14 cmake ninja-build libfmt-dev dash coreutils sed grep
find "$folder/archives" -name '*.deb' -print0 | xargs -0 -P "$(nproc)" -I {} dpkg-deb --extract {} "$folder/root"
rm -r "$folder/archives"
for name in bin lib lib64; do ln -sfn "usr/$name" "$folder/root/$name"; done

libraries=$folder/root/usr/lib/x86_64-linux-gnu
for name in hip hipblas hipblas-common hipsolver hipsparse hsa; do
    mkdir -p "$folder/prefixes/$name"/{include,lib}
    ln -sfn "$folder/root/usr/include/$name" "$folder/prefixes/$name/include/"
done
for pair in hip:amdhip64 hipblas:hipblas hipsolver:hipsolver hipsparse:hipsparse hsa:hsa-runtime64; do
    ln -sf "$libraries/lib${pair#*:}.so" "$folder/prefixes/${pair%:*}/lib/"
done
# For LD_LIBRARY_PATH, which this machine's own programs see too: only the libraries that it lacks.
mkdir -p "$folder/missing"
for library in "$libraries"/*.so.*; do
    [[ -e /usr/lib/x86_64-linux-gnu/${library##*/} ]] || ln -sf "$library" "$folder/missing/"
done
touch "$folder/unpacked"
