"""Races on PyTorch's tensors: a blur with its gradient, and a new sigma for each image of a batch."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Row, print_table, settings, show, show_ratio
from race import Variant, race

torch, package = map(importlib.import_module, ["torch", "imgconv"])

# A training loop does not wait for each call, so a GPU is given this many at a time.
QUEUED_CALLS = 20


def noise(shape: tuple[int, ...], dtype: str) -> Any:
    return (torch.rand(shape, device="cuda" if settings.gpu else "cpu") * 255).to(getattr(torch, dtype))


def compare(job: str, calls: dict[str, Callable[[], Any]], expected: Any, tolerance: float) -> Row:
    """The first call is imgconv's, whose result must be close to `expected`. The second is its peer's."""
    count = QUEUED_CALLS if settings.gpu else 1

    def variant(call: Callable[[], Any]) -> Variant:
        def run() -> None:
            for _ in range(count):
                call()
            if settings.gpu:
                torch.cuda.synchronize()

        run()  # PyTorch chooses its kernels now
        return Variant(run, call)

    def fault(contender: str, result: Any) -> str | None:
        is_wrong = contender == "imgconv" and (result.double() - expected).abs().max() > tolerance
        return "differs" if is_wrong else None

    times = race(job, {name: variant(call) for name, call in calls.items()}, [], fault)
    ours, theirs = ((times[name] or math.nan) / count for name in calls)
    peer = list(calls)[1]
    return {
        "Job": job,
        "imgconv": show(ours),
        "Peer": f"{peer}: {show(theirs)}",
        "Ratio": show_ratio(theirs, ours),
    }


def two_convolutions(images: Any, sigma: float) -> Any:
    """PyTorch's fastest Gaussian with a replicated border."""
    radius, channels, functional = math.ceil(3 * sigma), images.shape[1], torch.nn.functional
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    weights = torch.softmax(-(offsets**2) / (2 * sigma**2), 0).to(images.dtype).repeat(channels, 1)
    padded = functional.pad(images, (radius,) * 4, "replicate")
    across = functional.conv2d(padded, weights[:, None, None, :], groups=channels)
    return functional.conv2d(across, weights[:, None, :, None], groups=channels)


def race_gradient(dtype: str, threads: int | None) -> Row:
    images = noise((5, 3, 1080, 1920) if settings.gpu else (1, 3, 540, 960), dtype).requires_grad_()
    slope, doubles = torch.rand_like(images), images.double()
    expected = torch.autograd.grad(two_convolutions(doubles, 1.5), doubles, slope.double())[0]

    def gradient_of(result: Any) -> Any:
        return torch.autograd.grad(result, images, slope)[0]

    calls = {
        "imgconv": lambda: gradient_of(package.gaussian(images, 1.5, layout="nchw", threads=threads)),
        "PyTorch": lambda: gradient_of(two_convolutions(images, 1.5)),
    }
    return compare(f"{dtype}, forward and backward", calls, expected, 1e-5 if dtype == "float32" else 0.01)


def cvcuda_call(images: Any, sigmas: Any) -> Callable[[], Any]:
    cvcuda = importlib.import_module("cvcuda")
    pairs = torch.from_numpy(sigmas).cuda()[:, None].repeat(1, 2)
    batches = [cvcuda.as_images(list(each)) for each in (torch.empty_like(images), images)]
    sides, pairs = (cvcuda.as_tensor(each, "NC") for each in (2 * (3 * pairs).ceil().int() + 1, pairs))
    return lambda: cvcuda.gaussian_into(*batches, (13, 13), sides, pairs, cvcuda.Border.REPLICATE)


def race_sigmas(dtype: str, threads: int | None) -> Row:
    images = noise((256 if settings.gpu else 32, 224, 224, 3), dtype)
    out, sigmas = torch.empty_like(images), np.random.default_rng(1).uniform(0.1, 2, len(images))
    planes = images.permute(0, 3, 1, 2).double()
    expected = torch.cat([two_convolutions(each[None], sigma) for each, sigma in zip(planes, sigmas)])

    def blur(sigma: Any) -> Any:
        return package.gaussian(images, sigma, layout="nhwc", out=out, threads=threads)

    peer = {"CV-CUDA": cvcuda_call(images, sigmas)} if settings.gpu else {"sigma 2 for all": lambda: blur(2)}
    calls = {"imgconv": lambda: blur(sigmas)} | peer
    tolerance = 1e-3 if dtype == "float32" else 0.6
    return compare(f"{dtype}, a sigma for each image", calls, expected.permute(0, 2, 3, 1), tolerance)


def training() -> None:
    torch.set_num_threads(settings.threads)
    threads = None if settings.gpu else settings.threads
    jobs = [
        (race_gradient, "float32"),
        (race_gradient, "bfloat16"),
        (race_sigmas, "uint8"),
        (race_sigmas, "float32"),
    ]
    print_table("Training", "The peer's time over imgconv's.", (run(dtype, threads) for run, dtype in jobs))
