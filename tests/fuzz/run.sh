#!/bin/bash
# run.sh FUZZER TARGET [LIBFUZZER FLAGS...]: fuzzes one parser from its seeds, under a cap on memory and on each input's
# time. For example: run.sh build/bin/fuzz_parsers snapshot -max_total_time=60
set -eu
here=$(dirname "$0")
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT

# Each line of seeds.txt is a target and one input, in which \n stands for a newline.
count=0
while read -r target seed; do
    count=$((count + 1))
    if [[ $target == "$2" ]]; then printf %s "${seed//\\n/$'\n'}" > "$corpus/seed$count"; fi
done < "$here/seeds.txt"

FUZZ_TARGET=$2 "$1" -rss_limit_mb=2048 -malloc_limit_mb=256 -timeout=20 -max_len=4096 -len_control=50 \
    -dict="$here/words.dict" -verbosity=0 -print_funcs=0 -print_final_stats=1 "${@:3}" "$corpus"
