"""Each filter as imgconv, OpenCV and SciPy are asked for it, and the ways of giving those every core."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import scipy.fft  # type: ignore[import-untyped]
import scipy.ndimage  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]
from cpu_common import Array, save_kernel

# Filters its first argument into its second, or into a new array that it returns.
Operation = Callable[[Array, Array], object]

SCIPY_FFT_SIDE = 11  # from which FFT convolution is SciPy's faster way


@dataclass(frozen=True)
class Filter:
    name: str
    arguments: list[object]
    radius: int
    opencv: Operation
    scipy: Operation | None = None


def box(radius: int) -> Filter:
    side = 2 * radius + 1
    return Filter(
        f"blur {radius}",
        ["--blur", radius],
        radius,
        lambda image, out: cv2.blur(image, (side, side), out, borderType=cv2.BORDER_CONSTANT),
        lambda image, out: scipy.ndimage.uniform_filter(image, (side, side, 1), out, mode="constant"),
    )


def gaussian(sigma: float) -> Filter:
    radius = math.ceil(3 * sigma)
    size = (2 * radius + 1, 2 * radius + 1)
    return Filter(
        f"sigma {sigma:g}",
        ["--gaussian", sigma],
        radius,
        lambda image, out: cv2.GaussianBlur(image, size, sigma, out, borderType=cv2.BORDER_REPLICATE),
        lambda image, out: scipy.ndimage.gaussian_filter(
            image, (sigma, sigma, 0), output=out, mode="nearest", truncate=3
        ),
    )


def kernel(folder: Path, weights: Array, remark: str = "") -> Filter:
    side = len(weights)
    name = f"{side}x{side}{remark}"
    normalised = (weights / weights.sum()).astype(np.float32)

    def with_scipy(image: Array, _: Array) -> object:
        if side < SCIPY_FFT_SIDE:
            return scipy.ndimage.correlate(image, normalised[:, :, None], np.float32, mode="constant")
        turned = normalised[::-1, ::-1, None]
        return scipy.signal.fftconvolve(image.astype(np.float32), turned, "same", axes=(0, 1))

    return Filter(
        name,
        ["-k", save_kernel(folder / f"{name}.txt", weights), "--normalize"],
        side // 2,
        lambda image, out: cv2.filter2D(image, -1, normalised, out, borderType=cv2.BORDER_CONSTANT),
        with_scipy,
    )


def alpha_weighted(plain: Filter) -> Filter:
    """OpenCV premultiplies to 8 bits, which is cheaper and coarser than imgconv's 16."""

    def with_opencv(image: Array, out: Array) -> object:
        plain.opencv(cv2.cvtColor(image, cv2.COLOR_RGBA2mRGBA), out)
        return cv2.cvtColor(out, cv2.COLOR_mRGBA2RGBA, out)

    arguments = [*plain.arguments, "--alpha", "weighted"]
    return Filter(plain.name, arguments, plain.radius, with_opencv)


class Sliced:
    """An operation on `count` slices at once, each with its margin. Joining the results is not timed."""

    def __init__(self, operation: Operation, image: Array, margin: int, count: int, threads: int) -> None:
        self.operation = operation
        self.own_threads = threads // count
        self.cuts = [len(image) * i // count for i in range(count + 1)]
        self.starts = [max(cut - margin, 0) for cut in self.cuts[:-1]]
        self.inputs = [image[start : end + margin] for start, end in zip(self.starts, self.cuts[1:])]
        self.buffers = [np.empty_like(part) for part in self.inputs]
        self.results = list(self.buffers)
        self.pool = ThreadPoolExecutor(count)

    def run_slice(self, index: int) -> None:
        with scipy.fft.set_workers(self.own_threads):
            result = self.operation(self.inputs[index], self.buffers[index])
        if isinstance(result, np.ndarray):
            self.results[index] = result

    def run(self) -> None:
        list(self.pool.map(self.run_slice, range(len(self.inputs))))

    def prepare(self) -> None:
        cv2.setNumThreads(self.own_threads)

    def joined(self) -> Array:
        spans = zip(self.results, self.starts, self.cuts, self.cuts[1:])
        return np.concatenate([part[first - start : end - start] for part, start, first, end in spans])
