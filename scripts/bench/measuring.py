"""Times the filters for measuring against imgconv's own Gaussian of the same sigma on the same image."""

from dataclasses import replace

import command
import numpy as np
from case import Array, Case, Filter, Image, gaussian, noise
from harness import Row, is_wanted, print_table, settings, show
from race import take_turns

HOLES = 0.005  # This share of the pixels is missing.
IMAGES = {"RGB8": ("u8", 3), "grey16": ("u16", 1), "grey float32": ("f32", 1)}
COLUMNS = {
    "Derivative": "derivative",
    "LoG": "log",
    "DoG": "dog",
    "High-pass": "highpass",
    "Ignored border": "ignore",
}


def whole(image: Image) -> Array:
    """No sample is 0, since that marks a hole."""
    samples = noise(image)
    samples[samples == 0] = 1
    return samples


def holed(image: Image) -> Array:
    samples, is_hole = whole(image), np.random.default_rng(2).random(image.shape[:2], np.float32) < HOLES
    samples[is_hole] = np.nan if image.dtype.kind == "f" else 0
    return samples


def widened(image: Image) -> Array:
    """Gives the 8-bit picture in 16 bits."""
    return whole(replace(image, type="u8")).astype(np.uint16) * 257


def compare(name: str, sigma: float) -> Row:
    type, channels = IMAGES[name]
    size = (3000, 4000) if not settings.gpu else (6000, 8000) if channels == 3 else (8192, 8192)
    image = Image(type, *size, channels, pattern=whole, is_matrix=True)
    plain = Case(image, gaussian(sigma))
    marked = replace(plain, modifiers=("--nodata=nan" if image.dtype.kind == "f" else "--nodata=0",))
    jobs = {"Gaussian": plain, **{name: Case(image, Filter(kind, sigma)) for name, kind in COLUMNS.items()}}
    jobs |= {"Holes": replace(marked, image=replace(image, pattern=holed)), "No holes": marked}
    if type == "u8":
        jobs["Linear"] = Case(image, Filter("linear", sigma))
        jobs["16 bits"] = replace(plain, image=replace(image, type="u16", pattern=widened))
    options = *command.place(), "--format=tif"
    ms = take_turns({name: command.timer(job, *options, runs=7) for name, job in jobs.items()})
    row = {"Image": f"{name}, sigma {sigma}", "Gaussian": show(ms["Gaussian"])}
    row |= {name: f"{ms[name] / ms['Gaussian']:.2f}" for name in [*COLUMNS, "Holes", "No holes"]}
    return row | {"Linear": f"{ms['Linear'] / ms['16 bits']:.2f}" if "Linear" in ms else "-"}


def measuring() -> None:
    note = (
        f"On the {'GPU' if settings.gpu else 'CPU'}: the Gaussian's milliseconds, and each other job as a "
        f"multiple of that. Holes are {HOLES:.1%} of the pixels. Linear light is a multiple of the Gaussian "
        "on 16 bits."
    )
    rows = (compare(name, sigma) for name in IMAGES for sigma in (2, 10) if is_wanted(f"{name} {sigma}"))
    print_table("Filters for measuring", note, rows)
