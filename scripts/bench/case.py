"""A case is what a benchmark times: a filter on an image or a batch, with a type for the result."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from harness import SCRATCH
from numpy.typing import NDArray

Array = NDArray[Any]

# The keys are the command's names for the sample types.
TYPES = {
    f"{family[0]}{bits}": f"{family}{bits}"
    for family, sizes in {"uint": (8, 16), "int": (16, 32, 64), "float": (16, 32, 64)}.items()
    for bits in sizes
}
COLOURS = {1: "Grey", 3: "RGB", 4: "RGBA"}

# These are the command's options for each kind of filter. No peer is raced on the measuring filters.
MEASURING = {
    "derivative": "--gaussian={size} --derivative=1,0 --bias=128",
    "log": "--log={size} --bias=128",
    "dog": "--dog={narrower},{size} --bias=128",
    "highpass": "--highpass={size} --bias=128",
    "ignore": "--gaussian={size} --border=ignore",
    "nodata": "--gaussian={size} --nodata=0",
    "fill": "--gaussian={size} --nodata=0 --fill",
    "linear": "--gaussian={size} --linear",
}
KINDS = {
    "box": "--blur={size} --border=replicate",
    "gaussian": "--gaussian={size} --border=replicate",
    "unsharp": "--unsharp={size} --border=replicate",
    "sobel": "--sobel --border=replicate",
    **dict.fromkeys(["dense", "psf"], "--kernel={kernel} --normalize --border=replicate"),
    "dilated": "--kernel={kernel} --dilation=2 --border=wrap --anchor=0,0",
    "spread": "--gaussian={size} --dilation=7",
    "bank": "--kernel={kernel}",
    **MEASURING,
}


def noise(image: Image) -> Array:
    generator = np.random.default_rng(1)
    if image.dtype.kind == "f":
        return generator.random(image.shape).astype(image.dtype)
    limits = np.iinfo(image.dtype)
    return np.asarray(generator.integers(limits.min, limits.max, image.shape, image.dtype, endpoint=True))


def with_holes(image: Image) -> Array:
    """One sample in 200 is 0. A block of noise is repeated, which is far quicker than drawing all of it."""
    block = noise(Image(image.type, 1, 250_007, 1))
    block[0, np.random.default_rng(2).integers(0, block.size, block.size // 200)] = 0
    return np.resize(block, image.shape)


@dataclass(frozen=True)
class Image:
    """An image, or a batch of them. `pattern` makes the samples; a fourth channel is alpha."""

    type: str
    height: int
    width: int
    channels: int
    batch: tuple[int, ...] = ()  # These axes come before the rows.
    pattern: Callable[[Image], Array] = noise
    is_matrix: bool = False  # The command reads a matrix from a .npy file, as it does all floats.
    is_planar: bool = False  # In memory each channel is a plane of its own. Only the library takes this.

    def __str__(self) -> str:
        return COLOURS[self.channels] + (self.type[1:] if self.dtype.kind == "u" else f" {self.dtype}")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(TYPES[self.type])

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.batch, self.height, self.width, self.channels

    @property
    def size(self) -> str:
        return "".join(f"{count} of " for count in self.batch if count > 1) + f"{self.width}x{self.height}"


@functools.lru_cache(maxsize=2)
def samples(image: Image) -> Array:
    return image.pattern(image)


@dataclass(frozen=True)
class Filter:
    kind: str  # This is a key of KINDS.
    size: float = 3  # This is a box's radius, a sigma or a kernel's side.
    weights: Array = field(default_factory=lambda: np.empty(0), compare=False)
    remark: str = ""

    def __str__(self) -> str:
        size = f"{self.side}x{self.side}" if self.weights.size else f"{self.size:g}"
        return "sobel" if self.kind == "sobel" else f"{self.kind} {size}{self.remark}"

    @property
    def radius(self) -> int:
        if self.kind in ("gaussian", "unsharp", "spread", *MEASURING):
            return math.ceil((4 if self.kind in ("derivative", "log") else 3) * self.size)
        return int(self.size if self.kind == "box" else self.size // 2)

    @property
    def side(self) -> int:
        return 2 * self.radius + 1

    @property
    def is_wide(self) -> bool:
        """Whether a GPU would take seconds to sum the whole window for each sample."""
        return self.side > 63

    def taps(self) -> Array:
        """Returns the normalised weights of a box or a Gaussian along one axis."""
        offsets = np.arange(self.side) - self.radius
        row = np.ones(self.side) if self.kind == "box" else np.exp(-(offsets**2) / (2 * self.size**2))
        return np.asarray(row / row.sum(), np.float32)

    def window(self) -> Array:
        """Returns the normalised weights of the whole window."""
        weights = self.weights if self.weights.size else np.outer(self.taps(), self.taps())
        return np.asarray(weights / weights.sum(), np.float32)

    def save(self, header: str = "") -> Path:
        path = SCRATCH / f"{self} {header}.{'npy' if self.kind == 'bank' else 'mat'}"
        if self.kind == "bank":
            np.save(path, self.weights)
        else:
            np.savetxt(path, self.weights, fmt="%.17g", header=header, comments="")
        return path


@dataclass(frozen=True)
class Case:
    image: Image
    filter: Filter
    result_type: str = ""  # This is a key of TYPES. By default the result has the type of the image.
    modifiers: tuple[str, ...] = ()  # These options follow the filter's own, and so override them.

    def __str__(self) -> str:
        return " ".join([str(self.image), str(self.filter), *self.modifiers])

    @functools.cached_property
    def options(self) -> list[str]:
        """The command's options for this case, each in one word."""
        size, kernel = self.filter.size, self.filter.save() if self.filter.weights.size else None
        templates = KINDS[self.filter.kind].split()
        words = [word.format(size=size, narrower=size / 1.6, kernel=kernel) for word in templates]
        conversion = (
            ["--format=npy", f"--type={self.result_type}", "--no-rescale"] if self.result_type else []
        )
        return [*words, *self.modifiers, *conversion]

    @property
    def result(self) -> Image:
        """The type and shape of the output."""
        channels = len(self.filter.weights) if self.filter.kind == "bank" else self.image.channels
        return replace(self.image, type=self.result_type or self.image.type, channels=channels)


def cases(image: Image, *filters: Filter, modifiers: tuple[str, ...] = ()) -> list[Case]:
    return [Case(image, filter, modifiers=modifiers) for filter in filters]


box, gaussian = functools.partial(Filter, "box"), functools.partial(Filter, "gaussian")


def dense(side: int, bits: int = 8) -> Filter:
    """The weights are whole, about a fifth of them negative and none zero, with no structure to exploit."""
    largest = 2 ** (bits - 1) - 1
    weights = np.random.default_rng(side).integers(-largest // 4, largest, (side, side), endpoint=True)
    weights[weights == 0] = 1
    return Filter("dense", side, weights, "" if bits == 8 else f", {bits}-bit weights")


def bank(side: int, outputs: int = 16) -> Filter:
    """A bank makes each of its outputs from all three colours."""
    return Filter("bank", side, np.random.default_rng(side).integers(-8, 9, (outputs, 3, side, side)))


def psf(side: int) -> Filter:
    """A measured point spread function is a halo with noise on it: neither whole numbers nor separable."""
    y, x = np.mgrid[:side, :side] - side // 2
    halo = (1 + (x * x + y * y) / (side / 8) ** 2) ** -1.5
    return Filter("psf", side, halo + np.random.default_rng(1).normal(0, 1e-3, x.shape))
