#!/bin/bash
# torchrun_test.sh PRINT_RANK_CUDA: torchrun starts four ranks of a C++ program on one real GPU.
# shellcheck disable=SC2317 # expect calls the functions
set -u
mask=${CUDA_VISIBLE_DEVICES:-0}
# shellcheck source=tests/core/group/expect.sh
source "$(dirname "$0")/expect.sh"
program=$1
nvidia-smi -L > /dev/null 2>&1 || skip "there is no NVIDIA GPU"
command -v torchrun > /dev/null || skip "torchrun is not installed"

export CUDA_VISIBLE_DEVICES=${mask%%,*}
four_ranks=$(printf 'rank %d of 4 on GPU 0 shared by 4\n' 0 1 2 3)
torchrun=(torchrun --nproc-per-node 4 --master-addr 127.0.0.1 --master-port $((20000 + $$ % 9000)) --no-python)

expect "four ranks" "$four_ranks" "${torchrun[@]}" "$program"
expect "stale Slurm variables and a wrapper that does not exec" "$four_ranks" \
    env SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1 LOCAL_RANK=0 \
    "${torchrun[@]}" timeout 100 "$program"

two_agents() {
    "${torchrun[@]}" --nproc-per-node 2 --nnodes 2 --node-rank 1 "$program" &
    "${torchrun[@]}" --nproc-per-node 2 --nnodes 2 --node-rank 0 "$program" && wait $!
}
expect "two agents of one job on this machine" "$four_ranks" two_agents

if torchrun --help | grep -q -e --virtual-local-rank; then
    gpu=$CUDA_VISIBLE_DEVICES
    expect "virtual local ranks" "$four_ranks" \
        env CUDA_VISIBLE_DEVICES="$gpu,$gpu,$gpu,$gpu" "${torchrun[@]}" --virtual-local-rank "$program"
fi
finish
