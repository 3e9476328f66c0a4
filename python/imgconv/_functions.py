"""What the package's functions share: each finds or makes a Filter of one step, and calls it."""

import functools
from typing import Any, cast

from ._arrays import Torch, is_compiling, library_of
from ._filter import Array, Draft, Filter, torch_module
from ._job import Alpha, Layout
from ._settings import PLAIN_TYPES, Modifiers, as_kernel, plain
from ._sigmas import as_sigmas, bound_for

KEPT_FILTERS = 16
START, QUIET_START = Filter(), Draft()


class Options(Modifiers, total=False):
    out: Any
    layout: Layout | None
    alpha: bool | Alpha
    dtype: Any
    nodata: float | None
    fill: bool
    linear: bool
    unrounded: bool
    threads: int | None
    stream: Any


OF_THE_CALL = Options.__optional_keys__ - Modifiers.__optional_keys__

# The arguments that may be arrays, and so are inputs of a traced graph.
VARIABLES = "sigma", "kernel"


@functools.lru_cache(KEPT_FILTERS, typed=True)
def filter_of(method: str, gives_notes: bool, /, **keywords: Any) -> Filter:
    chain: Filter = getattr(START if gives_notes else QUIET_START, method)(**keywords)
    return chain


def run(
    method: str, array: Array, options: Any, arguments: dict[str, Any], gives_notes: bool = True
) -> Array:
    """Calls the Filter method of this name with `arguments`, and with those `options` that are modifiers."""
    if is_compiling():
        from ._torch_compile import call_function

        return cast(Array, call_function(method, array, options, arguments, gives_notes))
    call, keywords, sigmas = {}, arguments | options, None
    for name, value in tuple(keywords.items()):
        if name in OF_THE_CALL:
            call[name] = keywords.pop(name)
        elif type(value) in PLAIN_TYPES:
            continue
        elif name in VARIABLES and is_input_of_graph(value, array, options):
            return cast(
                Array, torch_module("_torch_operator").apply_function(method, array, arguments | options)
            )
        elif name == "kernel":
            keywords[name] = as_kernel(value)
        elif name == "sigma" and is_row(value) and str(options.get("layout")).startswith("n"):
            sigmas = as_sigmas(keywords.pop(name))
        else:
            keywords[name] = plain(value, name)
    if sigmas is None:
        return filter_of(method, gives_notes, **keywords)(array, **call)
    if sigmas.shape == (1,):
        return filter_of(method, gives_notes, sigma=float(sigmas[0]), **keywords)(array, **call)
    has_radius = keywords.get("radius") is not None
    if not has_radius and (keywords.get("border") == "valid" or keywords.get("anchor") is not None):
        raise ValueError("with a sigma for each image, border='valid' and anchor need a Gaussian's radius")
    bound = bound_for(sigmas, method, has_radius, keywords.get("derivative") is not None)
    widest = filter_of(method, False, sigma=bound, **keywords)
    return Filter(widest._settings, widest._prepare(), sigmas)(array, **call)


def is_row(value: Any) -> bool:
    return bool(value.ndim) if hasattr(value, "ndim") else hasattr(value, "__len__")


def is_input_of_graph(value: Any, array: Any, options: Any) -> bool:
    """Whether a sigma or a kernel is a tensor whose values PyTorch's operator must read when it runs."""
    library = library_of(value)
    return (
        isinstance(library, Torch)
        and library_of(array) is library
        and options.get("out") is options.get("stream") is None
        and library.is_traced(value)
        and not library.is_readable(value)
    )
