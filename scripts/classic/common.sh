# shellcheck shell=bash
# What the classic command lines and batch.sh share. Source it.
set -euo pipefail
export LC_ALL=C

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# fail STATUS MESSAGE
fail() {
    printf '%s: %s\n' "${0##*/}" "$2" >&2
    exit "$1"
}

# Shows the comment at the top of the script if the first argument asks for help.
help_if_asked() {
    if [[ ${1-} == -h || ${1-} == --help ]]; then
        sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
        exit 0
    fi
}

if [[ -z ${IMGCONV-} ]]; then
    if [[ -x $root/imgconv ]]; then IMGCONV=$root/imgconv; else IMGCONV=imgconv; fi
fi

need_imgconv() {
    command -v -- "$IMGCONV" >/dev/null || fail 1 "cannot find $IMGCONV; run make, or set IMGCONV to the program"
}

# Sets `scratch` to a folder that is removed at exit.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf -- "$scratch"' EXIT
}

# A name as no program can take for an option or for standard input.
as_path() {
    if [[ $1 == /* ]]; then printf '%s' "$1"; else printf './%s' "$1"; fi
}

need_file() {
    [[ -f $1 && -r $1 ]] || fail 1 "$1: not a file that can be read"
}

need_count() {
    [[ $2 =~ ^[1-9][0-9]{0,5}$ ]] || fail 2 "$1 takes a whole number from 1 to 999999, not '$2'"
}

# A member of the timings of the last timed_run, without its quotes.
timing() {
    local record
    record=$(<"$scratch/timings.json")
    [[ $record =~ [,{]\"$1\":(\"([^\"]*)\"|([^,}]*)) ]] || fail 1 "the timings have no $1"
    printf '%s' "${BASH_REMATCH[2]}${BASH_REMATCH[3]}"
}

# timed_run BACKEND ARGUMENT...
# Never falls back. If the back end cannot run here it sets `reason` and fails; any other failure ends the script.
timed_run() {
    local backend=$1 status=0
    shift
    "$IMGCONV" "$@" --backend "$backend" --no-fallback --quiet --timings "$scratch/timings.json" \
        >"$scratch/stdout" 2>"$scratch/stderr" || status=$?
    if ((status == 3)); then
        reason=$(tail -n 1 "$scratch/stderr")
        reason=${reason#*cannot run: }
        return 1
    fi
    # A note that many runs share is shown once.
    touch "$scratch/said"
    grep -avxFf "$scratch/said" "$scratch/stderr" >&2 || true
    cat "$scratch/stderr" >>"$scratch/said"
    ((status == 0)) || exit "$status"
}

# Fails if the checksum differs from that of an earlier call.
same_checksum() {
    first_checksum=${first_checksum-$1}
    [[ $1 == "$first_checksum" ]] || fail 1 "the checksums differ: $first_checksum and $1"
}
