#!/usr/bin/env python3
"""calls.py [LIBIMGCONV]: wall time per call in a loop, in ms, as a program that holds its images sees it.

It needs the Python package and OpenCV. With the shared library it races on the GPU instead, and needs PyTorch
and CV-CUDA.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_void_p
from functools import partial
from typing import Any

import numpy as np
from gpu_cases import Case
from gpu_driver import ImageStruct, Imgconv, Report

import imgconv

Calls = dict[str, Callable[[], object]]
ROUNDS, ROUND_SECONDS = 9, 0.02
CASES = (
    Case("blur 1", "box", 1),
    Case("5x5", "dense", 5),
    Case("11x11", "dense", 11),
    Case("Gaussian 2", "gaussian", 2),
)


def race(calls: Calls, wait: Callable[[], object]) -> dict[str, float]:
    """The contenders take turns, each with one wait after a run of calls."""

    def seconds(call: Callable[[], object], count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    counts = {
        name: int(ROUND_SECONDS / min(seconds(call, 3), seconds(call, 3))) + 3 for name, call in calls.items()
    }
    rounds = [{name: seconds(call, counts[name]) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: 1e3 * statistics.median(times[name] for times in rounds) for name in calls}


def show(name: str, times: dict[str, float]) -> None:
    print(f"{name:28}", *(f"{who} {ms:.4f}" for who, ms in times.items()), sep="  ", flush=True)


def filter_of(case: Case) -> imgconv.Filter:
    start = imgconv.Filter()
    if case.kind == "dense":
        return start.correlate(case.whole_weights(), normalize=True, border="replicate")
    return start.blur(int(case.size), border="replicate") if case.kind == "box" else start.gaussian(case.size)


def c_calls(library: Any, case: Case, source: Any, result: Any) -> tuple[Calls, float]:
    """Also the time of the kernel alone, for one image."""
    count, height, width, channels = source.shape
    images = [
        ImageStruct(each.data_ptr(), 0, width, height, channels, 0, 255, 0, 1) for each in (source, result)
    ]
    job, plan, report = library.imgconv_new(None, None), c_void_p(), Report()
    for name, value in case.options():
        library.imgconv_set(job, name.encode(), value and value.encode(), None)
    if library.imgconv_plan_new(job, byref(images[0]), count, None, None, byref(plan), None):
        raise RuntimeError(f"no plan for {case.name}")
    timed = library.imgconv_new(None, None)
    for name, value in (*case.options(), ("repeat", "31")):
        library.imgconv_set(timed, name.encode(), value and value.encode(), None)
    library.imgconv_filter_buffer(timed, *map(byref, images), byref(report), None)
    calls: Calls = {
        "C": partial(library.imgconv_plan_run, plan, *(c_void_p(each.pixels) for each in images), None, None)
    }
    if count == 1:
        calls["buffer"] = partial(library.imgconv_filter_buffer, job, *map(byref, images), None, None)
    return calls, report.filter


def race_on_gpu(library: Any, shape: tuple[int, ...], case: Case) -> None:
    torch, peer = importlib.import_module("torch"), importlib.import_module("gpu_peers").CvCuda(None)
    batch, job = np.random.default_rng(1).integers(0, 256, shape, np.uint8), filter_of(case)
    source, expected = torch.from_numpy(batch).cuda(), torch.from_numpy(job(batch, layout="nhwc")).cuda()
    result, planes = torch.empty_like(source), source.permute(0, 3, 1, 2).contiguous()
    calls, kernel_ms = c_calls(library, case, source, result)
    calls["Python"] = lambda: job(source, out=result, layout="nhwc")
    for name, call in calls.items():
        result.zero_()
        torch.cuda.synchronize()
        call()
        if not result.equal(expected):
            raise RuntimeError(f"{name} differs from the CPU on {case.name}")
    planar = job(planes, layout="nchw")
    if not planar.permute(0, 2, 3, 1).equal(expected):
        raise RuntimeError(f"nchw differs from the CPU on {case.name}")
    calls["nchw"] = lambda: job(planes, out=planar, layout="nchw")
    calls["CV-CUDA"] = peer.queue_batch(case, source, result)
    calls["copy"] = lambda: result.copy_(source)
    times = race(calls, torch.cuda.synchronize)
    show(
        f"{'x'.join(map(str, shape))} {case.name}", {"kernel": kernel_ms, **times} if shape[0] == 1 else times
    )


def race_on_cpu() -> None:
    opencv = importlib.import_module("cv2")
    batch = np.random.default_rng(1).integers(0, 256, (256, 224, 224, 3), np.uint8)
    image, planes = batch[0], batch.transpose(0, 3, 1, 2).copy()
    theirs = partial(opencv.GaussianBlur, ksize=(13, 13), sigmaX=2, borderType=opencv.BORDER_REPLICATE)
    if np.abs(imgconv.gaussian(image, 2).astype(int) - theirs(image)).max() > 1:
        raise RuntimeError("OpenCV's result differs")
    calls: Calls = {"imgconv": lambda: imgconv.gaussian(image, 2), "OpenCV": lambda: theirs(image)}
    show("224x224x3 Gaussian 2", race(calls, lambda: None))
    calls = {
        "imgconv": lambda: imgconv.gaussian(batch, 2, layout="nhwc"),
        "nchw": lambda: imgconv.gaussian(planes, 2, layout="nchw"),
        "OpenCV": lambda: [theirs(each) for each in batch],
    }
    show("256x224x224x3 Gaussian 2", race(calls, lambda: None))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        race_on_cpu()
    for path in sys.argv[1:]:
        for shape in (1, 1080, 1920, 3), (1, 1080, 1921, 3), (256, 224, 224, 3), (256, 225, 225, 3):
            for case in CASES:
                race_on_gpu(Imgconv(path).library, shape, case)
