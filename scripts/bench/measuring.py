"""Times the filters for measuring against imgconv's own Gaussian of the same sigma on the same image."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cpu_common import Bench, filter_report, noise, print_table, show_ms, take_turns
from cpu_jobs import MEASURING, Filter

SIGMAS = 2, 10
HOLES = 0.005  # the share of pixels that are missing
IMAGES: dict[str, tuple[type[Any], int]] = {
    "RGB8": (np.uint8, 3),
    "grey16": (np.uint16, 1),
    "grey float32": (np.float32, 1),
}


def save_images(bench: Bench, sample: type[Any], channels: int) -> dict[str, Path]:
    """No sample is 0 but in the holes, which is where floats have a NaN."""
    sides = (3000, 4000) if bench.backend == "--cpu" else (6000, 8000) if channels == 3 else (8192, 8192)
    whole = noise((*sides, channels), sample)
    whole[whole == 0] = 1
    holed = whole.copy()
    holed[np.random.default_rng(2).random(sides, np.float32) < HOLES] = np.nan if sample is np.float32 else 0
    images = {"whole": whole, "holed": holed}
    if sample is np.uint8:
        images["deep"] = whole.astype(np.uint16) * 257
    for name, image in images.items():
        np.save(bench.folder / f"{name}.npy", image)
    return {name: bench.folder / f"{name}.npy" for name in images}


def time_filter(bench: Bench, source: Path, arguments: Sequence[object]) -> float:
    place = [bench.backend, "--no-fallback", "--threads", bench.threads, "--format", "tif"]
    return float(filter_report(source, [*arguments, *place, "--repeat", 7])["ms"]["filter"])


def compare(bench: Bench, images: dict[str, Path], sigma: float, mark: str) -> list[str]:
    def job(image: str, kind: str, *more: str) -> partial[float]:
        return partial(
            time_filter, bench, images[image], [*Filter(kind, sigma).arguments(bench.folder), *more]
        )

    jobs = {kind: job("whole", kind) for kind in ("gaussian", *MEASURING) if kind not in ("nodata", "linear")}
    jobs |= {image: job(image, "gaussian", "--nodata", mark) for image in ("holed", "whole")}
    if "deep" in images:
        jobs |= {"linear": job("whole", "linear"), "deep": job("deep", "gaussian")}
    ms = take_turns(bench.rounds, jobs)
    plain, deep, linear = ms.pop("gaussian"), ms.pop("deep", None), ms.pop("linear", 0)
    ratios = [f"{time / plain:.2f}" for time in ms.values()]
    return [show_ms(plain) if plain > 1 else f"{plain:.3f}", *ratios, f"{linear / deep:.2f}" if deep else "-"]


def measuring(bench: Bench) -> None:
    rows = []
    for name, (sample, channels) in IMAGES.items():
        if sigmas := [sigma for sigma in SIGMAS if bench.wants(f"{name} {sigma}")]:
            images, mark = save_images(bench, sample, channels), "nan" if sample is np.float32 else "0"
            rows += [[f"{name}, sigma {sigma}", *compare(bench, images, sigma, mark)] for sigma in sigmas]
    note = (
        f"With {bench.backend}: the Gaussian's milliseconds, and each other job as a multiple of that. "
        f"Holes are {HOLES:.1%} of the pixels. Linear light is a multiple of the Gaussian on 16 bits."
    )
    header = [
        "Image",
        "Gaussian",
        "Derivative",
        "LoG",
        "DoG",
        "High-pass",
        "Ignored border",
        "Holes",
        "No holes",
        "Linear",
    ]
    print_table("Filters for measuring", note, header, rows)
