"""CuPy's FFT as a peer. It gets planes, works in single precision with a zero border, and gives floats."""

import importlib
from functools import partial

from case import Case, samples
from race import Variant

cupy, signal = map(importlib.import_module, ["cupy", "cupyx.scipy.signal"])
SMALLEST_SIDE = 11
VERSION = cupy.__version__


def variants(case: Case) -> dict[str, Variant]:
    if case.filter.side < SMALLEST_SIDE:
        return {}
    planes = cupy.asarray(samples(case.image).transpose(2, 0, 1).copy())
    weights = cupy.asarray(case.filter.window()[None, ::-1, ::-1])
    queue = partial(signal.fftconvolve, planes, weights, "same", axes=(1, 2))
    return {"fftconvolve": Variant(queue, lambda: queue().get().transpose(1, 2, 0))}
