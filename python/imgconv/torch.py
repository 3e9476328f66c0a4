"""torchvision's Gaussian blur, as a function and as a transform that draws a sigma for each image.

    from imgconv.torch import GaussianBlur  # was: from torchvision.transforms.v2 import GaussianBlur

Importing this module imports PyTorch, but not torchvision, and registers `torch.ops.imgconv`.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from . import _torch_operator  # noqa: F401
from ._functions import run

__all__ = ["GaussianBlur", "gaussian_blur"]


def gaussian_blur(
    inpt: Any, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> Any:
    """Blurs a tensor of shape (..., C, H, W) or a PIL image, with a reflected border.

    kernel_size: odd; one number, or (across, down).
    sigma: one number, or (across, down). By default 0.15 * kernel_size + 0.35.
    """
    if not isinstance(kernel_size, int) and len(kernel_size) != 2:
        raise ValueError(f"kernel_size is an int or a sequence of two, not {kernel_size}")
    sizes = _as_sizes(kernel_size)
    across, down = [0.15 * size + 0.35 for size in sizes] if sigma is None else _as_pair(sigma, "sigma")
    if not (across > 0 and down > 0):
        raise ValueError(f"sigma must be positive, not {sigma}")
    if not (_is_picture(inpt) or _is_plain_tensor(inpt)):
        raise TypeError(f"gaussian_blur takes a tensor, an Image, a Video or a PIL image, not {type(inpt)}")
    return _blur(inpt, sizes, across, None if down == across else down)


class GaussianBlur(torch.nn.Module):
    """Blurs each image with its own sigma, drawn evenly from the range `sigma` by PyTorch's CPU generator.

    It takes what torchvision's v2 transforms take: an image or a batch, or any nest of them with masks, boxes
    and labels, which pass through. All frames of a Video share a sigma. If a sample holds several batches
    of the same length, their first images share a sigma, their second images share another, and so on.
    """

    def __init__(self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = _as_sizes(kernel_size)
        self.sigma = [float(each) for each in _as_pair(sigma, "sigma")]
        if not 0 < self.sigma[0] <= self.sigma[1]:
            raise ValueError(f"sigma is a positive number or a range of them, (least, most); not {sigma}")

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, sigma={self.sigma}"

    def forward(self, *inputs: Any) -> Any:
        leaves, nest = tree_flatten(inputs if len(inputs) > 1 else inputs[0])
        # As in torchvision, the first plain tensor is the image only if nothing else is marked as one.
        places = [i for i, leaf in enumerate(leaves) if _is_picture(leaf)]
        drawn: list[Any] = []
        for i in places or [i for i, leaf in enumerate(leaves) if _is_plain_tensor(leaf)][:1]:
            leading: Any = leaves[i].size()[:-3] if isinstance(leaves[i], torch.Tensor) else ()
            is_video = _is_tv_tensor(leaves[i], "Video")
            count = math.prod(leading[:-1] if is_video else leading)
            if not [each for each in drawn if len(each) == count]:
                drawn.append(torch.empty(count, device="cpu").uniform_(*self.sigma))
            sigmas = [each for each in drawn if len(each) == count][0]
            if is_video and count != 1:
                sigmas = sigmas.repeat_interleave(leading[-1])
            leaves[i] = _blur(leaves[i], self.kernel_size, sigmas, None)
        return tree_unflatten(leaves, nest)


def _as_pair(value: Any, name: str) -> tuple[Any, Any]:
    if isinstance(value, (int, float)):
        return value, value
    if not isinstance(value, (list, tuple)):
        raise TypeError(f"{name} is a number or a sequence of numbers, not {type(value)}")
    if len(value) not in (1, 2):
        raise ValueError(f"{name} is one number or two, not {value}")
    return value[0], value[-1]


def _as_sizes(kernel_size: Any) -> tuple[int, int]:
    sizes = _as_pair(int(kernel_size) if isinstance(kernel_size, np.integer) else kernel_size, "kernel_size")
    if not all([size > 0 and size % 2 == 1 for size in sizes]):
        raise ValueError(f"kernel_size must be odd and positive, not {kernel_size}")
    return int(sizes[0]), int(sizes[1])


def _is_instance(value: Any, module: str, name: str) -> bool:
    """A module that is not loaded has no instances."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _is_tv_tensor(value: Any, name: str) -> bool:
    return _is_instance(value, "torchvision.tv_tensors", name)


def _is_picture(value: Any) -> bool:
    return (
        _is_tv_tensor(value, "Image")
        or _is_tv_tensor(value, "Video")
        or _is_instance(value, "PIL.Image", "Image")
    )


def _is_plain_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not _is_tv_tensor(value, "TVTensor")


def _count_threads() -> int:
    return int(torch.get_num_threads())


# What torch.compiler.assume_constant_result does, but without the second or two of importing the compiler.
vars(_count_threads)["_dynamo_marked_constant"] = True


def _blur(image: Any, sizes: tuple[int, int], sigma: Any, sigma_y: float | None) -> Any:
    if not isinstance(image, torch.Tensor):
        if image.mode in ("1", "P", "PA"):
            raise TypeError(f"a PIL image of mode {image.mode} cannot hold a blur; convert it to L or RGB")
        samples = np.atleast_3d(np.asarray(image))
        planes = torch.from_numpy(samples.astype(samples.dtype.newbyteorder("="))).permute(2, 0, 1)
        blurred = (
            _blur(planes, sizes, sigma, sigma_y).permute(1, 2, 0).numpy().astype(samples.dtype, copy=False)
        )
        return sys.modules["PIL.Image"].frombytes(image.mode, image.size, blurred.tobytes())
    if _is_tv_tensor(image, "TVTensor"):
        return _blur(image.as_subclass(torch.Tensor), sizes, sigma, sigma_y).as_subclass(type(image))
    if image.ndim < 3:
        raise ValueError(f"an image has the shape (..., C, H, W), not {tuple(image.shape)}")
    if image.numel() == 0:
        return image
    batch = image if image.ndim == 4 else image[None] if image.ndim == 3 else image.flatten(0, -4)
    options = {
        "layout": "nchw",
        "border": "reflect101",
        "sigma_y": sigma_y,
        "threads": _count_threads() if image.is_cpu else None,
    }
    result = run(
        "gaussian",
        batch,
        options,
        {"sigma": sigma, "radius": (sizes[0] // 2, sizes[1] // 2)},
        gives_notes=False,
    )
    if image.dtype == torch.bool:
        result = result > 0.5
    return result if image.ndim == 4 else result.view(image.shape)
