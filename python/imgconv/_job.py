"""The library's jobs and plans, for a chain of settings and one form of call."""

import functools
import math
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from . import _core, _types
from ._settings import Setting, Settings, Weights, along_one_axis, as_flag

HOST = -1
Layout = Literal["w", "hw", "hwc", "chw", "nhw", "nhwc", "nchw"]
Alpha = Literal["auto", "weighted", "keep", "independent"]
MOST_COLOURS = 4
LONGEST_AXIS = 2**31 - 1
KEPT_PLANS = 8

# An array's device, sample type, shape, strides in bytes, and whether its samples are native: aligned and in
# the machine's byte order.
Form = tuple[int, str, tuple[int, ...], tuple[int, ...], bool]


class Prepared(NamedTuple):
    job: "_core.Job"
    halo: tuple[int, int]
    has_signed_filter: bool
    is_signed: bool


def prepare(settings: Settings, notes: list[str], sample_bound: int = 0, white: int = 0) -> Prepared:
    job = _core.new_job(notes, sample_bound, white)
    for name, value in settings:
        if isinstance(value, Weights):
            _core.set_kernel(job, value.doubles, len(value.shape), (*value.shape, 1, 1, 1, 1)[:4])
        else:
            _core.set(job, name, value)
    return Prepared(job, *_core.prepare(job))


def choose_layout(layout: str | None, shape: tuple[int, ...], settings: Settings) -> str:
    if max(shape, default=0) > LONGEST_AXIS:
        raise ValueError(f"shape {shape} has an axis that is over the limit of {LONGEST_AXIS}")
    if layout is not None:
        if layout not in get_args(Layout):
            raise ValueError(f"layout is one of {', '.join(get_args(Layout))}, not {layout!r}")
        if len(layout) != len(shape):
            raise ValueError(f"layout {layout!r} does not fit an array of shape {shape}")
        return layout
    if not 1 <= len(shape) <= 3:
        raise ValueError(f"an array of shape {shape} is no image; for a batch, give layout='nhwc' or 'nchw'")
    banks = [value.shape[1] for _, value in settings if isinstance(value, Weights) and len(value.shape) == 4]
    if len(shape) == 3 and shape[2] > MOST_COLOURS and [shape[2]] != banks[:1]:
        raise ValueError(
            f"the axes of shape {shape} are not clear; give layout='nhw' for a stack of images, "
            "'chw' for planes of channels, or 'hwc' if the last axis holds the channels"
        )
    return ("w", "hw", "hwc")[len(shape) - 1]


def choose_alpha(alpha: Any, given: str) -> str | None:
    """The command's mode, or None if no channel is opacity."""
    is_flag = alpha is None or isinstance(alpha, bool | np.bool_)
    if not is_flag and alpha not in get_args(Alpha):
        error = ValueError if isinstance(alpha, str) else TypeError
        modes = ", ".join(map(repr, get_args(Alpha)))
        raise error(f"alpha says how to filter a channel of opacity: True, False, {modes}; not {alpha!r}")
    if alpha and given not in _types.WHITES:
        raise TypeError(f"{given} has no value that means opaque, so it cannot have alpha")
    return ("auto" if alpha else None) if is_flag else alpha


def along(layout: str, numbers: tuple[int, ...], missing: int) -> tuple[int, ...]:
    return tuple(numbers[layout.index(axis)] if axis in layout else missing for axis in "nhwc")


def place(device: int) -> str:
    return "in host memory" if device == HOST else f"on GPU {device}"


def span(form: Form) -> tuple[int, int]:
    """The offsets of an array's lowest byte and of the one past its highest, from its first sample."""
    size = _types.size_of(form[1])
    reaches = [(length - 1) * stride for length, stride in zip(form[2], form[3])]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + size


class Job:
    """Its `shape` and `dtype` are the result's. `reads` and `writes` are the types that the library sees."""

    def __init__(
        self,
        settings: Settings,
        form: Form,
        out: Form | None,
        layout: str | None,
        alpha: Any,
        dtype: Any,
        nodata: float | None,
        fill: Any,
        linear: Any,
        unrounded: Any,
        threads: int | None,
        white: int = 0,
    ) -> None:
        """`white` is given for a masked picture, whose samples were widened to make room for a mark."""
        device, given, shape, _, is_native = form
        axes = choose_layout(layout, shape, settings)
        settings = tuple(along_one_axis(settings)) if axes == "w" else settings
        chain = prepare(settings, [])
        if axes == "w" and chain.halo[0]:
            raise ValueError(f"an array of shape {shape} has one axis, but the filter reaches along two")
        self.dtype = _types.choose_result(given, dtype, out[1] if out else None, chain.is_signed)
        self.reads, self.writes = _types.CARRIERS[given], _types.CARRIERS[self.dtype]
        self.device, self.nodata = device, nodata
        self.converts_input = self.reads != given or not is_native
        maxval, alpha_mode = _types.WHITES.get(given, 0), choose_alpha(alpha, given)
        if as_flag(fill, "fill") and nodata is None:
            raise ValueError("fill needs nodata, the value of the samples to fill")
        if nodata is not None and not math.isnan(nodata) and {given, self.dtype} & {"float16", "bfloat16"}:
            raise ValueError("16-bit floats are too coarse to mark holes with a number; use nodata=nan")

        loses_sign = chain.is_signed and self.dtype.startswith("uint")
        values = {
            "bias": "0" if loses_sign else None,  # or the library would put 0 at mid-grey
            "alpha": alpha_mode,
            "nodata": nodata,
            "type": _types.OWN[self.writes] if self.writes != self.reads or not (maxval or white) else None,
            "backend": "cpu" if device == HOST else None,
            "device": None if device == HOST else device,
            "threads": threads,
        }
        flags = {
            "fill": fill,
            "linear": linear,
            "unrounded": as_flag(unrounded, "unrounded") or chain.has_signed_filter,
            "no-rescale": values["type"] is not None,
        }
        options: list[Setting] = [(name, str(value)) for name, value in values.items() if value is not None]
        options += [(name, None) for name, value in flags.items() if as_flag(value, name)]
        self.notes: list[str] = []
        job = prepare((*settings, *options), self.notes, 2**32 if given == "uint32" else 0, white).job
        self.notes.clear()  # those on the filters were given when they were added
        if loses_sign and dtype is None:
            self.notes.append(f"out is {self.dtype}, so negative results become 0; a signed type keeps them")

        count, height, width, channels = along(axes, shape, 1)
        type_number = list(_types.OWN).index(self.reads)
        image = height, width, channels, type_number, maxval, alpha_mode is not None, device != HOST
        result = dict(zip("nhwc", (count, *_core.result_shape(job, image))))
        result_axes = axes if "c" in axes or result["c"] == 1 else axes + "c"
        self.shape = tuple(result[axis] for axis in result_axes)

        # The library writes `out` directly if it has the right type and does not overlap the input.
        # It overlaps if its address less the input's lies in `overlaps`.
        self.writes_out = out is not None and out[1] == self.writes and out[4]
        self.overlaps = range(0)
        if out:
            check_output(out, device, self.shape)
            (low, high), (out_low, out_high) = span(form), span(out)
            self.overlaps = range(low - out_high + 1, high - out_low)

        # A plan's runs take turns, so each stream gets its own.
        @functools.lru_cache(KEPT_PLANS)
        def plan_for(
            strides: tuple[int, ...], out_strides: tuple[int, ...], stream: int | None
        ) -> "_core.Plan":
            return _core.new_plan(
                job, image, count, along(axes, strides, 0), along(result_axes, out_strides, 0)
            )

        self.plan_for = plan_for


def check_output(out: Form, device: int, shape: tuple[int, ...]) -> None:
    if out[0] != device:
        raise ValueError(f"out is {place(out[0])}, but the array is {place(device)}")
    if out[2] != shape:
        raise ValueError(f"out has shape {out[2]}, but the result has {shape}")
