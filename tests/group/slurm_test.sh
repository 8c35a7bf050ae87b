#!/bin/bash
# slurm_test.sh PRINT_RANK AFFINITY: starts a throwaway Slurm with two stand-in GPUs, and runs jobs in it.
# Needs root and Debian's slurm-wlm and munge. It runs in namespaces of its own: the network is loopback only, and the
# kernel ends every daemon when the script ends.
# shellcheck disable=SC2016,SC2317 # the ranks' own shells expand the variables, and expect calls the functions
set -u
# shellcheck source=tests/group/expect.sh
source "$(dirname "$0")/expect.sh"
program=$(realpath "$1") affinity=$(realpath "$2")
PATH=$PATH:/usr/sbin

if [[ $$ != 1 ]]; then
    for tool in slurmctld slurmd munged ip; do command -v $tool > /dev/null || skip "$tool is not installed"; done
    isolated=(unshare --net --pid --mount --uts --ipc --fork --kill-child --mount-proc)
    "${isolated[@]}" true || skip "namespaces are not allowed here"
    TMPDIR=$scratch "${isolated[@]}" "$0" "$@"
    exit
fi

write_configuration() {
    cat > slurm.conf << END
ClusterName=throwaway
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
GresTypes=gpu
NodeName=localhost CPUs=8 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
END
    mknod gpu0 c 1 3 && mknod gpu1 c 1 5 # /dev/null and /dev/zero
    echo "Name=gpu File=$scratch/gpu[0-1]" > gres.conf
    echo "CgroupPlugin=cgroup/v1" > cgroup.conf # unused, but version 2 would ask for systemd at start-up
    mkdir state spool meet
}

start_slurm() {
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be off
    hostname localhost
    mungekey --keyfile munge.key
    munged --force --key-file="$scratch/munge.key" --socket="$scratch/munge.socket" --pid-file="$scratch/munge.pid" \
        --seed-file="$scratch/munge.seed" --log-file="$scratch/munge.log"
    slurmctld -D > slurmctld.log 2>&1 &
    slurmd -D > slurmd.log 2>&1 &
    until [[ $(sinfo --noheader --format=%t 2> /dev/null) == idle ]]; do
        if ((SECONDS > 60)); then
            echo "FAILED: Slurm did not start"
            tail ./*.log
            exit 1
        fi
        sleep 0.2
    done
}

# batch TASKS COMMAND...: runs a batch script and prints its output.
batch() {
    sbatch --quiet --wait --ntasks "$1" --gpus 2 --output batch.out --error batch.err --wrap "${*:2}"
    local status=$?
    cat batch.out
    cat batch.err >&2
    return "$status"
}

cd "$scratch" || exit 1
unset "${!SLURM_@}"
export SLURM_CONF=$scratch/slurm.conf AFFINITY_MEETING_DIRECTORY=$scratch/meet
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_oob_tcp_if_include=lo
write_configuration
start_slurm
sinfo --version

own_gpus=$(printf 'rank %d of 2 on GPU 0 shared by 1\n' 0 1)
expect "srun, all GPUs visible" "$three_ranks" srun -n 3 --gpus 2 "$program"
expect "srun --gpus-per-task: each has its own GPU 0" "$own_gpus" srun -n 2 --gpus-per-task 1 "$program"
expect "srun --gpu-bind: two ranks on each" "$(printf 'rank %d of 4 on GPU 0 shared by 2\n' 0 1 2 3)" \
    srun -n 4 --gpus 2 --gpu-bind map_gpu:0,1 "$program"
for plugin in pmi2 pmix; do
    expect "srun --mpi=$plugin" "$three_ranks" srun --mpi=$plugin -n 3 --gpus 2 "$program"
done
expect "a batch script that runs the program directly" "$alone" batch 4 "$program"
expect "a step that is smaller than its job" "$three_ranks" batch 6 srun -n 3 "$program"
expect "two steps at once" "$three_ranks"$'\n'"$three_ranks" \
    batch 6 "srun --overlap -n 3 $program & srun --overlap -n 3 $program; wait"
expect "an interactive step" "$alone" salloc --quiet -n 4 --gpus 2 srun --interactive --preserve-env "$program"
for mpiexec in mpiexec.openmpi mpiexec.mpich; do
    expect "$mpiexec in a batch script" "$three_ranks" batch 3 $mpiexec -n 3 "$program"
done
expect "mpiexec.openmpi inside a step of one task" "$three_ranks" \
    srun -n 1 --gpus 2 mpiexec.openmpi --oversubscribe -n 3 "$program"

# The command's simulated ranks each see two GPUs, or their own one as ordinal 0.
gpu() { printf '{"ordinal": %d, "uuid": "GPU-a%d", "total_bytes": 17179869184}' "$1" "$2"; }
snapshot() {
    local rank=0 ranks='' devices
    for devices; do ranks+="${ranks:+,}{\"rank\": $((rank++)), \"hostname\": \"n1\", \"devices\": [$devices]}"; done
    echo "{\"format\": \"affinity-snapshot\", \"version\": 1, \"ranks\": [$ranks]}"
}
both="$(gpu 0 0),$(gpu 1 1)"
snapshot "$both" "$both" "$both" > both.json
snapshot "$(gpu 0 0)" "$(gpu 0 1)" > own.json
show=(bash -c 'echo "rank $AFFINITY_LOCAL_RANK mask $CUDA_VISIBLE_DEVICES sharers $AFFINITY_SHARING_COUNT"')
expect "affinity exec" "$(printf 'rank %d mask %d sharers %d\n' 0 0 2 1 0 2 2 1 1)" \
    srun -n 3 --gpus 2 "$affinity" exec --simulate both.json -- "${show[@]}"
expect "affinity exec with --gpus-per-task" "$(printf 'rank %d mask %d sharers 1\n' 0 0 1 1)" \
    srun -n 2 --gpus-per-task 1 "$affinity" exec --simulate own.json -- "${show[@]}"
expect "affinity exec of a program that uses the library" \
    "$(printf 'rank %d of 3 on GPU 0 shared by %d\n' 0 2 1 2 2 1)" \
    srun -n 3 --gpus 2 "$affinity" exec --simulate both.json -- "$program"
finish
