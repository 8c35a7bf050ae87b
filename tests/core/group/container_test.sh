#!/bin/bash
# container_test.sh PRINT_RANK: ranks with their own host names, process ids and /tmp, as containers have, meet on a
# bind mount and count as one node.
# shellcheck disable=SC2016,SC2317 # the ranks' own shells expand the variables, and expect calls the functions
set -u
# shellcheck source=tests/core/group/expect.sh
source "$(dirname "$0")/expect.sh"
program=$1
container=(unshare --uts --pid --mount --fork --mount-proc)
"${container[@]}" true || skip "namespaces are not allowed here"

# contained HOST_NAME VARIABLE=VALUE...
contained() {
    mkdir -p "$scratch/shared" "$scratch/$1"
    env "${@:2}" AFFINITY_MEETING_DIRECTORY="$scratch/$1" "${container[@]}" bash -c \
        'hostname "$0" && mount --bind "$1" "$AFFINITY_MEETING_DIRECTORY" && exec "$2"' \
        "$1" "$scratch/shared" "$program"
}

by_name() {
    for rank in 0 1 2; do contained "pod$rank" AFFINITY_MEETING_NAME=pods AFFINITY_LOCAL_SIZE=3 & done
    wait
}

with_no_job_id() {
    contained pod0 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=3 2>&1 | grep -o "Set AFFINITY_MEETING_NAME"
}

expect "three host names on one kernel" "$three_ranks" by_name
expect "a hidden launcher with no job id" "Set AFFINITY_MEETING_NAME" with_no_job_id
finish
