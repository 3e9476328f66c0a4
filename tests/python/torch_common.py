"""What the tests of training share. Plain PyTorch supplies the expected values."""

import math
import unittest
import warnings

from common import library

import imgconv

torch = library("torch")
F = torch.nn.functional
BORDERS = "zero", "replicate", "symmetric", "reflect101", "wrap", "valid", "ignore"


def bell(sigma, radius=None):
    radius = math.ceil(3 * sigma) if radius is None else radius
    return torch.softmax(-(torch.arange(-radius, radius + 1, dtype=torch.float64) ** 2) / (2 * sigma**2), 0)


def correlated(batch, kernel, mode="constant"):
    """Filters each plane of (N, C, H, W) in float64. `mode` is that of F.pad, or None for no padding."""
    planes, (height, width) = batch.double().flatten(0, 1)[:, None], kernel.shape
    if mode:
        planes = F.pad(planes, (width // 2,) * 2 + (height // 2,) * 2, mode)
    return F.conv2d(planes, kernel.to(planes)[None, None])[:, 0].unflatten(0, batch.shape[:2])


def blurred(batch, sigma, radius=None, mode="replicate"):
    return correlated(batch, torch.outer(bell(sigma, radius), bell(sigma, radius)), mode).to(batch.dtype)


def blurred_each(batch, sigmas, radius=None, mode="replicate"):
    return torch.cat([blurred(image[None], float(s), radius, mode) for image, s in zip(batch, sigmas)])


def gradient_of(function, image, *others):
    """The result, and the gradient of a loss that weighs each of its samples differently."""
    image = image.detach().requires_grad_()
    result = function(image, *others)
    weights = torch.arange(result.numel(), device=image.device).cos().view(result.shape)
    return result.detach(), torch.autograd.grad(result, image, weights.to(result.dtype))[0]


class TensorTest(unittest.TestCase):
    device = "cpu"
    assert_close = staticmethod(torch.testing.assert_close)

    def setUp(self):
        torch.manual_seed(1)
        torch.set_num_threads(1)
        warnings.filterwarnings("ignore", "some results reach the limit", imgconv.Note)

    def rand(self, *shape, dtype=torch.float64):
        values = torch.rand(shape, dtype=torch.float64)
        if not dtype.is_floating_point:
            values = torch.iinfo(dtype).min + values * (torch.iinfo(dtype).max - torch.iinfo(dtype).min)
        return values.to(dtype).to(self.device)

    def assert_equal(self, got, want):
        self.assert_close(got, want, rtol=0, atol=0)


class OnGpu:
    """Put before a TensorTest among a class's bases, it repeats that one's tests on a GPU."""

    device = "cuda"

    @classmethod
    def setUpClass(cls):
        if not torch.cuda.is_available():
            raise unittest.SkipTest("there is no GPU")
