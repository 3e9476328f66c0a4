"""What `imgconv.ndimage` needs from NumPy, CuPy and PyTorch beyond slicing and arithmetic.

No library but NumPy is imported here. One whose array has arrived is loaded already.
"""

import functools
import sys
from contextlib import nullcontext
from typing import Any

import numpy as np

_ANY_DEVICE = nullcontext()


@functools.lru_cache(64)
def type_name(dtype: Any) -> str:
    """The name of a type of any of the libraries, such as "uint8"."""
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else np.dtype(dtype).name


class Arrays:
    """NumPy's arrays, and all that numpy.asarray takes. `module` has the library's functions."""

    # SciPy filters no other types.
    types = frozenset(
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()
    )

    def __init__(self, module: Any) -> None:
        self.module = module

    def check(self, value: Any, name: str) -> Any:
        """Returns the value as an array that shares its memory, or raises if it cannot be filtered."""
        return np.asarray(value)

    def to_host(self, value: Any) -> Any:
        return np.asarray(value)

    def is_on_host(self, array: Any) -> bool:
        return True

    def using_device_of(self, array: Any) -> Any:
        return _ANY_DEVICE

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self.module.empty(shape, dtype)

    def convert(self, array: Any, dtype: str) -> Any:
        """A contiguous copy."""
        copy = self.empty(array, array.shape, dtype)
        copy[...] = array
        return copy

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def may_overlap(self, array: Any, other: Any) -> bool:
        return bool(self.module.may_share_memory(array, other))


class CuPyArrays(Arrays):
    types = Arrays.types | {"float16"}

    def check(self, value: Any, name: str) -> Any:
        return value

    def to_host(self, value: Any) -> Any:
        return value.get()

    def is_on_host(self, array: Any) -> bool:
        return False

    def using_device_of(self, array: Any) -> Any:
        return array.device


class Tensors(Arrays):
    types = Arrays.types | {"float16", "bfloat16"}

    def check(self, value: Any, name: str) -> Any:
        if value.requires_grad and self.module.is_grad_enabled():
            raise ValueError(f"{name} needs a gradient, but imgconv.ndimage computes none; detach() it")
        if value.is_conj() or value.is_neg():
            if name == "output":
                raise ValueError("output is a conjugated or negated view, which cannot be written")
            return value.resolve_conj().resolve_neg()
        return value

    def to_host(self, value: Any) -> Any:
        return np.array(value.tolist())  # which takes bfloat16 too

    def is_on_host(self, array: Any) -> bool:
        return bool(array.is_cpu)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(self.module, dtype))

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def may_overlap(self, array: Any, other: Any) -> bool:
        one, two = array.untyped_storage(), other.untyped_storage()
        return bool(-one.nbytes() < one.data_ptr() - two.data_ptr() < two.nbytes())


NUMPY = Arrays(np)


@functools.cache
def _arrays_for(kind: type) -> Arrays:
    for name, attribute, make in ("torch", "Tensor", Tensors), ("cupy", "ndarray", CuPyArrays):
        if issubclass(kind, getattr(sys.modules.get(name), attribute, ())):
            return make(sys.modules[name])
    return NUMPY


def arrays_of(value: Any) -> Arrays:
    return NUMPY if type(value) is np.ndarray else _arrays_for(value.__class__)


def along(axis: int, index: slice | list[int]) -> tuple[slice | list[int], ...]:
    """An index into one axis."""
    return (slice(None),) * axis + (index,)


def resized(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])
