#!/usr/bin/env python3
"""Merges the timings of shards into JSON Lines sorted by input, and sums them up on standard error.

usage: merge_timings.py FILE_OR_FOLDER... >all.jsonl

An input that was tried twice appears once, by its success if it had one. Exits 1 if any input failed.
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def read_records(path: Path) -> Iterator[Record]:
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if isinstance(record, dict) and "input" in record and ("ms" in record or "error" in record):
            yield record
        else:
            print(f"{path}: line {number} is not a whole JSON record, and is left out", file=sys.stderr)


def merge(paths: list[Path]) -> list[Record]:
    by_input: dict[str, Record] = {}
    for path in paths:
        for file in sorted(path.glob("*.jsonl")) if path.is_dir() else [path]:
            for record in read_records(file):
                if "error" not in record or "error" in by_input.get(record["input"], record):
                    by_input[record["input"]] = record
    return [by_input[name] for name in sorted(by_input)]


def summary(done: list[Record], failed: int) -> str:
    pixels = sum(record["width"] * record["height"] * record["frames"] for record in done)
    seconds = sum(record["ms"]["total"] for record in done) / 1e3
    backends = Counter(record["backend"] for record in done)
    shares = "".join(f", {count} on {name}" for name, count in sorted(backends.items()))
    work = f"{pixels / 1e6:.1f} Mpixel, {seconds:.2f} s over all files"
    return f"{len(done)} done, {failed} failed: {work}{shares}"


def main(arguments: list[str]) -> int | str | None:
    if not arguments or arguments[0] in ("-h", "--help"):
        return __doc__
    try:
        records = merge([Path(argument) for argument in arguments])
    except OSError as error:
        return f"{error.filename}: {error.strerror}"
    if not records:
        return f"there are no timings in {', '.join(arguments)}"
    for record in records:
        print(json.dumps(record, separators=(",", ":")))
    done = [record for record in records if "error" not in record]
    print(summary(done, len(records) - len(done)), file=sys.stderr)
    return int(len(done) < len(records))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
