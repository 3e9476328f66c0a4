"""What the filters mean, written from their definitions and sharing nothing with the C code.

Whole numbers and Fractions give exact answers; floats give the float64 answer.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

BORDERS = "zero", "replicate", "symmetric", "reflect101", "wrap", "valid"


@dataclass(frozen=True)
class Image:
    width: int
    height: int
    channels: int
    maxval: int  # 0 for a matrix
    samples: tuple

    def pixel(self, x, y):
        start = (y * self.width + x) * self.channels
        return self.samples[start : start + self.channels]

    def pixels(self):
        return [self.pixel(x, y) for y in range(self.height) for x in range(self.width)]

    def holding(self, samples):
        return replace(self, samples=tuple(samples))

    def part(self, left, top, width, height):
        samples = (v for y in range(height) for x in range(width) for v in self.pixel(left + x, top + y))
        return Image(width, height, self.channels, self.maxval, tuple(samples))


@dataclass(frozen=True)
class Kernel:
    rows: tuple
    border: str = "zero"
    anchor: tuple = None
    dilation: int = 1
    divisor: Fraction = 1
    bias: Fraction = 0
    absolute: bool = False

    def reach(self):
        """How far the window extends left of and above its output pixel."""
        x, y = self.anchor or (len(self.rows[0]) // 2, len(self.rows) // 2)
        return x * self.dilation, y * self.dilation


def rows_of(text):
    """'1 2;3 1/4' as exact numbers."""
    rows = [[Fraction(word) for word in row.split()] for row in text.split(";")]
    return tuple(tuple(int(v) if v.denominator == 1 else v for v in row) for row in rows)


def turned(rows):
    return tuple(row[::-1] for row in rows[::-1])


def box(radius, border="zero", **modifiers):
    side = 2 * radius + 1
    return Kernel(((1,) * side,) * side, border, **{"divisor": side * side, **modifiers})


def bell(sigma, radius=None):
    radius = math.ceil(3 * sigma) if radius is None else radius
    weights = [math.exp(-((i / sigma) ** 2) / 2) for i in range(-radius, radius + 1)]
    total = math.fsum(weights)
    return tuple(weight / total for weight in weights)


def gaussian(sigma, radius=None, border="replicate", **modifiers):
    weights = bell(sigma, radius)
    return Kernel(tuple(tuple(a * b for b in weights) for a in weights), border, **modifiers)


def source_index(i, size, border):
    """The index that position `i` reads, found by stepping back inside; None for a zero."""
    while not 0 <= i < size:
        if border == "zero":
            return None
        if border == "replicate" or size == 1:
            i = 0 if i < 0 else size - 1
        elif border == "wrap":
            i += size if i < 0 else -size
        elif border == "symmetric":
            i = -1 - i if i < 0 else 2 * size - 1 - i
        else:
            i = -i if i < 0 else 2 * size - 2 - i
    return i


def windows(size, taps, reach, kernel):
    """For each output position on one axis, the (tap, input position) pairs that count."""
    if kernel.border == "valid":
        starts = range(size - (taps - 1) * kernel.dilation)
    else:
        starts = range(-reach, size - reach)
    pairs = (
        [(tap, source_index(start + tap * kernel.dilation, size, kernel.border)) for tap in range(taps)]
        for start in starts
    )
    return [[pair for pair in window if pair[1] is not None] for window in pairs]


def sums(image, kernel):
    left, top = kernel.reach()
    columns = windows(image.width, len(kernel.rows[0]), left, kernel)
    lines = windows(image.height, len(kernel.rows), top, kernel)
    samples, channels, out = image.samples, image.channels, []
    for line in lines:
        for column in columns:
            taps = [(kernel.rows[a][b], (v * image.width + u) * channels) for a, v in line for b, u in column]
            out += [sum(weight * samples[at + c] for weight, at in taps) for c in range(channels)]
    return Image(len(columns), len(lines), channels, image.maxval, tuple(out))


def finished(image, kernel):
    values = (total / Fraction(kernel.divisor) for total in image.samples)
    return image.holding((abs(value) if kernel.absolute else value) + kernel.bias for value in values)


def convolved(image, kernel):
    """Neither rounded nor clamped."""
    return finished(sums(image, kernel), kernel)


def smoothed(image, sigma, radius=None, border="replicate"):
    """A Gaussian in two float64 passes, for when the square is too slow."""
    weights = bell(sigma, radius)
    return sums(sums(image, Kernel((weights,), border)), Kernel(tuple((w,) for w in weights), border))


def rounded(image):
    values = (math.floor(2 * value + 1) // 2 for value in image.samples)
    return image.holding(min(max(value, 0), image.maxval) for value in values)


def under(image, kernel, result):
    """The input pixels that lie under the anchor."""
    left, top = kernel.reach() if kernel.border == "valid" else (0, 0)
    return image.part(left, top, result.width, result.height)


def sobel(image, border="replicate", **modifiers):
    across = Kernel(rows_of("-1 0 1;-2 0 2;-1 0 1"), border, **modifiers)
    gx, gy = sums(image, across), sums(image, replace(across, rows=tuple(zip(*across.rows))))
    return finished(gx.holding(math.hypot(x, y) for x, y in zip(gx.samples, gy.samples)), across)


def unsharp(image, sigma, amount=1, threshold=0, border="replicate"):
    blurred = smoothed(image, sigma, border=border)
    pairs = zip(under(image, gaussian(sigma, border=border), blurred).samples, blurred.samples)
    return blurred.holding(v + amount * (v - b) if abs(v - b) >= threshold else v for v, b in pairs)


def masked(image, kernel, amount, threshold, weighted=False):
    """The unsharp mask of any blur, whose divisor, sign and bias apply to the final value."""
    blur = replace(kernel, divisor=1, bias=0, absolute=False)
    blurred = alpha_weighted(image, blur) if weighted else sums(image, blur)
    pairs = zip(under(image, blur, blurred).samples, blurred.samples)
    sharp = (v + amount * (v - b) if abs(v - b) >= threshold else v for v, b in pairs)
    return finished(blurred.holding(sharp), kernel)


def alpha_kept(image, kernel, result):
    pairs = zip(result.pixels(), under(image, kernel, result).pixels())
    return result.holding(v for new, old in pairs for v in (*new[:-1], old[-1]))


def alpha_weighted(image, kernel):
    """Each colour counts in proportion to its opacity. A pixel that nothing opaque reaches keeps its own."""
    weighted = image.holding(v for *colours, a in image.pixels() for v in (*(c * a for c in colours), a))
    result, out = convolved(weighted, kernel), []
    for (*colours, alpha), own in zip(result.pixels(), under(image, kernel, result).pixels()):
        out += [*(c / alpha for c in colours), alpha] if alpha > 0 else [*own[:-1], alpha]
    return result.holding(out)


def slope(sigma, order, radius=None):
    """A Gaussian or one of its first two derivatives along one axis."""
    if sigma == 0:
        return (1,)
    radius = math.ceil(4 * sigma) if radius is None else radius
    pairs = list(zip(range(-radius, radius + 1), bell(sigma, radius)))
    variance = math.fsum(x * x * g for x, g in pairs)
    return tuple(g * (1, x / sigma**2, (x * x - variance) / sigma**4)[order] for x, g in pairs)


def outer(across, down):
    return tuple(tuple(a * b for b in across) for a in down)


def laplacian_rows(sigma, sigma_y):
    parts = outer(slope(sigma, 2), slope(sigma_y, 0)), outer(slope(sigma, 0), slope(sigma_y, 2))
    return tuple(tuple(a + b for a, b in zip(*rows)) for rows in zip(*parts))


def emptied(image, mark):
    """With None for each sample that is the mark."""
    return image.holding(None if v == mark else v for v in image.samples)


def valid_mean(image, kernel, fill=False):
    """Of the samples that are not None, times the sum of all weights. The border may be "ignore"."""
    inner = replace(kernel, border="zero" if kernel.border == "ignore" else kernel.border)
    total = sum(map(sum, kernel.rows))
    values = sums(image.holding(v or 0 for v in image.samples), inner)
    weights = sums(image.holding(v is not None for v in image.samples), inner).samples
    if kernel.border == "zero":
        inside = sums(image.holding(1 for _ in image.samples), inner).samples
        weights = [w + (total - i if total - i > 1e-12 else 0) for w, i in zip(weights, inside)]
    triples = zip(values.samples, weights, under(image, kernel, values).samples)
    return values.holding(
        v * total / (Fraction(w) * kernel.divisor) if w and (fill or own is not None) else None
        for v, w, own in triples
    )


def unless_hit(image, kernel):
    """None where a weight that is not 0 meets a None, and where the input is one."""
    result = convolved(image.holding(v or 0 for v in image.samples), kernel)
    taps = replace(kernel, rows=tuple(tuple(w != 0 for w in row) for row in kernel.rows))
    hits = sums(image.holding(v is None for v in image.samples), taps)
    triples = zip(result.samples, hits.samples, under(image, kernel, result).samples)
    return result.holding(None if hit or own is None else v for v, hit, own in triples)


def combined(function, *images):
    columns = zip(*(image.samples for image in images))
    return images[0].holding(None if None in column else function(*column) for column in columns)


def in_linear_light(image, function):
    """`function` gets and gives levels of light. The last of 2 or 4 channels is alpha."""

    def curved(picture, curve):
        colours = picture.channels - (picture.channels % 2 == 0)
        return picture.holding(
            curve(v / image.maxval) * image.maxval if i % picture.channels < colours else v
            for i, v in enumerate(picture.samples)
        )

    light = curved(image, lambda v: v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4)
    return curved(
        function(light), lambda v: v * 12.92 if v <= 0.04045 / 12.92 else 1.055 * v ** (1 / 2.4) - 0.055
    )


def banked(image, bank, border="zero"):
    """`bank[k][c]` holds the rows that carry input channel c into output channel k."""
    planes = [
        Image(image.width, image.height, 1, 0, image.samples[c :: image.channels])
        for c in range(image.channels)
    ]
    parts = [[sums(plane, Kernel(rows, border)) for plane, rows in zip(planes, each)] for each in bank]
    outputs = [map(sum, zip(*(part.samples for part in each))) for each in parts]
    samples = tuple(v for pixel in zip(*outputs) for v in pixel)
    return Image(parts[0][0].width, parts[0][0].height, len(bank), image.maxval, samples)
