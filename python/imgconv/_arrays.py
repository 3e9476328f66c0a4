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

    def refuse_recording(self, array: Any) -> None:
        """The same for the input of a call that PyTorch's operator cannot make."""
        self.refuse_tracing(array, "the array")

    def to_host(self, array: Any) -> Any:
        """Something that numpy.array takes."""
        return as_numpy(array)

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
        self.count_modes, self.is_jit_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
        self.has_transforms = torch._C._are_functorch_transforms_active
        self.own_dispatch, self.has_operator = torch.Tensor.__torch_dispatch__, is_recent(torch)

    def is_traced(self, array: Any) -> bool:
        """Whether a call on the tensor has to go through the dispatcher, since more than autograd watches."""
        is_watched = (
            self.count_modes()
            or self.has_transforms()
            or self.forward_ad._current_level >= 0
            or self.is_jit_tracing()
            or array.is_meta
            or array.__torch_dispatch__ is not self.own_dispatch
            or (self.torch._C._len_torch_function_stack() and self.is_making_graph())
        )
        return bool(is_watched and (self.has_operator or not self.is_readable(array)))

    def is_readable(self, array: Any) -> bool:
        """Whether the tensor has values now, and no graph or derivative would miss that they were read."""
        core = self.torch._C
        if self.is_jit_tracing() or core._get_dispatch_mode(core._TorchDispatchModeKey.FAKE):
            return False
        inner = self.unwrapped(array)
        return not (
            self.is_making_graph()
            or inner.is_meta
            or inner.__torch_dispatch__ is not self.own_dispatch
            or core._functorch.is_functorch_wrapped_tensor(inner)
            or self.has_derivative(array)
        )

    def unwrapped(self, array: Any) -> Any:
        """The grad and jvp of torch.func wrap even the constants of a function."""
        while self.torch._C._functorch.is_gradtrackingtensor(array):
            array = self.torch._C._functorch.get_unwrapped(array)
        return array

    def has_derivative(self, array: Any) -> bool:
        """Whether autograd, or any of the nested transforms of torch.func, differentiates in the tensor."""
        if self.needs_gradient(array) or self.has_tangent(array):
            return True
        if not self.has_transforms():
            return False
        transform = self.torch._functorch.pyfunctorch.retrieve_current_functorch_interpreter()
        inner = self.torch._C._functorch._unwrap_for_grad(array, transform.level())
        with transform.lower():
            return self.has_derivative(inner)

    def is_making_graph(self) -> bool:
        """Whether make_fx or torch.export is at work."""
        tracers = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return bool(tracers and tracers.get_proxy_mode())

    def needs_gradient(self, array: Any) -> bool:
        return bool(array.requires_grad and self.torch.is_grad_enabled())

    def has_tangent(self, array: Any) -> bool:
        return self.forward_ad._current_level >= 0 and self.forward_ad.unpack_dual(array).tangent is not None

    def refuse_gradient(self, value: Any, name: str) -> None:
        if self.needs_gradient(value) or self.has_tangent(value):
            wish = "needs a gradient" if self.needs_gradient(value) else "has a forward-mode tangent"
            raise ValueError(f"{name} {wish}, but imgconv differentiates only in the image; detach() it")

    def refuse_tracing(self, value: Any, name: str) -> None:
        self.refuse_gradient(value, name)
        self.refuse_graph(f"a tensor as {name}")

    def refuse_graph(self, subject: str) -> None:
        # make_fx and torch.export trace through modes, which are quicker to count than to search.
        has_modes = self.count_modes() or self.torch._C._len_torch_function_stack()
        if self.is_jit_tracing() or (has_modes and self.is_making_graph()):
            raise TypeError(f"{subject} cannot be traced by make_fx, torch.export or jit.trace")

    def refuse_recording(self, array: Any) -> None:
        if self.needs_gradient(array) or self.has_tangent(array):
            raise ValueError(
                "the array needs a gradient or has a tangent, but a call with out or stream records neither"
            )
        self.refuse_graph("a call with out or stream")

    def to_host(self, array: Any) -> Any:
        wide = self.torch.promote_types(array.dtype, self.torch.float64)
        try:
            if self.has_transforms() and self.is_readable(array):
                with self.torch._C._DisableFuncTorch():
                    return self.unwrapped(array).to("cpu", wide).numpy(force=True)
            return array.to("cpu", wide).numpy(force=True)
        except RuntimeError as error:
            raise unreachable(array, error) from error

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

    def to_host(self, array: Any) -> Any:
        return array.get()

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

    def to_host(self, array: Any) -> Any:
        return np.asarray(array)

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
def library_named(name: str) -> Library:
    return next(make(sys.modules[name]) for module, _, make in LIBRARIES if module == name)


def library_of(array: Any) -> Library:
    if type(array) not in BY_TYPE:
        names = [
            name for name, kind, _ in LIBRARIES if isinstance(array, getattr(sys.modules.get(name), kind, ()))
        ]
        is_foreign = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
        BY_TYPE[type(array)] = library_named(names[0]) if names else Library() if is_foreign else NUMPY
    return BY_TYPE[type(array)]


def is_recent(torch: Any) -> bool:
    """Whether this PyTorch can register the operators."""
    return [int(part) for part in str(torch.__version__).split(".")[:2]] >= [2, 11]


def is_compiling() -> bool:
    """True only while a recent torch.compile reads the caller's bytecode, not when the compiled code runs."""
    return (
        "torch._dynamo" in sys.modules
        and sys.modules["torch"].compiler.is_dynamo_compiling()
        and is_recent(sys.modules["torch"])
    )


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
