#!/bin/bash
# slurm_cluster.sh slurm_test.sh PRINT_RANK [AFFINITY]: runs jobs in a real Slurm that has four stand-in GPUs.
# shellcheck disable=SC2016,SC2317 # the ranks' own shells expand the variables, and expect calls the functions
set -u
# shellcheck source=tests/core/group/expect.sh
source "$(dirname "$0")/expect.sh"
program=$(realpath "$1") affinity=${2:+$(realpath "$2")}
cd "$scratch" || exit 1
sinfo --version

srun() { command srun --quiet "$@"; }

# batch FLAGS SCRIPT: runs a batch script and prints its output.
batch() {
    # shellcheck disable=SC2086 # several flags
    sbatch --quiet --wait $1 --output batch.out --error batch.err --wrap "$2"
    local status=$?
    cat batch.out
    cat batch.err >&2
    return "$status"
}

# in_terminal COMMAND: what is written to descriptor 3 is its keyboard.
mkfifo keys
exec 3<> keys
in_terminal() { timeout 60 script -qec "$1" /dev/null <&3 | tr -d '\r'; }

# typed FLAGS LINE: types a line into the shell of srun --pty, and prints its output.
typed() {
    rm -f typed.out
    echo "{ $2; } > typed.out; exit" >&3
    in_terminal "srun $1 --pty bash --norc --noprofile" > /dev/null
    cat typed.out
}

# repeated COUNT LINE
repeated() { yes "$2" | head -n "$1"; }

echo "The ranks meet:"
own_gpus=$(printf 'rank %d of 2 on GPU 0 shared by 1\n' 0 1)
expect "srun, all GPUs visible" "$three_ranks" srun -n 3 --gpus 2 "$program"
expect "srun --gpus-per-task: each has its own GPU 0" "$own_gpus" srun -n 2 --gpus-per-task 1 "$program"
expect "srun --gpu-bind: two ranks on each" "$(printf 'rank %d of 4 on GPU 0 shared by 2\n' 0 1 2 3)" \
    srun -n 4 --gpus 2 --gpu-bind map_gpu:0,1 "$program"
for plugin in pmi2 pmix; do
    expect "srun --mpi=$plugin" "$three_ranks" srun --mpi=$plugin -n 3 --gpus 2 "$program"
done
expect "a batch script that runs the program directly" "$alone" batch "-n 4 --gpus 2" "$program"
expect "a step that is smaller than its job" "$three_ranks" batch "-n 6 --gpus 2" "srun -n 3 $program"
expect "two steps at once" "$three_ranks"$'\n'"$three_ranks" \
    batch "-n 6 --gpus 2" "srun --overlap -n 3 $program & srun --overlap -n 3 $program; wait"
for mpiexec in mpiexec.openmpi mpiexec.mpich; do
    expect "$mpiexec in a batch script" "$three_ranks" batch "-n 3 --gpus 2" "$mpiexec -n 3 $program"
done
expect "mpiexec.openmpi inside a step of one task" "$three_ranks" \
    srun -n 1 --gpus 2 mpiexec.openmpi --oversubscribe -n 3 "$program"

echo "Interactive shells:"
expect "an interactive step" "$alone" salloc --quiet -n 4 --gpus 2 srun --interactive --preserve-env "$program"
expect "a program typed into srun --pty" "$alone" typed "-n 4 --gpus 2" "$program"
expect "a script typed into srun --pty" "$alone" typed "-n 4 --gpus 2" "bash -c '$program; true'"
expect "an srun typed into srun --pty" "$three_ranks" typed "-n 4 --gpus 2" "srun --overlap -n 3 $program"
expect "an mpiexec typed into srun --pty" "$three_ranks" typed "-n 4 --gpus 2" "mpiexec.openmpi -n 3 $program"
expect "a program that srun --pty starts itself" "rank 0 of 3 on GPU 0 shared by 2" \
    in_terminal "srun --quiet -n 3 --gpus 2 --pty $program"

echo "The estimate of from_launcher:"
# TASKS, the ranks on each GPU, and how the GPUs are asked for.
while read -r tasks sharers flags; do
    lines=$(repeated "$tasks" "estimated $sharers, verified $sharers")
    # shellcheck disable=SC2086 # several flags
    expect "srun -n $tasks $flags" "$lines" srun -n "$tasks" $flags "$program" estimate
done << END
4 1 --gpus-per-task=1
2 1 --gpus-per-task=2
4 1 --gpus-per-task=1 --gpu-bind=closest
4 2 --ntasks-per-gpu=2
4 2 --gpus=2
4 2 --gres=gpu:2
4 1 --gpus-per-node=4
4 2 --gpus-per-node=2 --gpu-bind=none
4 1 --gpus-per-node=4 --gpu-bind=single:1
4 2 --gpus-per-node=2 --gpu-bind=single:1
6 3 --gpus-per-node=2 --gpu-bind=single:3
4 2 --gpus=2 --gpu-bind=map_gpu:0,1
4 1 --gpus=4 --gpu-bind=mask_gpu:0x3,0xc
2 2 --gres=shard:2
END
own=$(repeated 4 "estimated 1, verified 1") paired=$(repeated 4 "estimated 2, verified 2")
expect "sbatch --gpus-per-task" "$own" batch "-n 4 --gpus-per-task=1" "srun $program estimate"
expect "sbatch --ntasks-per-gpu" "$paired" batch "-n 4 --ntasks-per-gpu=2" "srun $program estimate"
expect "sbatch --gpus-per-task, and mpiexec" "$own" batch "-n 4 --gpus-per-task=1" "mpiexec.openmpi $program estimate"
expect "salloc --gpus-per-task" "$own" salloc --quiet -n 4 --gpus-per-task=1 srun "$program" estimate
expect "tasks that do not fill their GPUs evenly" "$(repeated 2 "guessed 2, verified 2"; echo "guessed 2, verified 1")" \
    srun -n 3 --gpus=2 --gpu-bind=single:2 "$program" estimate
expect "a wrapper that sets the mask" "$(repeated 4 "guessed 4, verified 1")" \
    srun -n 4 --gpus=4 bash -c 'CUDA_VISIBLE_DEVICES=$SLURM_LOCALID "$0" estimate' "$program"

echo "The grant, with no mask:"
expect "a job whose GPU is the second" "rank 0 of 1 on GPU 1 shared by 1" \
    salloc --quiet --gpus 1 env -i PATH="$PATH" SLURM_CONF="$SLURM_CONF" srun --quiet --gpus 1 \
    env -u CUDA_VISIBLE_DEVICES -u ROCR_VISIBLE_DEVICES -u GPU_DEVICE_ORDINAL "$program"

[[ -n $affinity ]] || finish
echo "affinity exec:"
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
expect "all GPUs visible" "$(printf 'rank %d mask %d sharers %d\n' 0 0 2 1 0 2 2 1 1)" \
    srun -n 3 --gpus 2 "$affinity" exec --simulate both.json -- "${show[@]}"
expect "--gpus-per-task" "$(printf 'rank %d mask %d sharers 1\n' 0 0 1 1)" \
    srun -n 2 --gpus-per-task 1 "$affinity" exec --simulate own.json -- "${show[@]}"
expect "a program that uses the library" "$(printf 'rank %d of 3 on GPU 0 shared by %d\n' 0 2 1 2 2 1)" \
    srun -n 3 --gpus 2 "$affinity" exec --simulate both.json -- "$program"
expect "a program that starts from_launcher" "$(printf 'estimated %d, verified %d\n' 2 2 2 2 1 1)" \
    srun -n 3 --gpus 2 "$affinity" exec --simulate both.json -- "$program" estimate
finish
