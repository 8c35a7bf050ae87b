# shellcheck shell=bash
# What the launch tests have in common: a scratch folder to meet in, and checks of what the ranks print.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export AFFINITY_MEETING_DIRECTORY=$scratch
unset CUDA_VISIBLE_DEVICES
failures=0

skip() {
    echo "skipped: $1"
    exit 77
}

# expect WHAT LINES COMMAND...: the command succeeds and prints these lines, in any order.
expect() {
    local what=$1 lines=$2 output
    shift 2
    if output=$("$@" < /dev/null) && [[ $(sort <<< "$output") == "$(sort <<< "$lines")" ]]; then
        echo "ok: $what"
    else
        printf 'FAILED: %s\nexpected:\n%s\ngot:\n%s\n' "$what" "$lines" "$output"
        failures=$((failures + 1))
    fi
}

finish() { exit $((failures > 0)); }

# What print_rank says on the simulator's two GPUs.
# shellcheck disable=SC2034
{
    alone='rank 0 of 1 on GPU 0 shared by 1'
    three_ranks='rank 0 of 3 on GPU 0 shared by 2
rank 1 of 3 on GPU 0 shared by 2
rank 2 of 3 on GPU 1 shared by 1'
}
