#!/usr/bin/env bash
# Runs the ```sh blocks of the pages that need the source, in order, in a scratch copy of the tree and its
# finished build. tests/cli/test_science_recipes.py and tests/python/test_recipes.py run the guide's others.
set -euo pipefail
pages=(README.md docs/guide/install.md docs/guide/cuda.md)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/imgconv"
{ git ls-files -z && printf 'build\0'; } | xargs -0 cp -a --parents -t "$scratch/imgconv"

# `make setup test` has just run as a step of its own.
awk '/^```/ { inside = ($0 == "```sh"); next } inside && !/^make setup test *(#.*)?$/' "${pages[@]}" >"$scratch/commands"

cd "$scratch/imgconv"
HOME=$scratch bash -euxo pipefail "$scratch/commands" </dev/null

# These are what the pages promise.
[[ $("$scratch/.local/bin/imgconv" --version) == imgconv* ]]
grep -q sharpen images/batch.svg
grep -q '<svg' plots/kernel.svg
[[ $(./imgconv --help) == *gpu-mine* ]]
