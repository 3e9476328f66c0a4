#!/usr/bin/env python3
"""Races imgconv's CPU back end against its peers, looks for its slow cases, and prints Markdown tables.

The sections grid and measuring need only numpy, and the races OpenCV too. Intel IPP (pip install ipp),
Halide (pip install halide), SciPy, libvips, ImageMagick and pnmconvol take part where they are installed.
IMGCONV names the program (default ./imgconv), VIPS the vips program (default: from PATH), and PHOTO a
photograph of about 12 megapixels.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from cpu_common import ENVIRONMENT, Bench, BenchError, describe, usable_cores

# Each section is a function of that name in a module, which is imported only when it is needed.
SECTIONS = {
    **dict.fromkeys("everyday float32 rgb16 rgba large radii threads dilated".split(), "cpu_memory"),
    **dict.fromkeys(["process", "memory"], "cpu_process"),
    "measuring": "measuring",
    "grid": "grid",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of: {' '.join(SECTIONS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender gets (default: 3)")
    parser.add_argument("--threads", type=int, default=usable_cores(), help="(default: all cores)")
    parser.add_argument("--isa", choices=["avx2"], help="hold imgconv, IPP, Halide and OpenCV to this set")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="WORD",
        help="keep the grid's cells, and the rows of races in memory, that have every WORD;\n"
        "commas give alternatives: --only u8,u16 gaussian",
    )
    parser.add_argument("--gpu", action="store_true", help="time the GPU back end, in grid and measuring")
    grid = parser.add_argument_group("the grid")
    grid.add_argument("--full", action="store_true", help="give every type and channel count every shape")
    grid.add_argument("--csv", type=Path, metavar="FILE", help="write every cell to FILE")
    arguments = parser.parse_args()
    unknown = [name for name in arguments.sections if name not in SECTIONS]
    if unknown or arguments.rounds < 1 or arguments.threads < 1:
        parser.error(f"no section {unknown[0]}" if unknown else "--rounds and --threads must be at least 1")
    if arguments.gpu and not set(arguments.sections or SECTIONS) <= {"grid", "measuring"}:
        parser.error("--gpu is for the sections grid and measuring")
    return arguments


def hold_to_avx2() -> None:
    """OpenCV reads these as it is imported. It has a copy of IPP inside, with a switch of its own."""
    ENVIRONMENT["IMGCONV_ISA"] = "avx2"
    if "avx512" in Path("/proc/cpuinfo").read_text():
        os.environ["OPENCV_CPU_DISABLE"] = "AVX512F,AVX512-COMMON,AVX512-SKX,AVX512-CLX,AVX512-ICL"
        os.environ["OPENCV_IPP"] = "avx2"


def main() -> int:
    arguments = parse_arguments()
    if arguments.isa:
        hold_to_avx2()
    with tempfile.TemporaryDirectory(prefix="imgconv-bench-") as folder:
        bench = Bench(
            Path(folder),
            arguments.threads,
            arguments.rounds,
            arguments.isa or "",
            arguments.only,
            "--gpu" if arguments.gpu else "--cpu",
            arguments.full,
            arguments.csv,
        )
        try:
            print(describe(bench), flush=True)
            for name in arguments.sections or SECTIONS:
                getattr(importlib.import_module(SECTIONS[name]), name)(bench)
        except (BenchError, ModuleNotFoundError, OSError) as error:
            print(f"bench: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
