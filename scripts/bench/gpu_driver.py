"""Device memory, timing and libimgconv through ctypes, so that the GPU race needs only numpy and a driver."""

from __future__ import annotations

import ctypes
import statistics
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char, c_double, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Options = Sequence[tuple[str, "str | None"]]
SAMPLE_TYPES = [np.dtype(name) for name in ("u1", "u2", "i4", "i8", "f4", "f8")]
CACHE_LINE, VECTOR_BYTES, LONG_ROW_BYTES = 128, 16, 1024


class Driver:
    """The primary context of GPU 0, which every contestant shares."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def name(self) -> str:
        text = ctypes.create_string_buffer(128)
        self.call("cuDeviceGetName", text, len(text), 0)
        return text.value.decode()

    def attribute(self, number: int) -> int:
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), number, 0)
        return value.value

    def median_ms(self, queue: Callable[[], object], runs: int) -> float:
        """Times `queue` as imgconv's --repeat times itself: warmed up, back to back, between events."""
        events = [c_void_p() for _ in range(runs + 1)]
        for event in events:
            self.call("cuEventCreate", byref(event), 0)
        for _ in range(min(runs, 3)):
            queue()
        for event in events:
            queue()
            self.call("cuEventRecord", event, None)
        self.call("cuCtxSynchronize")
        times = []
        for start, end in zip(events, events[1:]):
            elapsed = c_float()
            self.call("cuEventElapsedTime", byref(elapsed), start, end)
            times.append(elapsed.value)
        for event in events:
            self.call("cuEventDestroy_v2", event)
        return statistics.median(times)


class DeviceImage:
    """Pitched device rows, as imgconv lays out its own. Images are (height, width, channels)."""

    def __init__(self, driver: Driver, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.driver, self.shape, self.dtype = driver, shape, dtype
        self.row_bytes = shape[1] * shape[2] * dtype.itemsize
        alignment = VECTOR_BYTES if self.row_bytes < LONG_ROW_BYTES else CACHE_LINE
        self.pitch = -(-self.row_bytes // alignment) * alignment
        self.size = c_size_t(self.pitch * shape[0])
        self.pointer = c_uint64()
        driver.call("cuMemAlloc_v2", byref(self.pointer), self.size)

    def __del__(self) -> None:
        self.driver.library.cuMemFree_v2(self.pointer)

    def upload(self, image: Array) -> DeviceImage:
        padded = np.empty((self.shape[0], self.pitch), np.uint8)
        padded[:, : self.row_bytes] = image.reshape(self.shape[0], -1).view(np.uint8)
        self.driver.call("cuMemcpyHtoD_v2", self.pointer, c_void_p(padded.ctypes.data), self.size)
        self.driver.call("cuCtxSynchronize")
        return self

    def poison(self) -> None:
        self.driver.call("cuMemsetD8_v2", self.pointer, 0xA5, self.size)
        self.driver.call("cuCtxSynchronize")

    def download(self) -> Array:
        padded = np.empty((self.shape[0], self.pitch), np.uint8)
        self.driver.call("cuMemcpyDtoH_v2", c_void_p(padded.ctypes.data), self.pointer, self.size)
        return padded[:, : self.row_bytes].view(self.dtype).reshape(self.shape)

    def copy_ms(self, runs: int) -> float:
        """The ceiling: a plain copy of as many bytes as the image has."""
        twin, size = (
            DeviceImage(self.driver, self.shape, self.dtype),
            c_size_t(self.row_bytes * self.shape[0]),
        )
        return self.driver.median_ms(
            lambda: self.driver.call("cuMemcpyDtoDAsync_v2", twin.pointer, self.pointer, size, None), runs
        )


class ImageStruct(ctypes.Structure):
    _fields_ = [
        ("pixels", c_void_p),
        ("stride", c_size_t),
        *(
            (name, c_int)
            for name in ("width", "height", "channels", "type", "maxval", "has_alpha", "on_device")
        ),
    ]


class Report(ctypes.Structure):
    _fields_ = [
        *((name, c_int) for name in ("width", "height", "channels", "type", "frames", "threads", "verified")),
        *(
            (name, c_double)
            for name in ("read", "gpu_init", "upload", "filter", "download", "write", "total")
        ),
        ("quartiles", c_double * 2),
        ("backend", c_char * 16),
        ("device", c_char * 128),
        ("algorithm", c_char * 256),
        ("rest", c_char * (64 + 352 + 256)),
    ]


class ErrorStruct(ctypes.Structure):
    _fields_ = [("status", c_int), ("message", c_char * 1020)]


def describe(image: Array | DeviceImage) -> ImageStruct:
    height, width, channels = image.shape
    maxval = int(np.iinfo(image.dtype).max) if image.dtype.kind == "u" else int(image.dtype.kind == "f")
    place = (
        (image.pointer.value, image.pitch)
        if isinstance(image, DeviceImage)
        else (image.ctypes.data, image.strides[0])
    )
    has_alpha = channels == 4
    return ImageStruct(
        *place,
        width,
        height,
        channels,
        SAMPLE_TYPES.index(image.dtype),
        maxval,
        has_alpha,
        isinstance(image, DeviceImage),
    )


class Imgconv:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.imgconv_new.restype = POINTER(c_char)

    def call(self, function: str, options: Options, *arguments: object) -> None:
        job, error = self.library.imgconv_new(None, None), ErrorStruct()
        failed = any(
            self.library.imgconv_set(job, name.encode(), value and value.encode(), byref(error))
            for name, value in options
        ) or getattr(self.library, function)(job, *arguments, byref(error))
        self.library.imgconv_free(job)
        if failed:
            raise RuntimeError(error.message.decode())

    def result_type(self, options: Options, source: Array | DeviceImage) -> np.dtype[Any]:
        result = ImageStruct()
        self.call("imgconv_result_shape", options, byref(describe(source)), byref(result))
        return SAMPLE_TYPES[int(result.type)]

    def filter(self, options: Options, source: Array | DeviceImage, result: Array | DeviceImage) -> Report:
        report = Report()
        images = byref(describe(source)), byref(describe(result))
        self.call("imgconv_filter_buffer", options, *images, byref(report))
        return report
