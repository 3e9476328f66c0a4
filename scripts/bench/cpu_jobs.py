"""The filters that are timed, and the buffers and threads in which a peer runs one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from cpu_common import Array, dense_kernel, measured_psf, save_kernel

CACHE_LINE = 64

# The options of further kinds of filter, which are built on a Gaussian. No peer is raced on these.
MEASURING = {
    "derivative": "--gaussian {sigma} --derivative 1,0 --bias 128",
    "log": "--log {sigma} --bias 128",
    "dog": "--dog {narrower},{sigma} --bias 128",
    "highpass": "--highpass {sigma} --bias 128",
    "ignore": "--gaussian {sigma} --border ignore",
    "nodata": "--gaussian {sigma} --nodata 0",
    "linear": "--gaussian {sigma} --linear",
}


@dataclass(frozen=True)
class Filter:
    kind: str  # box, gaussian, unsharp, sobel, dense, psf or one of MEASURING
    size: float = 3  # a box's radius, a sigma or a kernel's side
    weights: Array | None = field(default=None, compare=False)
    remark: str = ""

    def __str__(self) -> str:
        size = f"{self.side}x{self.side}" if self.kind in ("dense", "psf") else f"{self.size:g}"
        return "sobel" if self.kind == "sobel" else f"{self.kind} {size}{self.remark}"

    @property
    def radius(self) -> int:
        if self.kind in ("gaussian", "unsharp", *MEASURING):
            return math.ceil((4 if self.kind in ("derivative", "log") else 3) * self.size)
        return int(self.size if self.kind == "box" else self.size // 2)

    @property
    def side(self) -> int:
        return 2 * self.radius + 1

    def normalised(self) -> Array:
        """A kernel's weights, or those of a Gaussian along one axis."""
        weights = self.weights
        if weights is None:
            weights = np.exp(-((np.arange(self.side) - self.radius) ** 2) / (2 * self.size**2))
        scaled: Array = weights / weights.sum()
        return scaled.astype(np.float32)

    def arguments(self, folder: Path) -> list[object]:
        if self.kind in MEASURING:
            return [*MEASURING[self.kind].format(sigma=self.size, narrower=self.size / 1.6).split()]
        words: list[object] = ["--blur" if self.kind == "box" else f"--{self.kind}", self.size]
        if self.kind == "sobel":
            words = ["--sobel"]
        elif self.weights is not None:
            words = ["--kernel", save_kernel(folder / f"{self}.txt", self.weights), "--normalize"]
        return [*words, "--border", "replicate"]


def dense(side: int) -> Filter:
    return Filter("dense", side, dense_kernel(side))


def psf(side: int) -> Filter:
    return Filter("psf", side, measured_psf(side))


@dataclass(frozen=True)
class Variant:
    """One way in which a peer can do a job. Only `run` is timed; `result` then gives what it made."""

    run: Callable[[], object]
    result: Callable[[], Array]


def aligned(shape: Sequence[int], sample: Any = np.uint8) -> Array:
    size = math.prod(shape) * np.dtype(sample).itemsize
    block = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -block.ctypes.data % CACHE_LINE
    array: Array = block[skip : skip + size].view(sample).reshape(shape)
    return array


class Job:
    """A filter on an image. Peers get the border and the output ready made, and aligned, for nothing."""

    def __init__(self, filter: Filter, image: Array, threads: int) -> None:
        self.filter, self.threads = filter, threads
        self.height, self.width, self.channels = image.shape
        self.image, self.out = aligned(image.shape, image.dtype), aligned(image.shape, image.dtype)
        self.image[:] = image
        # Whole cache lines on the left and in a row, and one to spare on the right for vectors to overrun.
        self.left = math.ceil(filter.radius / CACHE_LINE) * CACHE_LINE
        right = self.left + CACHE_LINE + -self.width % CACHE_LINE
        padded = np.pad(image, [(filter.radius, filter.radius), (self.left, right), (0, 0)], mode="edge")
        self.padded = aligned(padded.shape, image.dtype)
        self.padded[:] = padded
        self.bands = [
            range(self.height * i // threads, self.height * (i + 1) // threads) for i in range(threads)
        ]
        self.pool = ThreadPoolExecutor(threads)

    def at(self, row: int, column: int = 0) -> Array:
        """The padded image from that pixel on."""
        return self.padded[self.filter.radius + row :, self.left + column :]

    def at_once(self, works: Sequence[Callable[[], object]]) -> None:
        list(self.pool.map(lambda work: work(), works))

    def in_slices(self, operation: Callable[[Array, Array], object]) -> Variant:
        """For a peer that knows only whole images: each core filters a band with its margin."""
        margin = self.filter.radius
        tops = [max(band.start - margin, 0) for band in self.bands]
        inputs = [self.image[top : band.stop + margin] for top, band in zip(tops, self.bands)]
        outputs = [aligned(part.shape, part.dtype) for part in inputs]
        wanted = [
            out[band.start - top : band.stop - top] for out, top, band in zip(outputs, tops, self.bands)
        ]
        return Variant(
            lambda: list(self.pool.map(operation, inputs, outputs)), lambda: np.concatenate(wanted)
        )
