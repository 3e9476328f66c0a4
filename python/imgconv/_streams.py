"""Work on a stream that an array's library does not watch. Streams are given as numbers."""

import threading
import time
from collections import deque
from typing import Any

from . import _core

# A loop that runs further ahead of the GPU than this waits, so that its dropped arrays do not fill the card.
MOST_HELD_CALLS = 64
RELEASE_EVERY_SECONDS = 0.01

# The device, an event and the arrays of each call that may be unfinished, oldest first.
_held: deque[tuple[int, "_core.Event", object]] = deque()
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


def wait(device: int, stream: int) -> None:
    if event := _core.record(device, stream):
        _core.has_happened(device, event, True)


def hold(device: int, stream: int, arrays: object) -> None:
    """Keeps arrays alive until the work now queued is done. Their allocator would reuse them sooner."""
    global _is_watched
    if event := _core.record(device, stream):
        with _lock:
            _held.append((device, event, arrays))
            _release_finished()
            if not _is_watched:
                threading.Thread(target=_watch, name="imgconv", daemon=True).start()
                _is_watched = True


def _release_finished() -> None:
    while _held and _core.has_happened(_held[0][0], _held[0][1], len(_held) > MOST_HELD_CALLS):
        _held.popleft()


def _watch() -> None:
    """Lets go of the last arrays if no later call does, and then ends."""
    global _is_watched
    while True:
        time.sleep(RELEASE_EVERY_SECONDS)
        with _lock:
            try:
                _release_finished()
            except RuntimeError:  # a failed GPU has no work left, and the caller hears of it at its next use
                _held.clear()
            if not _held:
                _is_watched = False
                return
