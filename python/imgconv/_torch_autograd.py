"""Gradients in eager mode. This route runs the plans directly, at a fraction of the dispatcher's cost."""

from typing import Any

import torch

from . import _torch_operator  # noqa: F401
from ._arrays import is_compiling
from ._call import export, run_adjoint, run_with_copies
from ._job import Chain
from ._messages import warn
from ._sigmas import Sigmas
from ._torch_kernels import TORCH
from ._torch_recipe import CallOptions, Recipe
from ._torch_rules import call_adjoint


class Filtered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Any, call: tuple[Chain, tuple[Any, ...], Sigmas | None]) -> Any:
        chain, options, sigmas = call
        stream = TORCH.current_stream(image)
        source = export(TORCH, image, stream)
        job = chain.job_for(source[2], None, options)
        job.check_adjoint()
        ctx.call, ctx.job = call, job
        result = run_with_copies(job, TORCH, image, source, TORCH, None, None, stream, sigmas)
        if job.notes:
            warn(job.notes)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        if is_compiling():  # a compiled function has called backward() on a result from outside it
            from ._torch_compile import outside_graph

            return outside_graph(Filtered.backward, ctx, gradient)
        (chain, options, sigmas), job = ctx.call, ctx.job
        if is_ordinary(gradient):
            return run_adjoint(job, TORCH, gradient, sigmas), None
        recipe = Recipe(chain.settings, CallOptions(*options)).text()
        variable = None if sigmas is None else torch.tensor(sigmas, device="cpu")
        return call_adjoint(gradient, recipe, job.call.shape, getattr(torch, job.call.reads), variable), None


def is_ordinary(gradient: Any) -> bool:
    """Whether the gradient's samples lie in its memory, and nothing records what is done with them."""
    return not (
        TORCH.needs_gradient(gradient)
        or TORCH.is_traced(gradient)
        or gradient.is_neg()
        or gradient._is_zerotensor()
    ) and torch._C._has_storage(gradient)


# Function.apply first looks for the transforms of torch.func, which the caller has ruled out.
apply = super(torch.autograd.Function, Filtered).apply
