"""OpenCV as a peer: with its own threads, and with a band for each core."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from case import Array, Case, Filter
from harness import settings
from race import Variant, Work
from workspace import Workspace, aligned, workspace_for

Operation = Callable[[Array, Array], object]

REPLICATE = cv2.BORDER_REPLICATE
SOBEL_ROWS = 16  # The float gradients of this many rows stay in the cache.
EXTENSIONS = [name.lstrip("*") for name in cv2.getCPUFeaturesLine().split() if not name.endswith("?")]
VERSION = " with ".join([cv2.__version__, *EXTENSIONS[-1:]])


def gaussian(filter: Filter, image: Array, out: Array, hint: int = cv2.ALGO_HINT_ACCURATE) -> None:
    cv2.GaussianBlur(image, (filter.side, filter.side), filter.size, out, borderType=REPLICATE, hint=hint)


def sharpen(image: Array, blurred: Array) -> None:
    cv2.addWeighted(image, 2, blurred, -1, 0, blurred)


def unsharp(filter: Filter, image: Array, out: Array) -> None:
    gaussian(filter, image, out)
    sharpen(image, out)


def sobel(image: Array, out: Array) -> None:
    for row in range(0, len(image), SOBEL_ROWS):
        above = min(row, 1)
        rows = image[row - above : row + SOBEL_ROWS + 1]
        across = cv2.Sobel(rows, cv2.CV_32F, 1, 0, borderType=REPLICATE)
        down = cv2.Sobel(rows, cv2.CV_32F, 0, 1, borderType=REPLICATE)
        cv2.convertScaleAbs(
            cv2.magnitude(across, down)[above : above + SOBEL_ROWS], out[row : row + SOBEL_ROWS]
        )


def operations(filter: Filter) -> dict[str, Operation]:
    if filter.kind == "box":
        return {"blur": lambda image, out: cv2.blur(image, (filter.side,) * 2, out, borderType=REPLICATE)}
    if filter.kind == "sobel":
        return {"Sobel": sobel}
    if filter.kind == "unsharp":
        return {"GaussianBlur": partial(unsharp, filter)}
    if filter.kind == "gaussian":
        taps = filter.taps()
        return {
            "GaussianBlur": partial(gaussian, filter),
            "approximate GaussianBlur": partial(gaussian, filter, hint=cv2.ALGO_HINT_APPROX),
            "sepFilter2D": lambda rows, out: cv2.sepFilter2D(rows, -1, taps, taps, out, borderType=REPLICATE),
        }
    window = filter.window()
    return {"filter2D": lambda image, out: cv2.filter2D(image, -1, window, out, borderType=REPLICATE)}


def alpha_weighted(plain: Operation, image: Array, out: Array) -> None:
    """OpenCV premultiplies to 8 bits, which is cheaper and coarser than imgconv's 16."""
    plain(cv2.cvtColor(image, cv2.COLOR_RGBA2mRGBA), out)
    cv2.cvtColor(out, cv2.COLOR_mRGBA2RGBA, out)


def on_threads(count: int, work: Work) -> None:
    cv2.setNumThreads(count)
    work()


def in_bands(job: Workspace, operation: Operation) -> Variant:
    """OpenCV knows only whole images, so each core filters a band together with its margin."""
    margin = job.filter.radius
    tops = [max(band.start - margin, 0) for band in job.bands]
    inputs = [job.image[top : band.stop + margin] for top, band in zip(tops, job.bands)]
    outputs = [aligned(part.shape, part.dtype) for part in inputs]
    wanted = [out[band.start - top : band.stop - top] for out, top, band in zip(outputs, tops, job.bands)]
    work = partial(on_threads, 1, lambda: list(job.pool.map(operation, inputs, outputs)))
    return Variant(work, lambda: np.concatenate(wanted))


def variants(case: Case) -> dict[str, Variant]:
    job, found = workspace_for(case), dict[str, Variant]()
    for name, plain in operations(job.filter).items():
        operation = partial(alpha_weighted, plain) if job.channels == 4 else plain
        whole = partial(on_threads, settings.threads, partial(operation, job.image, job.out))
        found |= {f"{name} in bands": in_bands(job, operation), name: Variant(whole, job.take_result)}
    return found
