"""The linear filters of scipy.ndimage, with its signatures, defaults and weights.

    from imgconv import ndimage

    soft = ndimage.gaussian_filter(volume, 2)

They take arrays of NumPy, CuPy and PyTorch with any number of axes, and return the same kind on the same
device. Integer results are rounded once and clamped, where SciPy truncates after each axis and wraps round.

The arguments that most of them share:

output: the array to write, which may be the input, or the type of a new one. By default the input's type.
mode: what lies outside the array: "reflect", "constant", "nearest", "mirror" or "wrap". A filter that runs
    axis by axis takes one for each axis too.
cval: the value outside the array if the mode is "constant".
origin: how many taps after the kernel's middle the one over the output lies.
axes: the axes to filter, by default all. An argument with a value for each axis then follows their order.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _ndimage_arguments as _arguments
from . import _ndimage_kernels as _kernels
from ._ndimage_arrays import arrays_of, type_name
from ._ndimage_kernels import Kernel, Term
from ._ndimage_run import fill, fill_by_complex_weights, fill_complex

__all__ = [
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_gradient_magnitude",
    "gaussian_laplace",
    "laplace",
    "prewitt",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
]

_Axes = int | Iterable[int] | None
_Integers = int | Sequence[int]
_Sigmas = float | Sequence[float]
_Radii = int | Sequence[int | None] | None
_Modes = str | Sequence[str]

_SMALLEST_SIGMA = 1e-15


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> Any:
    """Weighted sums, with the kernel laid over the array as it stands. Complex weights are conjugated."""
    array = _arguments.as_input(input)
    weights = _arguments.as_weights(weights, array, cval)
    real, imaginary = _dense(array, weights, mode, origin, axes, is_flipped=False)
    return _run(array, (real,), output, cval, imaginary=imaginary)


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> Any:
    """Weighted sums, with the kernel flipped along every axis."""
    array = _arguments.as_input(input)
    weights = _arguments.as_weights(weights, array, cval)
    real, imaginary = _dense(array, weights, mode, origin, axes, is_flipped=True)
    return _run(array, (real,), output, cval, imaginary=imaginary)


def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Weighted sums along one axis. Complex weights are conjugated."""
    array = _arguments.as_input(input)
    weights = _arguments.as_weights(weights, array, cval)
    real, imaginary = _line(array, weights, axis, mode, origin, is_flipped=False)
    return _run(array, (real,), output, cval, imaginary=imaginary)


def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Weighted sums along one axis, with the kernel flipped."""
    array = _arguments.as_input(input)
    weights = _arguments.as_weights(weights, array, cval)
    real, imaginary = _line(array, weights, axis, mode, origin, is_flipped=True)
    return _run(array, (real,), output, cval, imaginary=imaginary)


def gaussian_filter(
    input: Any,
    sigma: _Sigmas,
    order: _Integers = 0,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: _Radii = None,
    axes: _Axes = None,
) -> Any:
    """A Gaussian blur, or its derivative of `order`. It is cut at `radius`, or else at `truncate` sigmas.

    An axis whose sigma is 0 is left as it is.
    """
    array = _arguments.as_input(input)
    term = _gaussians(_arguments.as_axes(axes, array.ndim), sigma, order, mode, truncate, radius)
    return _run(array, (term,), output, cval)


def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """`gaussian_filter` along one axis."""
    array = _arguments.as_input(input)
    kernel = _gaussian(_arguments.as_axis(axis, array.ndim), sigma, order, mode, truncate, radius)
    return _run(array, ((kernel,),), output, cval)


def uniform_filter(
    input: Any,
    size: _Integers = 3,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> Any:
    """The mean of a box with `size` samples along each axis."""
    array = _arguments.as_input(input)
    axes = _arguments.as_axes(axes, array.ndim)
    sizes = _arguments.for_each_axis(size, len(axes), "size")
    modes = _arguments.for_each_axis(mode, len(axes), "mode")
    origins = _arguments.for_each_axis(origin, len(axes), "origin")
    term = [
        _mean(axis, int(size), *rest) for axis, size, *rest in zip(axes, sizes, modes, origins) if size > 1
    ]
    return _run(array, (tuple(term),), output, cval)


def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """The mean of `size` samples along one axis."""
    array = _arguments.as_input(input)
    axis = _arguments.as_axis(axis, array.ndim)
    if size < 1:
        raise RuntimeError(f"the size must be 1 or more, not {size!r}")
    return _run(array, ((_mean(axis, operator.index(size), mode, origin),),), output, cval)


def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: _Modes = "reflect", cval: complex = 0.0
) -> Any:
    """The weights -1, 0, 1 along `axis`, and 1, 2, 1 along every other axis."""
    array = _arguments.as_input(input)
    return _run(array, (_slope(array.ndim, axis, mode, (1, 2, 1)),), output, cval)


def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: _Modes = "reflect", cval: complex = 0.0
) -> Any:
    """The weights -1, 0, 1 along `axis`, and 1, 1, 1 along every other axis."""
    array = _arguments.as_input(input)
    return _run(array, (_slope(array.ndim, axis, mode, (1, 1, 1)),), output, cval)


def laplace(
    input: Any, output: Any = None, mode: _Modes = "reflect", cval: complex = 0.0, *, axes: _Axes = None
) -> Any:
    """The sum of the second differences along the axes."""
    array = _arguments.as_input(input)
    axes = _arguments.as_axes(axes, array.ndim)
    modes = _arguments.for_each_axis(mode, len(axes), "mode")
    terms = [
        (_kernels.three_taps((1, -2, 1), axis, _arguments.as_border(mode)),)
        for axis, mode in zip(axes, modes)
    ]
    return _run(array, tuple(terms), output, cval)


def gaussian_laplace(
    input: Any,
    sigma: _Sigmas,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Axes = None,
    **kwargs: Any,
) -> Any:
    """The sum of a Gaussian's second derivatives along the axes. `kwargs` are `truncate` and `radius`."""
    array = _arguments.as_input(input)
    axes = _arguments.as_axes(axes, array.ndim)
    sigmas = _arguments.for_each_axis(sigma, len(axes), "sigma")
    if len(axes) < array.ndim:
        sigmas = _spread(sigmas, axes, array.ndim)
    return _run(array, _derivatives(array.ndim, axes, sigmas, 2, mode, **kwargs), output, cval)


def gaussian_gradient_magnitude(
    input: Any,
    sigma: _Sigmas,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Axes = None,
    **kwargs: Any,
) -> Any:
    """The length of a Gaussian's gradient along the axes. `kwargs` are `truncate` and `radius`.

    As in SciPy, `sigma` is for all the axes of the array, whichever `axes` names.
    """
    array = _arguments.as_input(input)
    terms = _derivatives(array.ndim, _arguments.as_axes(axes, array.ndim), sigma, 1, mode, **kwargs)
    return _run(array, terms, output, cval, is_magnitude=bool(terms))


def _spread(values: list[Any], axes: tuple[int, ...], ndim: int) -> list[Any]:
    """A value for every axis of the array, which is 0 for those that `axes` leaves out."""
    return [values[axes.index(axis)] if axis in axes else 0 for axis in range(ndim)]


def _dense(
    array: Any, weights: Any, mode: str, origin: Any, axes: Any, is_flipped: bool
) -> tuple[Term, Term]:
    axes = _arguments.as_axes(axes, array.ndim)
    if weights.ndim != len(axes):
        raise RuntimeError(f"weights.ndim ({weights.ndim}) must match len(axes) ({len(axes)})")
    if not weights.size:
        raise RuntimeError("there are no weights")
    origins = _arguments.for_each_axis(origin, len(axes), "origin")
    # SciPy lays the weights along the axes in rising order. So it does the origins, if `axes` names them all.
    if len(axes) < array.ndim:
        origins = [origin for _, origin in sorted(zip(axes, origins))]
    if not axes:
        weights, axes, origins = weights.reshape(1), (0,), [0]
    if not isinstance(mode, str) and isinstance(mode, Iterable):
        raise RuntimeError("a dense kernel takes one mode, not a sequence of modes")
    return _parts(weights, tuple(sorted(axes)), mode, origins, is_flipped, skips_zeros=True)


def _line(array: Any, weights: Any, axis: int, mode: str, origin: int, is_flipped: bool) -> tuple[Term, Term]:
    if weights.ndim != 1 or not weights.size:
        raise RuntimeError(f"the weights must be one row of numbers, but their shape is {weights.shape}")
    axes = (_arguments.as_axis(axis, array.ndim),)
    return _parts(weights, axes, mode, [origin], is_flipped, skips_zeros=False)


def _parts(
    weights: Any, axes: tuple[int, ...], mode: str, origins: list[Any], is_flipped: bool, skips_zeros: bool
) -> tuple[Term, Term]:
    """The term of the real part of the weights, and that of the imaginary part, which may be empty."""
    anchors = tuple([_arguments.as_anchor(*each, is_flipped) for each in zip(origins, weights.shape)])
    border = _arguments.as_border(mode)

    def term(part: Any) -> Term:
        return (_kernels.given_kernel(part.tobytes(), part.shape, axes, anchors, border, skips_zeros),)

    weights = np.flip(weights) if is_flipped else weights
    if weights.dtype.kind != "c":
        return term(weights), ()
    return term(weights.real), term(weights.imag if is_flipped else -weights.imag)


def _gaussian(axis: int, sigma: Any, order: Any, mode: Any, truncate: float, radius: Any) -> Kernel:
    radius = _arguments.as_radius(radius, float(sigma), truncate)
    return _kernels.gaussian(
        float(sigma), _arguments.as_order(order), radius, axis, _arguments.as_border(mode)
    )


def _gaussians(
    axes: tuple[int, ...], sigma: Any, order: Any, mode: Any, truncate: float, radius: Any
) -> Term:
    sigmas = _arguments.for_each_axis(sigma, len(axes), "sigma")
    orders = _arguments.for_each_axis(order, len(axes), "order")
    modes = _arguments.for_each_axis(mode, len(axes), "mode")
    radii = _arguments.for_each_axis(radius, len(axes), "radius")
    return tuple(
        _gaussian(axis, sigma, order, mode, truncate, radius)
        for axis, sigma, order, mode, radius in zip(axes, sigmas, orders, modes, radii)
        if sigma > _SMALLEST_SIGMA
    )


def _derivatives(
    ndim: int,
    axes: tuple[int, ...],
    sigma: Any,
    order: int,
    mode: Any,
    truncate: float = 4.0,
    radius: Any = None,
) -> tuple[Term, ...]:
    """A term for the derivative along each of the axes. As in SciPy, an axis's mode serves its whole term."""
    return tuple(
        _gaussians(tuple(range(ndim)), sigma, _spread([order], (axis,), ndim), mode, truncate, radius)
        for axis, mode in zip(axes, _arguments.for_each_axis(mode, len(axes), "mode"))
    )


def _mean(axis: int, size: int, mode: Any, origin: Any) -> Kernel:
    return _kernels.mean(size, axis, _arguments.as_anchor(origin, size), _arguments.as_border(mode))


def _slope(ndim: int, axis: int, mode: Any, smoothing: tuple[int, int, int]) -> Term:
    """The difference comes first, since the passes after it see `cval` beside its results."""
    axis = _arguments.as_axis(axis, ndim)
    borders = [_arguments.as_border(mode) for mode in _arguments.for_each_axis(mode, ndim, "mode")]
    others = [_kernels.three_taps(smoothing, other, borders[other]) for other in range(ndim) if other != axis]
    return _kernels.three_taps((-1, 0, 1), axis, borders[axis]), *others


def _run(
    array: Any,
    terms: tuple[Term, ...],
    output: Any,
    cval: Any,
    *,
    imaginary: Term = (),
    is_magnitude: bool = False,
) -> Any:
    """With no term, or no kernel in it, the array is copied."""
    arrays, is_complex = arrays_of(array), "complex" in type_name(array.dtype)
    cval = _arguments.as_cval(cval, is_complex)
    with arrays.using_device_of(array):
        result = out = _arguments.as_output(arrays, output, array, is_complex or bool(imaginary))
        if 0 in array.shape:
            return result
        if output is not None and arrays.may_overlap(array, out):
            array = arrays.convert(array, type_name(array.dtype))
        if not array.ndim:
            array, out = array[None], out[None]
        if imaginary:
            fill_by_complex_weights(arrays, array, terms[0], imaginary, out, cval)
        elif is_complex:
            fill_complex(arrays, array, terms or ((),), out, cval, is_magnitude)
        else:
            fill(arrays, array, terms or ((),), out, cval.real, is_magnitude)
    return result
