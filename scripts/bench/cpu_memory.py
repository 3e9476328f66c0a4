"""The sections that time the filter stage alone, on an image that is already in memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from cpu_common import (
    Array,
    Bench,
    BenchError,
    dense_kernel,
    filter_report,
    noise,
    print_table,
    save_image,
    save_kernel,
    show_ms,
    show_ratio,
    take_turns,
)
from cpu_contest import imgconv_turn, race_table
from cpu_jobs import Filter, dense, psf

SIZE = (3000, 4000)
BOXES = [Filter("box", 1), Filter("box", 25)]


def patchwork(channels: int, sample: type[Any]) -> Array:
    """Noise under flat black and white rectangles, whose edges show up a wide blur that is wrong."""
    image, generator = noise((*SIZE, channels), sample), np.random.default_rng(2)
    white = 1 if image.dtype.kind == "f" else np.iinfo(sample).max
    for index in range(100):
        (top, left), (height, width) = generator.integers(SIZE), generator.integers(4, 512, 2)
        image[top : top + height, left : left + width] = white * (index % 2)
    return image


def gaussians(*sigmas: float) -> list[Filter]:
    return [Filter("gaussian", sigma) for sigma in sigmas]


def everyday(bench: Bench) -> None:
    rgb, grey, real = patchwork(3, np.uint8), patchwork(1, np.uint16), patchwork(1, np.float32)
    filters = [
        *BOXES,
        *map(dense, (3, 5, 11, 31)),
        *gaussians(1, 2, 10, 50),
        Filter("unsharp", 1.5),
        Filter("sobel"),
    ]
    jobs = [("RGB8", rgb, filter) for filter in filters] + [("Grey16", grey, Filter("gaussian", 2))]
    jobs += [("Grey float32", real, filter) for filter in [*gaussians(2, 20), dense(63)]]
    race_table(bench, "Everyday filters", jobs, ["IPP", "Halide", "OpenCV"])


def float32(bench: Bench) -> None:
    image = noise((*SIZE, 3), np.float32)
    jobs = [("RGB float32", image, filter) for filter in [dense(5), dense(11), *gaussians(2)]]
    race_table(bench, "Float colour", jobs, ["IPP", "Halide", "OpenCV"])


def rgb16(bench: Bench) -> None:
    image = noise((*SIZE, 3), np.uint16)
    jobs = [("RGB16", image, filter) for filter in [*BOXES, *map(dense, (3, 5, 11)), *gaussians(2, 10)]]
    race_table(bench, "16-bit colour", jobs, ["IPP", "Halide", "OpenCV"], levels=8)


def rgba(bench: Bench) -> None:
    image = noise((*SIZE, 4), np.uint8)
    image[:, :, 3] |= 128  # below this, OpenCV's 8-bit premultiplication is too coarse to compare with
    blurs = [Filter("dense", side, np.abs(dense_kernel(side)), ", no negative weight") for side in (5, 11)]
    jobs = [("RGBA8", image, filter) for filter in [*BOXES, *blurs, *gaussians(2, 10)]]
    race_table(bench, "Weighted by alpha", jobs, ["OpenCV"], levels=8)


def large(bench: Bench) -> None:
    image = noise((*SIZE, 3), np.uint8)
    wide = Filter("dense", 11, dense_kernel(11, 32767), ", 16-bit weights")
    jobs = [("RGB8", image, filter) for filter in [wide, dense(51), dense(101), *map(psf, (101, 201, 401))]]
    race_table(bench, "Large kernels and weights", jobs, ["IPP", "OpenCV", "SciPy"])


def radii(bench: Bench) -> None:
    sizes = [1, 2, 5, 25, 125, 625, 4096]
    rows = []
    for name, sample in [("RGB8", np.uint8), ("RGB16", np.uint16)]:
        source = save_image(bench.folder, noise((*SIZE, 3), sample))
        best = take_turns(
            bench.rounds, {str(r): imgconv_turn(source, ["--blur", r], bench.threads) for r in sizes}
        )
        rows.append([name, *map(show_ms, best.values())])
    print_table(
        "Box blur by radius, 4000x3000, in memory", "Milliseconds.", ["Radius", *map(str, sizes)], rows
    )


def threads(bench: Bench) -> None:
    source = save_image(bench.folder, noise((*SIZE, 3), np.uint8))
    counts = sorted({1 << i for i in range(bench.threads.bit_length())} | {bench.threads})
    rows = []
    for job in [Filter("box", 1), *map(dense, (5, 11, 31)), Filter("gaussian", 10)]:
        arguments = job.arguments(bench.folder)
        if (
            len({filter_report(source, [*arguments, "--cpu", "--threads", n])["checksum"] for n in counts})
            != 1
        ):
            raise BenchError(f"{job}: the checksum depends on the number of threads")
        best = take_turns(bench.rounds, {str(n): imgconv_turn(source, arguments, n) for n in counts})
        rows.append([str(job), *(f"{show_ms(ms)} ({best['1'] / ms:.1f}x)" for ms in best.values())])
    note = "Milliseconds, and the gain over one thread."
    print_table("Threads, RGB8, 4000x3000, in memory", note, ["Filter", *map(str, counts)], rows)


def dilated(bench: Bench) -> None:
    source = bench.folder / "matrix.npy"
    np.save(source, noise((4096, 4096), np.uint8))
    weights = save_kernel(bench.folder / "13.txt", noise((13, 13), np.uint8))
    job = ["-k", weights, "--dilation", 2, "--border", "wrap", "--anchor", "0,0", "--type", "i64"]
    report = filter_report(source, [*job, "--backend", "reference", "--threads", 1])
    reference = report["ms"]["filter"]
    if filter_report(source, [*job, "--cpu"])["checksum"] != report["checksum"]:
        raise BenchError("dilated: the checksum is not the reference's")
    ours = take_turns(bench.rounds, {"cpu": imgconv_turn(source, job, 1)})["cpu"]
    row = ["13x13, dilation 2, wrap", show_ms(ours), show_ms(reference), show_ratio(reference, ours)]
    header = ["Filter", "imgconv", "Reference", "Ratio"]
    print_table("A 4096x4096 matrix of bytes to 64-bit sums", "Milliseconds on one thread.", header, [row])
