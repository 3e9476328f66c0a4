"""Registers PyTorch's operators imgconv::filter and imgconv::adjoint, and sends traced calls to them.

`recipe` is the text of a Recipe. The overloads named `tensor` also take a sigma or a kernel, as `variable`.
"""

from typing import Any

import torch

from ._functions import VARIABLES
from ._settings import Settings
from ._sigmas import Sigmas
from ._torch_kernels import fake_adjoint, fake_filter, run_filter, run_transposed
from ._torch_recipe import CallOptions, Recipe, of_function
from ._torch_rules import OPERATORS, call_filter, differentiate, map_over


def apply(settings: Settings, options: tuple[Any, ...], image: Any, sigmas: Sigmas | None) -> Any:
    recipe = Recipe(settings, CallOptions(*options)).text()
    return call_filter(image, recipe, None if sigmas is None else torch.tensor(sigmas, device="cpu"))


def apply_function(method: str, image: Any, keywords: dict[str, Any]) -> Any:
    """For a call of a function whose sigma or kernel is a tensor."""
    recipe = of_function(method, keywords, has_tensor=True, gives_notes=False)
    return call_filter(image, recipe.text(), next(keywords[name] for name in VARIABLES if name in keywords))


def regroup(arguments: tuple[Any, ...], has_variable: bool) -> tuple[Any, ...]:
    """An operator's arguments, as those of `either`."""
    tensor, text, *rest = arguments
    variable = rest.pop() if has_variable else None
    return tensor, text, tuple(rest), variable


def register(name: str, parameters: str, run: Any, fake: Any, has_variable: bool) -> None:
    def on_autograd(*arguments: Any) -> Any:
        return differentiate(*regroup(arguments, has_variable))

    def on_vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
        of_tensors = axes[0], axes[-1] if has_variable else None
        return map_over(info.batch_size, of_tensors, *regroup(arguments, has_variable)), 0

    # A CUDA graph would keep the values that the variable had when it was captured.
    tags = [
        torch.Tag.pt2_compliant_tag,
        torch.Tag.needs_exact_strides,
        *[torch.Tag.cudagraph_unsafe] * has_variable,
    ]
    LIBRARY.define(f"{name}({parameters}{', Tensor variable' * has_variable}) -> Tensor", tags=tags)
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    LIBRARY.impl(name, on_autograd, "Autograd")
    torch.library.register_fake(f"imgconv::{name}", fake, lib=LIBRARY)
    torch.library.register_vmap(f"imgconv::{name}", on_vmap, lib=LIBRARY)


LIBRARY = torch.library.Library("imgconv", "DEF")
for overload in "", ".tensor":
    register(f"filter{overload}", "Tensor image, str recipe", run_filter, fake_filter, bool(overload))
    register(
        f"adjoint{overload}",
        "Tensor gradient, str recipe, SymInt[] shape, ScalarType dtype",
        run_transposed,
        fake_adjoint,
        bool(overload),
    )

# The backward pass gets its own copy of a variable. A compiler would drop a clone, or postpone it until then.
LIBRARY.define(
    "snapshot(Tensor variable) -> Tensor", tags=[torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe]
)
LIBRARY.impl("snapshot", torch.clone, "CompositeExplicitAutograd")
torch.library.register_fake("imgconv::snapshot", torch.empty_like, lib=LIBRARY)
torch.library.register_vmap(
    "imgconv::snapshot", lambda _, axes, each: (OPERATORS.snapshot(each), axes[0]), lib=LIBRARY
)
