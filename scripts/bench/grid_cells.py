"""The grid's axes, each cell's neighbours along them, and the images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from cpu_common import IMGCONV, Bench, noise, run, save_image
from cpu_jobs import MEASURING, Filter, dense, psf

# The input's samples, and the options that choose the result's.
TYPES: dict[str, tuple[type[Any], list[str]]] = {
    "u8": (np.uint8, []),
    "u16": (np.uint16, []),
    "f32": (np.float32, []),
    "f64": (np.float64, []),
    "u8-f32": (np.uint8, ["--format", "npy", "--type", "f32"]),
    "u16-f64": (np.uint16, ["--format", "npy", "--type", "f64"]),
}
CHANNELS = {"grey": 1, "rgb": 3, "rgba": 4}
# Height and width: about a megapixel, but for the last.
SHAPES = {
    "square": (1000, 1000),
    "column": (1_000_000, 1),
    "narrow": (200_000, 5),
    "row": (1, 1_000_000),
    "flat": (5, 200_000),
    "tiny": (100, 100),
}
FILTERS = [
    *(Filter("box", radius) for radius in (1, 2, 10, 100, 1000)),
    *(Filter("gaussian", sigma) for sigma in (0.5, 2, 10, 50, 300, 1365)),
    *(Filter("unsharp", sigma) for sigma in (2, 50)),
    *(Filter(kind, sigma) for kind in MEASURING for sigma in (2, 10)),
    Filter("sobel"),
    *map(dense, (3, 7, 15, 31, 101)),
    *map(psf, (7, 15, 31, 101, 201)),
]
# Without --full the other images are only square, which keeps the grid to minutes.
IN_EVERY_SHAPE = {("u8", "grey"), ("u8", "rgba"), ("u16", "rgb"), ("f32", "grey")}
# One step along an axis, towards what should cost about as much for a sample, or less.
PLAINER = {
    "type": {"u16": "u8", "f32": "u16", "f64": "f32", "u8-f32": "f32", "u16-f64": "f64"},
    "channels": {"rgb": "grey", "rgba": "rgb"},
    "shape": {shape: "square" for shape in SHAPES if shape != "square"},
    "filter": {"gaussian": "box", "unsharp": "gaussian", "sobel": "dense", "psf": "dense"}
    | dict.fromkeys(MEASURING, "gaussian"),
}
AXES = [*PLAINER, "size"]


@dataclass(frozen=True)
class Cell:
    type: str
    channels: str
    shape: str
    filter: Filter

    def __str__(self) -> str:
        return f"{self.type} {self.channels} {self.shape} {self.filter}"

    @property
    def samples(self) -> int:
        return math.prod(SHAPES[self.shape]) * CHANNELS[self.channels]

    def arguments(self, folder: Path) -> list[object]:
        return [*self.filter.arguments(folder), *TYPES[self.type][1]]

    def neighbours(self, axis: str) -> Iterator[tuple[str, Cell]]:
        """The plainer cells that differ along `axis` alone, nearest first, each with what differs."""
        if axis == "size":
            kin = [f for f in reversed(FILTERS) if f.kind == self.filter.kind and f.size < self.filter.size]
            yield from ((str(filter), replace(self, filter=filter)) for filter in kin)
        elif axis == "filter":
            kin = [f for f in FILTERS if f.kind == PLAINER[axis].get(self.filter.kind)]
            kin.sort(key=lambda filter: abs(math.log(filter.side / self.filter.side)))
            yield from ((str(filter), replace(self, filter=filter)) for filter in kin[:1])
        else:
            value = getattr(self, axis)
            while value := PLAINER[axis].get(value):
                change: dict[str, Any] = {axis: value}
                yield value, replace(self, **change)


def cells(bench: Bench) -> list[Cell]:
    """Those on one image come together."""
    return [
        cell
        for cell in itertools.starmap(Cell, itertools.product(TYPES, CHANNELS, SHAPES, FILTERS))
        if bench.full or cell.shape == "square" or (cell.type, cell.channels) in IN_EVERY_SHAPE
        if cell.filter.kind != "linear" or cell.type.startswith("u")
        if bench.wants(str(cell))
    ]


def save_input(folder: Path, type: str, channels: str, shape: str) -> Path:
    sample, extent = TYPES[type][0], (*SHAPES[shape], CHANNELS[channels])
    if channels != "rgba" or np.dtype(sample).kind != "f":
        return save_image(folder, noise(extent, sample))
    # A .npy file cannot mark a channel as alpha, but a TIFF can.
    whole, tiff = save_image(folder, noise(extent, np.uint16)), folder / "in.tif"
    run([IMGCONV, whole, "--blur", 0, "--type", type, "--compression", 0, "--cpu", "-q", "-o", tiff])
    return tiff
