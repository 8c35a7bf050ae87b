#!/bin/bash
# slurm_cluster.sh COMMAND...: runs a command beside a throwaway Slurm of one node, with 16 CPUs, GPUS stand-in GPUs
# (4 by default) and 4 shards on each. Exits with the command's status, or with 77 where Slurm cannot be started.
# Needs root and Debian's slurm-wlm and munge. It runs in namespaces of its own: the network is loopback only, and the
# kernel ends every daemon when the command ends.
set -u
PATH=$PATH:/usr/sbin

if [[ $$ != 1 ]]; then
    # shellcheck source=tests/core/group/expect.sh
    source "$(dirname "$0")/expect.sh"
    for tool in slurmctld slurmd munged ip; do command -v $tool > /dev/null || skip "$tool is not installed"; done
    isolated=(unshare --net --pid --mount --uts --ipc --fork --kill-child --mount-proc)
    "${isolated[@]}" true || skip "namespaces are not allowed here"
    "${isolated[@]}" "$0" "$scratch" "$@"
    exit
fi

cluster=$1 gpus=${GPUS:-4}
shift

write_configuration() {
    cat > slurm.conf << END
ClusterName=throwaway
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$cluster/munge.socket
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
GresTypes=gpu,shard
NodeName=localhost CPUs=16 Gres=gpu:$gpus,shard:$((4 * gpus))
PartitionName=all Nodes=ALL Default=YES
END
    for ((gpu = 0; gpu < gpus; ++gpu)); do mknod gpu$gpu c 60 $gpu; done # 60 is for local use, and has no driver
    printf '%s\n' "Name=gpu File=$cluster/gpu[0-$((gpus - 1))]" "Name=shard Count=$((4 * gpus))" > gres.conf
    echo "CgroupPlugin=cgroup/v1" > cgroup.conf # unused, but version 2 would ask for systemd at start-up
    mkdir state spool
}

start_slurm() {
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be off
    hostname localhost
    mungekey --keyfile munge.key
    munged --force --key-file="$cluster/munge.key" --socket="$cluster/munge.socket" --pid-file="$cluster/munge.pid" \
        --seed-file="$cluster/munge.seed" --log-file="$cluster/munge.log"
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

unset "${!SLURM_@}"
export SLURM_CONF=$cluster/slurm.conf
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_oob_tcp_if_include=lo
(cd "$cluster" && write_configuration && start_slurm) || exit 1
"$@"
