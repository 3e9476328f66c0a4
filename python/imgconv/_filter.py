"""A chain of filters, and calling it on an array."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from ._arrays import NUMPY, Torch, as_numpy, has_mask, is_compiling, library_of
from ._call import filter_array
from ._job import Alpha, Chain, Layout, check_layout
from ._masks import filter_masked
from ._messages import warn
from ._settings import (
    Modifiers,
    Settings,
    along_one_axis,
    as_kernel,
    as_mark,
    as_numbers,
    as_radii,
    as_settings,
    as_smoothing,
    describe,
)
from ._sigmas import Sigmas
from ._streams import handle_of
from ._types import choose_result

Array = TypeVar("Array")
Method = TypeVar("Method", bound=Callable[..., "Filter"])
Radius = int | tuple[int, int] | None


@functools.cache
def torch_module(name: str) -> Any:
    """A module of this package that imports PyTorch, and so is loaded only once a tensor needs it."""
    return importlib.import_module(f"{__package__}.{name}")


def compilable(method: Method) -> Method:
    """torch.compile cannot follow a method into the library, so it runs the method once, as it compiles."""
    name = method.__name__

    @functools.wraps(method)
    def add(self: "Filter", *arguments: Any, **keywords: Any) -> "Filter":
        if is_compiling():
            from ._torch_compile import add_filter

            return add_filter(self, name, arguments, keywords)
        return method(self, *arguments, **keywords)

    return cast(Method, add)


class Filter:
    """A chain of filters. Each method returns a longer chain, and calling one runs it on an array.

    A Filter is immutable, can be pickled, and may be called from many threads. It keeps what it prepared for
    the last few shapes, so make it once and call it often.
    """

    __slots__ = "_chain", "_settings", "_sigmas"

    def __init__(
        self, _settings: Settings = (), _chain: Chain | None = None, _sigmas: Sigmas | None = None
    ) -> None:
        self._settings, self._chain, self._sigmas = _settings, _chain, _sigmas

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._settings,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Filter) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(getattr(self, "_settings", ()))  # torch.compile hashes one that it has not initialised

    def __repr__(self) -> str:
        return f"<imgconv.Filter {describe(self._settings)}>"

    def _then(self, settings: Settings) -> "Filter":
        notes: list[str] = []
        added = Chain(settings, notes)  # so that a wrong filter is refused where it is written
        if notes:
            warn(notes)
        return Filter(self._settings + settings, None if self._settings else added)

    def _prepare(self) -> Chain:
        self._chain = self._chain or Chain(self._settings, [])
        return self._chain

    @compilable
    def blur(self, radius: int, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the mean of a box; a radius of 1 is 3x3. The border is zero by default."""
        return self._then(as_settings("blur", as_numbers(radius=radius), modifiers))

    @compilable
    def gaussian(self, sigma: float, radius: Radius = None, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a Gaussian blur. The defaults are a radius of ceil(3 sigma) and a replicated border.

        `radius` may be a pair, (across, down).
        """
        numbers = as_numbers(sigma=sigma, **as_radii(radius))
        return self._then(as_smoothing("gaussian", numbers, sigma, modifiers))

    @compilable
    def unsharp(
        self, sigma: float, amount: float = 1, threshold: float = 0, **modifiers: Unpack[Modifiers]
    ) -> "Filter":
        """Adds input + amount * (input - Gaussian), wherever that difference reaches `threshold`."""
        numbers = as_numbers(sigma=sigma, amount=amount, threshold=threshold)
        return self._then(as_smoothing("unsharp", numbers, sigma, modifiers))

    @compilable
    def sobel(self, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the magnitude of the Sobel gradient."""
        return self._then(as_settings("sobel", None, modifiers))

    @compilable
    def log(self, sigma: float, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the Laplacian of a Gaussian, which is negative on bright spots."""
        return self._then(as_settings("log", as_numbers(sigma=sigma), modifiers))

    @compilable
    def dog(self, sigma1: float, sigma2: float, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the first Gaussian less the second."""
        return self._then(as_settings("dog", as_numbers(sigma1=sigma1, sigma2=sigma2), modifiers))

    @compilable
    def highpass(self, sigma: float, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the input less its Gaussian."""
        return self._then(as_settings("highpass", as_numbers(sigma=sigma), modifiers))

    @compilable
    def correlate(self, kernel: Any, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a weighted sum, with the kernel as it stands. The border is zero by default.

        The kernel is a row, a matrix, a volume of shape (depth, height, width), or a bank of shape (outputs,
        inputs, height, width). It is copied, and a masked weight counts as 0. A string names one of the
        command's built-in kernels.
        """
        return self._then(as_settings("kernel", as_kernel(kernel), modifiers))

    def convolve(self, kernel: Any, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a true convolution: `correlate` with `flip`."""
        return self.correlate(kernel, **cast(Modifiers, {**modifiers, "flip": True}))

    @property
    def halo(self) -> tuple[int, int]:
        """How many rows and columns away from a pixel its result may look: the overlap that tiles need."""
        return self._prepare().halo[1:] if self._settings else (0, 0)

    def depth(self, layout: Layout) -> tuple[int, ...]:
        """The overlap that chunks of an array with these axes need, with one number for each axis.

        This is the `depth` of Dask's map_overlap.
        """
        check_layout(layout, bool(self._settings) and self._prepare().halo[0] > 0)
        settings = tuple(along_one_axis(self._settings)) if layout == "w" else self._settings
        in_volume: Settings = (("layout", "dhw"),) if "d" in layout else ()
        halo = dict(zip("dhw", Chain(settings + in_volume, []).halo)) if settings else {}
        return tuple(halo.get(axis, 0) for axis in layout)

    def __call__(
        self,
        array: Array,
        *,
        out: Any = None,
        layout: Layout | None = None,
        alpha: bool | Alpha = False,
        dtype: Any = None,
        nodata: float | None = None,
        fill: bool = False,
        linear: bool = False,
        unrounded: bool = False,
        threads: int | None = None,
        stream: Any = None,
    ) -> Array:
        """Filters a signal, an image, a volume or a batch. Returns the same kind of array, on its device.

        array: of NumPy, PyTorch, CuPy or JAX, or any with DLPack; any strides. All else that numpy.asarray
            takes gives a NumPy array. The mask of a masked array marks missing samples.
        out: where to put the result. It may be the input.
        layout: the axes. By default "w", "hw", or "hwc" with up to 4 channels; a batch needs a leading "n".
            With a "d" for depth, as in "dhw" or "cdhw", boxes and Gaussians span three axes.
        alpha: True or a mode of the command if the last channel is opacity, not premultiplied.
        dtype: of the result. By default that of `out`; else float32 for a signed filter of unsigned samples;
            else the input's. Values are rounded and clamped to fit, never rescaled.
        nodata: the value of missing samples, which may be NaN. Averages skip them, and they stay missing.
        fill: whether they take the average around them instead.
        linear: whether to filter an sRGB picture in linear light.
        unrounded: whether a chain keeps fractions and signs between its filters.
        threads: for an array in host memory; by default all that are allowed.
        stream: for a CUDA array; by default its library's current one. The result is ready on that stream.
        """
        result: Array
        options = layout, alpha, dtype, nodata, fill, linear, unrounded, threads
        if is_compiling():
            from ._torch_compile import call_filter

            result = call_filter(self, array, out, stream, options)
            return result
        chain, library, sigmas = self._chain or self._prepare(), library_of(array), self._sigmas
        if nodata is not None:
            options = layout, alpha, dtype, as_mark(nodata), fill, linear, unrounded, threads
        if out is None and stream is None and type(library) is Torch:
            if library.is_traced(array):
                result = torch_module("_torch_operator").apply(chain.settings, options, array, sigmas)
                return result
            if library.needs_gradient(array):
                result = torch_module("_torch_autograd").apply(array, (chain, options, sigmas))
                return result
        elif library is not NUMPY:
            library.refuse_recording(array)
        current = library.current_stream(array)
        samples = array
        if type(array) is not np.ndarray and current is None and not library.makes_arrays(array):
            library, samples = NUMPY, as_numpy(array)
        if stream is not None and current is None:
            raise ValueError("stream is for arrays on a GPU")
        if current is None and (has_mask(samples) or has_mask(out)):
            return cast(Array, call_with_mask(chain, options, as_numpy(samples), out, sigmas))

        queue = current if stream is None else handle_of(stream)
        result = filter_array(chain, options, library, samples, out, current, queue, sigmas)
        return cast(Array, cast(Any, result).data) if out is None and type(array) is memoryview else result


def call_with_mask(
    chain: Chain, options: tuple[Any, ...], array: Any, out: Any, sigmas: Sigmas | None
) -> Any:
    layout, alpha, dtype, nodata, fill, linear, unrounded, threads = options

    def run(values: Any, dtype: str, mark: float | None, white: int) -> Any:
        options = layout, alpha, dtype, mark, mark is not None and fill, linear, unrounded, threads, white
        return filter_array(chain, options, NUMPY, values, None, None, None, sigmas)

    of_out = out.dtype.name if isinstance(out, np.ndarray) else None
    wanted = choose_result(array.dtype.name, dtype, of_out, chain.is_signed)
    return filter_masked(run, array, out, wanted, nodata, bool(alpha or linear))


class Draft(Filter):
    """Starts a filter that gives no notes, and is not checked until it runs."""

    __slots__ = ()

    def _then(self, settings: Settings) -> Filter:
        return Filter(settings)
