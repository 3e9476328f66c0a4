"""The kernels of `imgconv.ndimage`: their weights, how they split and join, and the `Filter` of each."""

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._filter import Filter
from ._settings import Modifiers

Border = Literal["zero", "replicate", "symmetric", "reflect101", "wrap"]

# The library's limits on a kernel.
LONGEST_SIDE, LONGEST_LINE = 1023, 8193
KEPT_KERNELS = 32
SHORTEST_STAGED_BOX = 34


class Kernel:
    """Weights along some axes of an array, in rising order. `anchors` are the taps that lie over the output.

    A kernel never changes, and is compared by identity: the functions that make kernels keep them.

    gaussians: a sigma and an order for each axis, if the library's Gaussian has these very weights.
    divisor: the number of taps of a mean, whose weights are ones.
    is_blur: whether the library's box stands in for the ones. Its time does not grow with its size, but it
        rounds the weights for float samples.
    skips_zeros: whether a weight of 0 hides a NaN or an infinity.
    dilation: the spacing of the taps, which only `stages` uses.
    runs_down: whether a line runs down the library's images even if they must be transposed for that.
    """

    def __init__(
        self,
        axes: tuple[int, ...],
        weights: NDArray[np.float64],
        anchors: tuple[int, ...],
        border: Border,
        *,
        gaussians: tuple[tuple[float, int], ...] = (),
        divisor: int = 1,
        is_blur: bool = False,
        skips_zeros: bool = False,
        dilation: int = 1,
        runs_down: bool = False,
    ) -> None:
        kept = [i for i, length in enumerate(weights.shape) if length > 1] or [0]
        self.axes, self.anchors = tuple([axes[i] for i in kept]), tuple([anchors[i] for i in kept])
        self.shape: tuple[int, ...] = tuple([weights.shape[i] for i in kept])
        self.weights, self.border = weights.reshape(self.shape), border
        self.gaussians, self.divisor, self.is_blur = gaussians, divisor, is_blur
        self.dilation, self.runs_down = dilation, runs_down
        self.skips_zeros = skips_zeros and not weights.all()
        self.is_centred = self.anchors == tuple([length // 2 for length in self.shape])
        self._filters: dict[tuple[bool, int], Filter] = {}

    @functools.cached_property
    def is_whole(self) -> bool:
        return not self.gaussians and bool((self.weights == np.floor(self.weights)).all())

    @functools.cached_property
    def magnitude(self) -> float:
        return float(np.abs(self.weights).sum())

    def reach(self, axis: int) -> tuple[int, int]:
        """How many samples before and after an output the kernel looks."""
        if axis not in self.axes:
            return 0, 0
        i = self.axes.index(axis)
        return self.anchors[i], self.shape[i] - 1 - self.anchors[i]

    def filter(self, is_down: bool, divisor: int) -> Filter:
        """For a kernel of one axis, which runs down or across, or of two."""
        key = is_down, divisor
        if key not in self._filters:
            self._filters[key] = self._new_filter(is_down, divisor)
        return self._filters[key]

    def _new_filter(self, is_down: bool, divisor: int) -> Filter:
        def down_and_across(values: tuple[Any, ...], missing: Any) -> tuple[Any, ...]:
            return values if len(values) == 2 else (*values, missing) if is_down else (missing, *values)

        (height, width), (top, left) = down_and_across(self.shape, 1), down_and_across(self.anchors, 0)
        modifiers = Modifiers(border=self.border, divisor=divisor if divisor != 1 or self.is_blur else None)
        if self.gaussians:
            (sigma_y, order_y), (sigma, order) = down_and_across(self.gaussians, (0, 0))
            modifiers.update(
                {"sigma_y": sigma_y, "derivative": (order, order_y) if order + order_y else None}
            )
            return Filter().gaussian(sigma, max(self.shape) // 2, **modifiers)
        modifiers["anchor"] = None if self.is_centred else (left, top)
        if self.is_blur:
            modifiers["radius_y"] = height // 2
            return Filter().blur(width // 2, **modifiers)
        modifiers["dilation"] = self.dilation
        return Filter().correlate(self.weights.reshape(height, width), **modifiers)

    @functools.cached_property
    def centred(self) -> "Kernel":
        """The kernel for an array that has been padded already."""
        return Kernel(
            self.axes,
            self.weights,
            tuple([length // 2 for length in self.shape]),
            "zero",
            gaussians=self.gaussians,
            is_blur=self.is_blur,
            skips_zeros=self.skips_zeros,
            runs_down=self.runs_down,
        )

    @functools.cached_property
    def as_blur(self) -> "Kernel":
        return Kernel(self.axes, self.weights, self.anchors, self.border, divisor=self.divisor, is_blur=True)

    @functools.cached_property
    def downwards(self) -> "Kernel":
        return Kernel(
            self.axes, self.weights, self.anchors, self.border, gaussians=self.gaussians, runs_down=True
        )

    @functools.cached_property
    def stages(self) -> tuple["Kernel", ...]:
        """A long line of ones of even length, which is no box of the library's, as two short ones.

        The first sums a group of neighbours, and the second sums the groups. They need a padded array.
        """
        length = self.shape[0]
        if len(self.axes) > 1 or length % 2 or not SHORTEST_STAGED_BOX <= length <= LONGEST_LINE:
            return ()
        if self.dilation > 1 or (self.weights != 1).any():
            return ()
        group = max(size for size in range(2, math.isqrt(length) + 1) if length % size == 0)
        return (
            Kernel(self.axes, np.ones(group), (0,), "zero"),
            Kernel(self.axes, np.ones(length // group), (0,), "zero", dilation=group),
        )

    @functools.cached_property
    def second_half(self) -> "Kernel | None":
        """The taps from the middle on, if this is an antisymmetric line whose plain sum might not cancel.

        The library's first derivative cancels by itself, and so do two taps that are powers of two.
        """
        weights, middle = self.weights, self.shape[0] // 2
        if len(self.axes) > 1 or self.gaussians or len(weights) % 2 == 0 or not weights.any():
            return None
        if (weights != -weights[::-1]).any() or (middle == 1 and abs(math.frexp(weights[0])[0]) == 0.5):
            return None
        return Kernel(self.axes, weights[middle:], (0,), self.border)

    @functools.cached_property
    def factors(self) -> tuple["Kernel", ...]:
        """A line for each axis, if the kernel is a product of whole lines and a power of two."""
        scale = 2**20
        if len(self.axes) == 1 or self.gaussians or self.is_blur or not 0 < self.magnitude < 2**30:
            return ()
        whole: Any = (self.weights * scale).astype(np.int64)
        if (whole != self.weights * scale).any():
            return ()
        pivot = tuple(map(int, np.unravel_index(np.abs(whole).argmax(), self.shape)))
        lines = [whole[(*pivot[:i], slice(None), *pivot[i + 1 :])] for i in range(len(self.axes))]
        reals = [line / np.gcd.reduce(line) for line in lines]
        reals[-1] *= self.weights[pivot] / math.prod(line[i] for line, i in zip(reals, pivot))
        if (functools.reduce(np.multiply.outer, reals) != self.weights).any():
            return ()
        return tuple(
            Kernel((axis,), line, (anchor,), self.border)
            for axis, line, anchor in zip(self.axes, reals, self.anchors)
        )

    @functools.cached_property
    def signs(self) -> tuple["Kernel", "Kernel"]:
        """The signs of the weights, and their sizes."""
        signs = np.sign(self.weights)
        return Kernel(self.axes, signs, self.anchors, self.border), Kernel(
            self.axes, np.abs(signs), self.anchors, self.border
        )


# The kernels of a term run one after another. A filter adds up its terms.
Term = tuple[Kernel, ...]

COPY = Kernel((0,), np.ones(1), (0,), "replicate")


@functools.lru_cache(KEPT_KERNELS)
def given_kernel(
    doubles: bytes,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    anchors: tuple[int, ...],
    border: Border,
    skips_zeros: bool,
) -> Kernel:
    weights = np.frombuffer(doubles).reshape(shape)
    if not np.isfinite(weights).all():
        raise ValueError("the weights must be finite")
    if skips_zeros:  # SciPy counts these as 0 too.
        weights = np.where(np.abs(weights) > np.finfo(float).eps, weights, 0)
    return Kernel(axes, weights, anchors, border, skips_zeros=skips_zeros)


@functools.lru_cache(KEPT_KERNELS)
def three_taps(weights: tuple[int, int, int], axis: int, border: Border) -> Kernel:
    return Kernel((axis,), np.array(weights, float), (1,), border)


@functools.lru_cache(KEPT_KERNELS)
def mean(size: int, axis: int, anchor: int, border: Border) -> Kernel:
    return Kernel((axis,), np.ones(size), (anchor,), border, divisor=size)


@functools.lru_cache(KEPT_KERNELS)
def gaussian(sigma: float, order: int, radius: int, axis: int, border: Border) -> Kernel:
    """The sampled bell, scaled to a sum of 1, times the Hermite polynomial that gives its derivative."""
    offsets, variance = np.arange(-radius, radius + 1.0), sigma * sigma
    bell = np.exp(offsets * offsets * (-0.5 / variance))
    previous, polynomial = np.zeros_like(bell), np.ones_like(bell)
    for degree in range(order):
        previous, polynomial = polynomial, (offsets * polynomial - degree * previous) / variance
    # The library's second derivative has other weights, and it warns of a radius of sigma or less.
    is_built_in = order < 2 and 0 < sigma < radius <= LONGEST_LINE // 2
    gaussians = ((sigma, order),) if is_built_in else ()
    return Kernel((axis,), polynomial * (bell / bell.sum()), (radius,), border, gaussians=gaussians)


@functools.lru_cache(KEPT_KERNELS)
def joined(down: Kernel, across: Kernel) -> Kernel:
    """Two lines along neighbouring axes as one kernel."""
    return Kernel(
        down.axes + across.axes,
        np.outer(down.weights, across.weights),
        down.anchors + across.anchors,
        down.border,
        gaussians=down.gaussians + across.gaussians,
        divisor=down.divisor * across.divisor,
        is_blur=down.is_blur and across.is_blur,
    )


@functools.lru_cache(KEPT_KERNELS)
def pieces(kernel: Kernel, axis: int, length: int) -> tuple[tuple[int, Kernel], ...]:
    """The kernel cut along an axis. Each piece comes with its first tap there, which is its anchor."""
    i = kernel.axes.index(axis)
    anchors, starts = (*kernel.anchors[:i], 0, *kernel.anchors[i + 1 :]), range(0, kernel.shape[i], length)
    return tuple(
        (start, Kernel(kernel.axes, weights, anchors, kernel.border))
        for start, weights in zip(starts, np.split(kernel.weights, starts[1:], i))
    )
