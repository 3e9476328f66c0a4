"""The buffers and threads in which the CPU's peers run a case."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from case import Array, Case, samples
from harness import settings
from race import Variant, Work

CACHE_LINE = 64


def aligned(shape: Sequence[int], dtype: Any = np.uint8) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -block.ctypes.data % CACHE_LINE
    array: Array = block[skip : skip + size].view(dtype).reshape(shape)
    return array


class Workspace:
    """Peers get the border and the output ready made and aligned, and that is not timed."""

    def __init__(self, case: Case) -> None:
        image, radius, threads = samples(case.image), case.filter.radius, settings.threads
        self.filter = case.filter
        self.height, self.width, self.channels = image.shape
        self.image, self.out = aligned(image.shape, image.dtype), aligned(image.shape, case.result.dtype)
        self.image[:] = image
        # The left border and a row are whole cache lines. Vectors may overrun into one more on the right.
        self.left = math.ceil(radius / CACHE_LINE) * CACHE_LINE
        right = self.left + CACHE_LINE + -self.width % CACHE_LINE
        padded = np.pad(image, [(radius, radius), (self.left, right), (0, 0)], mode="edge")
        self.padded = aligned(padded.shape, image.dtype)
        self.padded[:] = padded
        self.bands = [
            range(self.height * i // threads, self.height * (i + 1) // threads) for i in range(threads)
        ]
        self.pool = ThreadPoolExecutor(threads)

    def at(self, row: int, column: int = 0) -> Array:
        """Returns the padded image from that pixel on."""
        return self.padded[self.filter.radius + row :, self.left + column :]

    def take_result(self) -> Array:
        """Clears the output, so that the next variant cannot pass on the result of this one."""
        result = self.out.copy()
        self.out[:] = 0
        return result

    def in_parallel(self, works: Sequence[Work]) -> Variant:
        return Variant(lambda: list(self.pool.map(lambda work: work(), works)), self.take_result)


# The peers of one case share a workspace.
workspace_for = functools.lru_cache(maxsize=1)(Workspace)
