"""CV-CUDA, NPP, cuDNN and CuPy. Each gets its input resident and in the layout that it likes best, untimed.

A peer's constructor raises ImportError or OSError if it is not installed.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import importlib
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_uint, c_void_p
from functools import partial
from typing import Any, Protocol

import numpy as np
from gpu_cases import Case
from gpu_driver import Array, DeviceImage, Driver

# Queues one run, and fetches the result of the last.
Contestant = tuple[Callable[[], object], Callable[[], Array]]


class Peer(Protocol):
    name: str
    version: str

    def enter(self, case: Case, image: Array) -> Contestant | None: ...


class Pair(ctypes.Structure):
    _fields_ = [("x", c_int), ("y", c_int)]


class StreamContext(ctypes.Structure):
    _fields_ = [
        ("stream", c_void_p),
        *(
            (name, c_int)
            for name in ("device", "multiprocessors", "threads_per_processor", "threads_per_block")
        ),
        ("shared_bytes", c_size_t),
        ("major", c_int),
        ("minor", c_int),
        ("flags", c_uint),
        ("reserved", c_int),
    ]


def load_npp(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(ctypes.util.find_library(name) or f"/usr/local/cuda/lib64/lib{name}.so")


class Npp:
    name = "NPP"
    REPLICATE = 2

    def __init__(self, driver: Driver) -> None:
        core = load_npp("nppc")
        core.nppGetLibVersion.restype = ctypes.POINTER(c_int * 3)
        self.version = ".".join(map(str, core.nppGetLibVersion().contents))
        self.driver, self.library = driver, load_npp("nppif")
        # The driver's attribute numbers for the fields from `multiprocessors` to `minor`.
        self.context = StreamContext(None, 0, *map(driver.attribute, (16, 39, 1, 8, 75, 76)))

    def on_device(self, values: Array) -> DeviceImage:
        flat = values.reshape(1, -1, 1)
        return DeviceImage(self.driver, flat.shape, flat.dtype).upload(flat)

    def enter(self, case: Case, image: Array) -> Contestant | None:
        if case.is_wide or case.border != "replicate" or image.dtype != np.uint8 or image.shape[2] != 3:
            return None
        source = DeviceImage(self.driver, image.shape, image.dtype).upload(image)
        result = DeviceImage(self.driver, image.shape, image.dtype)
        size, real = Pair(image.shape[1], image.shape[0]), case.real_weights()
        side = len(real)
        window = (Pair(side, side), Pair(side // 2, side // 2))
        if case.kind == "box":
            function, weights = self.library.nppiFilterBoxBorder_8u_C3R_Ctx, None
            details: tuple[object, ...] = window
        elif case.kind == "dense":
            whole = case.whole_weights()
            function, weights = (
                self.library.nppiFilterBorder_8u_C3R_Ctx,
                self.on_device(whole[::-1, ::-1].astype(np.int32)),
            )
            details = (weights.pointer, *window, int(whole.sum()))
        else:
            function, weights = (
                self.library.nppiFilterGaussAdvancedBorder_8u_C3R_Ctx,
                self.on_device(real.sum(axis=0).astype(np.float32)),
            )
            details = (side, weights.pointer)

        def queue() -> object:
            images = (source.pointer, source.pitch, size, Pair(0, 0), result.pointer, result.pitch, size)
            if status := function(*images, *details, self.REPLICATE, self.context):
                raise RuntimeError(f"NPP failed with status {status}")
            return weights  # keeps them alive

        return queue, result.download


class Cudnn:
    """Through PyTorch, which lets cuDNN try every algorithm. Channels are a batch of padded planes."""

    name = "cuDNN"

    def __init__(self, driver: Driver) -> None:
        self.torch: Any = importlib.import_module("torch")
        if not self.torch.backends.cudnn.is_available():
            raise ImportError("PyTorch has no cuDNN")
        self.torch.backends.cudnn.benchmark = True
        self.torch.backends.cudnn.allow_tf32 = False
        self.version = f"{self.torch.backends.cudnn.version()} in PyTorch {self.torch.__version__}"

    def enter(self, case: Case, image: Array) -> Contestant | None:
        if case.is_wide:
            return None
        torch, functional = self.torch, self.torch.nn.functional
        weights = torch.from_numpy(case.real_weights()).float().cuda()[None, None]
        side = weights.shape[-1]
        planes = torch.from_numpy(image.astype(np.float32)).cuda().permute(2, 0, 1)[:, None]
        planes = functional.pad(
            planes, [side // 2] * 4, "constant" if case.border == "zero" else "replicate"
        ).contiguous()
        passes = (
            [weights] if case.kind == "dense" or side <= 3 else [weights.sum(2, True), weights.sum(3, True)]
        )

        def queue() -> Any:
            result = planes
            for kernel in passes:
                result = functional.conv2d(result, kernel)
            return result

        return queue, lambda: np.asarray(queue()[:, 0].permute(1, 2, 0).cpu().numpy())


class Cupy:
    name = "CuPy"

    def __init__(self, driver: Driver) -> None:
        self.cupy: Any = importlib.import_module("cupy")
        self.ndimage: Any = importlib.import_module("cupyx.scipy.ndimage")
        self.version = str(self.cupy.__version__)

    def enter(self, case: Case, image: Array) -> Contestant | None:
        if case.kind == "dense" and case.is_wide:
            return None
        source, mode = self.cupy.asarray(image), "constant" if case.border == "zero" else "nearest"
        result = self.cupy.empty_like(source)
        weights = self.cupy.asarray(case.real_weights()[..., None], np.float32)
        side = len(weights)

        def queue() -> object:
            if case.kind == "box":
                return self.ndimage.uniform_filter(source, (side, side, 1), result, mode)
            if case.kind == "gaussian":
                return self.ndimage.gaussian_filter(
                    source, (case.size, case.size, 0), 0, result, mode, truncate=3
                )
            return self.ndimage.correlate(source, weights, result, mode)

        return queue, lambda: np.asarray(result.get())


class CupyFft:
    """On planes, in single precision, with zeros for a border, and giving floats."""

    name = "CuPy FFT"
    SMALLEST_SIDE = 11

    def __init__(self, driver: Driver) -> None:
        self.cupy: Any = importlib.import_module("cupy")
        self.signal: Any = importlib.import_module("cupyx.scipy.signal")
        self.version = str(self.cupy.__version__)

    def enter(self, case: Case, image: Array) -> Contestant | None:
        if case.side < self.SMALLEST_SIDE:
            return None
        source = self.cupy.asarray(np.ascontiguousarray(image.transpose(2, 0, 1)))
        weights = self.cupy.asarray(case.real_weights()[None, ::-1, ::-1], np.float32)

        def queue() -> Any:
            return self.signal.fftconvolve(source, weights, "same", axes=(1, 2))

        return queue, lambda: np.asarray(queue().get()).transpose(1, 2, 0)


class CvCuda:
    """On memory that PyTorch holds."""

    name = "CV-CUDA"

    def __init__(self, driver: Driver) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.cvcuda: Any = importlib.import_module("cvcuda")
        self.version = str(self.cvcuda.__version__)

    def enter(self, case: Case, image: Array) -> Contestant | None:
        if case.is_wide or case.border != "replicate":
            return None
        source = self.torch.from_numpy(image).cuda()[None]
        result = self.torch.empty_like(source)
        return self.queue_batch(case, source, result), lambda: np.asarray(result[0].cpu().numpy())

    def queue_batch(self, case: Case, source: Any, result: Any) -> Callable[[], object]:
        torch, cvcuda, border = self.torch, self.cvcuda, self.cvcuda.Border.REPLICATE
        sides = (case.side, case.side)
        if case.kind == "dense":
            weights = [torch.from_numpy(case.real_weights()).float().cuda()] * len(source)
            batches = [cvcuda.as_images(list(tensors)) for tensors in (result, source, weights)]
            anchors = torch.full((len(source), 2), -1, dtype=torch.int32, device="cuda")
            return partial(cvcuda.conv2d_into, *batches, cvcuda.as_tensor(anchors, "NC"), border)
        tensors = [cvcuda.as_tensor(tensor, "NHWC") for tensor in (result, source)]
        if case.kind == "box":
            return partial(cvcuda.averageblur_into, *tensors, sides, (-1, -1), border)
        return partial(cvcuda.gaussian_into, *tensors, sides, (case.size, case.size), border)


PEERS: dict[str, Callable[[Driver], Peer]] = {
    "cvcuda": CvCuda,
    "npp": Npp,
    "cudnn": Cudnn,
    "cupy": Cupy,
    "cupy-fft": CupyFft,
}
