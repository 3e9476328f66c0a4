"""How PyTorch differentiates and batches the operators: by calling them again.

`of_image` is the image's shape and type in a call of the adjoint, and empty in a call of the filter.
"""

from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from ._job import choose_layout
from ._torch_kernels import TORCH, chain_of, check_variable, stand_in_job
from ._torch_recipe import Recipe, parse

OPERATORS = torch.ops.imgconv


def call_filter(image: Any, recipe: str, variable: Any = None) -> Any:
    if variable is None:
        return OPERATORS.filter.default(image, recipe)
    return OPERATORS.filter.tensor(image, recipe, variable)


def call_adjoint(gradient: Any, recipe: str, shape: Any, dtype: Any, variable: Any = None) -> Any:
    if variable is None:
        return OPERATORS.adjoint.default(gradient, recipe, shape, dtype)
    return OPERATORS.adjoint.tensor(gradient, recipe, shape, dtype, variable)


def either(tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any) -> Any:
    if of_image:
        return call_adjoint(tensor, text, of_image[0], of_image[1], variable)
    return call_filter(tensor, text, variable)


# ---- Derivatives


class Linear(torch.autograd.function._SingleLevelFunction):
    """The derivatives of either operator: each is the other's backward pass, and its own tangent's.

    Like PyTorch's built-in operators, this records at one level of torch.func, and leaves the others to the
    dispatcher. torch.library.register_autograd would serve neither torch.func nor forward mode.
    """

    @staticmethod
    def forward(ctx: Any, tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any) -> Any:
        ctx.is_adjoint, ctx.of_image = bool(of_image), of_image or (tensor.shape, tensor.dtype)
        ctx.text = parse(text).without_bias().text() if parse(text).has("bias") else text
        with torch.enable_grad(), TORCH.forward_ad._set_fwd_grad_enabled(True):
            with torch._C._AutoDispatchBelowAutograd():
                ctx.variable = None if variable is None else OPERATORS.snapshot.default(variable)
            return below_autograd(tensor, text, of_image, variable)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        result = either(gradient, ctx.text, () if ctx.is_adjoint else ctx.of_image, ctx.variable)
        return result, None, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Any, *others: Any) -> Any:
        return either(tangent, ctx.text, ctx.of_image if ctx.is_adjoint else (), ctx.variable)


def below_autograd(tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return either(tensor, text, of_image, variable)


def differentiate(tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any) -> Any:
    if variable is not None:
        TORCH.refuse_gradient(variable, "the kernel" if parse(text).variable == "kernel" else "sigma")
    if not (TORCH.needs_gradient(tensor) or TORCH.has_tangent(tensor)):
        return below_autograd(tensor, text, of_image, variable)
    if not of_image:
        stand_in_job(text, variable, tensor.dtype, tensor.shape).check_adjoint()
    with enable_single_level_autograd_function():
        return Linear.apply(tensor, text, of_image, variable)


# ---- Batching


def layout_in_batch(recipe: Recipe, shape: Any, variable: Any, is_variable_mapped: bool) -> str | None:
    """The layout of one input, or None if one call cannot filter a batch of them."""
    layout = recipe.options.layout
    if variable is not None and recipe.variable == "kernel":
        if is_variable_mapped or (layout is None and variable.ndim > 2):
            return None
    chosen = layout or choose_layout(None, shape, *chain_of(recipe.settings).traits[2:])
    # No layout has a batch of signals. In "ndhw" all filters span the depth, but without a layout only some.
    return None if chosen == "w" or (layout is None and chosen == "dhw") else chosen


def map_over(
    count: int, axes: tuple[Any, Any], tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any
) -> Any:
    """Applies either operator to `count` inputs, which lie along `axes` of the tensor and of the variable."""
    tensor = tensor.expand(count, *tensor.shape) if axes[0] is None else tensor.movedim(axes[0], 0)
    if count == 0:  # one made-up input gives the result its shape and type
        tensor = torch.cat([tensor, tensor.new_zeros(1, *tensor.shape[1:])])
        if axes[1] is not None:
            variable = variable.new_ones(variable.movedim(axes[1], 0).shape[1:])
        return map_over(1, (0, None), tensor, text, of_image, variable)[:0]
    recipe, shape = parse(text), tuple(of_image[0] if of_image else tensor.shape[1:])
    layout = layout_in_batch(recipe, shape, variable, axes[1] is not None)
    if layout is None:
        variables = [variable] * count if axes[1] is None else variable.unbind(axes[1])
        return torch.stack([either(each, text, of_image, own) for each, own in zip(tensor, variables)])

    is_batch = layout[0] == "n"
    images, sides = (shape[0], shape[1:]) if is_batch else (1, shape)
    if variable is not None and recipe.variable == "sigma" and (axes[1] is not None or variable.numel() != 1):
        rows = variable.expand(count, *variable.shape) if axes[1] is None else variable.movedim(axes[1], 0)
        check_variable(recipe, rows[0], tensor.dtype)
        if rows[0].numel() not in (1, images):
            raise ValueError(f"sigma has {rows[0].numel()} values, but the batch has {images} images")
        variable = rows.reshape(count, -1).expand(count, images).flatten()
    of_image = of_image and ((count * images, *sides), of_image[1])
    if is_batch:
        return either(tensor.flatten(0, 1), text, of_image, variable).unflatten(0, (count, images))
    return either(tensor, recipe.with_layout("n" + layout).text(), of_image, variable)
