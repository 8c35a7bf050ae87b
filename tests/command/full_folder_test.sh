#!/usr/bin/env bash
# full_folder_test.sh AFFINITY: simulated ranks whose meeting folder is full get an error, and no signal.
set -u
if [[ $# == 1 ]]; then
    unshare --map-root-user --mount true 2>/dev/null || { echo "skipped: no mount namespace" && exit 77; }
    exec unshare --map-root-user --mount "$0" "$1" inside
fi
work=$(mktemp -d)
trap 'umount "$work/full"; rm -r "$work"' EXIT
mkdir "$work/full"
mount -t tmpfs -o size=16k tmpfs "$work/full" || exit 77
head -c 16384 /dev/zero >"$work/full/filler"
rank='"hostname":"n","devices":[{"ordinal":0,"uuid":"GPU-a1","total_bytes":85899345920}]'
echo "{\"format\":\"affinity-snapshot\",\"version\":1,\"ranks\":[{\"rank\":0,$rank},{\"rank\":1,$rank}]}" >"$work/job.json"
export AFFINITY_MEETING_DIRECTORY=$work/full AFFINITY_MEETING_NAME=full AFFINITY_LOCAL_SIZE=2 AFFINITY_TIMEOUT=3
{ "$1" exec --simulate "$work/job.json" -- true & "$1" exec --simulate "$work/job.json" -- true; } 2>&1 |
    grep "No space left on device"
