#!/usr/bin/env bash
# Turns a staged installation into a Debian package. `make deb` calls it.
# usage: make_deb.sh STAGE VERSION EMAIL FOLDER
set -euo pipefail
stage=$1 version=$2 email=$3 folder=$4
umask 022

if [[ -z $email ]]; then
    echo "The package needs a maintainer's address: make deb MAINTAINER_EMAIL=ADDRESS" >&2
    exit 2
fi
strip --strip-unneeded "$stage/usr/bin/imgconv" "$stage"/usr/lib/*/libimgconv.so.*."$version"
strip --strip-debug "$stage"/usr/lib/*/libimgconv.a
gzip -9n "$stage/usr/share/man/man1/imgconv.1"

glibc=$(objdump -T "$stage/usr/bin/imgconv" | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -n 1)
control=$(<"$(dirname "$0")/control.in")
control=${control/@VERSION@/$version}
control=${control/@ARCHITECTURE@/$(dpkg --print-architecture)}
control=${control/@EMAIL@/"$email"}
control=${control/@SIZE@/$(du -sk "$stage" | cut -f1)}
control=${control/@GLIBC@/${glibc#GLIBC_}}

mkdir "$stage/DEBIAN"
grep -v '^#' <<<"$control" >"$stage/DEBIAN/control"
echo 'activate-noawait ldconfig' >"$stage/DEBIAN/triggers"
(cd "$stage" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$stage" "$folder"
