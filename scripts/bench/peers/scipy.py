"""SciPy as a peer, for the large kernels where its FFT is in the running."""

import importlib
from collections.abc import Sequence

import numpy as np
from case import Array, Case
from harness import settings
from race import Variant
from workspace import Workspace, workspace_for

scipy = importlib.import_module("scipy")
VERSION = scipy.__version__


def fourier(job: Workspace, bands: Sequence[range]) -> Variant:
    radius, turned = job.filter.radius, job.filter.window()[::-1, ::-1, None]
    results: list[Array] = []

    def convolve(band: range) -> Array:
        window = job.at(band.start - radius, -radius)[: len(band) + 2 * radius, : job.width + 2 * radius]
        with scipy.fft.set_workers(settings.threads // len(bands)):
            result: Array = scipy.signal.fftconvolve(window.astype(np.float32), turned, "valid", axes=(0, 1))
        return result

    def run() -> None:
        results[:] = job.pool.map(convolve, bands)

    return Variant(run, lambda: np.concatenate(results))


def variants(case: Case) -> dict[str, Variant]:
    job = workspace_for(case)
    return {"FFT": fourier(job, [range(job.height)]), "FFT in bands": fourier(job, job.bands)}
