"""Calls as torch.compile sees them. It traces the plain functions here, and runs the marked ones.

A call that the operator cannot make breaks the graph, and runs as it would without the compiler.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.utils import _get_error_on_graph_break
from torch._guards import CompileContext
from torch.fx.experimental.symbolic_shapes import guard_or_true, guard_scalar, has_static_value

from . import _torch_operator, _torch_rules, _types  # noqa: F401
from ._filter import Filter
from ._functions import run
from ._messages import Note
from ._settings import Settings, Weights
from ._sigmas import LARGEST_RADIUS
from ._torch_kernels import fixed_axis, stand_in_job, stand_in_recipe
from ._torch_recipe import CallOptions, Recipe, of_function

USUAL_SIGMA = LARGEST_RADIUS // 4
# The compiler gives up on a function after 8 graphs.
MOST_GRAPHS = 5
REASON = (
    "imgconv compiles whole for tensors, without out or stream. Only the sigma or the kernel of a function "
    "may be an array, and its values must not decide the shape or the type of the result. A wrong call, or "
    "a number that changes and is not such a sigma, also runs outside the graph."
)


def is_constant(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all([is_constant(each) for each in value])
    return value is None or isinstance(value, (int, float, str, bytes, type, torch.dtype, np.dtype))


def fixed(value: Any) -> Any:
    """Makes the graph depend on each number in the value, which the compiler may have left symbolic."""
    if isinstance(value, (list, tuple)):
        return tuple([fixed(each) for each in value])
    return guard_scalar(value) if isinstance(value, (int, float)) else value


def as_settings(pairs: Any) -> Settings:
    """Undoes `fixed`, which makes a plain tuple of a kernel's Weights."""
    return tuple([(name, Weights(*value) if isinstance(value, tuple) else value) for name, value in pairs])


def is_settled(value: Any) -> bool:
    """Whether the compiler takes each number in the value for a constant, as it does until one changes."""
    if isinstance(value, (list, tuple)):
        return all([is_settled(each) for each in value])
    return not isinstance(value, (int, float)) or has_static_value(value)


def fits_recipe(value: Any) -> bool:
    """A number that changes would need a graph for each value, which is worse than a break in the graph."""
    return is_constant(value) and (is_settled(value) or must_be_whole())


# ---- Run once, as the compiler traces


@torch.compiler.assume_constant_result
def must_be_whole() -> bool:
    """Whether a break in the graph is an error, as it is with fullgraph=True."""
    tracer = InstructionTranslator.current_tx()
    return bool(tracer.one_graph or tracer.export or _get_error_on_graph_break())


@torch.compiler.assume_constant_result
def is_compiled_often() -> bool:
    """Whether the caller may be getting a new Filter each time, so that its graph must not depend on it."""
    return not must_be_whole() and CompileContext.current_compile_id().frame_compile_id >= MOST_GRAPHS


@contextmanager
def deferring_errors() -> Iterator[None]:
    """Makes a function return None for a wrong call, which then raises its own error outside the graph."""
    try:
        yield
    except (ValueError, TypeError, OverflowError, Note):
        if must_be_whole():
            raise


@torch.compiler.assume_constant_result
def longer_settings(settings: Any, method: str, arguments: Any, keywords: Any) -> Any:
    """Returns plain tuples, since the compiler cannot look into a constant of any other class."""
    with deferring_errors():
        longer: Filter = getattr(Filter(as_settings(settings)), method)(*arguments, **dict(keywords))
        return fixed(longer._settings)


@torch.compiler.assume_constant_result
def text_of_filter(settings: Any, options: Any) -> Any:
    with deferring_errors():
        return Recipe(as_settings(settings), CallOptions(*options)).text()


@torch.compiler.assume_constant_result
def text_of_function(method: str, keywords: Any, has_tensor: bool, gives_notes: bool, dtype: Any) -> Any:
    """Also returns None if the tensor's values would decide the shape or the type of the result."""
    with deferring_errors():
        recipe = of_function(method, dict(keywords), has_tensor, gives_notes)
        return None if has_tensor and recipe.obstacle(_types.name_of(dtype)) else recipe.text()


@torch.compiler.assume_constant_result
def axis_to_fix(text: str, kernel_shape: Any, axes: int) -> Any:
    with deferring_errors():
        return fixed_axis(stand_in_recipe(text, kernel_shape), axes)


@torch.compiler.assume_constant_result
def least_sides(text: str, kernel_shape: Any, dtype: Any, shape: Any, needs_gradient: bool) -> Any:
    """The smallest image that the call takes. `shape` has None for each side that may vary."""
    with deferring_errors():
        job = stand_in_job(stand_in_recipe(text, kernel_shape).text(), None, dtype, shape)
        if needs_gradient:
            job.check_adjoint()
        losses = zip(job.call.axes, job.call.shape, job.shape)
        return tuple(old - new + 1 if old > new and axis != "c" else 0 for axis, old, new in losses)


@torch.compiler.disable(reason=REASON)
def outside_graph(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


# ---- Traced


def is_right(text: str | None, image: Any, kernel: Any = None) -> bool:
    """Whether the operator will take the call. The caller could not catch an error from within the graph."""
    if text is None or must_be_whole():
        return text is not None
    kernel_shape = None if kernel is None else fixed(tuple(kernel.shape))
    channels = axis_to_fix(text, kernel_shape, image.ndim)
    if channels is None:
        return False
    shape = [fixed(side) if i == channels or is_settled(side) else None for i, side in enumerate(image.shape)]
    least = least_sides(text, kernel_shape, image.dtype, tuple(shape), needs_gradient(image))
    return least is not None and all([guard_or_true(side >= n) for side, n in zip(image.shape, least)])


def needs_gradient(tensor: Any) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


def is_right_variable(name: str, variable: Any, image: Any, layout: Any) -> bool:
    if needs_gradient(variable) or variable.is_complex():
        return False
    if name == "kernel" or variable.ndim == 0:
        return True
    count = image.shape[0] if str(layout).startswith("n") else 1
    length = variable.shape[0]
    return bool(variable.ndim == 1 and (guard_or_true(length == count) or guard_or_true(length == 1)))


def are_usual(sigmas: Any) -> bool:
    """Whether every filter takes these sigmas. The graph depends on the answer, but not on their values."""
    return all(
        [
            isinstance(each, (int, float)) and guard_or_true(each > 0) and guard_or_true(each <= USUAL_SIGMA)
            for each in sigmas
        ]
    )


def as_variable(name: str, value: Any) -> Any:
    """A sigma or a kernel as an input of the operator, or None if it belongs in the recipe."""
    if isinstance(value, torch.Tensor) or type(value) is np.ndarray:  # a tensor would lose a mask
        return torch.as_tensor(value)
    if name == "kernel" or not is_constant(value):
        return None
    is_row = isinstance(value, (list, tuple))
    if is_settled(value):
        is_taken = is_row and (must_be_whole() or are_usual(value))
        return torch.tensor(value, dtype=torch.float64, device="cpu") if is_taken else None
    sigmas = value if is_row else [value]
    if not (are_usual(sigmas) or (is_row and must_be_whole())):
        return None
    # The compiler keeps a factor symbolic, but would fix an argument of torch.tensor.
    one = torch.ones((), dtype=torch.float64, device="cpu")
    return torch.stack([one * each for each in sigmas]) if is_row else one * value


def add_filter(chain: Filter, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Filter:
    pairs = tuple(keywords.items())
    if type(chain) is Filter and fits_recipe((arguments, pairs)):
        settings = longer_settings(fixed(chain._settings), method, fixed(arguments), fixed(pairs))
        if settings is not None:
            return Filter(as_settings(settings))
    longer: Filter = outside_graph(getattr(Filter, method), chain, *arguments, **keywords)
    return longer


def call_filter(chain: Filter, array: Any, out: Any, stream: Any, options: tuple[Any, ...]) -> Any:
    if (
        isinstance(array, torch.Tensor)
        and out is None
        and stream is None
        and chain._sigmas is None
        and not is_compiled_often()
        and fits_recipe(options)
    ):
        text = text_of_filter(fixed(chain._settings), fixed(options))
        if is_right(text, array):
            return _torch_rules.call_filter(array, text)
    return outside_graph(chain, array, out=out, stream=stream, **dict(zip(CallOptions._fields, options)))


def call_function(method: str, array: Any, options: Any, arguments: dict[str, Any], gives_notes: bool) -> Any:
    keywords = {**arguments, **options}
    if isinstance(array, torch.Tensor) and keywords.get("stream") is None:
        name = "kernel" if "kernel" in keywords else "sigma"
        variable = as_variable(name, keywords.get(name))
        pairs = tuple({**keywords, name: None}.items())
        if variable is not None and fits_recipe(pairs):
            text = text_of_function(method, fixed(pairs), True, gives_notes, array.dtype)
            if is_right(text, array, variable if name == "kernel" else None) and (
                must_be_whole() or is_right_variable(name, variable, array, keywords.get("layout"))
            ):
                return _torch_rules.call_filter(array, text, variable)
        pairs = tuple(keywords.items())
        if not isinstance(keywords.get("sigma"), (list, tuple)) and fits_recipe(pairs):
            text = text_of_function(method, fixed(pairs), False, gives_notes, array.dtype)
            if is_right(text, array):
                return _torch_rules.call_filter(array, text)
    return outside_graph(run, method, array, options, arguments, gives_notes)
