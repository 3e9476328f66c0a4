#!/usr/bin/env bash
# Makes the pictures in docs/images from imgconv's own test card, and the bar charts in docs/plots from the
# docs' tables. Run it from the root, after make.
set -euo pipefail
imgconv=${IMGCONV:-./imgconv} folder=${1:-docs/images}

show() {
    local name=$1
    shift
    "$imgconv" "$folder/card.png" --border replicate "$@" --compression 9 -q -o "$folder/$name.png"
}

mkdir -p "$folder"
"$imgconv" generate card --size 200x150 --compression 9 -o "$folder/card.png"
show blur --blur 3
show gaussian --gaussian 2
show disc -k disc11
show motion -k motion11
show sharpen -k sharpen
show unsharp --unsharp 3,1.5
show sobel --sobel
show edge -k edge
show emboss -k emboss
show gradient -k sobel-x --divisor 4 --bias 128
show zero-border --blur 8 --border zero

"$imgconv" generate card --size 400x300 --compression 9 -o "$folder/before.png"
"$imgconv" "$folder/before.png" --gaussian 1 --sobel --compression 9 -q -o "$folder/after.png"

# bars PAGE HEADING ROWS OUTPUT TITLE COLUMN...: draws the matching rows of the table under a heading.
bars() {
    awk -v heading="$2" -v rows="$3" '/^#/ { inside = ($0 == heading) } inside && /^\|/ && (n++ < 2 || $0 ~ rows)' "$1" |
        scripts/bench/bars.py "${@:5}" >"$4"
}

bars docs/internals/performance.md '## GPU' '^[|] (blur 1|5x5|11x11|31x31|Gaussian 2) [|]' docs/plots/peers.svg \
    'Filter time on an H100, 8000x6000 RGB; each job has its own scale' imgconv CV-CUDA NPP cuDNN CuPy
bars docs/guide/studies.md '## 3. Basic, tiled and cuDNN' . docs/plots/bank.svg \
    'Filter time of the bank on 1024x1024 doubles' Tiled cuDNN Basic CPU
