#!/usr/bin/env bash
# usage: all.sh FOLDER [STUDY...]
# Runs the five studies, or those numbered, and leaves their text, CSV and SVG files in FOLDER. A step
# that fails does not stop the others. The inputs, up to 1 GB at a time, go to a temporary folder.

# shellcheck source=scripts/classic/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"
help_if_asked "$@"

(($# > 0)) || fail 2 "usage: all.sh FOLDER [STUDY...]"
folder=$(as_path "$1")
shift
(($# > 0)) || set -- 1 2 3 4 5
for study in "$@"; do
    [[ $study == [1-5] ]] || fail 2 "the studies are 1 to 5, not '$study'"
done
need_imgconv
export IMGCONV
mkdir -p "$folder"
make_scratch
classic=$root/scripts/classic
failures=0

# step NAME COMMAND...: the output goes to the terminal and to FOLDER/NAME.txt.
step() {
    local name=$1 start=$SECONDS outcome=finished
    shift
    "$@" 2>&1 | tee "$folder/$name.txt" || outcome=FAILED failures=$((failures + 1))
    printf '== %s: %s in %d s\n\n' "$name" "$outcome" $((SECONDS - start))
}

blur_each_way() {
    "$IMGCONV" generate checkerboard --size 8000x6000 -o "$scratch/10.ppm" &&
        "$classic/imageBlur" "$scratch/10.ppm" 0 --repeat 11 -o "$scratch/0.ppm" &&
        "$IMGCONV" "$scratch/10.ppm" --blur 1 --backend gpu-tiled --repeat 11 -o "$scratch/tiled.ppm" &&
        "$classic/imageBlur" "$scratch/10.ppm" 1 --repeat 11 -o "$scratch/1.ppm" &&
        cmp "$scratch/0.ppm" "$scratch/tiled.ppm" && cmp "$scratch/0.ppm" "$scratch/1.ppm" && rm "$scratch"/*.ppm
}

bench_floats() {
    "$IMGCONV" bench --sweeps kernel --kernel-sizes 3,5,7,11 --type f32 --channels 1 --size 8192x8192 \
        --backends cpu,gpu-global,gpu-tiled,gpu-shared,cudnn --csv "$folder/floats.csv" --plots "$scratch" &&
        cp "$scratch/kernel.svg" "$folder/floats.svg"
}

# dilated SIDE KERNEL_SIDE OPTION...
dilated() {
    "$IMGCONV" generate rand --size "$1x$1" -o "$scratch/input.in" &&
        "$IMGCONV" generate rand --size "$2x$2" -o "$scratch/kernel.in" &&
        "$classic/dilated_conv" -i "$scratch/input.in" -k "$scratch/kernel.in" "${@:3}" &&
        rm "$scratch/input.in"
}

step machine "$IMGCONV" info
for study in "$@"; do
    case $study in
    1)
        step 1-imageBlur blur_each_way
        step 1-bench "$IMGCONV" bench --csv "$folder/bench.csv" --json "$folder/bench.json" --plots "$folder"
        ;;
    2)
        step 2-conv5x5 "$classic/conv5x5"
        step 2-floats bench_floats
        ;;
    3) step 3-convolve "$classic/convolve" ;;
    4)
        step 4-dilated-4096 dilated 4096 13
        step 4-dilated-8192 dilated 8192 64 -n 1
        step 4-dilated-16384 dilated 16384 3 -n 1
        step 4-counters "$IMGCONV" bench --sweeps dilated --repeat 5 --counters --plots "$folder" \
            --backends cpu,gpu-global,gpu-tiled,gpu-shared,gpu-tensor
        ;;
    5)
        step 5-model-given "$IMGCONV" model --kernel-size 11 --peak-gflops 1638.4
        step 5-model "$IMGCONV" model --size 1024x768 --kernel-size 3 --plot "$folder/model.svg"
        step 5-model-8192 "$IMGCONV" model --size 8192x8192 --repeat 5 --plot "$folder/model-8192.svg"
        ;;
    esac
done
((failures == 0)) || fail 1 "steps that failed: $failures"
