"""OpenCV as a peer: with its own threads, and with a slice for each core."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cv2
from cpu_common import Array, Bench
from cpu_jobs import Filter, Job, Variant

Operation = Callable[[Array, Array], object]

REPLICATE = cv2.BORDER_REPLICATE
SOBEL_ROWS = 16  # few enough for the float gradients to stay in the cache


def start(_: Bench) -> str:
    extensions = [name for name in cv2.getCPUFeaturesLine().split() if not name.endswith("?")]
    return f"OpenCV {cv2.__version__}" + "".join(f" with {name.lstrip('*')}" for name in extensions[-1:])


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
    taps = filter.normalised()
    if filter.kind == "gaussian":
        return {
            "GaussianBlur": partial(gaussian, filter),
            "approximate GaussianBlur": partial(gaussian, filter, hint=cv2.ALGO_HINT_APPROX),
            "sepFilter2D": lambda image, out: cv2.sepFilter2D(
                image, -1, taps, taps, out, borderType=REPLICATE
            ),
        }
    return {"filter2D": lambda image, out: cv2.filter2D(image, -1, taps, out, borderType=REPLICATE)}


def alpha_weighted(plain: Operation, image: Array, out: Array) -> None:
    """OpenCV premultiplies to 8 bits, which is cheaper and coarser than imgconv's 16."""
    plain(cv2.cvtColor(image, cv2.COLOR_RGBA2mRGBA), out)
    cv2.cvtColor(out, cv2.COLOR_mRGBA2RGBA, out)


def on_threads(count: int, work: Callable[[], object]) -> None:
    cv2.setNumThreads(count)
    work()


def variants(job: Job) -> dict[str, Variant]:
    found = {}
    for name, plain in operations(job.filter).items():
        operation = partial(alpha_weighted, plain) if job.channels == 4 else plain
        sliced, whole = job.in_slices(operation), partial(operation, job.image, job.out)
        found[f"{name} in slices"] = Variant(partial(on_threads, 1, sliced.run), sliced.result)
        found[name] = Variant(partial(on_threads, job.threads, whole), lambda: job.out)
    return found
