#!/usr/bin/env bash
# Spreads a batch over machines that share this folder, with GNU parallel. Run it again to resume.
#
#     HOSTS=node1,node2,node3 parallel.sh 12 photos/ --unsharp 1.5 -o out/
#
# The first argument is the number of shards. Each host runs one at a time, since imgconv uses all its cores;
# without HOSTS they run here. IMGCONV names the binary, and TIMINGS the folder for the shards' timings.
set -euo pipefail

if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: parallel.sh SHARDS ARGUMENT..." >&2
    exit 2
fi
shards=$1 timings=${TIMINGS:-timings}
shift
mkdir -p -- "$timings"

quoted() {
    local word
    for word in "$@"; do
        printf "'%s' " "${word//\'/\'\\\'\'}"
    done
}

# Whole command lines go in as data, where parallel gives no meaning to {} or ::: in a file name.
for ((shard = 1; shard <= shards; shard++)); do
    printf 'cd %s && %s\0' "$(quoted "$PWD")" "$(quoted "${IMGCONV:-imgconv}" --shard "$shard/$shards" \
        --skip-existing --timings "$timings/shard-$shard.jsonl" "$@")"
done | parallel --null --jobs 1 --line-buffer ${HOSTS:+--sshlogin "$HOSTS"}
