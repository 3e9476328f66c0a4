"""Holes, derivatives and scales against SciPy and astropy."""

import warnings

import numpy as np
from common import ArrayTest, library, noise, stored
from scipy import ndimage

import imgconv

IMAGE = noise(60, 70, dtype=np.float64)


def soft(image, sigma, **options):
    return ndimage.gaussian_filter(image.astype(float), sigma, mode="nearest", **{"truncate": 3, **options})


class Measuring(ArrayTest):
    def test_axes_and_first_derivatives(self):
        self.assert_same(imgconv.gaussian(IMAGE, 1, sigma_y=3), soft(IMAGE, (3, 1)))
        self.assert_same(
            imgconv.blur(IMAGE, 2, radius_y=0, border="replicate"),
            ndimage.uniform_filter(IMAGE, (1, 5), mode="nearest"),
        )
        for x, y in (1, 0), (0, 1), (1, 1):
            self.assert_same(
                imgconv.gaussian(IMAGE, 2, derivative=(x, y)), soft(IMAGE, 2, order=(y, x), truncate=4)
            )

    def test_laplacian(self):
        """SciPy's weights do not quite sum to zero, so they add that much of the blurred image."""
        excess = ndimage.gaussian_laplace(np.ones((1, 1)), 2)
        want = ndimage.gaussian_laplace(IMAGE, 2, mode="nearest") - excess * soft(IMAGE, 2, truncate=4)
        self.assert_same(imgconv.log(IMAGE, 2), want)

    def test_differences(self):
        deep = noise(40, 50, dtype=np.uint16)
        self.assert_same(
            imgconv.dog(deep, 1, 2, dtype=np.float32), stored(soft(deep, 1) - soft(deep, 2), np.float32)
        )
        self.assert_same(imgconv.highpass(IMAGE, 3), IMAGE - soft(IMAGE, 3))
        self.assertEqual(imgconv.log(np.full((2, 2), 7, np.uint16), 2).tolist(), [[32768] * 2] * 2)

    def test_holes_as_astropy_has_them(self):
        convolution = library("astropy.convolution")
        holed = np.where(noise(60, 70, seed=2) < 60, np.nan, IMAGE)
        kernel = convolution.Gaussian2DKernel(2, x_size=13, y_size=13)
        for border, options in (
            ("replicate", {"boundary": "extend"}),
            ("zero", {}),
            ("ignore", {"fill_value": np.nan}),
            ("wrap", {"boundary": "wrap"}),
        ):
            for fill in False, True:
                with self.subTest(border=border, fill=fill):
                    want = convolution.convolve(holed, kernel, preserve_nan=not fill, **options)
                    got = imgconv.gaussian(holed, 2, border=border, nodata=np.nan, fill=fill)
                    np.testing.assert_allclose(got, want, rtol=1e-11, equal_nan=True)

    def test_signed_heights_keep_their_type_and_their_holes(self):
        heights = np.array([[[-30, -9999, 10, 21]], [[-9999, -9998, -10000, -9999]]], np.int16)
        got = imgconv.blur(heights, 1, border="ignore", nodata=-9999, layout="nhw")
        self.assert_same(got, np.array([[[-30, -9999, 16, 16]], [[-9999, -9998, -9998, -9999]]], np.int16))

    def test_light_and_rounding(self):
        edge = np.array([[[255, 0, 0], [0, 255, 0]]], np.uint8)
        self.assertEqual(imgconv.blur(edge, 1, border="ignore", linear=True)[0, 0].tolist(), [188, 188, 0])
        image, chain = noise(30, 40), imgconv.Filter().gaussian(2).highpass(1)
        with warnings.catch_warnings(action="error"):
            got = chain(image, dtype=np.float64)
        self.assert_same(got, soft(image, 2) - soft(soft(image, 2), 1))

    def test_wrong_calls(self):
        self.assertRaisesRegex(ValueError, "sigma-y", imgconv.blur, IMAGE, 1, sigma_y=2)
        self.assertRaisesRegex(ValueError, "nodata", imgconv.blur, IMAGE, 1, fill=True)
        self.assertRaisesRegex(ValueError, "float", imgconv.blur, IMAGE, 1, linear=True)
        self.assertRaisesRegex(TypeError, "into the call", imgconv.Filter().blur, 1, nodata=0)
