"""Work on a stream that an array's library does not watch. Streams are given as numbers."""

import threading
import time
from collections import deque
from typing import Any

from . import _core

# A loop that runs further ahead of the GPU than this waits, so that its dropped arrays do not fill the card.
MOST_HELD_CALLS = 64
RELEASE_EVERY_SECONDS = 0.01

# For each device and stream, the event and the arrays of each call that may be unfinished, oldest first.
_held: dict[tuple[int, int], deque[tuple["_core.Event", object]]] = {}
_lock = threading.Lock()
_is_watched = False


def handle_of(stream: Any) -> int:
    """Of a PyTorch or CuPy stream, or any with the protocol of cuda.core; a number is one already."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or handle < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle


def follow(device: int, current: int, stream: int) -> None:
    """Makes the stream wait for what a library's current stream holds."""
    if not _core.order(device, current, stream):
        raise ValueError(
            "the current stream is being captured, but the work would go to a stream that is not"
        )


def wait(device: int, stream: int) -> None:
    if event := _core.record(device, stream):
        _core.has_happened(device, event, True)


def hold(device: int, stream: int, arrays: object) -> None:
    """Keeps arrays alive until the work now queued is done. Their allocator would reuse them sooner."""
    global _is_watched
    if not (event := _core.record(device, stream)):
        return
    with _lock:
        calls = _held.setdefault((device, stream), deque())
        calls.append((event, arrays))
        _release_finished(device, stream)
        oldest = calls[0][0] if len(calls) > MOST_HELD_CALLS else None
        if _held and not _is_watched:
            threading.Thread(target=_watch, name="imgconv", daemon=True).start()
            _is_watched = True
    if oldest:
        _core.has_happened(device, oldest, True)


def _release_finished(device: int, stream: int) -> None:
    calls = _held[device, stream]
    while calls and _core.has_happened(device, calls[0][0], False):
        calls.popleft()
    if not calls:
        del _held[device, stream]


def _watch() -> None:
    """Lets go of the last arrays if no later call does, and then ends."""
    global _is_watched
    while True:
        time.sleep(RELEASE_EVERY_SECONDS)
        with _lock:
            for key in list(_held):
                try:
                    _release_finished(*key)
                except RuntimeError:  # a failed GPU has no work left, and its next use tells the caller
                    del _held[key]
            if not _held:
                _is_watched = False
                return
