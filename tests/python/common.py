"""What the tests of the installed Python package share. SciPy supplies the expected values."""

import importlib
import importlib.util
import unittest

import numpy as np
from scipy import ndimage

MODES = {
    "zero": "constant",
    "replicate": "nearest",
    "symmetric": "reflect",
    "reflect101": "mirror",
    "wrap": "wrap",
}

# Neither symmetric nor separable, and of an odd sum, so that no mean lies half way between two levels.
KERNEL = np.array([[1, -2, 3, 0, 5], [4, 9, -1, 2, 0], [0, 7, 1, -3, 3]])


def noise(*shape, dtype=np.uint8, seed=1):
    values = np.random.default_rng(seed).random(shape)
    return (values * (1 if np.dtype(dtype).kind == "f" else min(np.iinfo(dtype).max, 1e6))).astype(dtype)


def sums(image, kernel=KERNEL, border="zero", layout=None):
    layout = layout or "hwc"[: image.ndim]
    shape = [dict(zip("hw", np.shape(kernel))).get(axis, 1) for axis in layout]
    return ndimage.correlate(image.astype(float), np.reshape(kernel, shape).astype(float), mode=MODES[border])


def stored(values, dtype):
    if np.dtype(dtype).kind == "f":
        return values.astype(dtype)
    return np.clip(np.floor(values + 0.5), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def mean(image, kernel=KERNEL, border="zero", layout=None):
    return stored(sums(image, kernel, border, layout) / np.sum(kernel), image.dtype)


def views(array, flip):
    """Of a batch of interleaved images, in every way that samples may lie in memory."""
    yield array
    yield array[::2]
    yield array[:, 3:-2, 1:-4]
    yield array[:, ::2, ::3]
    yield array[..., :2]
    yield array[..., :1]
    yield array[:, :1]
    yield array[:, :, :1]
    yield array.swapaxes(1, 2)
    yield from (flip(array, axis) for axis in range(4))


def library(name):
    if not importlib.util.find_spec(name.partition(".")[0]):
        raise unittest.SkipTest(f"{name} is not installed")
    return importlib.import_module(name)


class ArrayTest(unittest.TestCase):
    def assert_same(self, got, want):
        self.assertEqual((got.dtype, got.shape), (want.dtype, want.shape))
        if want.dtype.kind == "f":
            share = max(1e-5, np.finfo(want.dtype).eps)
            np.testing.assert_allclose(got, want, rtol=0, atol=share * max(np.abs(want).max(), 1))
        else:
            np.testing.assert_array_equal(got, want)
