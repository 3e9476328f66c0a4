#!/usr/bin/env python3
"""Races imgconv's CPU back end against its peers, and prints Markdown tables.

Needs numpy, SciPy and OpenCV. libvips, ImageMagick and pnmconvol take part where they are installed.
IMGCONV names the program (default ./imgconv), VIPS the vips program (default: from PATH), and PHOTO a
photograph of about 12 megapixels.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import cpu_common
import cpu_memory
import cpu_process

SECTIONS = {**cpu_memory.SECTIONS, **cpu_process.SECTIONS}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of: {' '.join(SECTIONS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender gets (default: 3)")
    parser.add_argument("--threads", type=int, default=cpu_common.usable_cores(), help="(default: all cores)")
    arguments = parser.parse_args()
    unknown = [name for name in arguments.sections if name not in SECTIONS]
    if unknown or arguments.rounds < 1 or arguments.threads < 1:
        parser.error(f"no section {unknown[0]}" if unknown else "--rounds and --threads must be at least 1")
    with tempfile.TemporaryDirectory(prefix="imgconv-bench-") as folder:
        bench = cpu_common.Bench(Path(folder), arguments.threads, arguments.rounds)
        try:
            print(f"{cpu_common.describe(bench)} {cpu_memory.versions()}", flush=True)
            for name in arguments.sections or SECTIONS:
                SECTIONS[name](bench)
        except cpu_common.BenchError as error:
            print(f"bench: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
