"""SciPy as a peer, for the large kernels where its FFT is in the running."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy  # type: ignore[import-untyped]
import scipy.fft  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]
from cpu_common import Array, Bench
from cpu_jobs import Job, Variant


def start(_: Bench) -> str:
    return f"SciPy {scipy.__version__}"


def fourier(job: Job, bands: Sequence[range]) -> Variant:
    radius, turned = job.filter.radius, job.filter.normalised()[::-1, ::-1, None]
    results: list[Array] = []

    def convolve(band: range) -> Array:
        window = job.at(band.start - radius, -radius)[: len(band) + 2 * radius, : job.width + 2 * radius]
        with scipy.fft.set_workers(job.threads // len(bands)):
            return np.asarray(
                scipy.signal.fftconvolve(window.astype(np.float32), turned, "valid", axes=(0, 1))
            )

    def run() -> None:
        results[:] = job.pool.map(convolve, bands)

    return Variant(run, lambda: np.concatenate(results))


def variants(job: Job) -> dict[str, Variant]:
    return {"FFT": fourier(job, [range(job.height)]), "FFT in slices": fourier(job, job.bands)}
