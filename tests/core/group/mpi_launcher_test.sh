#!/bin/bash
# mpi_launcher_test.sh MPIEXEC RANK_VARIABLE PRINT_RANK: a real MPI launcher starts a program that makes no MPI call.
# shellcheck disable=SC2016,SC2317 # the ranks' own shells expand the variables, and expect calls the functions
set -u
# shellcheck source=tests/core/group/expect.sh
source "$(dirname "$0")/expect.sh"
mpiexec=$1 variable=$2 program=$3
[[ -x $mpiexec ]] || skip "this launcher is not installed"

expect "one rank" "$alone" "$mpiexec" -n 1 "$program"
expect "three ranks" "$three_ranks" "$mpiexec" -n 3 "$program"

# Set inside the launch, since a launcher that saw a job id would look for Slurm itself.
stale=(env SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_NODEID=0 SLURM_NTASKS=1
    SLURM_STEP_NUM_TASKS=1 SLURM_STEP_TASKS_PER_NODE=1)
expect "stale Slurm variables" "$three_ranks" "$mpiexec" -n 3 "${stale[@]}" "$program"

# It stays the program's parent, and lets through only a line with the launcher's own local rank.
wrapper=(bash -c '"$1" | grep "^rank ${!0} of"' "$variable")
expect "a wrapper that does not exec" "$three_ranks" "$mpiexec" -n 3 "${wrapper[@]}" "$program"
expect "stale variables and a wrapper" "$three_ranks" "$mpiexec" -n 3 "${stale[@]}" "${wrapper[@]}" "$program"

# The first job's last rank starts only after the whole second job, whose meeting so falls inside the first one's.
two_jobs() {
    mkfifo "$scratch/gate"
    "$mpiexec" -n 3 bash -c '[[ ${!0} != 2 ]] || read -r < "$1"; exec "$2"' "$variable" "$scratch/gate" "$program" &
    until compgen -G "$scratch/affinity-*/*.lock" > /dev/null; do
        kill -0 $! || return
        sleep 0.05
    done
    "$mpiexec" -n 3 "$program"
    echo > "$scratch/gate"
    wait $!
}
expect "two jobs at once" "$three_ranks"$'\n'"$three_ranks" two_jobs
expect "no file of a meeting is left" "" find "$scratch" -mindepth 2 -not -name 'claims-*'
finish
