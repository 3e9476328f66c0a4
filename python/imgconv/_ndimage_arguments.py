"""Reading SciPy's arguments for `imgconv.ndimage`. A wrong one raises the class of error that SciPy raises.

SciPy's own tests look for certain words in some of the messages.
"""

import numbers
import operator
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from ._ndimage_arrays import NUMPY, Arrays, arrays_of, type_name
from ._ndimage_kernels import Border

BORDERS: dict[str, Border] = {
    "reflect": "symmetric",
    "constant": "zero",
    "nearest": "replicate",
    "mirror": "reflect101",
    "wrap": "wrap",
    "grid-mirror": "symmetric",
    "grid-constant": "zero",
    "grid-wrap": "wrap",
}


def as_input(value: Any) -> Any:
    return arrays_of(value).check(value, "input")


def as_weights(value: Any, array: Any, cval: Any) -> Any:
    """A NumPy array of float64 or complex128, from an array of any library."""
    arrays = arrays_of(value)
    weights = arrays.to_host(arrays.check(value, "weights"))
    if weights.dtype.kind == "c" and np.iscomplexobj(cval) and "complex" not in type_name(array.dtype):
        raise ValueError("cval is complex, but the input is real")
    return np.asarray(weights, complex if weights.dtype.kind == "c" else float)


def as_border(mode: Any) -> Border:
    if not isinstance(mode, str) or mode not in BORDERS:
        raise RuntimeError(f"boundary mode not supported: {mode!r} is none of {', '.join(BORDERS)}")
    return BORDERS[mode]


def for_each_axis(value: Any, count: int, name: str) -> list[Any]:
    if value is None or isinstance(value, str | int | float) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise RuntimeError(
            f"{name}: sequence argument must have length equal to input rank, {count}, not {len(values)}"
        )
    return values


def as_axis(axis: Any, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise np.exceptions.AxisError(f"axis {axis} is out of range for an array of {ndim} axes")
    return operator.index(axis) % ndim


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(ndim))
    listed: Any = [axes] if np.isscalar(axes) else axes
    if not isinstance(listed, Iterable):
        raise ValueError(f"axes is an integer, several integers or None, not {axes!r}")
    chosen = tuple([as_axis(axis, ndim) for axis in listed])
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"axes must be unique, but they are {chosen}")
    return chosen


def as_anchor(origin: Any, length: int, is_flipped: bool = False) -> int:
    """The tap that lies over the output, in a kernel that has been flipped already."""
    anchor = length // 2 + operator.index(origin)
    if not 0 <= anchor < length:
        low, high = -(length // 2), (length - 1) // 2
        raise ValueError(f"invalid origin {origin}: for {length} weights it lies between {low} and {high}")
    return length - 1 - anchor if is_flipped else anchor


def as_radius(radius: Any, sigma: float, truncate: float) -> int:
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    if not isinstance(radius, int | numbers.Integral) or radius < 0:
        raise ValueError(f"the radius must be an integer of 0 or more, not {radius!r}")
    return int(radius)


def as_order(order: Any) -> int:
    if order < 0:
        raise ValueError(f"the order must be 0 or more, not {order!r}")
    return operator.index(order)


def as_cval(cval: Any, is_complex_input: bool) -> complex:
    if not is_complex_input and isinstance(cval, complex | np.complexfloating):
        raise TypeError("cval is complex, but the input is real")
    return complex(cval)


def as_output(arrays: Arrays, output: Any, array: Any, is_complex: bool) -> Any:
    """Returns the array to write: the one that was given, or a new one of the type that was given."""
    given = type_name(array.dtype)
    if given not in arrays.types:
        raise RuntimeError(f"an array of type {given} is not supported; convert it to float32 or float64")
    if output is None:
        return arrays.empty(array, array.shape, complex_type(given) if is_complex else given)

    is_type = isinstance(output, type | np.dtype | str) or type(output).__name__ == "dtype"
    wanted = type_name(output if is_type else as_output_array(arrays, output, array).dtype)
    if wanted not in arrays.types or (wanted == "bool" and isinstance(output, str)):
        raise RuntimeError(f"output must have a numeric dtype that the filters support, not {wanted}")
    if is_complex and "complex" not in wanted:
        if not is_type or isinstance(output, str):
            raise RuntimeError(f"output must have complex dtype, not {wanted}")
        wanted = complex_type(wanted)
        warnings.warn(f"promoting specified output dtype to complex: it is {wanted}", stacklevel=4)
    if not is_complex and "complex" in wanted:
        raise RuntimeError(f"output is {wanted}, but the input and the weights are real")
    return arrays.empty(array, array.shape, wanted) if is_type else arrays.check(output, "output")


def as_output_array(arrays: Arrays, output: Any, array: Any) -> Any:
    if type(arrays_of(output)) is not type(arrays):
        raise TypeError(f"output is of type {type(output).__name__}, but the input of {type(array).__name__}")
    out = arrays.check(output, "output")
    if out.shape != array.shape:
        raise RuntimeError(f"output has shape {tuple(out.shape)}, but the input has {tuple(array.shape)}")
    if arrays is NUMPY and not out.flags.writeable:
        raise ValueError("output is read-only")
    if arrays is not NUMPY and out.device != array.device:
        raise ValueError(f"output is on {out.device}, but the input is on {array.device}")
    return out


def complex_type(dtype: str) -> str:
    return "complex64" if dtype == "bfloat16" else np.promote_types(dtype, np.complex64).name
