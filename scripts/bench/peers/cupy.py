"""CuPy's ndimage filters as a peer."""

import importlib
from functools import partial

from case import Case, samples
from race import Variant

cupy, ndimage = map(importlib.import_module, ["cupy", "cupyx.scipy.ndimage"])
VERSION = cupy.__version__


def variants(case: Case) -> dict[str, Variant]:
    filter = case.filter
    if filter.kind == "dense" and filter.is_wide:
        return {}
    source = cupy.asarray(samples(case.image))
    result = cupy.empty_like(source)
    if filter.kind == "box":
        function = partial(ndimage.uniform_filter, source, (filter.side, filter.side, 1))
    elif filter.kind == "gaussian":
        function = partial(ndimage.gaussian_filter, source, (filter.size, filter.size, 0), truncate=3)
    else:
        function = partial(ndimage.correlate, source, cupy.asarray(filter.window()[..., None]))
    return {"ndimage": Variant(partial(function, output=result, mode="nearest"), result.get)}
