#!/usr/bin/env bash
# bundle_codecs.sh FOLDER LIBRARY...: copies the codec libraries, all that they need in turn, and their licences.
set -euo pipefail
folder=$1
shift
read -ra compiler <<<"${CC:-cc}"
mkdir -p "$folder/licences"

# Every system has these, and a second copy would be a danger.
system='^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so'

# The loader knows where they are: ask it about a library that only links them.
probe=$folder/probe
"${compiler[@]}" -shared -x c /dev/null -Wl,--no-as-needed "${@/#/-l}" -o "$probe"
ldd "$probe" | while read -r soname arrow path _; do
    if [[ $arrow == '=>' && ! $soname =~ $system ]]; then
        cp "$path" "$folder/$soname"
        owner=$(dpkg-query --search "*/$(basename "$(realpath "$path")")" | head -n 1)
        cp "/usr/share/doc/${owner%%:*}/copyright" "$folder/licences/$soname.txt"
    fi
done
rm "$probe"
