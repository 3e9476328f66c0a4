#!/usr/bin/env bash
# Runs clang-tidy on the given C and CUDA files, with the flags that the build gives each. Run it from the root.
# TIDY_CACHE may name a folder that remembers which files passed. Such a file is checked again only when it, a header
# that it includes, its flags, the settings or clang-tidy has changed.
set -euo pipefail
build=${BUILD:-build-tidy}

# Each of these two sets `tool`, which is clang-tidy and its options, and `flags`, which are the compiler's.
choose_for_c() {
    tool=("${CLANG_TIDY:-clang-tidy-14}")
    read -ra flags < <(sed -n "s|^[^ ]* \(.*\) -MMD -MP -c $1 .*|\1 -Wno-unknown-warning-option|p" "$commands")
    if [[ $1 == *_neon.c ]]; then
        tool+=(--extra-arg=--target=aarch64-linux-gnu)
    fi
}

# The enums are shared with C, which cannot give them a size. Offsets within a tile or a row are 32-bit on
# purpose: a GPU takes two instructions for a 64-bit one, and choice.cu declines rows over 2^29 bytes.
choose_for_cuda() {
    local toolkit
    toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
    tool=("${CUDA_CLANG_TIDY:-clang-tidy-22}"
        '--checks=-performance-enum-size,-bugprone-implicit-widening-of-multiplication-result')
    flags=(-x cuda -std=c++17 --cuda-path="$toolkit" --cuda-host-only -Wno-unknown-cuda-version -Isrc -Icuda
        -isystem "$toolkit/include/cccl")
}

# The file and every header that it includes, as a rule for make.
dependencies() {
    case $1 in
    *.cu) nvcc -M -std=c++17 -Isrc -Icuda "$1" ;;
    *_neon.c) aarch64-linux-gnu-gcc -M "${flags[@]}" "$1" ;;
    *) cc -M "${flags[@]}" "$1" ;;
    esac
}

# A hash of everything that clang-tidy's verdict on a file depends on.
fingerprint() {
    {
        echo "${tool[*]} ${flags[*]}" && "${tool[0]}" --version && cat .clang-tidy &&
            dependencies "$1" | sed 's/^[^:]*://; s/\\$//' | xargs sha256sum
    } | sha256sum | cut -d ' ' -f 1
}

tidy() {
    local tool flags key passed=
    if [[ $1 == *.cu ]]; then choose_for_cuda; else choose_for_c "$1"; fi
    if [[ -n ${TIDY_CACHE:-} ]] && key=$(fingerprint "$1"); then
        passed=$TIDY_CACHE/$key
        [[ ! -e $passed ]] || return 0
    fi
    "${tool[@]}" --quiet "$1" -- "${flags[@]}" 2>&1 | sed '/warnings\? generated/d' || return
    [[ -z $passed ]] || { mkdir -p "$TIDY_CACHE" && touch "$passed"; }
}

commands=$(mktemp)
trap 'rm -f "$commands"' EXIT
objects=()
for file; do
    [[ $file != *.c ]] || objects+=("$build/${file%.c}.o")
done
make -s "BUILD=$build" "$build/generated/builtin_kernels.inc"
make -snB V=1 "BUILD=$build" "$build/configuration" "${objects[@]}" >"$commands"

export commands
export -f tidy choose_for_c choose_for_cuda dependencies fingerprint
printf '%s\0' "$@" | xargs -0 -n 1 -P "${JOBS:-$(nproc)}" bash -o pipefail -c 'tidy "$@"' tidy
