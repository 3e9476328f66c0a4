"""The grid's axes, and each cell's neighbours along them."""

import itertools
import math
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from case import MEASURING, Case, Filter, Image, box, dense, gaussian, psf
from harness import is_wanted, settings

# A hyphen joins the type of the input to a different one for the result.
TYPES = ["u8", "u16", "f32", "f64", "u8-f32", "u16-f64"]
CHANNELS = {"grey": 1, "rgb": 3, "rgba": 4}
# A shape is a height and a width. All but the last have a megapixel.
SHAPES = {
    "square": (1000, 1000),
    "column": (1_000_000, 1),
    "narrow": (200_000, 5),
    "row": (1, 1_000_000),
    "flat": (5, 200_000),
    "tiny": (100, 100),
}
FILTERS = [
    *map(box, (1, 2, 10, 100, 1000)),
    *map(gaussian, (0.5, 2, 10, 50, 300, 1365)),
    *(Filter("unsharp", sigma) for sigma in (2, 50)),
    *(Filter(kind, sigma) for kind in MEASURING for sigma in (2, 10)),
    Filter("sobel"),
    *map(dense, (3, 7, 15, 31, 101)),
    *map(psf, (7, 15, 31, 101, 201)),
]
# Without --full the other images are only square, which keeps the grid to minutes.
IN_EVERY_SHAPE = {("u8", "grey"), ("u8", "rgba"), ("u16", "rgb"), ("f32", "grey")}
# Along each axis, a value leads to a plainer one, which should cost about as much for a sample, or less.
PLAINER = {
    "type": {"u16": "u8", "f32": "u16", "f64": "f32", "u8-f32": "f32", "u16-f64": "f64"},
    "channels": {"rgb": "grey", "rgba": "rgb"},
    "shape": {shape: "square" for shape in SHAPES if shape != "square"},
    "filter": {"gaussian": "box", "unsharp": "gaussian", "sobel": "dense", "psf": "dense"}
    | dict.fromkeys(MEASURING, "gaussian"),
}
AXES = [*PLAINER, "size"]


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
        return Case(Image(input_type, *SHAPES[self.shape], CHANNELS[self.channels]), self.filter, result_type)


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
    return [
        cell
        for cell in itertools.starmap(Cell, itertools.product(TYPES, CHANNELS, SHAPES, FILTERS))
        if settings.full or cell.shape == "square" or (cell.type, cell.channels) in IN_EVERY_SHAPE
        if cell.filter.kind != "linear" or cell.type.startswith("u")
        if is_wanted(cell)
    ]
