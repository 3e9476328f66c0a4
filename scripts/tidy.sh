#!/usr/bin/env bash
# Runs clang-tidy on the given C and CUDA files, with the flags that the build gives each. Run it from the root.
set -euo pipefail
build=${BUILD:-build}

tidy_c() {
    local flags cross=()
    if [[ $1 == *_neon.c ]]; then
        cross=(--target=aarch64-linux-gnu)
    fi
    read -ra flags < <(sed -n "s|^[^ ]* \(.*\) -MMD -MP -c $1 .*|\1|p" "$commands")
    "${CLANG_TIDY:-clang-tidy-14}" --quiet "$1" -- "${flags[@]}" "${cross[@]}" -Wno-unknown-warning-option
}

# The enums are shared with C, which cannot give them a size. Offsets within a tile or a row are 32-bit on
# purpose: a GPU takes two instructions for a 64-bit one, and choice.cu declines rows over 2^29 bytes.
tidy_cuda() {
    local toolkit
    toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
    "${CUDA_CLANG_TIDY:-clang-tidy-22}" --quiet \
        --checks=-performance-enum-size,-bugprone-implicit-widening-of-multiplication-result "$1" -- -x cuda -std=c++17 \
        --cuda-path="$toolkit" --cuda-host-only -Wno-unknown-cuda-version -Isrc -Icuda \
        -isystem "$toolkit/include/cccl"
}

tidy() {
    if [[ $1 == *.cu ]]; then tidy_cuda "$1"; else tidy_c "$1"; fi 2>&1 | sed '/warnings\? generated/d'
}

commands=$(mktemp)
trap 'rm -f "$commands"' EXIT
objects=("${@/%.cu/.o}")
objects=("${objects[@]/%.c/.o}")
make -s "BUILD=$build" "$build/generated/builtin_kernels.inc"
make -snB V=1 "BUILD=$build" "${objects[@]/#/$build/}" >"$commands"

export commands
export -f tidy tidy_c tidy_cuda
printf '%s\0' "$@" | xargs -0 -n 1 -P "${JOBS:-$(nproc)}" bash -o pipefail -c 'tidy "$@"' tidy
