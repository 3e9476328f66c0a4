#!/usr/bin/env bash
# Runs the ```sh blocks of README.md, in order, in a scratch copy of the tree and its finished build.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/imgconv"
{ git ls-files -z && printf 'build\0'; } | xargs -0 cp -a --parents -t "$scratch/imgconv"

# `make setup test` has just run as a step of its own.
awk '/^```/ { inside = ($0 == "```sh"); next } inside && !/^make setup test *(#.*)?$/' README.md >"$scratch/commands"
grep -q imgconv "$scratch/commands"

cd "$scratch/imgconv"
HOME=$scratch DESTDIR=$scratch/installed PATH=$PWD:$PATH bash -euxo pipefail "$scratch/commands" </dev/null
