"""What the filters mean in three axes, written from their definitions and sharing nothing with the C code.

Shapes, weights and anchors are in the order (depth, height, width).
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

from oracle import source_index


@dataclass(frozen=True)
class Volume:
    """Of one channel. A kernel is one, too."""

    shape: tuple
    values: tuple

    def holding(self, values):
        return Volume(self.shape, tuple(values))

    def items(self):
        return zip(itertools.product(*map(range, self.shape)), self.values)

    def middle(self, shape):
        """The part of that shape around the centre."""
        skips = [(mine - theirs) // 2 for mine, theirs in zip(self.shape, shape)]
        values = (v for at, v in self.items() if all(0 <= i - s < n for i, s, n in zip(at, skips, shape)))
        return Volume(shape, tuple(values))


def sums(volume, kernel, border, anchor=None, dilation=1):
    anchor = anchor or [side // 2 for side in kernel.shape]
    places = [
        [
            [source_index(start + tap * dilation, size, border) for tap in range(taps)]
            for start in (
                range(size - (taps - 1) * dilation)
                if border == "valid"
                else range(-reach * dilation, size - reach * dilation)
            )
        ]
        for size, taps, reach in zip(volume.shape, kernel.shape, anchor)
    ]
    samples = dict(volume.items())
    totals = (
        sum(weight * samples.get(at, 0) for weight, at in zip(kernel.values, itertools.product(*window)))
        for window in itertools.product(*places)
    )
    return Volume(tuple(map(len, places)), tuple(totals))


def separable_sums(volume, lines, border):
    """`lines` holds the weights along each axis."""
    for axis, line in enumerate(lines):
        shape = tuple(len(line) if i == axis else 1 for i in range(3))
        volume = sums(volume, Volume(shape, tuple(line)), border)
    return volume


def box_mean(volume, radii, border):
    lines = [(1,) * (2 * radius + 1) for radius in radii]
    totals = separable_sums(volume, lines, border)
    return totals.holding(total / Fraction(math.prod(map(len, lines))) for total in totals.values)


def combined(function, *volumes):
    """Of the middles that all the volumes have."""
    shape = tuple(map(min, zip(*(volume.shape for volume in volumes))))
    return Volume(shape, tuple(map(function, *(volume.middle(shape).values for volume in volumes))))


def valid_mean(volume, lines, border):
    """Of the samples that are not None, for weights that sum to 1. The border is not "zero"."""
    border = "zero" if border == "ignore" else border
    totals = separable_sums(volume.holding(v or 0 for v in volume.values), lines, border)
    weights = separable_sums(volume.holding(v is not None for v in volume.values), lines, border)
    return combined(
        lambda own, total, weight: None if own is None else total / weight, volume, totals, weights
    )
