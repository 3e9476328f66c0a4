"""What differs between array libraries: exporting an array, making one, and the stream that its work goes to.

No library but NumPy is imported here. One whose array has arrived is loaded already.
"""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

# DLPack's numbers.
CUDA_DEVICE_TYPES = 2, 13
DEFAULT_STREAM, NO_STREAM = 1, -1


class Library:
    """Any library whose arrays speak DLPack. A stream is a cudaStream_t as a number, or None on the host."""

    # Whether all of its work goes to `current_stream`. If not, it cannot wait for ours, so our call waits.
    has_current_stream = False

    def refuse_tracing(self, value: Any, name: str) -> None:
        """Raises if the library is recording what happens to the value, since it cannot see the filter."""

    def current_stream(self, array: Any) -> int | None:
        return 0 if array.__dlpack_device__()[0] in CUDA_DEVICE_TYPES else None

    def making_current(self, array: Any, stream: int) -> Any:
        return nullcontext()

    def export(self, array: Any, stream: int | None) -> object:
        """A capsule or a buffer. Without a current stream, it also makes `stream` wait for the array."""
        stream = DEFAULT_STREAM if stream == 0 else stream
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return array.__dlpack__(stream=stream)

    def makes_arrays(self, array: Any) -> bool:
        """Whether a result can be of this array's kind. In host memory, NumPy serves the other kinds."""
        return self.has_current_stream or hasattr(array, "__array_namespace__")

    def namespace(self, array: Any) -> Any:
        if not self.makes_arrays(array):
            kind = type(array).__name__
            raise TypeError(f"imgconv cannot make an array of type {kind}; pass a separate one as out")
        return array.__array_namespace__()

    def sample_type(self, array: Any, name: str) -> Any:
        if not hasattr(self.namespace(array), name):
            raise TypeError(f"an array of type {type(array).__name__} cannot hold {name}")
        return getattr(self.namespace(array), name)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self.namespace(like).empty(shape, dtype=self.sample_type(like, dtype), device=like.device)

    def convert(self, array: Any, dtype: str) -> Any:
        """A copy, aligned and in the machine's byte order."""
        return self.namespace(array).astype(array, self.sample_type(array, dtype))

    def note_write(self, out: Any) -> None:
        """Called once work that overwrites the caller's array is queued."""


class NumPy(Library):
    """Also serves all that has no library of its own: buffers, lists, PIL's images and xarray's arrays."""

    def current_stream(self, array: Any) -> None:
        return None

    def export(self, array: Any, stream: int | None) -> object:
        if isinstance(array, np.ndarray) and array.dtype.kind not in "biuf":
            raise TypeError(f"imgconv filters arrays of real numbers, not of {array.dtype.name}")
        try:
            return memoryview(array)
        except TypeError:
            raise TypeError(f"out must be an array in memory, not {type(array).__name__!r}") from None

    def makes_arrays(self, array: Any) -> bool:
        return isinstance(array, np.ndarray)

    def namespace(self, array: Any) -> Any:
        return np

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def convert(self, array: Any, dtype: str) -> Any:
        return np.array(array, self.sample_type(array, dtype))


class Torch(Library):
    has_current_stream = True

    def __init__(self, torch: Any) -> None:
        # Every call uses these, so they are looked up once.
        self.torch, self.forward_ad, self.to_dlpack = (
            torch,
            torch.autograd.forward_ad,
            torch.utils.dlpack.to_dlpack,
        )
        self.increment_version = torch.autograd.graph.increment_version

    def refuse_tracing(self, value: Any, name: str) -> None:
        torch = self.torch
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} needs a gradient, but imgconv computes none; detach() it")
        if self.forward_ad._current_level >= 0 and self.forward_ad.unpack_dual(value).tangent is not None:
            raise ValueError(f"{name} has a forward-mode tangent, but imgconv computes none; detach() it")
        # make_fx and torch.export trace through modes, which are quicker to count than to search.
        has_modes = torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack()
        tracers = sys.modules.get("torch.fx.experimental.proxy_tensor") if has_modes else None
        if torch.jit.is_tracing() or (tracers and tracers.get_proxy_mode()):
            raise TypeError("imgconv cannot be traced; call it outside make_fx, torch.export and jit.trace")

    def current_stream(self, array: Any) -> int | None:
        # torch.cuda.current_stream is slower, since it makes a Stream object.
        return self.torch._C._cuda_getCurrentRawStream(array.get_device()) if array.is_cuda else None

    def making_current(self, array: Any, stream: int) -> Any:
        cuda = self.torch.cuda
        return cuda.stream(
            cuda.ExternalStream(stream, array.device) if stream else cuda.default_stream(array.device)
        )

    def export(self, array: Any, stream: int | None) -> object:
        if array.is_neg():
            raise ValueError("the tensor is a negated view; pass tensor.resolve_neg()")
        # Unlike __dlpack__, this takes a tensor on any device, not only the current one.
        return self.to_dlpack(array)

    def namespace(self, array: Any) -> Any:
        return self.torch

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if like.shape == shape:  # which keeps channels_last
            return self.torch.empty_like(like, dtype=getattr(self.torch, dtype))
        return like.new_empty(shape, dtype=getattr(self.torch, dtype))

    def convert(self, array: Any, dtype: str) -> Any:
        return array.to(self.sample_type(array, dtype), copy=True)

    def note_write(self, out: Any) -> None:
        self.increment_version(out)  # or a gradient might use the new values


class CuPy(Library):
    has_current_stream = True

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def current_stream(self, array: Any) -> int | None:
        return int(self.cupy.cuda.get_current_stream(array.device.id).ptr)

    @contextmanager
    def making_current(self, array: Any, stream: int) -> Iterator[None]:
        cuda, described = self.cupy.cuda, SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        is_new = hasattr(cuda.Stream, "from_external")  # CuPy 14 warns of ExternalStream
        with array.device, cuda.Stream.from_external(described) if is_new else cuda.ExternalStream(stream):
            yield

    def export(self, array: Any, stream: int | None) -> object:
        return array.__dlpack__(stream=NO_STREAM)

    def namespace(self, array: Any) -> Any:
        return self.cupy

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, dtype)

    def convert(self, array: Any, dtype: str) -> Any:
        with array.device:
            return array.astype(self.sample_type(array, dtype))


class Jax(Library):
    def __init__(self, jax: Any) -> None:
        self.jax = jax

    def refuse_tracing(self, value: Any, name: str) -> None:
        if isinstance(value, self.jax.core.Tracer):
            raise TypeError(
                f"{name} is being traced, but imgconv cannot be; call it outside jit, grad and vmap"
            )

    def export(self, array: Any, stream: int | None) -> object:
        return super().export(array.block_until_ready(), stream)

    def sample_type(self, array: Any, name: str) -> Any:
        dtype = super().sample_type(array, name)
        if self.jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(f"this call needs {name}, which JAX has only if jax_enable_x64 is set")
        return dtype


NUMPY = NumPy()
LIBRARIES = ("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax)
BY_TYPE: dict[type, Library] = {np.ndarray: NUMPY}


@functools.cache
def _library_named(name: str) -> Library:
    return next(make(sys.modules[name]) for module, _, make in LIBRARIES if module == name)


def library_of(array: Any) -> Library:
    if type(array) not in BY_TYPE:
        names = [
            name for name, kind, _ in LIBRARIES if isinstance(array, getattr(sys.modules.get(name), kind, ()))
        ]
        is_foreign = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
        BY_TYPE[type(array)] = _library_named(names[0]) if names else Library() if is_foreign else NUMPY
    return BY_TYPE[type(array)]


def as_numpy(value: Any) -> Any:
    """As numpy.asarray, but a mask is kept, and a palette is replaced by its colours."""
    is_picture = isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))
    if is_picture and value.mode in ("P", "PA"):
        value = value.convert("RGBA" if value.has_transparency_data else "RGB")
    if hasattr(value, "__dask_graph__"):
        value = value.compute()
    if isinstance(value, list | tuple) and holds_mask(value):
        return np.ma.stack([as_numpy(each) for each in value])
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    try:
        return np.asanyarray(value)
    except RuntimeError as error:  # from a list of tensors that need gradients
        raise unreachable(value, error) from error


def unreachable(array: Any, cause: Exception) -> TypeError:
    return TypeError(f"imgconv cannot reach the samples of this {type(array).__name__}: {cause}")


def holds_mask(value: Any) -> bool:
    """Searches nested lists for a masked array, but not their rows of plain numbers."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], int | float) and any(map(holds_mask, value))
    return has_mask(value)


def has_mask(array: Any) -> bool:
    """True of NumPy's masked arrays and of astropy's."""
    return hasattr(array, "_mask") and isinstance(array, np.ndarray)
