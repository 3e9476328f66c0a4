"""One kernel over an array of any number of axes: in one call of the library, or else in several."""

import math
from typing import Any

from ._job import MOST_COLOURS
from ._ndimage_arrays import Arrays, along, resized, type_name
from ._ndimage_kernels import LONGEST_LINE, LONGEST_SIDE, Border, Kernel, pieces

# The library's limits on an image. That on a row's samples is a GPU's.
LONGEST_AXIS, LONGEST_ROW, MOST_CHANNELS = 2**24, 2**26, 4096


def is_plane(axes: tuple[int, ...], shape: tuple[int, ...], most_channels: int) -> bool:
    """Whether the axes can be the rows and columns of images, whose channels are all the later axes."""
    if len(axes) != 2 or math.prod(shape[axes[0] + 1 : axes[1]]) != 1:
        return False
    channels = math.prod(shape[axes[1] + 1 :])
    return channels <= most_channels and channels * shape[axes[1]] <= LONGEST_ROW


def choose_cut(kernel: Kernel, shape: tuple[int, ...]) -> tuple[int, int] | None:
    """The axis along which to cut a kernel that the library cannot take, and the length of the pieces."""
    if len(kernel.axes) > 1 and not is_plane(kernel.axes, shape, MOST_CHANNELS):
        return kernel.axes[0], 1
    limit = LONGEST_SIDE if len(kernel.axes) > 1 else LONGEST_LINE
    for axis, length in zip(kernel.axes, kernel.shape):
        if length > limit:
            return axis, limit
    return None


def is_one_call(kernel: Kernel, shape: tuple[int, ...], given: str, cval: float) -> bool:
    """Whether `call` alone gives SciPy's sums for samples of the `given` type."""
    if (cval and kernel.border == "zero") or choose_cut(kernel, shape):
        return False
    if "float" in given:
        return not (kernel.skips_zeros or kernel.second_half or kernel.factors or kernel.stages)
    return kernel.is_whole or not kernel.second_half


def call(arrays: Arrays, array: Any, kernel: Kernel, dtype: str, divisor: int = 1, out: Any = None) -> Any:
    """Shows the array to the library as a batch of images. `out` is contiguous, and of the type `dtype`."""
    shape, first, last = array.shape, kernel.axes[0], kernel.axes[-1]
    outer, inner = math.prod(shape[:first]), math.prod(shape[last + 1 :])
    is_down = first == last and inner > MOST_COLOURS
    # `free` is the axis of the batch that the kernel does not run along, and that may be too long.
    if first != last:
        batch, free = (outer, shape[first], shape[last], inner), 0
    elif is_down:
        batch, free = (outer, shape[first], inner, 1), 2
    else:
        batch, free = (1, outer, shape[first], inner), 1
    out = arrays.empty(array, shape, dtype) if out is None else out
    source, target = array.reshape(batch), out.reshape(batch)
    if kernel.runs_down and not is_down:
        source, target, is_down, free = source.swapaxes(1, 2), target.swapaxes(1, 2), True, 2
    job = kernel.filter(is_down, divisor)
    if source.shape[free] <= LONGEST_AXIS:
        job(source, out=target, layout="nhwc", dtype=out.dtype)
        return out
    for start in range(0, source.shape[free], LONGEST_AXIS):
        part = along(free, slice(start, start + LONGEST_AXIS))
        job(source[part], out=target[part], layout="nhwc", dtype=out.dtype)
    return out


def sums(arrays: Arrays, array: Any, kernel: Kernel, dtype: str, cval: float = 0) -> Any:
    """Returns a new array of the weighted sums. A `dtype` that is an integer must hold them all."""
    given = type_name(array.dtype)
    if is_one_call(kernel, array.shape, given, cval):
        return call(arrays, array, kernel, dtype)
    if cval and kernel.border == "zero":
        return sums_of_padded(arrays, array, kernel, cval)
    # The sum of all samples is quicker to test than each of them.
    if kernel.skips_zeros and "float" in given and not math.isfinite(array.sum()):
        return sums_with_non_finite(arrays, array, kernel)
    return sums_without_skipping(arrays, array, kernel, dtype)


def sums_without_skipping(arrays: Arrays, array: Any, kernel: Kernel, dtype: str) -> Any:
    # The library would split this kernel into lines of fractions, and so round the sums of whole floats.
    if kernel.factors:
        for line in kernel.factors:
            array = sums(arrays, array, line, dtype)
        return array
    # Both halves are summed in one order, so they cancel exactly where the samples are the same.
    if (half := kernel.second_half) and dtype == "float64":
        if not kernel.is_centred:
            return sums_of_padded(arrays, array, kernel, 0)
        flip, is_float = arrays.module.flip, "float" in type_name(array.dtype)
        source = (
            array if is_float else arrays.convert(array, dtype)
        )  # PyTorch cannot flip every integer type.
        mirrored = arrays.convert(flip(source, half.axes), dtype)
        total = sums(arrays, source, half, dtype)
        total -= flip(sums(arrays, mirrored, half, dtype), half.axes)
        return total
    if kernel.stages:
        axis, count = kernel.axes[0], array.shape[kernel.axes[0]]
        array = pad(arrays, array, axis, kernel, dtype, 0)
        for stage in kernel.stages:
            array = call(arrays, array, stage, dtype)
        return array[along(axis, slice(count))]
    if cut := choose_cut(kernel, array.shape):
        return sums_of_pieces(arrays, array, kernel, dtype, *cut)
    return call(arrays, array, kernel, dtype)


def sums_of_pieces(arrays: Arrays, array: Any, kernel: Kernel, dtype: str, axis: int, length: int) -> Any:
    """Serves dense kernels of three axes or more, whose pieces are planes, and kernels that are too long."""
    padded = pad(arrays, array, axis, kernel, dtype, 0)
    count, total = array.shape[axis], None
    for start, piece in pieces(kernel, axis, length):
        window = padded[along(axis, slice(start, start + count + piece.reach(axis)[1]))]
        part = sums(arrays, window, piece, dtype)[along(axis, slice(count))]
        if total is None:
            total = part
        else:
            total += part
    return total


def sums_of_padded(arrays: Arrays, array: Any, kernel: Kernel, cval: float) -> Any:
    inside = [slice(None)] * array.ndim
    for axis, length in zip(kernel.axes, kernel.shape):
        inside[axis] = slice(length // 2, length // 2 + array.shape[axis])
        array = pad(arrays, array, axis, kernel, "float64", cval)
    return sums(arrays, array, kernel.centred, "float64")[tuple(inside)]


def sums_with_non_finite(arrays: Arrays, array: Any, kernel: Kernel) -> Any:
    """The library multiplies a NaN or an infinity by a weight of 0 too, so these samples are counted apart.

    A sum that meets some is infinite if all their products have one sign, and else NaN.
    """
    module, (signs, sizes) = arrays.module, kernel.signs
    is_wild, finite = ~module.isfinite(array), arrays.convert(array, "float64")
    finite[is_wild] = 0
    total = sums_without_skipping(arrays, finite, kernel, "float64")
    infinities = arrays.convert(array == math.inf, "int16") - arrays.convert(array == -math.inf, "int16")
    count, balance = sums(arrays, is_wild, sizes, "int32"), sums(arrays, infinities, signs, "int32")
    is_met = count > 0
    total[is_met] = math.nan
    total[is_met & (balance == count)] = math.inf
    total[is_met & (balance == -count)] = -math.inf
    return total


def pad(arrays: Arrays, array: Any, axis: int, kernel: Kernel, dtype: str, cval: float) -> Any:
    """Returns a copy with as much of the kernel's border along one axis as the kernel reaches."""
    (before, after), count = kernel.reach(axis), array.shape[axis]
    padded = arrays.empty(array, resized(array.shape, axis, before + count + after), dtype)
    padded[along(axis, slice(before, before + count))] = array
    for places in filter(None, (range(-before, 0), range(count, count + after))):
        margin = along(axis, slice(before + places.start, before + places.stop))
        if kernel.border == "zero":
            padded[margin] = cval
        else:
            sources = [before + place_inside(place, count, kernel.border) for place in places]
            padded[margin] = padded[along(axis, sources)]
    return padded


def place_inside(place: int, count: int, border: Border) -> int:
    """The place of the sample that a border repeats."""
    if border == "replicate" or count == 1:
        return min(max(place, 0), count - 1)
    if border == "wrap":
        return place % count
    if border == "symmetric":
        return min(place % (2 * count), (-1 - place) % (2 * count))
    return min(place % (2 * count - 2), -place % (2 * count - 2))
