"""Volumes in host memory against SciPy, and on a GPU against the host."""

import random
import unittest

import numpy as np
from common import MODES, ArrayTest, library, noise, stored
from scipy import ndimage

import imgconv

START = imgconv.Filter()
PSF = np.random.default_rng(2).integers(0, 9, (3, 5, 3))
LAYOUTS = "dhw", "dhwc", "dchw", "cdhw", "ndhw", "ndhwc", "ndchw", "ncdhw"
SIDES = {"n": 2, "c": 3, "d": 7, "h": 10, "w": 13}
TYPES = np.uint8, np.uint16, np.int16, np.int32, np.float16, np.float32, np.float64


def box_mean(array, layout, border):
    box = np.ones([3 if axis in "dhw" else 1 for axis in layout])
    return stored(ndimage.correlate(array.astype(float), box, mode=MODES[border]) / 27, array.dtype)


def gaussian(volume, sigmas, **options):
    radii = [int(np.ceil((4 if options else 3) * sigma)) for sigma in sigmas]
    return ndimage.gaussian_filter(volume.astype(float), sigmas, mode="nearest", radius=radii, **options)


class OnTheHost(ArrayTest):
    def test_a_box_is_exact_in_every_layout(self):
        for layout in LAYOUTS:
            for border, dtype in zip([*MODES] * 2, TYPES):
                with self.subTest(layout, border=border, dtype=dtype):
                    array = noise(*map(SIDES.get, layout), dtype=dtype)
                    got = imgconv.blur(array, 1, layout=layout, border=border)
                    self.assert_same(got, box_mean(array, layout, border))

    def test_views_and_filtering_in_place(self):
        array = noise(12, 14, 18, dtype=np.uint16)
        for view in array[::-1], array[::2, 1:, ::3], array[:, ::-1], array.T, array[:1], array[:, :, :1]:
            want = box_mean(view, "dhw", "zero")
            self.assert_same(imgconv.blur(view, 1, layout="dhw"), want)
            out = np.empty(view.shape[::-1], view.dtype).T[::-1]
            self.assert_same(imgconv.blur(view, 1, layout="dhw", out=out), want)
        want = box_mean(array, "dhw", "zero")
        self.assert_same(imgconv.blur(array, 1, layout="dhw", out=array), want)

    def test_slabs_and_threads_leave_no_seams(self):
        volume = noise(90, 200, 310, dtype=np.float32)
        for threads in 1, 5:
            got = imgconv.gaussian(volume, 1.5, sigma_z=3, threads=threads)
            self.assert_same(got, gaussian(volume, (3, 1.5, 1.5)).astype(np.float32))

    def test_integers_are_rounded_once(self):
        for dtype in np.uint8, np.uint16, np.int16:
            volume = noise(20, 30, 40, dtype=dtype)
            error = imgconv.gaussian(volume, 2, layout="dhw") - gaussian(volume, (2, 2, 2))
            self.assertLess(np.abs(error).max(), 0.6)

    def test_a_derivative_in_depth(self):
        volume = noise(20, 12, 14)
        got = imgconv.gaussian(volume, 1, derivative=(0, 0, 1))
        self.assert_same(got, gaussian(volume, (1, 1, 1), order=(1, 0, 0)).astype(np.float32))

    def test_small_and_large_kernels_of_three_axes(self):
        volume = noise(9, 70, 80, dtype=np.uint16)
        for psf in PSF, np.random.default_rng(3).integers(0, 9, (3, 41, 41)):
            want = ndimage.correlate(volume.astype(float), psf, mode="constant")
            self.assert_same(imgconv.correlate(volume, psf, dtype=np.int32), want.astype(np.int32))
        want = ndimage.correlate(volume.astype(float), PSF)[1:-1, 2:-2, 1:-1]
        self.assert_same(imgconv.correlate(volume, PSF, border="valid", dtype=np.float64), want)

    def test_a_masked_plane_is_filled_from_its_neighbours(self):
        volume = np.arange(5.0)[:, None, None] * np.ones((5, 6, 7))
        got = imgconv.blur(np.ma.masked_equal(volume, 2), 1, layout="dhw", border="replicate", fill=True)
        self.assert_same(np.asarray(got[2]), volume[2])

    def test_the_overlap_has_a_number_for_each_axis(self):
        job = START.gaussian(1, sigma_z=2).blur(1)
        self.assertEqual(job.depth("cdhw"), (0, 7, 4, 4))
        self.assertEqual(START.blur(2).depth("nhwc"), (0, 2, 2, 0))

    def test_a_depth_of_0_leaves_the_planes_apart(self):
        volume = noise(5, 8, 9)
        self.assert_same(imgconv.gaussian(volume, 1, sigma_z=0), imgconv.gaussian(volume, 1, layout="nhw"))

    def test_axes_are_not_guessed(self):
        for array, options in (noise(8, 8), {}), (noise(8, 8, 3), {}), (noise(8, 8, 8), {"layout": "nhw"}):
            with self.assertRaisesRegex(ValueError, "reaches in depth"):
                imgconv.gaussian(array, 1, sigma_z=1, **options)


class OnTheGpu(ArrayTest):
    def setUp(self):
        self.torch = library("torch")
        if not self.torch.cuda.is_available():
            raise unittest.SkipTest("there is no GPU")

    def check(self, job, array, **options):
        got = job(self.torch.from_numpy(array).cuda(), **options).cpu().numpy()
        self.assert_same(got, job(array, **options))

    def test_random_volumes_match_the_host(self):
        draw = random.Random(1)
        for _ in range(150):
            border, layout, dtype = draw.choice([*MODES, "valid"]), draw.choice(LAYOUTS), draw.choice(TYPES)
            job = draw.choice(
                [
                    START.blur(draw.randint(0, 3), radius_z=draw.randint(1, 4), border=border),
                    START.gaussian(draw.uniform(0.5, 2), border=border),
                    START.unsharp(1, border=border).blur(1),
                    START.log(1, border=border),
                    START.dog(0.7, 1.4, border=border),
                    START.correlate(PSF, normalize=True, dilation=draw.randint(1, 2), border=border),
                    START.correlate(PSF - 4.25, border=border),
                ]
            )
            sides = SIDES | {axis: draw.choice([14, 16, 23, 32, 45]) for axis in "dhw"}
            holes = {"nodata": 0} if draw.random() < 0.25 and dtype != np.float16 else {}
            with self.subTest(job=job, layout=layout, dtype=dtype, sides=sides, **holes):
                array = noise(*map(sides.get, layout), dtype=dtype)
                array[array < array.max() / 20] = 0
                self.check(job, array, layout=layout, **holes)

    def test_large_volumes_match_the_host(self):
        for dtype, shape in (
            (np.uint16, (300, 256, 256)),
            (np.float32, (40, 1100, 1001)),
            (np.uint8, (5000, 9, 11)),
        ):
            for job in (
                START.gaussian(2),
                START.blur(1, radius_z=20),
                START.correlate(np.ones((3, 31, 31)) + np.eye(31)),
            ):
                with self.subTest(job=job, shape=shape):
                    self.check(job, noise(*shape, dtype=dtype), layout="dhw")
