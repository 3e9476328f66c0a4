"""The grid's axes, and each cell's neighbours along them."""

import functools
import itertools
import math
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from case import MEASURING, Case, Filter, Image, bank, box, dense, gaussian, psf, with_holes
from harness import is_wanted, settings

# A hyphen joins the type of the input to a different one for the result.
TYPES = "u8 u16 f32 f64 u8-f32 u16-f64".split()
# These are timed only in grey, since the types above cover the channels.
GREY_TYPES = "i16 i32 f16 u8-i16 u8-u16 u16-u8 u16-f32 i16-f32 f32-u8".split()
CHANNELS = {"grey": 1, "rgb": 3, "rgba": 4}
FILTERS = [
    *map(box, (1, 2, 10, 100, 1000)),
    *map(gaussian, (0.5, 2, 10, 50, 300, 1365)),
    *(Filter(kind, sigma) for kind in ("unsharp", "spread") for sigma in (2, 50)),
    *(Filter(kind, sigma) for kind in MEASURING for sigma in (2, 10, 50)),
    Filter("sobel"),
    *map(dense, (3, 7, 15, 31, 101)),
    *map(psf, (7, 15, 31, 101, 201)),
    *map(bank, (3, 7)),
]
# Without --full the other images are only square, which keeps the grid to minutes.
IN_EVERY_SHAPE = {("u8", "grey"), ("u8", "rgba"), ("u16", "rgb"), ("f32", "grey")}
IN_BATCHES = {("u8", "rgb"), ("f32", "rgb")}
WIDEST_IN_BATCHES = 100  # This is the side of a window.
# Along each axis, a value leads to a plainer one, which should cost about as much for a sample, or less.
# A pair of types leads to the costlier of the two.
PLAINER = {
    "type": {"u16": "u8", "f32": "u16", "f64": "f32", "u16-f64": "f64", "i32": "f64"}
    | dict.fromkeys(["i16", "u8-i16", "u8-u16", "u16-u8"], "u16")
    | dict.fromkeys(["f16", "u8-f32", "u16-f32", "i16-f32", "f32-u8"], "f32"),
    "channels": {"rgb": "grey", "rgba": "rgb"},
    "shape": dict.fromkeys(["odd", "column", "narrow", "row", "flat", "short", "tiny", "batch"], "square")
    | {"odd-batch": "batch", "planar": "batch", "planes-56": "planar", "planes-32": "planar"},
    "filter": {"gaussian": "box", "sobel": "dense", "psf": "dense"}
    | dict.fromkeys(["unsharp", "spread", *MEASURING], "gaussian"),
}
AXES = [*PLAINER, "size"]


@functools.cache
def shapes() -> dict[str, Image]:
    """All but short and tiny have about as many pixels as the square. A cell sets the type and channels."""
    side, pixels = settings.side, settings.side**2

    def single(width: int, height: int) -> Image:
        return Image("u8", height, width, 1, pattern=with_holes)

    def batch(width: int, height: int, is_planar: bool = False) -> Image:
        return replace(single(width, height), batch=(pixels // (width * height),), is_planar=is_planar)

    return {
        "square": single(side, side),
        "odd": single(side + 1, side),
        "column": single(1, pixels),
        "narrow": single(5, pixels // 5),
        "row": single(pixels, 1),
        "flat": single(pixels // 5, 5),
        "short": single(3500, 13),
        "tiny": single(100, 100),
        "batch": batch(224, 224),
        "odd-batch": batch(225, 224),
        "planar": batch(224, 224, True),
        "planes-56": batch(56, 56, True),
        "planes-32": batch(32, 32, True),
    }


class Cell(NamedTuple):
    """The place of a case in the grid."""

    type: str
    channels: str
    shape: str
    filter: Filter

    def __str__(self) -> str:
        return f"{self.type} {self.channels} {self.shape} {self.filter}"

    def case(self) -> Case:
        input_type, _, result_type = self.type.partition("-")
        image = replace(shapes()[self.shape], type=input_type, channels=CHANNELS[self.channels])
        # Unless it is asked for, the result of signed samples is not of their type.
        return Case(image, self.filter, result_type or (input_type if image.dtype.kind == "i" else ""))

    def makes_sense(self) -> bool:
        if self.filter.kind == "bank":
            return self.channels == "rgb"
        return self.filter.kind != "linear" or self.type in ("u8", "u16", "u8-f32", "u16-f64")

    def is_usual(self) -> bool:
        """Whether the cell is timed without --full."""
        if shapes()[self.shape].batch:
            return (self.type, self.channels) in IN_BATCHES and self.filter.side <= WIDEST_IN_BATCHES
        return self.shape == "square" or (self.type, self.channels) in IN_EVERY_SHAPE


def plainer(cell: Cell, axis: str) -> Iterator[Any]:
    """Yields the values along `axis` that are plainer than the cell's, nearest first."""
    if axis == "size":
        yield from (f for f in reversed(FILTERS) if f.kind == cell.filter.kind and f.size < cell.filter.size)
    elif axis == "filter":
        kin = [f for f in FILTERS if f.kind == PLAINER[axis].get(cell.filter.kind)]
        yield from sorted(kin, key=lambda filter: abs(math.log(filter.side / cell.filter.side)))[:1]
    else:
        value = getattr(cell, axis)
        while value := PLAINER[axis].get(value):
            yield value


def neighbours(cell: Cell, timed: Container[Cell]) -> Iterator[tuple[str, object, Cell]]:
    """Yields each axis along which a plainer cell was timed, with the nearest such value and its cell."""
    for axis in AXES:
        for value in plainer(cell, axis):
            if (other := cell._replace(**{"filter" if axis == "size" else axis: value})) in timed:
                yield axis, value, other
                break


def cells() -> list[Cell]:
    """Returns the wanted cells. Those that share an image follow each other."""
    images = [*itertools.product(TYPES, CHANNELS), *((type, "grey") for type in GREY_TYPES)]
    every = (
        Cell(*image, shape, filter) for image, shape, filter in itertools.product(images, shapes(), FILTERS)
    )
    return [
        cell
        for cell in every
        if cell.makes_sense() and (settings.full or cell.is_usual()) and is_wanted(cell)
    ]
