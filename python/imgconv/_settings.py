"""Turning Python's arguments into the command's options, which the library takes as text."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from ._arrays import NUMPY, as_numpy, library_of, unreachable
from ._messages import FILTERS, spell


class Modifiers(TypedDict, total=False):
    """The command's modifiers, with its defaults. `anchor` and `derivative` are (across, down).

    Those two may have a third number, for the depth of a volume.
    """

    border: Literal["zero", "replicate", "symmetric", "reflect101", "wrap", "valid", "ignore"]
    normalize: bool
    divisor: float | None
    abs: bool
    bias: float | None
    flip: bool
    dilation: int
    anchor: tuple[int, int] | tuple[int, int, int] | None
    sigma_y: float | None
    sigma_z: float | None
    radius_y: int | None
    radius_z: int | None
    derivative: tuple[int, int] | tuple[int, int, int] | None


class Weights(NamedTuple):
    doubles: bytes
    shape: tuple[int, ...]


# A long option of the command and its value.
Setting = tuple[str, str | Weights | None]
Settings = tuple[Setting, ...]


PLAIN_TYPES = {int, float, str, bool, type(None), Weights}
SIGMAS_HINT = (
    "; for a sigma for each image, call the function imgconv.gaussian, unsharp, log or highpass "
    "with a layout that has an n"
)


def fetch(value: Any, name: str) -> Any:
    """An array of any library and on any device, as Python's own numbers. Other values stay as they are."""
    library_of(value).refuse_tracing(value, name)
    try:
        return value.tolist() if hasattr(value, "tolist") else value
    except RuntimeError as error:
        raise unreachable(value, error) from error


def plain(value: Any, name: str) -> Any:
    """A value that can be a key: lists cannot, and a tensor may change without changing its hash."""
    if type(value) in PLAIN_TYPES:
        return value
    value = fetch(value, name)
    return tuple(plain(each, name) for each in value) if isinstance(value, list | tuple) else value


def as_text(value: Any) -> str:
    return ",".join(map(as_text, value)) if isinstance(value, tuple) else str(value)


def as_number(value: Any, name: str) -> float:
    if type(value) is float:
        return value
    number = plain(value, name)
    number = number[0] if isinstance(number, tuple) and len(number) == 1 else number
    if not hasattr(number, "__float__"):
        is_batch = name == "sigma" and isinstance(number, tuple)
        raise TypeError(f"{name} is one number, not {value!r}" + (SIGMAS_HINT if is_batch else ""))
    return number  # type: ignore[no-any-return]


def as_mark(nodata: Any) -> float:
    """Returns every NaN as math.nan. No NaN equals another, so the cache of jobs finds only that object."""
    mark = float(str(as_number(nodata, "nodata")))  # text cannot overflow
    return math.nan if math.isnan(mark) else mark


def as_numbers(**values: Any) -> str:
    return ",".join([str(as_number(value, name)) for name, value in values.items()])


def as_radii(radius: Any) -> dict[str, Any]:
    """A Gaussian's radius, or its radii across and down, as the keywords of `as_numbers`."""
    if radius is None:
        return {}
    radius = plain(radius, "radius")
    if isinstance(radius, tuple) and len(radius) == 2:
        return {"radius": radius[0], "radius_down": radius[1]}
    return {"radius": radius}


def as_flag(value: Any, name: str) -> bool:
    if plain(value, name) not in (True, False, None):
        raise TypeError(f"{name} is True or False, not {value!r}")
    return bool(value)


def as_settings(name: str, value: str | Weights | None, modifiers: Mapping[str, Any]) -> Settings:
    settings: list[Setting] = [(name, value)]
    for modifier, given in modifiers.items():
        if modifier not in Modifiers.__annotations__:
            if modifier in ("nodata", "fill", "linear", "unrounded", "alpha"):
                raise TypeError(f"{modifier} is for the whole chain, so it goes into the call with the array")
            raise TypeError(f"there is no modifier {modifier!r}, only {', '.join(Modifiers.__annotations__)}")
        is_flag = Modifiers.__annotations__[modifier] is bool
        if as_flag(given, modifier) if is_flag else given is not None:
            settings.append(
                (modifier.replace("_", "-"), None if is_flag else as_text(plain(given, modifier)))
            )
    return tuple(settings)


def as_smoothing(name: str, numbers: str, sigma: Any, modifiers: Mapping[str, Any]) -> Settings:
    """The command refuses a sigma of 0 on all axes as a slip. Here it copies, as a box of radius 0 does."""
    if as_number(sigma, "sigma") == 0:
        own = ("sigma_y", "sigma_z", "derivative")
        is_copy = all(plain(modifiers.get(key), key) in (None, 0, (0, 0), (0, 0, 0)) for key in own)
        if is_copy and modifiers.get("radius_y") is None and modifiers.get("radius_z") is None:
            return as_settings("blur", "0", {**modifiers, **dict.fromkeys(own)})
    return as_settings(name, numbers, modifiers)


def as_kernel(kernel: Any) -> str | Weights:
    if isinstance(kernel, Weights):
        return kernel
    if isinstance(kernel, str | os.PathLike):
        if not isinstance(kernel, str) or os.path.isfile(kernel):  # which could change under the Filter
            raise TypeError(
                f"{kernel} is a file; pass its weights, as numpy.loadtxt or numpy.load gives them"
            )
        return kernel
    if library_of(kernel) is not NUMPY:
        kernel = fetch(kernel, "the kernel")
    elif isinstance(kernel, list | tuple):
        kernel = [row if isinstance(row, np.ndarray) else plain(row, "the kernel") for row in kernel]
    weights = as_numpy(kernel)
    if weights.dtype.kind not in "biuf":
        raise TypeError(f"a kernel holds real numbers, not {weights.dtype.name}")
    unmasked = np.where(np.ma.getmaskarray(weights), 0, np.asarray(np.ma.getdata(weights), np.float64))
    return Weights(unmasked.tobytes(), weights.shape)


def along_one_axis(settings: Settings) -> Iterator[Setting]:
    """For a signal. What the caller has set for a filter comes after these defaults, and overrules them."""
    for name, value in settings:
        if name == "sobel":
            yield from (("kernel", "-1 0 1;"), ("abs", None), ("border", "replicate"))
            continue
        yield name, value
        if name in FILTERS and name != "kernel":
            yield "radius-y" if name == "blur" else "sigma-y", "0"


def describe(settings: Settings) -> str:
    return " ".join(
        spell(name, "x".join(map(str, value.shape)) if isinstance(value, Weights) else value)
        for name, value in settings
    )
