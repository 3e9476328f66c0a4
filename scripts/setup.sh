#!/usr/bin/env bash
# Installs what the build and the tests lack, or says what to install where it cannot.
# With --check it only says what is missing, and fails only if nothing can be built.
set -euo pipefail

read -ra compiler <<<"${CC:-cc}"
read -ra flags <<<"${CPPFLAGS:-}"

# Debian's package | how to find it | what it is for
needs=(
    "build-essential|c:stdio.h|the C compiler"
    "g++|c++:complex|CUDA"
    "python3|program:python3|the tests and the manual"
    "libstb-dev|c:stb/stb_image.h|BMP, TGA, GIF and HDR"
    "zlib1g-dev|c:zlib.h|compressed PNG and TIFF"
    "libisal-dev|c:isa-l/igzip_lib.h|fast PNG"
    "libpng-dev|c:png.h|every kind of PNG"
    "libjpeg-dev|c:jpeglib.h|fast JPEG"
    "libtiff-dev|c:tiffio.h|TIFF"
    "libwebp-dev|c:webp/encode.h|WebP"
    "libcfitsio-dev|c:fitsio.h|compressed FITS"
)

is_there() {
    local kind=${1%%:*} name=${1#*:}
    if [[ $kind == program ]]; then
        command -v "$name" >/dev/null
    else
        "${compiler[@]}" "${flags[@]}" -E -x "$kind" -include "$name" /dev/null >/dev/null 2>&1
    fi
}

find_missing() {
    local need package probe purpose
    missing=() reasons=()
    for need in "${needs[@]}"; do
        IFS='|' read -r package probe purpose <<<"$need"
        if ! is_there "$probe"; then
            missing+=("$package")
            reasons+=("$package ($purpose)")
        fi
    done
}

# Everything but the compiler is optional, so the build goes on without it.
report_and_exit() {
    printf 'Missing, by the names that Debian and Ubuntu use:\n' >&2
    printf '    %s\n' "${reasons[@]}" >&2
    printf '%s\n' "$1" >&2
    [[ ${missing[0]} != build-essential ]]
    exit
}

install_missing() {
    local as_root=() package status=0
    if [[ $EUID != 0 ]]; then
        command -v sudo >/dev/null || return
        as_root=(sudo)
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    echo "Installing ${missing[*]}"
    "${apt[@]}" update || return
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" && return
    # One package that this release lacks must not hold back the others.
    for package in "${missing[@]}"; do
        "${apt[@]}" install -y --no-install-recommends "$package" || status=1
    done
    return "$status"
}

find_missing
if [[ ${#missing[@]} == 0 ]]; then
    exit 0
elif [[ ${1:-} == --check ]]; then
    report_and_exit "'make setup' installs them."
elif ! command -v apt-get >/dev/null; then
    report_and_exit "Install their equivalents with this system's package manager."
fi
install_missing || echo "Not everything could be installed." >&2
find_missing
if [[ ${#missing[@]} != 0 ]]; then
    report_and_exit "To add them, run as root: apt-get install ${missing[*]}"
fi
