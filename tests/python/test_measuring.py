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
        self.assert_same(imgconv.highpass(deep, 3), stored(deep - soft(deep, 3), np.float32))
        clamped = imgconv.highpass(deep, 3, dtype=np.uint16)
        self.assertLessEqual(np.abs(clamped - (deep - soft(deep, 3)).clip(0)).max(), 1)

    def test_a_flat_region_has_no_slope(self):
        for dtype in np.float32, np.float64, np.uint8:
            image = noise(100, 130, dtype=dtype)
            image[:, 50:] = image[3, 3]
            for sigma in 0.8, 1.7, 3, 9:
                for orders in (1, 0), (0, 1), (1, 1):
                    self.assertFalse(imgconv.gaussian(image, sigma, derivative=orders)[:, 86:].any())

    def test_a_mask_marks_holes(self):
        holes = noise(60, 70, seed=2) < 60
        weights = ndimage.uniform_filter(1.0 - holes, 5, mode="nearest") * 25
        for dtype in np.uint8, np.int16, np.int64, np.float32, np.dtype(">f8"):
            image = np.ma.array(noise(60, 70, dtype=dtype), mask=holes.copy(), fill_value=77)
            totals = ndimage.correlate(image.filled(0).astype(float), np.ones((5, 5)), mode="nearest")
            want = stored(totals / weights.round(), image.dtype.name)
            with self.subTest(dtype=dtype):
                got = imgconv.blur(image, 2, border="replicate")
                self.assert_same(got.mask, holes)
                self.assert_same(got.filled(), np.where(holes, 77, want).astype(want.dtype))
                self.assertIs(imgconv.blur(image, 2, border="replicate", fill=True, out=image), image)
                self.assertFalse(image.mask.any())
                self.assert_same(image.data.astype(want.dtype), want)

    def test_masks_in_other_places(self):
        row = np.ma.masked_equal(np.array([10, 0, 30, 50, 7], np.uint8), 0)
        self.assertEqual(imgconv.correlate(row, [-1, 1], border="valid").tolist(), [None, None, 20, -43])
        self.assertEqual(imgconv.blur(row, 1, border="ignore", nodata=7).tolist(), [10, None, 40, 40, None])
        self.assertEqual(imgconv.blur([row, row], 1, border="ignore")[0].tolist(), [10, None, 40, 29, 29])
        self.assertEqual(imgconv.correlate([1.0] * 5, row, border="valid").tolist(), [97])
        self.assertEqual(imgconv.correlate([1.0] * 3, np.ma.masked_equal([1, 99, 1], 99))[1], 2)
        whole = imgconv.gaussian(np.ma.array(noise(9, 9)), 1, fill=True)
        self.assert_same(whole.filled(), imgconv.gaussian(noise(9, 9), 1))
        self.assertRaisesRegex(ValueError, "linear", imgconv.blur, row, 1, linear=True)
        self.assertRaisesRegex(ValueError, "2..53", imgconv.blur, row.astype(int) << 50, 1)
        of_astropy = library("astropy.utils.masked").Masked(row.data, row.mask)
        self.assertEqual(imgconv.blur(of_astropy, 1, border="ignore").tolist(), [10, None, 40, 29, 29])

    def test_a_hole_changes_nothing_beyond_its_reach(self):
        start = imgconv.Filter()
        for dtype in np.uint8, np.uint16:
            plain = noise(60, 70, 3, dtype=dtype)
            image = np.ma.array(plain, mask=False)
            image[3, 3] = np.ma.masked
            for job in (
                start.correlate("sharpen").gaussian(1),
                start.gaussian(0.8),
                start.sobel().blur(3),
                start.gaussian(5),
            ):
                with self.subTest(dtype=dtype, job=job):
                    self.assert_same(job(image)[25:].filled(), job(plain)[25:])
                    self.assert_same(job(image[30:]).filled(), job(plain[30:]))

    def test_a_mask_survives_every_way_in_and_out(self):
        row = np.ma.masked_equal(np.array([10, -9999, 30, 50], np.int16), -9999)
        want, job = [10, None, 40, 40], imgconv.Filter().blur(1, border="ignore")
        self.assertEqual(job([[[row]], [[row]]], layout="nchw")[1, 0, 0].tolist(), want)
        self.assertEqual(job(np.ma.array([10, np.nan, 30, 50])).tolist(), want)
        self.assertEqual(job(np.ma.array([10, np.nan, 30, 50]), fill=True).tolist(), [10, 20, 40, 40])
        lowest = np.ma.array([10, np.finfo(np.float32).min, 30, 50], np.float32)
        self.assertEqual(job(lowest, nodata=-3.40282e38, dtype=np.int16).tolist(), want)
        self.assertEqual(job(row.data, nodata=-9999, out=np.ma.masked_all(4, np.int16)).tolist(), want)
        self.assertEqual(imgconv.correlate(row, [-1, 1, 0]).data.tolist(), [10, -9999, -9999, 20])
        in_place = row.copy()
        self.assertEqual(job(in_place, out=in_place).data.tolist(), [10, -9999, 40, 40])
        self.assertEqual(job(library("dask.array").from_array(row)).tolist(), want)
        of_astropy = library("astropy.utils.masked").Masked(np.zeros(4))
        self.assertEqual(job(row, out=of_astropy).mask.tolist(), row.mask.tolist())

    def test_clamping_makes_no_holes(self):
        for dtype, mark, low, high in (np.int8, -128, -127, 127), (np.uint32, 2**32 - 1, 0, 2**32 - 2):
            row = np.array([mark, 100], dtype)
            for factor, want in (-(10**8), low), (10**8, high):
                with warnings.catch_warnings(action="ignore"):
                    self.assertEqual(imgconv.correlate(row, [factor], nodata=mark).tolist(), [mark, want])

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
        self.assertRaisesRegex(ValueError, "sigma_y", imgconv.blur, IMAGE, 1, sigma_y=2)
        self.assertRaisesRegex(ValueError, "nodata", imgconv.blur, IMAGE, 1, fill=True)
        self.assertRaisesRegex(ValueError, "float", imgconv.blur, IMAGE, 1, linear=True)
        self.assertRaisesRegex(TypeError, "into the call", imgconv.Filter().blur, 1, nodata=0)
