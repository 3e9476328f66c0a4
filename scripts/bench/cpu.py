#!/usr/bin/env python3
"""Races imgconv's CPU back end against its peers, looks for its slow cases, and prints Markdown tables.

The sections grid, pairs, measuring and batch need only numpy, and the races OpenCV too. Intel IPP (pip
install ipp), Halide (pip install halide), SciPy, libvips, ImageMagick and pnmconvol take part where they are
installed. The sections ndimage and volumes need SciPy, or CuPy with --gpu, and the Python package.
The section training needs that package and PyTorch, and with --gpu also CV-CUDA.
LIBIMGCONV names the shared library, which grid and pairs call (default libimgconv.so).
IMGCONV names the program (default ./imgconv), VIPS the vips program (default: from PATH), and PHOTO a
photograph of about 12 megapixels. The files of batch, about 5 GB, go under TMPDIR.
"""

import argparse
import importlib
import os
import platform
from pathlib import Path

from command import imgconv
from harness import ENVIRONMENT, exiting_on_errors, settings
from race import SLOW_MS

# Each section is a function of that name in a module, which is imported only when it is needed.
SECTIONS = {
    **dict.fromkeys("everyday float32 rgb16 rgba large radii threads dilated".split(), "in_memory"),
    **dict.fromkeys(["process", "memory", "batch"], "programs"),
    "measuring": "measuring",
    "pairs": "pairs",
    **dict.fromkeys(["ndimage", "volumes"], "scipy_filters"),
    "training": "training",
    "grid": "grid",
}
ONLY_BY_NAME = "batch", "ndimage", "volumes", "training"


def parse_arguments() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    default = f"all but {', '.join(ONLY_BY_NAME)}"
    parser.add_argument("sections", nargs="*", help=f"any of: {' '.join(SECTIONS)} (default: {default})")
    parser.add_argument("--rounds", type=int, help="turns that each contender gets (default: 3)")
    parser.add_argument("--threads", type=int, help="(default: 0, for all cores)")
    parser.add_argument("--isa", choices=["avx2"], help="hold imgconv, IPP, Halide and OpenCV to this set")
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="WORD",
        help="keep the grid's cells, and the rows of races in memory, that have every WORD;\n"
        "commas give alternatives: --only u8,u16 gaussian",
    )
    parser.add_argument(
        "--gpu", action="store_true", help="time the GPU back end, in the sections that have one"
    )
    parser.add_argument("--share", type=float, default=1, help="the share of its files that batch filters")
    grid = parser.add_argument_group("the grid")
    grid.add_argument("--full", action="store_true", help="give every type and channel count every shape")
    grid.add_argument("--quick", action="store_true", help="time only the algorithm that imgconv chooses")
    grid.add_argument("--side", type=int, help="an image has this many pixels squared (default: 1000)")
    grid.add_argument("--csv", type=Path, metavar="FILE", help="write every cell to FILE")
    parser.parse_args(namespace=settings)
    settings.sections = settings.sections or [name for name in SECTIONS if name not in ONLY_BY_NAME]
    unknown = [name for name in settings.sections if name not in SECTIONS]
    if unknown or settings.rounds < 1 or settings.threads < 0:
        parser.error(f"no section {unknown[0]}" if unknown else "--rounds or --threads is too small")
    if settings.side < 256:
        parser.error("--side is at least 256")
    if settings.gpu and not set(settings.sections) <= {"grid", "pairs", "measuring", "volumes", "training"}:
        parser.error("--gpu is for the sections grid, pairs, measuring, volumes and training")


def hold_to_avx2() -> None:
    """OpenCV reads its variables as it is imported. It has a copy of IPP inside, with a switch of its own."""
    ENVIRONMENT["IMGCONV_ISA"] = "avx2"
    if "avx512" in Path("/proc/cpuinfo").read_text():
        os.environ["OPENCV_CPU_DISABLE"] = "AVX512F,AVX512-COMMON,AVX512-SKX,AVX512-CLX,AVX512-ICL"
        os.environ["OPENCV_IPP"] = "avx2"


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    using = imgconv("info").partition("; using ")[2].partition("\n")[0]
    held = " In memory, the peers are held to AVX2 as well." * bool(settings.isa)
    return (
        f"{names[0] if names else platform.machine()}, {settings.threads} threads, load average "
        f"{os.getloadavg()[0]:.1f} at the start. Contenders take {settings.rounds} turns each, in rotation, "
        f"and the best turn counts; one that needs over {SLOW_MS // 1000} s takes a single turn. Outputs are "
        f"compared first. {imgconv('--version').strip()} with {using}.{held}"
    )


if __name__ == "__main__":
    parse_arguments()
    if settings.isa:
        hold_to_avx2()
    with exiting_on_errors():
        settings.threads = settings.threads or int(imgconv("info").partition("CPU: ")[2].split()[0])
        print(describe(), flush=True)
        for name in settings.sections:
            getattr(importlib.import_module(SECTIONS[name]), name)()
