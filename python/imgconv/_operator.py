"""PyTorch's operators imgconv::filter and imgconv::adjoint, with their shapes, derivatives and batching.

`recipe` is the text of a Recipe. The overloads named `tensor` also take a sigma or a kernel, as `variable`.
"""

import functools
from typing import Any, cast

import numpy as np
import torch
from torch._functorch.utils import enable_single_level_autograd_function

from . import _types
from ._arrays import Torch, library_named
from ._call import filter_array, run_adjoint
from ._functions import VARIABLES
from ._job import HOST, Chain, Job, choose_layout
from ._recipe import KEPT_RECIPES, CallOptions, Recipe, of_function, parse
from ._settings import SIGMAS_HINT, Settings, as_kernel
from ._sigmas import Sigmas, as_sigmas, bound_for

TORCH = cast(Torch, library_named("torch"))
OPERATORS = torch.ops.imgconv


def apply(settings: Settings, options: tuple[Any, ...], image: Any, sigmas: Sigmas | None) -> Any:
    recipe = Recipe(settings, CallOptions(*options)).text()
    return call_filter(image, recipe, None if sigmas is None else torch.tensor(sigmas, device="cpu"))


def apply_function(method: str, image: Any, keywords: dict[str, Any]) -> Any:
    """For a call of a function whose sigma or kernel is a tensor."""
    recipe = of_function(method, keywords, has_tensor=True, gives_notes=False)
    return call_filter(image, recipe.text(), next(keywords[name] for name in VARIABLES if name in keywords))


def call_filter(image: Any, recipe: str, variable: Any = None) -> Any:
    if variable is None:
        return OPERATORS.filter.default(image, recipe)
    return OPERATORS.filter.tensor(image, recipe, variable)


def call_adjoint(gradient: Any, recipe: str, shape: Any, dtype: Any, variable: Any = None) -> Any:
    if variable is None:
        return OPERATORS.adjoint.default(gradient, recipe, shape, dtype)
    return OPERATORS.adjoint.tensor(gradient, recipe, shape, dtype, variable)


# ---- Running


@functools.lru_cache(KEPT_RECIPES)
def chain_of(settings: Settings) -> Chain:
    return Chain(settings, [])


def options_of(recipe: Recipe) -> CallOptions:
    """NumPy does not know the name bfloat16."""
    return (
        recipe.options._replace(dtype=torch.bfloat16)
        if recipe.options.dtype == "bfloat16"
        else recipe.options
    )


def job_of(recipe: Recipe, device: int, dtype: Any, shape: Any) -> Job:
    form = device, _types.name_of(dtype), tuple(shape), (), True
    return chain_of(recipe.settings).job_for(form, None, options_of(recipe))


def complete(text: str, variable: Any, image_type: Any) -> tuple[Recipe, Sigmas | None]:
    """Reads the values of the variable, and puts them into the recipe unless they are the images' sigmas."""
    recipe = parse(text)
    if variable is None:
        return recipe, None
    check_variable(recipe, variable, image_type)
    if recipe.variable == "kernel":
        return recipe.with_kernel(as_kernel(variable.detach())), None
    sigmas = as_sigmas(variable.detach()).reshape(-1)
    if sigmas.size == 1 and sigmas[0] != 0:
        return recipe.with_sigma(float(sigmas[0])), None
    bound = bound_for(sigmas, recipe.settings[0][0], recipe.has_radius, recipe.has("derivative"))
    return recipe.with_sigma(bound), sigmas


def check_variable(recipe: Recipe, variable: Any, image_type: Any) -> None:
    if obstacle := recipe.obstacle(_types.name_of(image_type)):
        raise TypeError(obstacle)
    is_batch = str(recipe.options.layout).startswith("n")
    if recipe.variable == "sigma" and (variable.ndim > 1 or (not is_batch and variable.numel() != 1)):
        raise TypeError(f"sigma is one number, not a tensor of shape {tuple(variable.shape)}{SIGMAS_HINT}")


def for_batch(sigmas: Sigmas | None, recipe: Recipe, shape: Any) -> Sigmas | None:
    """A single sigma of 0 goes to every image as its own, since only then does the library take it."""
    is_batch = str(recipe.options.layout).startswith("n")
    return sigmas.repeat(shape[0]) if sigmas is not None and sigmas.size == 1 and is_batch else sigmas


def run_filter(image: Any, text: str, variable: Any = None) -> Any:
    recipe, sigmas = complete(text, variable, image.dtype)
    stream, sigmas = TORCH.current_stream(image), for_batch(sigmas, recipe, image.shape)
    return filter_array(
        chain_of(recipe.settings), options_of(recipe), TORCH, image, None, stream, stream, sigmas
    )


def run_transposed(gradient: Any, text: str, shape: Any, dtype: Any, variable: Any = None) -> Any:
    recipe, sigmas = complete(text, variable, dtype)
    job = job_of(recipe, gradient.get_device(), dtype, shape)
    if (tuple(gradient.shape), _types.name_of(gradient.dtype)) != (job.shape, job.call.dtype):
        raise ValueError(f"the gradient must be like the result: {job.call.dtype} of shape {job.shape}")
    return run_adjoint(job, TORCH, gradient, for_batch(sigmas, recipe, shape))


# ---- Shapes


def stand_in_job(text: str, variable: Any, dtype: Any, shape: Any) -> Job:
    """A job that has the types and the margins of the true one, but needs no values and fixes no sizes."""
    recipe = parse(text)
    if variable is not None:
        check_variable(recipe, variable, dtype)
        if recipe.variable == "kernel":
            recipe = recipe.with_kernel(as_kernel(np.ones([int(side) for side in variable.shape])))
    chain, layout = chain_of(recipe.settings), recipe.options.layout
    # The number of channels is fixed only where it decides the layout, or the filter mixes them.
    mixes = recipe.options.alpha or chain.traits[2] is not None
    fixed = (2 if len(shape) == 3 else -1) if layout is None else layout.find("c") if mixes else -1
    ample = 2 * max(chain.halo) + 2
    sides = [
        int(side) if axis == fixed or isinstance(side, int) else ample for axis, side in enumerate(shape)
    ]
    return job_of(recipe, HOST, dtype, sides)


def fake_filter(image: Any, text: str, variable: Any = None) -> Any:
    job = stand_in_job(text, variable, image.dtype, image.shape)
    shape = [side + (after - before) for side, before, after in zip(image.shape, job.call.shape, job.shape)]
    return TORCH.empty(image, (*shape, *job.shape[image.ndim :]), job.call.dtype)


def fake_adjoint(gradient: Any, text: str, shape: Any, dtype: Any, variable: Any = None) -> Any:
    return TORCH.empty(gradient, tuple(shape), _types.name_of(dtype))


# ---- Derivatives


class Linear(torch.autograd.function._SingleLevelFunction):
    """The derivatives of either operator: each is the other's backward pass, and its own tangent's.

    Like PyTorch's built-in operators, this records at one level of torch.func, and leaves the others to the
    dispatcher. torch.library.register_autograd would serve neither torch.func nor forward mode.
    """

    @staticmethod
    def forward(ctx: Any, tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any) -> Any:
        """`of_image` is the image's shape and type for the adjoint, and empty for the filter."""
        ctx.is_adjoint, ctx.of_image = bool(of_image), of_image or (tensor.shape, tensor.dtype)
        ctx.text = parse(text).without_bias().text() if parse(text).has("bias") else text
        with torch.enable_grad(), TORCH.forward_ad._set_fwd_grad_enabled(True):
            with torch._C._AutoDispatchBelowAutograd():
                ctx.variable = None if variable is None else OPERATORS.snapshot.default(variable)
            return below_autograd(tensor, text, of_image, variable)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return (
            either(gradient, ctx.text, () if ctx.is_adjoint else ctx.of_image, ctx.variable),
            None,
            None,
            None,
        )

    @staticmethod
    def jvp(ctx: Any, tangent: Any, *others: Any) -> Any:
        return either(tangent, ctx.text, ctx.of_image if ctx.is_adjoint else (), ctx.variable)


def either(tensor: Any, text: str, of_image: tuple[Any, ...], variable: Any) -> Any:
    if of_image:
        return call_adjoint(tensor, text, of_image[0], of_image[1], variable)
    return call_filter(tensor, text, variable)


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


# ---- Registration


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
