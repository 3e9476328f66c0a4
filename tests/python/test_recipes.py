"""Runs the Python blocks of the guide, in order, and checks what they make against SciPy."""

import re
from pathlib import Path

import numpy as np
from common import ArrayTest, library
from scipy import ndimage

GUIDE = (Path(__file__).parents[2] / "docs/guide/python.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"(?s)```python\n(.*?)```", GUIDE)
OPTIONAL = "torch", "dask"


def run_blocks(package=None):
    """Runs the blocks that need no optional package, and those that need this one."""
    names = {}
    for block in BLOCKS:
        if all(name == package or f"import {name}" not in block for name in OPTIONAL):
            exec(block, names)
    return names


def blurred(samples, sigmas):
    radii = [int(np.ceil(3 * sigma)) for sigma in sigmas]
    return ndimage.gaussian_filter(samples.astype(float), sigmas, mode="nearest", radius=radii)


def outline_of(smooth):
    slopes = [
        np.dstack([ndimage.sobel(plane, axis, mode="nearest") for plane in np.moveaxis(smooth, 2, 0)])
        for axis in (0, 1)
    ]
    return np.hypot(*slopes)


class Recipes(ArrayTest):
    def test_arrays(self):
        made = run_blocks()
        image, batch, volume = made["image"], made["batch"], made["volume"]
        np.testing.assert_allclose(made["soft"], blurred(image, (2, 2, 0)), atol=1)
        # The blur is rounded before Sobel, whose weights magnify that up to eight times.
        np.testing.assert_allclose(
            made["outline"], outline_of(blurred(image, (1, 1, 0))).clip(0, 255), atol=6
        )
        each = [blurred(one, (0, s, s)) for one, s in zip(batch, np.linspace(0.5, 2, 8))]
        self.assert_same(made["varied"], np.float32(each))
        self.assert_same(made["smooth"], np.float32(blurred(volume, (1, 3, 3))))
        self.assert_same(made["same"], ndimage.gaussian_filter(volume, sigma=(1, 2, 2)))

    def test_pytorch(self):
        library("torch")
        made = run_blocks("torch")
        # The loss is quadratic, so the gradient's product with the image is twice the loss.
        loss = np.square(blurred(made["batch"], (0, 0, 1.5, 1.5))).sum()
        self.assertAlmostEqual(np.sum(made["tensor"].grad.numpy() * made["batch"], dtype=float) / loss, 2, 4)
        self.assertEqual(made["augmented"].shape, made["batch"].shape)
        self.assertLess(made["augmented"].std(), made["batch"].std())

    def test_dask(self):
        library("dask")
        made = run_blocks("dask")
        self.assert_same(made["result"], np.float32(outline_of(blurred(made["image"], (1, 1, 0)))))
