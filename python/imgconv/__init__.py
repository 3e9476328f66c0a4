"""Fast, exact image convolution on NumPy, PyTorch, CuPy and JAX arrays, on the CPU or an NVIDIA GPU.

    soft = imgconv.gaussian(image, 2)
    job = imgconv.Filter().gaussian(1.5).correlate(kernel, normalize=True, border="replicate")
    job(batch, out=result, layout="nchw")

Each function runs one filter. It takes the arguments of the `Filter` method of its name, and those of calling
a `Filter`. Wrong arguments raise ValueError or TypeError, and a GPU that fails RuntimeError.

With an "n" in the layout, the `sigma` of `gaussian`, `unsharp`, `log` and `highpass` may be an array with a
value for each image. Linear filters of float tensors are differentiable in the image, and calls on tensors
work under torch.compile and torch.vmap.
"""

from typing import Any, Unpack

from ._core import VERSION
from ._filter import Array, Filter, Radius
from ._functions import Options as _Options
from ._functions import run as _run
from ._messages import Note
from ._settings import Modifiers

__version__ = VERSION
__all__ = [
    "Filter",
    "Modifiers",
    "Note",
    "blur",
    "convolve",
    "correlate",
    "dog",
    "gaussian",
    "highpass",
    "log",
    "sobel",
    "unsharp",
]


def blur(array: Array, radius: int, **options: Unpack[_Options]) -> Array:
    """The mean of a box; a radius of 1 is 3x3. The border is zero by default."""
    return _run("blur", array, options, {"radius": radius})


def gaussian(array: Array, sigma: Any, radius: Radius = None, **options: Unpack[_Options]) -> Array:
    """A Gaussian blur, cut at `radius`, by default ceil(3 sigma). The border is replicated by default."""
    return _run("gaussian", array, options, {"sigma": sigma, "radius": radius})


def unsharp(
    array: Array, sigma: Any, amount: float = 1, threshold: float = 0, **options: Unpack[_Options]
) -> Array:
    """The input + amount * (input - Gaussian), wherever that difference reaches `threshold`."""
    return _run("unsharp", array, options, {"sigma": sigma, "amount": amount, "threshold": threshold})


def sobel(array: Array, **options: Unpack[_Options]) -> Array:
    """The magnitude of the Sobel gradient."""
    return _run("sobel", array, options, {})


def log(array: Array, sigma: Any, **options: Unpack[_Options]) -> Array:
    """The Laplacian of a Gaussian. It is signed, so unsigned samples give float32."""
    return _run("log", array, options, {"sigma": sigma})


def dog(array: Array, sigma1: float, sigma2: float, **options: Unpack[_Options]) -> Array:
    """The first Gaussian less the second. It is signed, like `log`."""
    return _run("dog", array, options, {"sigma1": sigma1, "sigma2": sigma2})


def highpass(array: Array, sigma: Any, **options: Unpack[_Options]) -> Array:
    """The input less its Gaussian. It is signed, like `log`."""
    return _run("highpass", array, options, {"sigma": sigma})


def correlate(array: Array, kernel: Any, **options: Unpack[_Options]) -> Array:
    """A weighted sum, with the kernel laid over the image as it stands. The border is zero by default."""
    return _run("correlate", array, options, {"kernel": kernel})


def convolve(array: Array, kernel: Any, **options: Unpack[_Options]) -> Array:
    """A true convolution: `correlate` with `flip`."""
    return _run("convolve", array, options, {"kernel": kernel})
