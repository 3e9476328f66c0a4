"""A chain of filters, and calling it on an array."""

from typing import Any, TypeVar, Unpack, cast

import numpy as np

from ._arrays import NUMPY, as_numpy, has_mask, library_of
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
    as_settings,
    as_smoothing,
    describe,
)
from ._streams import handle_of
from ._types import choose_result

Array = TypeVar("Array")


class Filter:
    """A chain of filters. Each method returns a longer chain, and calling one runs it on an array.

    A Filter is immutable, can be pickled, and may be called from many threads. It keeps what it prepared for
    the last few shapes, so make it once and call it often.
    """

    __slots__ = "_chain", "_settings"

    def __init__(self, _settings: Settings = (), _chain: Chain | None = None) -> None:
        self._settings, self._chain = _settings, _chain

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._settings,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Filter) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(self._settings)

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

    def blur(self, radius: int, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds the mean of a box; a radius of 1 is 3x3. The border is zero by default."""
        return self._then(as_settings("blur", as_numbers(radius=radius), modifiers))

    def gaussian(self, sigma: float, radius: int | None = None, **modifiers: Unpack[Modifiers]) -> "Filter":
        """Adds a Gaussian blur. The defaults are a radius of ceil(3 sigma) and a replicated border."""
        numbers = as_numbers(sigma=sigma) if radius is None else as_numbers(sigma=sigma, radius=radius)
        return self._then(as_smoothing("gaussian", numbers, sigma, modifiers))

    def unsharp(
        self, sigma: float, amount: float = 1, threshold: float = 0, **modifiers: Unpack[Modifiers]
    ) -> "Filter":
        """Adds input + amount * (input - Gaussian), wherever that difference reaches `threshold`."""
        numbers = as_numbers(sigma=sigma, amount=amount, threshold=threshold)
        return self._then(as_smoothing("unsharp", numbers, sigma, modifiers))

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
        chain, library = self._chain or self._prepare(), library_of(array)
        library.refuse_tracing(array, "the array")
        current = library.current_stream(array)
        samples = array
        if type(array) is not np.ndarray and current is None and not library.makes_arrays(array):
            library, samples = NUMPY, as_numpy(array)
        nodata = None if nodata is None else as_mark(nodata)
        if stream is not None and current is None:
            raise ValueError("stream is for arrays on a GPU")
        if current is None and (has_mask(samples) or has_mask(out)):

            def run(values: Any, dtype: str, nodata: float | None, white: int) -> Any:
                options = (
                    layout,
                    alpha,
                    dtype,
                    nodata,
                    nodata is not None and fill,
                    linear,
                    unrounded,
                    threads,
                    white,
                )
                return filter_array(chain, options, NUMPY, values, None, None, None)

            samples, of_out = as_numpy(samples), out.dtype.name if isinstance(out, np.ndarray) else None
            wanted = choose_result(samples.dtype.name, dtype, of_out, chain.is_signed)
            return cast(Array, filter_masked(run, samples, out, wanted, nodata, bool(alpha or linear)))

        queue = current if stream is None else handle_of(stream)
        options = layout, alpha, dtype, nodata, fill, linear, unrounded, threads
        result: Array = filter_array(chain, options, library, samples, out, current, queue)
        return cast(Array, cast(Any, result).data) if out is None and type(array) is memoryview else result
