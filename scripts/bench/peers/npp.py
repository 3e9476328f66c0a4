"""NPP as a peer, called through ctypes, on RGB8."""

import ctypes
import ctypes.util
from ctypes import c_int, c_size_t, c_uint, c_void_p

import device
import numpy as np
from case import Case, samples
from harness import BenchError
from race import Variant

REPLICATE = 2
CORE, FILTERS = (
    ctypes.CDLL(ctypes.util.find_library(name) or f"/usr/local/cuda/lib64/lib{name}.so")
    for name in ("nppc", "nppif")
)
CORE.nppGetLibVersion.restype = ctypes.POINTER(c_int * 3)
VERSION = ".".join(map(str, CORE.nppGetLibVersion().contents))


class Pair(ctypes.Structure):
    _fields_ = [("x", c_int), ("y", c_int)]


class StreamContext(ctypes.Structure):
    _fields_ = [
        ("stream", c_void_p),
        *((name, c_int) for name in "device multiprocessors threads_per_processor threads_per_block".split()),
        ("shared_bytes", c_size_t),
        ("major", c_int),
        ("minor", c_int),
        ("flags", c_uint),
        ("reserved", c_int),
    ]


def variants(case: Case) -> dict[str, Variant]:
    image, filter, side = case.image, case.filter, case.filter.side
    if filter.is_wide or (image.type, image.channels) != ("u8", 3):
        return {}
    # These are the driver's attribute numbers for the fields from `multiprocessors` to `minor`.
    context = StreamContext(None, 0, *map(device.attribute, (16, 39, 1, 8, 75, 76)))
    source, result = map(device.DeviceImage, (samples(image), np.zeros_like(samples(image))))
    size, window = Pair(image.width, image.height), (Pair(side, side), Pair(side // 2, side // 2))
    values = np.flip(filter.weights).astype(np.int32) if filter.kind == "dense" else filter.taps()
    weights = device.DeviceImage(values.reshape(1, -1, 1))
    name, details = {
        "box": ("FilterBoxBorder", window),
        "dense": ("FilterBorder", (weights.pointer, *window, int(filter.weights.sum()))),
        "gaussian": ("FilterGaussAdvancedBorder", (side, weights.pointer)),
    }[filter.kind]
    function = getattr(FILTERS, f"nppi{name}_8u_C3R_Ctx")

    def queue() -> object:
        images = source.pointer, source.stride, size, Pair(0, 0), result.pointer, result.stride, size
        if status := function(*images, *details, REPLICATE, context):
            raise BenchError(f"NPP's status is {status}")
        return weights  # Naming the weights here keeps their memory alive.

    return {name: Variant(queue, result.download)}
