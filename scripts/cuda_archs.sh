#!/usr/bin/env bash
# Prints the GPU generations to build for, oldest first, with 90 for compute capability 9.0.
# usage: cuda_archs.sh NVCC [all | GENERATION...]
# Without a choice they are those of the cards in this machine, and none if NVCC can build for no card here.
set -euo pipefail
nvcc=$1
shift

# The kernels need the dp4a instruction.
oldest=61
# Machine code for these also runs on the desktop and server cards between them.
every='61|70|75|80|90|100|120'

known_to_nvcc() {
    "$nvcc" --list-gpu-arch | sed 's/^compute_//' | awk -v oldest=$oldest '$1 >= oldest' | sort -n
}

cards() {
    nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | sed -nE 's/^([0-9]+)\.([0-9])$/\1\2/p'
}

if [[ $* == all ]]; then
    known_to_nvcc | grep -Ex "$every"
elif [[ $# != 0 ]]; then
    printf '%s\n' "$@"
else
    # A card that is newer than nvcc gets the newest generation that nvcc knows.
    for card in $(cards | sort -u); do
        known_to_nvcc | awk -v card="$card" '$1 <= card' | tail -n 1
    done
fi | sort -nu
