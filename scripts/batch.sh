#!/usr/bin/env bash
# usage: batch.sh [--images FOLDER] [--csv FILE] [--repeat N] [FILTER...]
# Filters 1.ppm to 10.ppm of FOLDER (default images/; missing ones are generated) on the CPU and, where
# there is a GPU, from global memory, tuned shared tiles, plain ones and tensor cores. Checks that the
# outputs agree, prints the median filter times of N runs (default 11), and writes them to FILE
# (default FOLDER/batch.csv).
# The filter is --blur 1 unless one is given, as in: batch.sh -k sharpen --border replicate

# shellcheck source=scripts/classic/common.sh
source "$(dirname "$(readlink -f "$0")")/classic/common.sh"
help_if_asked "$@"

images=$root/images csv='' runs=11 filter=() default_filter=(--blur 1)
while (($# > 0)); do
    case $1 in
    --images | --csv | --repeat)
        [[ -n ${2-} ]] || fail 2 "$1 needs a value"
        case $1 in
        --images) images=$(as_path "$2") ;;
        --csv) csv=$2 ;;
        --repeat) runs=$2 ;;
        esac
        shift
        ;;
    -[bk]* | --blur* | --kernel | --kernel=* | --gaussian* | --unsharp* | --sobel) default_filter=() ;&
    *) filter+=("$1") ;;
    esac
    shift
done
filter=("${default_filter[@]}" "${filter[@]}")
csv=${csv:-$images/batch.csv}
need_count --repeat "$runs"
need_imgconv
mkdir -p "$images"
[[ -w $csv || -w $(dirname -- "$csv") ]] || fail 1 "$csv: cannot write"
make_scratch

backends=(cpu gpu-global gpu-shared gpu-tiled gpu-tensor)
declare -A ms absent
echo 'image,width,height,backend,device,filter_ms,upload_ms,download_ms' >"$scratch/table.csv"

# run_image NUMBER: fills `ms` for each back end that can run, and sets `size`.
run_image() {
    local image=$images/$1.ppm backend
    [[ -e $image ]] || "$IMGCONV" generate checkerboard --size "$((800 * $1))x$((600 * $1))" -o "$image"
    ms=()
    for backend in "${backends[@]}"; do
        if ! timed_run "$backend" "$image" "${filter[@]}" --repeat "$runs" -o "$scratch/$backend.ppm"; then
            absent[$backend]=$reason
            continue
        fi
        if [[ $backend == gpu-tensor && $(timing backend) != gpu-tensor ]]; then
            absent[$backend]='no tensor-core kernel suits this card and filter'
            continue
        fi
        cmp -s "$scratch/cpu.ppm" "$scratch/$backend.ppm" || fail 1 "$image: $backend and cpu disagree"
        ms[$backend]=$(printf '%.4f' "$(timing filter)")
        size=$(timing width)x$(timing height)
        printf '%s,%s,%s,"%s",%s,%s,%s\n' "$1.ppm" "${size/x/,}" "$(timing backend)" "$(timing device)" \
            "$(timing filter)" "$(timing upload)" "$(timing download)" >>"$scratch/table.csv"
    done
}

print_row() {
    printf '%-7s %-10s %12s %14s %14s %14s %14s %14s\n' "$@"
}

echo "Filter time of ${filter[*]}, the median of $runs runs"
print_row image size 'cpu ms' 'gpu-global ms' 'gpu-shared ms' global/shared 'gpu-tiled ms' 'gpu-tensor ms'
for number in {1..10}; do
    run_image "$number"
    ratio=$(awk -v global="${ms[gpu-global]-0}" -v shared="${ms[gpu-shared]-0}" \
        'BEGIN { if (global > 0 && shared > 0) printf "%.2f", global / shared; else printf "-" }')
    print_row "$number.ppm" "$size" "${ms[cpu]}" "${ms[gpu-global]--}" "${ms[gpu-shared]--}" "$ratio" \
        "${ms[gpu-tiled]--}" "${ms[gpu-tensor]--}"
done
for backend in "${backends[@]}"; do
    [[ -z ${absent[$backend]-} ]] || echo "$backend cannot run here: ${absent[$backend]}"
done
if grep -q ',gpu-' "$scratch/table.csv"; then
    echo 'The outputs agree byte for byte.'
fi
cp -- "$scratch/table.csv" "$csv"
printf 'Wrote %s\n' "$csv"
