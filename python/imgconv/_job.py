"""The library's jobs and plans, for a chain of settings and one form of call."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from . import _core, _types
from ._settings import Setting, Settings, Weights, along_one_axis, as_flag

HOST = -1
Volume = Literal["dhw", "dhwc", "dchw", "cdhw", "ndhw", "ndhwc", "ndchw", "ncdhw"]
Layout = Literal["w", "hw", "hwc", "chw", "nhw", "nhwc", "nchw", Volume]
Alpha = Literal["auto", "weighted", "keep", "independent"]
MOST_COLOURS = 4
LONGEST_AXIS = 2**31 - 1
KEPT_ENTRIES = 8  # A chain keeps this many jobs, and a job this many plans.
KEPT_CALLS = 256

Strides = tuple[int, ...]

# An array's device, sample type, shape, strides in bytes, and whether its samples are native: aligned and in
# the machine's byte order.
Form = tuple[int, str, tuple[int, ...], Strides, bool]

# Whether a chain's result is signed, whether any of its filters is, its first bank's input channels, and
# its halo in depth whatever the layout, which is None unless a filter has a depth.
Traits = tuple[bool, bool, int | None, int | None]

Key = TypeVar("Key")
Value = TypeVar("Value")


def keep(kept: dict[Key, Value], key: Key, value: Value) -> Value:
    """Adds to a cache, and drops its oldest entries. Making an lru_cache would slow every new filter."""
    kept[key] = value
    for old in list(kept)[:-KEPT_ENTRIES]:
        kept.pop(old, None)
    return value


def new_job(settings: Settings, notes: list[str], sample_bound: int = 0, white: int = 0) -> "_core.Job":
    job = _core.new_job(notes, sample_bound, white)
    for name, value in settings:
        if isinstance(value, Weights):
            _core.set_kernel(job, value.doubles, len(value.shape), (*value.shape, 1, 1, 1, 1)[:4])
        else:
            _core.set(job, name, value)
    return job


class Chain:
    """Settings that the library has accepted, and the jobs that were made for them."""

    def __init__(self, settings: Settings, notes: list[str]) -> None:
        self.settings = settings
        self.halo, _, has_signed_filter, self.is_signed = _core.prepare(new_job(settings, notes))
        banks = [
            value.shape[1] for _, value in settings if isinstance(value, Weights) and len(value.shape) == 4
        ]
        has_depth = self.halo[0] > 0 or any(
            name in ("sigma-z", "radius-z") or (isinstance(value, Weights) and len(value.shape) == 3)
            for name, value in settings
        )
        depth = self.halo[0] if has_depth else None
        self.traits: Traits = self.is_signed, has_signed_filter, banks[0] if banks else None, depth
        self.jobs: dict[Call, Job] = {}

    @functools.cached_property
    def for_signals(self) -> "Chain":
        return Chain(tuple(along_one_axis(self.settings)), [])

    def job_for(self, form: Form, out: Form | None, options: tuple[Any, ...]) -> "Job":
        """`options` are the further arguments of a Call."""
        chain = self.for_signals if len(form[2]) == 1 else self
        call = call_for(chain.traits, form, out, *options)
        return chain.jobs.get(call) or keep(chain.jobs, call, Job(chain, call))


def check_layout(layout: str, is_deep: bool) -> None:
    if layout not in get_args(Layout):
        raise ValueError(f"layout is one of {', '.join(get_args(Layout))}, not {layout!r}")
    if is_deep and "d" not in layout:
        raise ValueError(f"a filter reaches in depth, but layout {layout!r} has no d for that axis")


def choose_layout(
    layout: str | None, shape: tuple[int, ...], bank_channels: int | None, depth: int | None
) -> str:
    if max(shape, default=0) > LONGEST_AXIS:
        raise ValueError(f"shape {shape} has an axis that is over the limit of {LONGEST_AXIS}")
    if layout is not None:
        check_layout(layout, bool(depth))
        if len(layout) != len(shape):
            raise ValueError(f"layout {layout!r} does not fit an array of shape {shape}")
        return layout
    if depth is not None and len(shape) == 3 and shape[2] > MOST_COLOURS:
        return "dhw"
    if depth:
        raise ValueError(
            f"a filter reaches in depth, but an array of shape {shape} is not clearly a volume; "
            "give a layout with a d, such as 'dhw', 'dhwc' or 'ndhw'"
        )
    if not 1 <= len(shape) <= 3:
        raise ValueError(f"an array of shape {shape} is no image; for a batch, give layout='nhwc' or 'nchw'")
    if len(shape) == 3 and shape[2] > MOST_COLOURS and shape[2] != bank_channels:
        raise ValueError(
            f"the axes of shape {shape} are not clear; give layout='nhw' for a stack of images, "
            "'dhw' for a volume, 'chw' for planes of channels, or 'hwc' if the last axis holds the channels"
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


@functools.lru_cache(KEPT_CALLS)
def along(layout: str, numbers: tuple[int, ...], missing: int, axes: str) -> tuple[int, ...]:
    return tuple(numbers[layout.index(axis)] if axis in layout else missing for axis in axes)


def place(device: int) -> str:
    return "in host memory" if device == HOST else f"on GPU {device}"


def span(form: Form) -> tuple[int, int]:
    """The offsets of an array's lowest byte and of the one past its highest, from its first sample."""
    size = _types.size_of(form[1])
    reaches = [(length - 1) * stride for length, stride in zip(form[2], form[3])]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + size


class Call:
    """The part of a job that does not depend on the filters' numbers, and so serves a new sigma too.

    `dtype` is the result's. `reads` and `writes` are the types that the library sees.
    """

    def __init__(
        self,
        traits: Traits,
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
        is_signed, has_signed_filter, bank_channels, depth = traits
        self.axes, self.shape, self.out = choose_layout(layout, shape, bank_channels, depth), shape, out
        self.dtype = _types.choose_result(given, dtype, out[1] if out else None, is_signed)
        self.reads, self.writes = _types.CARRIERS[given], _types.CARRIERS[self.dtype]
        self.device, self.nodata = device, nodata
        self.converts_input = self.reads != given or not is_native
        maxval, alpha_mode = _types.WHITES.get(given, 0), choose_alpha(alpha, given)
        if as_flag(fill, "fill") and nodata is None:
            raise ValueError("fill needs nodata, the value of the samples to fill")
        if nodata is not None and not math.isnan(nodata) and {given, self.dtype} & {"float16", "bfloat16"}:
            raise ValueError("16-bit floats are too coarse to mark holes with a number; use nodata=nan")

        loses_sign = is_signed and self.dtype.startswith("uint")
        values = {
            "bias": "0" if loses_sign else None,  # or the library would put 0 at mid-grey
            "alpha": alpha_mode,
            "nodata": nodata,
            "type": _types.OWN[self.writes] if self.writes != self.reads or not (maxval or white) else None,
            "backend": "cpu" if device == HOST else None,
            "device": None if device == HOST else device,
            "threads": threads,
            "layout": "dhw" if "d" in self.axes and layout else None,
        }
        flags = {
            "fill": fill,
            "linear": linear,
            "unrounded": as_flag(unrounded, "unrounded") or (has_signed_filter and "int" in self.dtype),
            "no-rescale": values["type"] is not None,
        }
        options: list[Setting] = [(name, str(value)) for name, value in values.items() if value is not None]
        options += [(name, None) for name, value in flags.items() if as_flag(value, name)]
        self.settings, self.limits = tuple(options), (2**32 if given == "uint32" else 0, white)
        note = f"out is {self.dtype}, so negative results become 0; a signed type keeps them"
        self.notes = [note] if loses_sign and dtype is None else []

        # A plan takes a batch of images, or the planes of one volume. It is run for each place along the
        # outer axes. The channels of a volume are such an axis, unless they are last or they mix.
        mixes = alpha_mode is not None or bank_channels is not None
        has_outer_channels = "d" in self.axes and "c" in self.axes[:-1] and not mixes
        self.outer = ("n" if "d" in self.axes else "") + ("c" if has_outer_channels else "")
        self.inner = ("d" if "d" in self.axes else "n") + "hw" + ("-" if has_outer_channels else "c")
        self.count, height, width, channels = along(self.axes, shape, 1, self.inner)
        self.batch = shape[0] if self.axes[0] == "n" else 1
        type_number = list(_types.OWN).index(self.reads)
        self.image = height, width, channels, type_number, maxval, alpha_mode is not None, device != HOST

        # The library writes `out` directly if it has the right type and does not overlap the input.
        # It overlaps if its address less the input's lies in `overlaps`.
        self.writes_out = out is not None and out[1] == self.writes and out[4]
        self.overlaps = range(0)
        if out:
            (low, high), (out_low, out_high) = span(form), span(out)
            self.overlaps = range(low - out_high + 1, high - out_low)


call_for = functools.lru_cache(KEPT_CALLS, typed=True)(Call)


class Job:
    """The library's job for a chain and a call, and its plans. `axes` and `shape` are the result's."""

    def __init__(self, chain: Chain, call: Call) -> None:
        if call.axes == "w" and chain.halo[1]:
            raise ValueError(f"an array of shape {call.shape} has one axis, but the filter reaches along two")
        self.call = call
        self.notes: list[str] = []
        self.handle = new_job(chain.settings + call.settings, self.notes, *call.limits)
        dropped = _core.prepare(self.handle)[1]
        if 0 < call.count <= dropped:
            raise ValueError(
                f"border='valid' leaves nothing: the filters are deeper than the {call.count} planes"
            )
        self.notes[:] = call.notes  # those on the filters were given when they were added
        inner = max(call.count - dropped, 0), *_core.result_shape(self.handle, call.image)
        sides = dict(zip(call.axes, call.shape)) | dict(zip(call.inner, inner))
        self.axes = call.axes if "c" in call.axes or inner[3] == 1 else call.axes + "c"
        self.shape = tuple([sides[axis] for axis in self.axes])
        if call.out:
            check_output(call.out, call.device, self.shape)
        self.plans: dict[object, _core.Plan] = {}
        self.has_adjoint = False  # until check_adjoint has found that it has

    def check_adjoint(self) -> None:
        """Raises unless the job has a gradient."""
        if not self.has_adjoint:
            _core.check_adjoint(self.handle, self.call.image)
            self.has_adjoint = True

    def steps(
        self, strides: Strides, out_strides: Strides, axes: str, is_adjoint: bool
    ) -> tuple[Strides, Strides]:
        """Those of a plan's input and output along `axes`. The adjoint reads a result and writes an image."""
        read, written = (self.axes, self.call.axes) if is_adjoint else (self.call.axes, self.axes)
        return along(read, strides, 0, axes), along(written, out_strides, 0, axes)

    def plan_for(
        self, strides: Strides, out_strides: Strides, stream: int | None, is_adjoint: bool
    ) -> "_core.Plan":
        """A plan's runs take turns, so each stream gets its own."""
        key, call = (strides, out_strides, stream, is_adjoint), self.call
        if plan := self.plans.get(key):
            return plan
        steps = self.steps(strides, out_strides, call.inner, is_adjoint)
        return keep(self.plans, key, _core.new_plan(self.handle, call.image, call.count, *steps, is_adjoint))

    def offsets(self, strides: Strides, out_strides: Strides, is_adjoint: bool) -> Iterator[tuple[int, int]]:
        """Where the input and the output of each run of the plan begin."""
        outer = self.call.outer
        steps = self.steps(strides, out_strides, outer, is_adjoint)
        for place in itertools.product(*map(range, along(self.axes, self.shape, 1, outer))):
            yield sum(map(operator.mul, place, steps[0])), sum(map(operator.mul, place, steps[1]))


def check_output(out: Form, device: int, shape: tuple[int, ...]) -> None:
    if out[0] != device:
        raise ValueError(f"out is {place(out[0])}, but the array is {place(device)}")
    if out[2] != shape:
        raise ValueError(f"out has shape {out[2]}, but the result has {shape}")
