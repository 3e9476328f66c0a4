"""The CPU's sections that time the filter alone, on an image that is already in memory."""

from collections.abc import Sequence
from dataclasses import replace

import command
import numpy as np
from case import Array, Case, Filter, Image, box, cases, dense, gaussian, noise, psf
from harness import Row, is_wanted, print_table, require, settings, show, show_ratio
from race import difference, race, standings, take_turns

SIZE = 3000, 4000
RGB8, RGB16 = Image("u8", *SIZE, 3), Image("u16", *SIZE, 3)
BOXES = box(1), box(25)
LIBRARIES = "IPP", "Halide", "OpenCV"
FLOAT_LIMIT = 1e-4


def race_row(case: Case, peers: Sequence[str], levels: int) -> Row:
    expected = command.filtered(case, "--cpu")

    def fault(_: str, result: Array) -> str | None:
        largest = difference(expected, result).max()
        limit = FLOAT_LIMIT if expected.dtype.kind == "f" else levels
        return None if largest <= limit else f"differs by {largest:.2g}"

    times = race(case, {"imgconv": command.contender(case, *command.place())}, peers, fault)
    return {"Job": str(case), **standings(times, peers)}


def race_table(title: str, jobs: Sequence[Case], peers: Sequence[str], levels: int = 1) -> None:
    """`levels` is how far a peer's rounding may take it from imgconv's output."""
    if wanted := list(filter(is_wanted, jobs)):
        note = (
            "Milliseconds, the median of a turn's runs, with a replicated border. A peer's time is that of "
            f"its fastest variant within {levels} of imgconv's output ({FLOAT_LIMIT:g} for floats), "
            "without its set-up."
        )
        rows = (race_row(case, peers, levels) for case in wanted)
        print_table(f"{title}, {wanted[0].image.size}, in memory", note, rows)


def patchwork(image: Image) -> Array:
    """Puts flat black and white rectangles on noise. Their edges show up a wide blur that is wrong."""
    samples, generator = noise(image), np.random.default_rng(2)
    white = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    for index in range(100):
        (top, left), (height, width) = generator.integers(SIZE), generator.integers(4, 512, 2)
        samples[top : top + height, left : left + width] = white * (index % 2)
    return samples


def half_opaque(image: Image) -> Array:
    """Keeps alpha from 128 up. Below that, OpenCV's 8-bit premultiplication is too coarse to compare with."""
    return noise(image) | np.array([0, 0, 0, 128], np.uint8)


def everyday() -> None:
    rgb = replace(RGB8, pattern=patchwork)
    jobs = cases(rgb, *BOXES, *map(dense, (3, 5, 11, 31)), *map(gaussian, (1, 2, 10, 50)))
    jobs += cases(rgb, Filter("unsharp", 1.5), Filter("sobel"))
    jobs += cases(replace(rgb, type="u16", channels=1), gaussian(2))
    jobs += cases(replace(rgb, type="f32", channels=1), gaussian(2), gaussian(20), dense(63))
    race_table("Everyday filters", jobs, LIBRARIES)


def float32() -> None:
    race_table("Float colour", cases(Image("f32", *SIZE, 3), dense(5), dense(11), gaussian(2)), LIBRARIES)


def rgb16() -> None:
    jobs = cases(RGB16, *BOXES, *map(dense, (3, 5, 11)), gaussian(2), gaussian(10))
    race_table("16-bit colour", jobs, LIBRARIES, levels=8)


def rgba() -> None:
    image = Image("u8", *SIZE, 4, pattern=half_opaque)
    blurs = [Filter("dense", side, np.abs(dense(side).weights), ", no negative weight") for side in (5, 11)]
    jobs = cases(image, *BOXES, *blurs, gaussian(2), gaussian(10), modifiers=("--alpha=weighted",))
    race_table("Weighted by alpha", jobs, ["OpenCV"], levels=8)


def large() -> None:
    jobs = cases(RGB8, dense(11, bits=16), dense(51), dense(101), *map(psf, (101, 201, 401)))
    race_table("Large kernels and weights", jobs, ["IPP", "OpenCV", "SciPy"])


def radii() -> None:
    def row(image: Image) -> Row:
        jobs = cases(image, *map(box, (1, 2, 5, 25, 125, 625, 4096)), modifiers=("--border=zero",))
        times = take_turns({case.filter.radius: command.timer(case, *command.place()) for case in jobs})
        return {"Radius": str(image), **{str(radius): show(ms) for radius, ms in times.items()}}

    print_table(f"Box blur by radius, {RGB8.size}, in memory", "Milliseconds.", map(row, [RGB8, RGB16]))


def threads() -> None:
    counts = sorted({1 << i for i in range(settings.threads.bit_length())} | {settings.threads})

    def row(case: Case) -> Row:
        checksums = {command.report(case, *command.place(count))["checksum"] for count in counts}
        require(len(checksums) == 1, f"{case}: the checksum depends on the number of threads")
        times = take_turns({count: command.timer(case, *command.place(count)) for count in counts})
        cells = {str(count): f"{show(ms)} ({times[1] / ms:.1f}x)" for count, ms in times.items()}
        return {"Filter": str(case.filter), **cells}

    rows = map(row, cases(RGB8, box(1), *map(dense, (5, 11, 31)), gaussian(10)))
    print_table(f"Threads, RGB8, {RGB8.size}, in memory", "Milliseconds, and the gain over one thread.", rows)


def dilated() -> None:
    weights = noise(Image("u8", 13, 13, 1))[:, :, 0]
    case = Case(Image("u8", 4096, 4096, 1, is_matrix=True), Filter("dilated", 13, weights), "i64")
    reference = command.report(case, "--backend=reference", "--threads=1")
    checksum = command.report(case, "--cpu")["checksum"]
    require(checksum == reference["checksum"], f"{case}: the checksum is not the reference's")
    times = take_turns({"imgconv": command.timer(case, *command.place(1))})
    times["Reference"] = reference["ms"]["filter"]
    row = {"Filter": "13x13, dilation 2, wrap", **{name: show(ms) for name, ms in times.items()}}
    row["Ratio"] = show_ratio(times["Reference"], times["imgconv"])
    print_table("A 4096x4096 matrix of bytes to 64-bit sums", "Milliseconds on one thread.", [row])
