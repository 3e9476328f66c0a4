"""Runs and times a case through the imgconv command, which filters the image in memory with --repeat."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from case import Array, Case, Image, samples
from harness import SCRATCH, run, settings
from race import TURN_MS, Variant

TUPLE_TYPES = {1: "GRAYSCALE", 3: "RGB", 4: "RGB_ALPHA"}
held: dict[Path, Image] = {}  # This says which image each input file holds.


def imgconv(*words: object, algorithm: str = "", seconds: float | None = None) -> str:
    variables = {"IMGCONV_ALGORITHM": algorithm} if algorithm else {}
    return run([settings.imgconv, *words], variables, seconds=seconds)


def place(threads: int = 0) -> tuple[str, ...]:
    """Returns the options that choose the back end and its threads."""
    return "--gpu" if settings.gpu else "--cpu", "--no-fallback", f"--threads={threads or settings.threads}"


def saved(image: Image) -> Path:
    """Returns a file that holds the image. Those of one pattern and format share it, to spare the disk."""
    is_float = image.dtype.kind == "f"
    is_array = image.dtype.kind != "u" or image.is_matrix
    suffix = "tif" if is_float and image.channels == 4 else "npy" if is_array else "pam"
    path = SCRATCH / f"{image.pattern.__name__}.{suffix}"
    if held.get(path) == image:
        return path
    if suffix == "npy":
        np.save(path, samples(image))
    elif suffix == "tif":  # A .npy file cannot mark a channel as alpha, but a TIFF can.
        whole = saved(replace(image, type="u16"))
        imgconv(whole, "--blur=0", f"--type={image.type}", "--compression=0", "--cpu", "-q", "-o", path)
    else:
        header = (
            f"P7\nWIDTH {image.width}\nHEIGHT {image.height}\nDEPTH {image.channels}\n"
            f"MAXVAL {np.iinfo(image.dtype).max}\nTUPLTYPE {TUPLE_TYPES[image.channels]}\nENDHDR\n"
        )
        path.write_bytes(header.encode() + samples(image).astype(image.dtype.newbyteorder(">")).tobytes())
    held[path] = image
    return path


def report(case: Case, *options: str, algorithm: str = "", seconds: float | None = None) -> Any:
    """Returns the record of --timings, with a checksum in place of an output file."""
    words = saved(case.image), *case.options, *options, "--checksum", "--timings=-", "-q"
    lines = imgconv(*words, algorithm=algorithm, seconds=seconds).splitlines()
    return json.loads(next(line for line in lines if line.startswith("{")))


def timer(case: Case, *options: str, runs: int = 0) -> Callable[[], float]:
    """Each call gives the median of `runs` runs. By default that is 3, and then as many as fill a turn."""
    count = runs or 3

    def turn() -> float:
        nonlocal count
        ms = float(report(case, *options, f"--repeat={count}")["ms"]["filter"])
        count = runs or min(max(int(TURN_MS / ms), 3), 100)
        return ms

    return turn


def filtered(case: Case, *options: str) -> Array:
    """Returns the result, which is the end of a file in the input's format, or in .npy for another type."""
    source, result = saved(case.image), case.result
    out = SCRATCH / f"result{'.npy' if case.result_type else source.suffix}"
    imgconv(source, *case.options, *options, "-q", "-o", out)
    stored = result.dtype.newbyteorder(">" if out.suffix == ".pam" else "<")
    tail = out.read_bytes()[-math.prod(result.shape) * stored.itemsize :]
    return np.frombuffer(tail, stored).reshape(result.shape).astype(result.dtype)


def contender(case: Case, *options: str, runs: int = 0) -> Variant:
    """The command times itself, so the race has nothing to run before it fetches the result."""
    result = partial(filtered, case, *options, "--repeat=2")
    return Variant(lambda: None, result, own_turn=timer(case, *options, runs=runs))
