"""Calls libimgconv, for what neither the command nor the Python package can time.

That is the cost of the C calls themselves, and the grid, where a process for each run would take hours.
"""

import ctypes
import functools
import math
import time
from ctypes import byref, c_char, c_double, c_int, c_size_t, c_ssize_t, c_void_p

import device
import numpy as np
from case import Case, Image, samples
from device import load
from harness import require, settings
from workspace import aligned

# These are the values of imgconv_type.
TYPE_NUMBERS = {"u8": 0, "u16": 1, "i32": 2, "i64": 3, "f32": 4, "f64": 5, "i16": 6, "f16": 7}
TURN_MS, MOST_RUNS = 2, 100


class ImageStruct(ctypes.Structure):
    _fields_ = [
        ("pixels", c_void_p),
        ("stride", c_size_t),
        *((name, c_int) for name in "width height channels type maxval has_alpha on_device".split()),
    ]


class Report(ctypes.Structure):
    """This is imgconv_report, of which only two fields are read."""

    _fields_ = [
        ("before_filter", c_char * 56),
        ("filter_ms", c_double),
        ("before_algorithm", c_char * 184),
        ("algorithm", c_char * 256),
        ("rest", c_char * 672),
    ]


def describe(image: Image, address: int, stride: int = 0, on_device: bool = True) -> ImageStruct:
    white = np.iinfo(image.dtype).max if image.dtype.kind == "u" else image.dtype.kind == "f"
    size = image.width, image.height, image.channels
    return ImageStruct(
        address, stride, *size, TYPE_NUMBERS[image.type], white, image.channels == 4, on_device
    )


def call(function: str, *arguments: object) -> None:
    error = ctypes.create_string_buffer(1024)  # In an imgconv_error, the message follows an int.
    status = getattr(load(settings.library), function)(*arguments, error)
    require(status == 0, error.raw[4:].partition(b"\0")[0].decode())


def new_job(case: Case, *options: str) -> c_void_p:
    new = load(settings.library).imgconv_new
    new.restype = c_void_p
    job = c_void_p(new(None, None))
    for option in *case.options, *options:
        name, _, value = option.removeprefix("--").encode().partition(b"=")
        call("imgconv_set", job, name, value or None)
    return job


def report(case: Case, source: ImageStruct, result: ImageStruct, *options: str) -> Report:
    job, found = new_job(case, *options), Report()
    try:
        call("imgconv_filter_buffer", job, byref(source), byref(result), byref(found))
    finally:
        load(settings.library).imgconv_free(job)
    return found


def steps(image: Image) -> ctypes.Array[c_ssize_t]:
    """Returns the imgconv_steps of images that have no padding."""
    size, pixels = image.dtype.itemsize, image.height * image.width
    pixel, channel = (size, pixels * size) if image.is_planar else (image.channels * size, size)
    return (c_ssize_t * 4)(pixels * image.channels * size, image.width * pixel, pixel, channel)


@functools.lru_cache(maxsize=6)
def memory_for(image: Image, is_result: bool) -> tuple[int, object]:
    """Returns the address of the image's samples on the CPU or the GPU, and what keeps that address valid."""
    if settings.gpu:
        size = math.prod(image.shape) * image.dtype.itemsize
        on_gpu = device.DeviceMemory(size) if is_result else device.DeviceImage(samples(image).reshape(1, -1))
        return on_gpu.pointer.value, on_gpu
    copy = aligned(image.shape, image.dtype)
    copy[:] = 0 if is_result else samples(image)
    return copy.ctypes.data, copy


class Plan:
    """A case as a caller's plan, on images without padding. Its time includes any change of their layout."""

    def __init__(self, case: Case) -> None:
        self.case, self.handle, self.runs = case, c_void_p(), 1
        self.memory = memory_for(case.image, False), memory_for(case.result, True)
        self.options = f"--backend={'gpu' if settings.gpu else 'cpu'}", f"--threads={settings.threads}"
        self.images = [
            describe(image, address, on_device=settings.gpu)
            for image, (address, _) in zip((case.image, case.result), self.memory)
        ]
        job = new_job(case, *self.options)
        layout = math.prod(case.image.batch), steps(case.image), steps(case.result)
        try:
            call("imgconv_plan_new", job, byref(self.images[0]), *layout, byref(self.handle))
        finally:
            load(settings.library).imgconv_free(job)

    def __del__(self) -> None:
        load(settings.library).imgconv_plan_free(self.handle)

    def algorithm(self) -> str:
        """A plan gives no report, so this filters the image once more. A batch has no such call."""
        if self.case.image.batch:
            return "-"
        return str(report(self.case, self.images[0], self.images[1], *self.options).algorithm.decode())

    def turn(self) -> float:
        """Returns the milliseconds of a run. The first turn has one run, and later ones fill TURN_MS."""
        addresses, start = [c_void_p(image.pixels) for image in self.images], time.perf_counter()
        for _ in range(self.runs):
            call("imgconv_plan_run", self.handle, *addresses, None)
        if settings.gpu:
            device.call("cuCtxSynchronize")
        ms = 1e3 * (time.perf_counter() - start) / self.runs
        self.runs = min(math.ceil(TURN_MS / ms), MOST_RUNS)
        return ms
