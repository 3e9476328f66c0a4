#!/usr/bin/env bash
# usage: batch.sh [--images FOLDER] [--csv FILE] [--repeat N] [FILTER...]
# Filters 1.ppm to 10.ppm of FOLDER (default images/) on the CPU and, where there is a GPU, from global
# memory, tuned shared tiles, plain ones and tensor cores. Missing images are made; all ten take 554 MB.
# Checks that the outputs agree, and prints the median filter times of N runs (default 11). Writes them to
# FILE (default FOLDER/batch.csv), and draws them against the image size in an SVG file beside it.
# The filter is --blur 1 unless one is given, as in: batch.sh -k sharpen --border replicate

# shellcheck source=scripts/classic/common.sh
source "$(dirname "$(readlink -f "$0")")/classic/common.sh"
help_if_asked "$@"

images=$root/images csv='' runs=11 filter=()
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
    *) filter+=("$1") ;;
    esac
    shift
done
csv=${csv:-$images/batch.csv}
plot=${csv%.[cC][sS][vV]}.svg
[[ ! -e $csv || -f $csv ]] || plot=$images/batch.svg # nothing can lie beside a pipe or a device
need_count --repeat "$runs"
need_imgconv
mkdir -p "$images"
for file in "$csv" "$plot"; do
    [[ ! -d $file && (-w $file || -w $(dirname -- "$file")) ]] || fail 1 "$file: cannot write"
done
make_scratch

# make_image NUMBER FILE
make_image() {
    "$IMGCONV" generate checkerboard --size "$((800 * $1))x$((600 * $1))" -o "$2"
}

# imgconv itself says whether the arguments hold a filter. A wrong call thus ends before the images are made.
sample=$images/1.ppm
if [[ ! -e $sample ]]; then
    sample=$scratch/1.ppm
    make_image 1 "$sample"
fi
answer=$("$IMGCONV" "$sample" "${filter[@]}" --explain --cpu 2>&1) || true
[[ $answer != 'imgconv: no filter given'* ]] || filter=(--blur 1 "${filter[@]}")
timed_run cpu "$sample" --explain "${filter[@]}"

missing=() bytes=0
for number in {1..10}; do
    if [[ ! -e $images/$number.ppm ]]; then
        missing+=("$number")
        bytes=$((bytes + 800 * 600 * 3 * number * number))
    fi
done
if ((${#missing[@]} > 0)); then
    names=$(IFS=,; echo "${missing[*]}")
    [[ $names != *,* ]] || names="{$names}"
    printf 'The images to be made take %d MB of disk. To remove them afterwards: rm %q/%s.ppm\n' \
        $(((bytes + 500000) / 1000000)) "$images" "$names"
fi

backends=(cpu gpu-global gpu-shared gpu-tiled gpu-tensor)
as_tiff=(--format tif --compression 0) # which holds every type and any number of channels
declare -A ms absent verified
echo 'image,width,height,backend,device,filter_ms,upload_ms,download_ms' >"$scratch/table.csv"

# compare IMAGE BACKEND: checks the back end's output against the CPU's. Floats may differ in their last
# digits, so a back end that differs must pass --verify, as must the CPU. That is slow, and is done once.
compare() {
    local backend
    cmp -s "$scratch/cpu.tif" "$scratch/gpu.tif" && return
    for backend in cpu "$2"; do
        [[ -n ${verified[$backend]-} ]] ||
            "$IMGCONV" "$1" "${filter[@]}" --backend "$backend" --no-fallback --verify --quiet "${as_tiff[@]}" \
                -o "$scratch/gpu.tif" >/dev/null 2>&1 || fail 1 "$1: $2 and cpu disagree, and $backend fails --verify"
        verified[$backend]=1
    done
}

# run_image NUMBER: fills `ms` for each back end that can run, and sets `size`.
run_image() {
    local image=$images/$1.ppm backend
    [[ -e $image ]] || make_image "$1" "$image"
    ms=()
    for backend in "${backends[@]}"; do
        if ! timed_run "$backend" "$image" "${filter[@]}" --repeat "$runs" "${as_tiff[@]}" \
            -o "$scratch/${backend%-*}.tif"; then
            absent[$backend]=$reason
            continue
        fi
        if [[ $(timing backend) != "$backend" ]]; then
            absent[$backend]='none of its kernels suits this card and filter'
            continue
        fi
        [[ $backend == cpu ]] || compare "$image" "$backend"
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
if [[ -n ${verified[cpu]-} ]]; then
    echo 'The outputs differ in their last digits, and agree with the reference within its tolerance.'
elif grep -q ',gpu-' "$scratch/table.csv"; then
    echo 'The outputs agree byte for byte.'
fi
cp -- "$scratch/table.csv" "$csv"
printf 'Wrote %s\n' "$csv"
command -v python3 >/dev/null || fail 1 "$plot: drawing it needs python3"
python3 "$root/scripts/plot_sizes.py" "Filter time of ${filter[*]}" <"$scratch/table.csv" >"$scratch/plot.svg"
cp -- "$scratch/plot.svg" "$plot"
printf 'Wrote %s\n' "$plot"
