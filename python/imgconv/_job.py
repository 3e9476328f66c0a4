"""The library's jobs and plans, for a chain of settings and one form of array."""

import functools
import inspect
import warnings
from typing import Any, Literal, NamedTuple, get_args

from . import _core
from ._arrays import type_name

HOST = -1
Layout = Literal["hw", "hwc", "chw", "nhw", "nhwc", "nchw"]
LAYOUTS = get_args(Layout)
# In the order of the library's imgconv_type.
TYPES = {
    "uint8": "u8",
    "uint16": "u16",
    "int32": "i32",
    "int64": "i64",
    "float32": "f32",
    "float64": "f64",
    "int16": "i16",
}
WHITES = {"uint8": 255, "uint16": 65535, "float32": 1, "float64": 1}
KEPT_PLANS = 8

# An array's device, sample type, shape, and strides in bytes.
Form = tuple[int, str, tuple[int, ...], tuple[int, ...]]


class Weights(NamedTuple):
    doubles: bytes
    shape: tuple[int, ...]


# A long option of the command and its value.
Setting = tuple[str, str | Weights | None]


class Note(UserWarning):
    """A remark on a filter or its result, such as a picture that is mostly clipped."""


def warn(notes: list[str]) -> None:
    """Empties the list, which other threads may share, and blames the first caller outside the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    while True:
        try:
            text = notes.pop(0)
        except IndexError:
            return
        warnings.warn(text, Note, stacklevel=level)


def make_job(settings: tuple[Setting, ...], notes: list[str]) -> "_core.Job":
    job = _core.new_job(notes)
    for name, value in settings:
        if isinstance(value, Weights):
            _core.set_kernel(job, value.doubles, len(value.shape), (*value.shape, 1, 1, 1, 1)[:4])
        else:
            _core.set(job, name, value)
    return job


def check_type(name: str, of: str) -> str:
    if name not in TYPES:
        raise TypeError(f"{of} is {name}, but imgconv takes {', '.join(TYPES)}, in the machine's byte order")
    return name


def check_layout(layout: str | None, shape: tuple[int, ...]) -> str:
    if layout is None and len(shape) not in (2, 3):
        raise ValueError(f"an array of shape {shape} is no image; for a batch, give layout='nhwc' or 'nchw'")
    layout = "hwc"[: len(shape)] if layout is None else layout
    if layout not in LAYOUTS:
        raise ValueError(f"layout is one of {', '.join(LAYOUTS)}, not {layout!r}")
    if len(layout) != len(shape):
        raise ValueError(f"layout {layout!r} does not fit an array of shape {shape}")
    return layout


def along(layout: str, numbers: tuple[int, ...], missing: int) -> tuple[int, ...]:
    return tuple(numbers[layout.index(axis)] if axis in layout else missing for axis in "nhwc")


def place(device: int) -> str:
    return "in host memory" if device == HOST else f"on GPU {device}"


class Job:
    """Its `shape` and `dtype` are the result's."""

    def __init__(
        self,
        settings: tuple[Setting, ...],
        form: Form,
        layout: str | None,
        alpha: bool,
        dtype: Any,
        threads: int | None,
        meaning: tuple[Setting, ...],
    ) -> None:
        device, given, shape, strides = form
        axes = check_layout(layout, shape)
        check_type(given, "the array")
        self.dtype = given if dtype is None else check_type(type_name(dtype), "dtype")
        maxval = WHITES.get(given, 0)
        if alpha and not maxval:
            raise TypeError(f"{given} has no value that means opaque, so it cannot have alpha")
        settings += (*meaning, ("backend", "cpu") if device == HOST else ("device", str(device)))
        if self.dtype != given or not maxval:
            settings += ("type", TYPES[self.dtype]), ("no-rescale", None)
        if threads is not None:
            settings += (("threads", str(threads)),)
        self.notes: list[str] = []
        job = make_job(settings, self.notes)
        _core.halo(job)
        self.notes.clear()  # those on the filters were given when they were added

        count, height, width, channels = along(axes, shape, 1)
        image = height, width, channels, list(TYPES).index(given), maxval, alpha, device != HOST
        result = dict(zip("nhwc", (count, *_core.result_shape(job, image))))
        result_axes = axes if "c" in axes or result["c"] == 1 else axes + "c"
        self.shape = tuple(result[axis] for axis in result_axes)
        if layout is None and len(shape) == 3 and channels > max(height, 4):
            self.notes.append(f"shape {shape} is taken as {channels} channels; for planes, give layout='chw'")
        wanted = device, self.dtype, self.shape

        # A plan's runs take turns, so each stream gets its own.
        @functools.lru_cache(KEPT_PLANS)
        def plan_for(out: Form, stream: int | None) -> "_core.Plan":
            check_output(out, *wanted)
            return _core.new_plan(job, image, count, along(axes, strides, 0), along(result_axes, out[3], 0))

        self.plan_for = plan_for


def check_output(out: Form, device: int, dtype: str, shape: tuple[int, ...]) -> None:
    if out[0] != device:
        raise ValueError(f"out is {place(out[0])}, but the array is {place(device)}")
    if out[1] != dtype:
        raise TypeError(f"out is {out[1]}, but the result is {dtype}; dtype chooses another")
    if out[2] != shape:
        raise ValueError(f"out has shape {out[2]}, but the result has {shape}")
