"""Calls as torch.compile sees them. It traces the plain functions here, and runs the marked ones.

A call that the operator cannot make breaks the graph, and runs as it would without the compiler.
"""

from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from . import _torch_operator, _torch_rules, _types  # noqa: F401
from ._filter import Filter
from ._functions import VARIABLES, run
from ._settings import Settings, Weights
from ._torch_recipe import CallOptions, Recipe, of_function, parse

REASON = (
    "imgconv compiles whole for tensors, without out or stream. Only the sigma or the kernel of a function "
    "may be an array, and its values must not decide the shape or the type of the result."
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


@torch.compiler.assume_constant_result
def longer_settings(settings: Any, method: str, arguments: Any, keywords: Any) -> Any:
    """Returns plain tuples, since the compiler cannot look into a constant of any other class."""
    longer: Filter = getattr(Filter(as_settings(settings)), method)(*arguments, **dict(keywords))
    return fixed(longer._settings)


@torch.compiler.assume_constant_result
def text_of_filter(settings: Any, options: Any) -> str:
    return Recipe(as_settings(settings), CallOptions(*options)).text()


@torch.compiler.assume_constant_result
def text_of_function(method: str, keywords: Any, has_tensor: bool, gives_notes: bool) -> str:
    return of_function(method, dict(keywords), has_tensor, gives_notes).text()


@torch.compiler.assume_constant_result
def has_obstacle(text: str, dtype: Any) -> bool:
    return parse(text).obstacle(_types.name_of(dtype)) is not None


@torch.compiler.disable(reason=REASON)
def outside_graph(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def add_filter(chain: Filter, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Filter:
    pairs = tuple(keywords.items())
    if type(chain) is Filter and is_constant((arguments, pairs)):
        return Filter(
            as_settings(longer_settings(fixed(chain._settings), method, fixed(arguments), fixed(pairs)))
        )
    longer: Filter = outside_graph(getattr(Filter, method), chain, *arguments, **keywords)
    return longer


def call_filter(chain: Filter, array: Any, out: Any, stream: Any, options: tuple[Any, ...]) -> Any:
    if (
        isinstance(array, torch.Tensor)
        and out is None
        and stream is None
        and chain._sigmas is None
        and is_constant(options)
    ):
        return _torch_rules.call_filter(array, text_of_filter(fixed(chain._settings), fixed(options)))
    return outside_graph(chain, array, out=out, stream=stream, **dict(zip(CallOptions._fields, options)))


def call_function(method: str, array: Any, options: Any, arguments: dict[str, Any], gives_notes: bool) -> Any:
    keywords, variable = {**arguments, **options}, None
    for name in VARIABLES:
        value = keywords.get(name)
        if isinstance(value, torch.Tensor) or type(value) is np.ndarray:  # a tensor would lose a mask
            variable, keywords[name] = torch.as_tensor(value), None
        elif name == "sigma" and isinstance(value, (list, tuple)) and is_constant(value):
            variable, keywords[name] = torch.tensor(value, dtype=torch.float64, device="cpu"), None
    pairs = tuple(keywords.items())
    if isinstance(array, torch.Tensor) and keywords.get("stream") is None and is_constant(pairs):
        text = text_of_function(method, fixed(pairs), variable is not None, gives_notes)
        if variable is None or not has_obstacle(text, array.dtype):
            return _torch_rules.call_filter(array, text, variable)
    return outside_graph(run, method, array, options, arguments, gives_notes)
