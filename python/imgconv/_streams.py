"""Ordering work between CUDA streams, which are given as numbers.

Every library's streams are the driver's, so this asks the driver. A call on its array's current stream needs
none of it.
"""

import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import CDLL, byref, c_int, c_void_p
from typing import Any

# The driver's numbers.
_RELAXED_CAPTURE = 2
_BLOCKING_SYNC, _NO_TIMING = 1, 2

# A loop that runs further ahead of the GPU than this waits, so that its dropped arrays do not fill the card.
MOST_HELD_CALLS = 64
_room = threading.Semaphore(MOST_HELD_CALLS)
_releaser = ThreadPoolExecutor(1, "imgconv")  # its thread starts with the first task


def handle_of(stream: Any) -> int:
    """Of a PyTorch or CuPy stream, or any with the protocol of cuda.core; a number is one already."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or handle < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle


@functools.cache
def _driver() -> CDLL:
    return CDLL("libcuda.so.1")


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise RuntimeError(f"the GPU failed: {function} gave CUDA error {status}")


@functools.cache
def _primary_context(device: int) -> c_void_p:
    handle, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(handle), device)
    _call("cuDevicePrimaryCtxRetain", byref(context), handle)
    return context


@contextmanager
def _on(device: int) -> Iterator[None]:
    """The relaxed mode keeps a wait from ruining a graph that another thread is capturing."""
    mode = c_int(_RELAXED_CAPTURE)
    _call("cuCtxPushCurrent_v2", _primary_context(device))
    _call("cuThreadExchangeStreamCaptureMode", byref(mode))
    try:
        yield
    finally:
        _driver().cuThreadExchangeStreamCaptureMode(byref(mode))
        _driver().cuCtxPopCurrent_v2(byref(c_void_p()))


def _capture_status(stream: int) -> int:
    """0 outside a capture. The default stream has an error instead while a blocking stream is captured."""
    status = c_int()
    return int(_driver().cuStreamIsCapturing(c_void_p(stream), byref(status))) or status.value


def _record(stream: int, flags: int) -> c_void_p:
    event = c_void_p()
    _call("cuEventCreate", byref(event), flags | _NO_TIMING)
    _call("cuEventRecord", event, c_void_p(stream))
    return event


def order(device: int, earlier: int, later: int) -> None:
    """Makes one stream wait for the work that is now queued on another, unless only one is being captured."""
    if earlier != later:
        with _on(device):
            if _capture_status(earlier) == _capture_status(later):
                event = _record(earlier, 0)
                _call("cuStreamWaitEvent", c_void_p(later), event, 0)
                _call("cuEventDestroy_v2", event)


def wait(device: int, stream: int) -> None:
    with _on(device):
        if not _capture_status(stream):
            _call("cuStreamSynchronize", c_void_p(stream))


def hold(device: int, stream: int, arrays: object) -> None:
    """Keeps arrays alive until the work now queued is done. Their allocators watch only their own streams."""
    with _on(device):
        if not _capture_status(stream):
            event = _record(stream, _BLOCKING_SYNC)
            _room.acquire()
            _releaser.submit(_release, device, event, arrays)


def _release(device: int, event: c_void_p, arrays: object) -> None:
    try:
        with _on(device):
            _call("cuEventSynchronize", event)
            _call("cuEventDestroy_v2", event)
    finally:
        _room.release()
