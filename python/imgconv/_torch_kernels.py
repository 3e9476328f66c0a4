"""What PyTorch's operators do with real tensors, and with the fake ones of a trace."""

import functools
from typing import Any, cast

import numpy as np
import torch

from . import _types
from ._arrays import Torch, library_named
from ._call import filter_array, run_adjoint
from ._job import HOST, Chain, Job
from ._settings import SIGMAS_HINT, Settings, as_kernel
from ._sigmas import Sigmas, as_sigmas, bound_for
from ._torch_recipe import KEPT_RECIPES, CallOptions, Recipe, parse

TORCH = cast(Torch, library_named("torch"))
if not TORCH.has_operator:
    raise RuntimeError(
        f"gradients, vmap, tracing and imgconv.torch need PyTorch 2.11 or later, not {torch.__version__}"
    )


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
    if sigmas.size == 1:
        return recipe.with_sigma(float(sigmas[0])) if sigmas[0] else recipe.with_sigma_of_0(), None
    bound = bound_for(sigmas, recipe.settings[0][0], recipe.has_radius, recipe.has("derivative"))
    return recipe.with_sigma(bound), sigmas


def check_variable(recipe: Recipe, variable: Any, image_type: Any) -> None:
    if obstacle := recipe.obstacle(_types.name_of(image_type)):
        raise TypeError(obstacle)
    is_batch = str(recipe.options.layout).startswith("n")
    if recipe.variable == "sigma" and (variable.ndim > 1 or (not is_batch and variable.numel() != 1)):
        raise TypeError(f"sigma is one number, not a tensor of shape {tuple(variable.shape)}{SIGMAS_HINT}")


def run_filter(image: Any, text: str, variable: Any = None) -> Any:
    recipe, sigmas = complete(text, variable, image.dtype)
    stream = TORCH.current_stream(image)
    return filter_array(
        chain_of(recipe.settings), options_of(recipe), TORCH, image, None, stream, stream, sigmas
    )


def run_transposed(gradient: Any, text: str, shape: Any, dtype: Any, variable: Any = None) -> Any:
    recipe, sigmas = complete(text, variable, dtype)
    job = job_of(recipe, gradient.get_device(), dtype, shape)
    if (tuple(gradient.shape), _types.name_of(gradient.dtype)) != (job.shape, job.call.dtype):
        raise ValueError(f"the gradient must be like the result: {job.call.dtype} of shape {job.shape}")
    return run_adjoint(job, TORCH, gradient, sigmas)


# ---- Shapes


def stand_in_recipe(text: str, variable_shape: Any) -> Recipe:
    recipe = parse(text)
    if variable_shape is None or recipe.variable == "sigma":
        return recipe
    return recipe.with_kernel(as_kernel(np.ones([int(side) for side in variable_shape])))


def fixed_axis(recipe: Recipe, axes: int) -> int:
    """The axis of the channels if their number decides the layout, or the filter mixes them; else -1."""
    if recipe.options.layout is None:
        return 2 if axes == 3 else -1
    mixes = recipe.options.alpha or chain_of(recipe.settings).traits[2] is not None
    return recipe.options.layout.find("c") if mixes else -1


def stand_in_job(text: str, variable: Any, dtype: Any, shape: Any) -> Job:
    """A job that has the types and the margins of the true one, but needs no values and fixes no sizes."""
    if variable is not None:
        check_variable(parse(text), variable, dtype)
    recipe = stand_in_recipe(text, None if variable is None else variable.shape)
    fixed, ample = fixed_axis(recipe, len(shape)), 2 * max(chain_of(recipe.settings).halo) + 2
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
