"""A chain of filters, and calling it on an array."""

import functools
import os
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, TypeVar, Unpack, cast

import numpy as np

from . import _core
from ._arrays import Jax, library_of, stream_handle
from ._job import Job, Layout, Setting, Weights, make_job, warn

Array = TypeVar("Array")
KEPT_JOBS = 8


class Modifiers(TypedDict, total=False):
    """The command's modifiers, with its defaults. `anchor` and `derivative` are (across, down)."""

    border: Literal["zero", "replicate", "symmetric", "reflect101", "wrap", "valid", "ignore"]
    normalize: bool
    divisor: float | None
    abs: bool
    bias: float | None
    flip: bool
    dilation: int
    anchor: tuple[int, int] | None
    sigma_y: float | None
    radius_y: int | None
    derivative: tuple[int, int] | None


def as_text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(as_text, value))
    return str(value.item() if hasattr(value, "item") else value)


def as_numbers(**values: Any) -> str:
    """A pair is refused, since it would pass for two of the option's numbers."""
    for name, value in values.items():
        if not (hasattr(value, "__float__") or (value is None and name == "radius")):
            raise TypeError(f"{name} is one number, not {value!r}")
    return as_text([value for value in values.values() if value is not None])


def as_settings(name: str, value: str | Weights | None, modifiers: Mapping[str, Any]) -> tuple[Setting, ...]:
    settings: list[Setting] = [(name, value)]
    for modifier, given in modifiers.items():
        if modifier not in Modifiers.__annotations__:
            if modifier in ("nodata", "fill", "linear", "unrounded"):
                raise TypeError(f"{modifier} is for the whole chain, so it goes into the call with the array")
            raise TypeError(f"there is no modifier {modifier!r}, only {', '.join(Modifiers.__annotations__)}")
        is_flag = Modifiers.__annotations__[modifier] is bool
        if given if is_flag else given is not None:
            settings.append((modifier.replace("_", "-"), None if is_flag else as_text(given)))
    return tuple(settings)


def as_meaning(nodata: float | None, fill: bool, linear: bool, unrounded: bool) -> tuple[Setting, ...]:
    if fill and nodata is None:
        raise ValueError("fill needs nodata, the value of the samples to fill")
    flags = {"fill": fill, "linear": linear, "unrounded": unrounded}
    marks: list[Setting] = [] if nodata is None else [("nodata", as_numbers(nodata=nodata))]
    return (*marks, *((name, None) for name, is_set in flags.items() if is_set))


def as_kernel(kernel: Any) -> str | Weights:
    if isinstance(kernel, Weights):
        return kernel
    if isinstance(kernel, str | os.PathLike):
        if not isinstance(kernel, str) or os.path.isfile(kernel):  # which could change under the Filter
            raise TypeError(
                f"{kernel} is a file; pass its weights, as numpy.loadtxt or numpy.load gives them"
            )
        return kernel
    # tolist() also brings weights back from a GPU.
    weights = np.asarray(
        kernel if isinstance(kernel, np.ndarray) or not hasattr(kernel, "tolist") else kernel.tolist()
    )
    return Weights(weights.astype(np.float64, casting="same_kind").tobytes(), weights.shape)


class Filter:
    """A chain of filters. Each method returns a longer chain, and calling one runs it on an array.

    A Filter is immutable, can be pickled, and may be called from many threads. It keeps what it prepared for
    the last few shapes, so make it once and call it often.
    """

    __slots__ = "_job_for", "_settings"

    def __init__(self, _settings: tuple[Setting, ...] = ()) -> None:
        self._settings = _settings
        self._job_for = functools.lru_cache(KEPT_JOBS)(functools.partial(Job, _settings))

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._settings,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Filter) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(self._settings)

    def __repr__(self) -> str:
        texts = (
            (name, "x".join(map(str, value.shape)) if isinstance(value, Weights) else value)
            for name, value in self._settings
        )
        return (
            "<imgconv.Filter"
            + "".join(f" --{name} {text}" if text else f" --{name}" for name, text in texts)
            + ">"
        )

    def _then(self, settings: tuple[Setting, ...]) -> "Filter":
        notes: list[str] = []
        _core.halo(make_job(settings, notes))  # so that a wrong filter is refused where it is written
        warn(notes)
        return Filter(self._settings + settings)

    def blur(self, radius: int, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the mean of a box; a radius of 1 is 3x3. The border is zero by default."""
        return self._then(as_settings("blur", as_numbers(radius=radius), modifiers))

    def gaussian(self, sigma: float, radius: int | None = None, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a Gaussian blur. The defaults are a radius of ceil(3 sigma) and a replicated border."""
        return self._then(as_settings("gaussian", as_numbers(sigma=sigma, radius=radius), modifiers))

    def unsharp(
        self, sigma: float, amount: float = 1, threshold: float = 0, **modifiers: Unpack[Modifiers]
    ) -> "Filter":
        """Adds input + amount * (input - Gaussian), wherever that difference reaches `threshold`."""
        return self._then(
            as_settings("unsharp", as_numbers(sigma=sigma, amount=amount, threshold=threshold), modifiers)
        )

    def sobel(self, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the magnitude of the Sobel gradient."""
        return self._then(as_settings("sobel", None, modifiers))

    def log(self, sigma: float, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the Laplacian of a Gaussian, which is negative on bright spots."""
        return self._then(as_settings("log", as_numbers(sigma=sigma), modifiers))

    def dog(self, sigma1: float, sigma2: float, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the first Gaussian less the second."""
        return self._then(as_settings("dog", as_numbers(sigma1=sigma1, sigma2=sigma2), modifiers))

    def highpass(self, sigma: float, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the input less its Gaussian."""
        return self._then(as_settings("highpass", as_numbers(sigma=sigma), modifiers))

    def correlate(self, kernel: Any, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a weighted sum, with the kernel as it stands. The border is zero by default.

        The kernel is a row, a matrix, or a bank of shape (outputs, inputs, height, width), and is copied. A
        string names one of the command's built-in kernels.
        """
        return self._then(as_settings("kernel", as_kernel(kernel), modifiers))

    def convolve(self, kernel: Any, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a true convolution: `correlate` with `flip`."""
        return self.correlate(kernel, **cast(Modifiers, {**modifiers, "flip": True}))

    @property
    def halo(self) -> tuple[int, int]:
        """How many rows and columns away from a pixel its result may look: the overlap that tiles need."""
        return _core.halo(make_job(self._settings, [])) if self._settings else (0, 0)

    def __call__(
        self,
        array: Array,
        *,
        out: Any = None,
        layout: Layout | None = None,
        alpha: bool = False,
        dtype: Any = None,
        nodata: float | None = None,
        fill: bool = False,
        linear: bool = False,
        unrounded: bool = False,
        threads: int | None = None,
        stream: Any = None,
    ) -> Array:
        """Filters an image or a batch, and returns the same kind of array on the same device.

        array: of NumPy, PyTorch, CuPy or JAX, or any with the buffer protocol or DLPack; any strides.
        out: where to put the result. It may not overlap the input.
        layout: the axes. By default "hw" or "hwc"; a batch needs one with a leading "n".
        alpha: whether the last channel is opacity, not premultiplied.
        dtype: of the result; by default the input's. Values are rounded and clamped to fit, never rescaled.
        nodata: the value of missing samples, which may be NaN. Averages skip them, and they stay missing.
        fill: whether they take the average around them instead.
        linear: whether to filter an sRGB picture in linear light.
        unrounded: whether a chain keeps fractions and signs between its filters.
        threads: for an array in host memory; by default all that are allowed.
        stream: for a CUDA array; by default its library's current one. The call does not wait for the work.
        """
        library = library_of(array)
        queue = library.current_stream(array)
        if stream is not None:
            if queue is None or isinstance(library, Jax):
                raise ValueError("stream is for arrays on a GPU, and not for JAX's, which chooses its own")
            queue = stream_handle(stream)
        source = library.export(array, queue)
        source_address, _, source_form = _core.describe(source)
        meaning = (
            as_meaning(nodata, fill, linear, unrounded)
            if nodata is not None or fill or linear or unrounded
            else ()
        )
        job = self._job_for(source_form, layout, alpha, dtype, threads, meaning)

        if out is None:
            result = library.empty(array, job.shape, job.dtype)
            # Work on the library's current stream may still be using that memory.
            target = (library.export if stream is None else library.export_in_order)(result, queue)
        else:
            result, owner = out, library_of(out)
            if isinstance(owner, Jax):
                raise ValueError("out is read-only, as all of JAX's arrays are")
            if queue is not None and isinstance(library, Jax):
                raise ValueError("JAX cannot order its work with that on another library's out")
            target = owner.export(out, queue) if owner is library else export_foreign(out, queue)
        target_address, is_writable, target_form = _core.describe(target)
        if out is not None and not is_writable:
            raise ValueError("out is read-only")

        _core.run(job.plan_for(target_form, queue), source_address, target_address, queue or 0)
        if out is None:
            result = library.hand_over(array, result)
        else:
            owner.note_write(out)
        if job.notes:
            warn(job.notes)
        return cast(Array, result)


def export_foreign(out: Any, queue: int | None) -> object:
    """An output of another library than the input's has a current stream of its own to wait for."""
    owner = library_of(out)
    on_gpu = queue is not None and owner.current_stream(out) is not None
    return owner.export_in_order(out, queue) if on_gpu else owner.export(out, None)
