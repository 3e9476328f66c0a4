#!/usr/bin/env python3
"""calls.py [LIBIMGCONV]: wall time per call in a loop, in ms, as a program that holds its images sees it.

It needs the Python package and OpenCV. With the shared library it races on the GPU instead, and needs
PyTorch. CV-CUDA takes part there if it is installed.
"""

import importlib
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_void_p
from functools import cache, partial
from typing import Any

import library
import numpy as np
from case import Array, Case, Filter, Image, box, dense, gaussian, samples
from device import load
from gpu import peer_matches
from harness import Row, exiting_on_errors, print_table, settings, show
from race import Variant, Work, race, standings

import imgconv

ROUNDS, TURN_MS = 9, 20
NOTE = f"Milliseconds per call, the median of {ROUNDS} turns."
GPU_SIZES = (1, 1080, 1920), (1, 1080, 1921), (256, 224, 224), (256, 225, 225)


def loop_clock(wait: Work) -> Callable[[Variant, float], float]:
    """A turn is as many calls as fill it, with one wait after the last."""

    def ms_per_call(call: Work, count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return 1e3 * (time.perf_counter() - start) / count

    count = cache(lambda call: int(TURN_MS / min(ms_per_call(call, 3), ms_per_call(call, 3))) + 3)
    return lambda variant, _: ms_per_call(variant.run, count(variant.run))


def python_filter(filter: Filter) -> imgconv.Filter:
    if filter.kind == "dense":
        return imgconv.Filter().correlate(filter.weights, normalize=True, border="replicate")
    if filter.kind == "box":
        return imgconv.Filter().blur(filter.radius, border="replicate")
    return imgconv.Filter().gaussian(filter.size)


def gpu_row(count: int, height: int, width: int, filter: Filter) -> Row:
    case, chain = Case(Image("u8", height, width, 3, (count,)), filter), python_filter(filter)
    torch, batch = importlib.import_module("torch"), samples(case.image)
    source, expected = torch.from_numpy(batch).cuda(), chain(batch, layout="nhwc")
    result, planes = torch.empty_like(source), source.permute(0, 3, 1, 2).contiguous()
    planar, wait = torch.empty_like(planes), torch.cuda.synchronize

    def variant(call: Work, out: Any = result) -> Variant:
        return Variant(call, lambda: out.cpu().numpy(), reset=lambda: (out.zero_(), wait()))

    def fault(name: str, got: Array) -> str | None:
        agrees = peer_matches if name == "CV-CUDA" else np.array_equal
        return None if agrees(got, batch if name == "Copy" else expected) else "differs from the CPU"

    # The timed calls go straight to the library, with their arguments ready.
    api, job, plan = load(settings.library), library.new_job(case), c_void_p()
    images = [library.describe(case.image, tensor.data_ptr()) for tensor in (source, result)]
    library.call("imgconv_plan_new", job, byref(images[0]), count, None, None, byref(plan))
    addresses = [c_void_p(image.pixels) for image in images]
    row = {"Images": case.image.size, "Filter": str(filter)}
    ours = {"Plan": variant(partial(api.imgconv_plan_run, plan, *addresses, None, None))}
    if count == 1:
        row["Kernel"] = show(library.report(case, images[0], images[1], "--repeat=31").filter_ms)
        ours["Buffer"] = variant(partial(api.imgconv_filter_buffer, job, *map(byref, images), None, None))
    ours["Python"] = variant(lambda: chain(source, out=result, layout="nhwc"))
    ours["nchw"] = variant(lambda: chain(planes, out=planar, layout="nchw"), planar.permute(0, 2, 3, 1))
    ours["Copy"] = variant(lambda: result.copy_(source))
    times = race(case, ours, ["CV-CUDA"], fault, loop_clock(wait), median=True)
    return row | standings(times, ["CV-CUDA"], "Plan")


def cpu_row(batch: tuple[int, ...]) -> Row:
    image = Image("u8", 224, 224, 3, batch)
    opencv, array = importlib.import_module("cv2"), samples(image)
    blur = partial(opencv.GaussianBlur, ksize=(13, 13), sigmaX=2, borderType=opencv.BORDER_REPLICATE)
    calls: dict[str, Work] = {"imgconv": lambda: imgconv.gaussian(array, 2), "OpenCV": lambda: blur(array)}
    if batch:
        planes, outs = array.transpose(0, 3, 1, 2).copy(), np.zeros_like(array)
        calls["imgconv"] = lambda: imgconv.gaussian(array, 2, layout="nhwc")
        calls["nchw"] = lambda: imgconv.gaussian(planes, 2, layout="nchw").transpose(0, 2, 3, 1)
        # OpenCV gets its outputs ready. Allocating 256 can cost it a third more, as malloc trims the heap.
        calls["OpenCV"] = lambda: [blur(each, dst=out) for each, out in zip(array, outs)]
    expected = np.asarray(calls["imgconv"](), int).reshape(-1, 224, 224, 3)

    def fault(name: str, result: Any) -> str | None:
        errors = np.abs(expected - result)  # OpenCV is held to the first image; in a few others it is 2 off.
        return "differs" if (errors[0].max() > 1 if name == "OpenCV" else errors.any()) else None

    variants = {name: Variant(call, call) for name, call in calls.items()}
    times = race(image.size, variants, [], fault, loop_clock(lambda: None), median=True)
    return {"Images": image.size, **standings(times, ["OpenCV"])}


if __name__ == "__main__":
    settings.rounds = ROUNDS
    with exiting_on_errors():
        if len(sys.argv) == 1:
            print_table("Calls on the CPU, RGB8, Gaussian of sigma 2", NOTE, map(cpu_row, [(256,), ()]))
        for settings.library in sys.argv[1:]:
            filters = box(1), dense(5), dense(11), gaussian(2)
            rows = (gpu_row(*size, filter) for size in GPU_SIZES for filter in filters)
            print_table("Calls on the GPU, RGB8", NOTE, rows)
