"""What differs between array libraries: exporting an array, making one, and the stream that its work goes to.

No library but NumPy is imported here. One whose array has arrived is loaded already.
"""

import functools
import sys
from typing import Any

import numpy as np

# DLPack's numbers.
CUDA_DEVICE_TYPES = 2, 13
DEFAULT_STREAM, NO_STREAM = 1, -1


class Library:
    """Any library whose arrays speak DLPack. A stream is a cudaStream_t as a number, or None on the host."""

    def current_stream(self, array: Any) -> int | None:
        return 0 if array.__dlpack_device__()[0] in CUDA_DEVICE_TYPES else None

    def export(self, array: Any, stream: int | None) -> object:
        return self.export_in_order(array, stream)

    def export_in_order(self, array: Any, stream: int | None) -> object:
        """Also makes the stream wait for the library's own work on the array."""
        stream = DEFAULT_STREAM if stream == 0 else stream
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(f"imgconv cannot make an array of type {type(like).__name__}; pass one as out")
        namespace = like.__array_namespace__()
        return namespace.empty(shape, dtype=getattr(namespace, dtype), device=like.device)

    def hand_over(self, source: Any, result: Any) -> Any:
        """What the caller gets for an array from `empty`, once the work on it is queued."""
        return result

    def note_write(self, out: Any) -> None:
        """Called once work that overwrites the caller's array is queued."""


class Buffers(Library):
    def current_stream(self, array: Any) -> None:
        return None

    def export(self, array: Any, stream: int | None) -> object:
        if type(array) is not np.ndarray and np.ma.is_masked(array):
            raise TypeError("a masked array would lose its mask; pass its filled() values")
        try:
            return memoryview(array)
        except TypeError:
            raise TypeError(
                f"{type(array).__name__!r} is not an array in memory; try numpy.asarray or Dask's map_overlap"
            ) from None

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def hand_over(self, source: Any, result: Any) -> Any:
        return result.data if isinstance(source, memoryview) else result


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        self.torch = torch

    def current_stream(self, array: Any) -> int | None:
        return self.torch.cuda.current_stream(array.get_device()).cuda_stream if array.is_cuda else None

    def export(self, array: Any, stream: int | None) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise ValueError("imgconv computes no gradients; pass tensor.detach()")
        if array.is_neg():
            raise ValueError("the tensor is a negated view; pass tensor.resolve_neg()")
        # Unlike __dlpack__, this takes a tensor on any device, not only the current one.
        return self.torch.utils.dlpack.to_dlpack(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if like.shape == shape:  # which keeps channels_last
            return self.torch.empty_like(like, dtype=getattr(self.torch, dtype))
        return like.new_empty(shape, dtype=getattr(self.torch, dtype))

    def note_write(self, out: Any) -> None:
        self.torch.autograd.graph.increment_version(out)  # or a gradient might use the new values


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def current_stream(self, array: Any) -> int | None:
        return int(self.cupy.cuda.get_current_stream(array.device.id).ptr)

    def export(self, array: Any, stream: int | None) -> object:
        return array.__dlpack__(stream=NO_STREAM)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, dtype)


class Jax(Library):
    """JAX has no current stream. It has one for others' work, which arrays that it imports wait for."""

    def __init__(self, jax: Any) -> None:
        self.jax = jax
        # JAX would reuse the memory of an array that is dropped while our work on it is still queued.
        self.in_flight: dict[int, tuple[Any, Any]] = {}

    def current_stream(self, array: Any) -> int | None:
        if isinstance(array, self.jax.core.Tracer):
            raise TypeError("imgconv cannot be traced; call it outside jit, grad and vmap")
        on_gpu = super().current_stream(array) is not None
        return int(array.device.get_stream_for_external_ready_events()) if on_gpu else None

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if self.jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(f"JAX has no {dtype} unless jax_enable_x64 is set")
        return super().empty(like, shape, dtype)

    def hand_over(self, source: Any, result: Any) -> Any:
        if self.current_stream(source) is None:
            return result
        for key, (_, earlier) in list(self.in_flight.items()):
            if earlier.is_deleted() or earlier.is_ready():
                self.in_flight.pop(key, None)
        imported = self.jax.dlpack.from_dlpack(result)
        self.in_flight[id(imported)] = source, imported
        return imported


LIBRARIES = ("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax)
BY_TYPE: dict[type, Library] = {np.ndarray: Buffers()}


@functools.cache
def _library_named(name: str) -> Library:
    return next(make(sys.modules[name]) for module, _, make in LIBRARIES if module == name)


def library_of(array: Any) -> Library:
    if type(array) not in BY_TYPE:
        names = [
            name for name, kind, _ in LIBRARIES if isinstance(array, getattr(sys.modules.get(name), kind, ()))
        ]
        is_foreign = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
        BY_TYPE[type(array)] = _library_named(names[0]) if names else Library() if is_foreign else Buffers()
    return BY_TYPE[type(array)]


def stream_handle(stream: Any) -> int:
    """Of a PyTorch or CuPy stream, or any with the protocol of cuda.core; a number is one already."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle


def type_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else str(np.dtype(dtype))
