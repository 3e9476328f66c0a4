"""Device memory and timing through the CUDA driver, so that the GPU's benchmarks need only numpy."""

import ctypes
import functools
import statistics
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
from case import Array
from harness import BenchError
from race import Work

CACHE_LINE, VECTOR_BYTES, LONG_ROW_BYTES = 128, 16, 1024
load = functools.cache(ctypes.CDLL)


def call(name: str, *arguments: object) -> None:
    if status := getattr(load("libcuda.so.1"), name)(*arguments):
        raise BenchError(f"{name} failed with CUDA error {status}")


def start() -> str:
    """Starts the primary context of GPU 0, which all of this process shares, and returns the GPU's name."""
    context, name = c_void_p(), ctypes.create_string_buffer(128)
    try:
        call("cuInit", 0)
    except (BenchError, OSError) as error:
        raise BenchError(f"there is no GPU to time: {error}") from error
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()


def attribute(number: int) -> int:
    value = c_int()
    call("cuDeviceGetAttribute", byref(value), number, 0)
    return value.value


def median_ms(queue: Work, runs: int) -> float:
    """Times `queue` as imgconv's --repeat times itself: warmed up, back to back, between events."""
    events = [c_void_p() for _ in range(runs + 1)]
    for event in events:
        call("cuEventCreate", byref(event), 0)
    for _ in range(min(runs, 3)):
        queue()
    for event in events:
        queue()
        call("cuEventRecord", event, None)
    call("cuCtxSynchronize")
    times = []
    for start, end in zip(events, events[1:]):
        elapsed = c_float()
        call("cuEventElapsedTime", byref(elapsed), start, end)
        times.append(elapsed.value)
    for event in events:
        call("cuEventDestroy_v2", event)
    return statistics.median(times)


class DeviceMemory:
    def __init__(self, size: int) -> None:
        self.pointer, self.size = c_uint64(), c_size_t(size)
        call("cuMemAlloc_v2", byref(self.pointer), self.size)

    def __del__(self) -> None:
        load("libcuda.so.1").cuMemFree_v2(self.pointer)


class DeviceImage(DeviceMemory):
    """A copy of an image in device memory, with its rows padded as imgconv pads its own."""

    def __init__(self, samples: Array) -> None:
        rows = samples.reshape(len(samples), -1).view(np.uint8)
        alignment = VECTOR_BYTES if rows.shape[1] < LONG_ROW_BYTES else CACHE_LINE
        self.padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % alignment)])
        self.samples = self.padded[:, : rows.shape[1]].view(samples.dtype).reshape(samples.shape)
        self.stride = self.padded.shape[1]
        super().__init__(self.padded.nbytes)
        call("cuMemcpyHtoD_v2", self.pointer, c_void_p(self.padded.ctypes.data), self.size)
        call("cuCtxSynchronize")

    def download(self) -> Array:
        call("cuMemcpyDtoH_v2", c_void_p(self.padded.ctypes.data), self.pointer, self.size)
        return self.samples
