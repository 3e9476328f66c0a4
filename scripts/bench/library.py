"""Calls libimgconv on device memory, for what neither the command nor the Python package can time.

That is the cost of the C calls themselves, and the GPU's grid, where a process for each run would take hours.
"""

import ctypes
from ctypes import byref, c_char, c_double, c_int, c_size_t, c_void_p

import numpy as np
from case import Case, Image
from device import load
from harness import require, settings

TYPE_NUMBERS = {"u8": 0, "u16": 1, "i64": 3, "f32": 4, "f64": 5}  # These are the values of imgconv_type.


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


def describe(image: Image, address: int, stride: int = 0) -> ImageStruct:
    white = np.iinfo(image.dtype).max if image.dtype.kind == "u" else image.dtype.kind == "f"
    size = image.width, image.height, image.channels
    return ImageStruct(address, stride, *size, TYPE_NUMBERS[image.type], white, image.channels == 4, True)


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
