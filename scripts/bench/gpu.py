#!/usr/bin/env python3
"""Races imgconv's GPU back ends against CV-CUDA, NPP, cuDNN, CuPy and a device copy, on random data.

Prints Markdown tables of median times in ms. No time is shown for an output that has not been checked.
"""

import argparse
import os
from ctypes import c_size_t
from dataclasses import replace

import command
import device
import numpy as np
from case import Array, Case, Filter, Image, box, cases, dense, gaussian, samples
from harness import Row, exiting_on_errors, print_table, settings, show
from race import difference, race, standings

PEERS = {"cvcuda": "CV-CUDA", "npp": "NPP", "cudnn": "cuDNN", "cupy": "CuPy", "cupy-fft": "CuPy FFT"}
PEERS_OFFER = "box", "dense", "gaussian"
RUNS, SLOW_RUNS = 31, 5
PEER_LEVELS = 2  # Peers truncate, some of them after each pass.
RGB8, RGBA8 = Image("u8", 6000, 8000, 3), Image("u8", 6000, 8000, 4)
GREY16, GREY_FLOAT = Image("u16", 8192, 8192, 1), Image("f32", 8192, 8192, 1)
# Two of these weights are the ends of their range, which makes --shared take its slower algorithm.
WIDE_WEIGHTS = dense(11, bits=16)
WIDE_WEIGHTS.weights[5, 5], WIDE_WEIGHTS.weights[0, 0] = 32767, -8192


def neighbours(filter: Filter) -> list[Case]:
    images = RGB8, replace(RGB8, width=7999), replace(RGB8, channels=1), RGBA8
    borders = [(f"--border={border}",) for border in ("zero", "symmetric", "reflect101", "wrap")]
    return [Case(image, filter) for image in images] + [Case(RGB8, filter, "", each) for each in borders]


# The peers and --no-shared take part only in these sections.
RACED = {
    "main": cases(RGB8, box(1), *map(dense, (3, 5, 11)), WIDE_WEIGHTS, dense(31), box(25))
    + cases(RGB8, *map(gaussian, (0.5, 2, 10, 50, 300)), Filter("unsharp", 1.5), Filter("sobel")),
    "float": cases(GREY_FLOAT, dense(5), dense(11), box(2), gaussian(2), gaussian(10)),
    "deep": cases(GREY16, gaussian(2), gaussian(10)),
    "large": [Case(RGB8, dense(side)) for side in (63, 101, 201)]
    + [Case(image, dense(101)) for image in (GREY16, GREY_FLOAT)],
}
SECTIONS = RACED | {
    "cliffs": [case for filter in (dense(3), dense(11), gaussian(2)) for case in neighbours(filter)],
    "sizes": cases(RGB8, *map(dense, (7, 9, 13, 15)), *map(box, (2, 5, 60, 120, 500, 2000)))
    + cases(replace(RGB8, type="u16"), dense(3), dense(11), box(25), gaussian(2)),
    "alpha": [
        Case(RGBA8, filter, modifiers=(f"--alpha={alpha}",))
        for filter in (*map(box, (1, 3, 25)), *map(gaussian, (1, 2, 10)))
        for alpha in ("independent", "weighted")
    ],
}


def peer_matches(result: Array, expected: Array, margin: int = 0) -> bool:
    """Compares every 16th row inside the margin. Where imgconv clamps, a peer may wrap or overshoot."""
    inside = np.s_[..., margin : -margin or None : 16, margin : -margin or None, :]
    result, expected = result[inside], expected[inside]
    if expected.dtype.kind == "f":
        return bool(np.abs(result - expected).max() <= 1e-3)
    unclamped = (expected > PEER_LEVELS) & (expected < np.iinfo(expected.dtype).max - PEER_LEVELS)
    return bool(np.abs(result.astype(np.float32) - expected)[unclamped].max() <= PEER_LEVELS)


def copy_ms(image: Image) -> float:
    """Times a plain copy of as many bytes as the image has, which no filter can beat."""
    source, twin = device.DeviceImage(samples(image)), device.DeviceImage(samples(image))
    arguments = twin.pointer, source.pointer, c_size_t(samples(image).nbytes), None
    return device.median_ms(lambda: device.call("cuMemcpyDtoDAsync_v2", *arguments), RUNS)


def race_row(case: Case, is_raced: bool) -> Row:
    expected = command.filtered(case, "--cpu")
    peers = [PEERS[name] for name in settings.peers if is_raced and case.filter.kind in PEERS_OFFER]

    def fault(name: str, result: Array) -> str | None:
        if name in peers:  # CuPy's FFT has no border but zeros, so its margin is left out.
            agrees = peer_matches(result, expected, case.filter.radius if name == "CuPy FFT" else 0)
        else:
            agrees = difference(expected, result).max() <= (2e-5 if expected.dtype.kind == "f" else 0)
        return None if agrees else "differs from the CPU"

    runs = {"--no-shared": SLOW_RUNS} if is_raced and not case.filter.is_wide else {}
    runs |= {"--shared": RUNS, "--gpu": RUNS}
    ours = {flag: command.contender(case, flag, "--no-fallback", runs=count) for flag, count in runs.items()}
    times = race(case, ours, peers, fault, lambda variant, _: device.median_ms(variant.run, SLOW_RUNS))
    copy = copy_ms(case.image)
    row = {"Job": str(case), "Size": case.image.size, "Copy": show(copy), **standings(times, peers, "--gpu")}
    return row | {"--gpu / copy": f"{times['--gpu'] / copy:.2f}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("imgconv", type=os.path.abspath, help="the program")
    parser.add_argument("--sections", nargs="+", choices=list(SECTIONS), default=list(SECTIONS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.parse_args(namespace=settings)
    settings.rounds = 1
    with exiting_on_errors():
        note = f"Milliseconds on {device.start()}."
        for section in settings.sections:
            print_table(section, note, (race_row(case, section in RACED) for case in SECTIONS[section]))
