#!/usr/bin/env bash
# One task of a Slurm job array: filters its share of the inputs, and leaves out what is already done.
#
#     sbatch --array=1-8 --cpus-per-task=16 slurm_array.sh photos/ --unsharp 1.5 -o out/
#
# Add --gpus-per-task=1 to sbatch where there are GPUs: each task sees only its own. To finish an interrupted
# run, submit the same line again, or only some tasks: SHARDS=8 sbatch --array=3,5 ...
# IMGCONV names the binary, and TIMINGS the folder for each shard's timings (default: timings).
#SBATCH --job-name=imgconv
#SBATCH --ntasks=1
#SBATCH --requeue
set -euo pipefail

fail() {
    echo "slurm_array.sh: $1" >&2
    exit 2
}

task=${SLURM_ARRAY_TASK_ID:-} first=${SLURM_ARRAY_TASK_MIN:-} last=${SLURM_ARRAY_TASK_MAX:-}
[[ -n $task ]] || fail "submit this with: sbatch --array=1-N slurm_array.sh ARGUMENT..."
if [[ -n ${SHARDS:-} ]]; then
    shard=$task
else
    shard=$((task - first + 1)) SHARDS=${SLURM_ARRAY_TASK_COUNT:-}
    ((last - first + 1 == SHARDS)) ||
        fail "the array has gaps; set SHARDS to the number of shards, and number the tasks from 1"
fi

# Not every cluster confines a task to the CPUs that it was given.
threads=${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-1}}
timings=${TIMINGS:-timings}
mkdir -p -- "$timings"
exec "${IMGCONV:-imgconv}" --shard "$shard/$SHARDS" --skip-existing --threads "$threads" \
    --timings "$timings/shard-$shard.jsonl" "$@"
