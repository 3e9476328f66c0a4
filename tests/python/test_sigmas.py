"""A sigma for each image, for arrays in host memory. Calls on single images supply the expected bytes."""

import resource
import warnings
from pathlib import Path

import numpy as np
from common import MODES, ArrayTest, library, noise
from scipy import ndimage

import imgconv

SIGMAS = np.array([0.1, 2, 0.7, 2 / 3, 5.9])


class Sigmas(ArrayTest):
    def assert_as_single_calls(self, function, batch, sigmas, layout, **options):
        want = np.stack(
            [function(image, float(s), layout=layout[1:], **options) for image, s in zip(batch, sigmas)]
        )
        np.testing.assert_array_equal(function(batch, sigmas, layout=layout, **options), want, strict=True)

    def test_as_scipy(self):
        batch = noise(5, 30, 40, dtype=float)
        for border, mode in MODES.items():
            want = [
                ndimage.gaussian_filter(a, s, mode=mode, radius=(2, 6)) for a, s in zip(batch, SIGMAS * 4)
            ]
            with warnings.catch_warnings(action="error"):
                got = imgconv.gaussian(batch, SIGMAS * 4, (6, 2), border=border, layout="nhw")
            self.assert_same(got, np.stack(want))

    def test_each_image_has_the_bytes_of_its_own_call(self):
        warnings.filterwarnings("ignore", "some results reach the limit", imgconv.Note)
        for function in imgconv.gaussian, imgconv.unsharp, imgconv.log, imgconv.highpass:
            for dtype in np.uint8, np.uint16, np.int16, np.int8, np.float16, np.float32:
                for layout, shape in (
                    ("nhwc", (5, 37, 50, 3)),
                    ("nchw", (5, 2, 37, 50)),
                    ("ncdhw", (5, 2, 6, 9, 11)),
                ):
                    with self.subTest(function=function.__name__, dtype=dtype, layout=layout):
                        self.assert_as_single_calls(function, noise(*shape, dtype=dtype), SIGMAS, layout)

    def test_modifiers_and_options(self):
        batch = noise(5, 37, 50, 4)
        for options in (
            {"radius": 7, "border": "valid"},
            {"sigma_y": 1.5},
            {"derivative": (1, 0)},
            {"derivative": (2, 1), "radius": (8, 9)},
            {"border": "ignore", "threads": 3},
            {"alpha": True},
            {"nodata": 7, "dtype": np.float32},
        ):
            with self.subTest(**options):
                self.assert_as_single_calls(imgconv.gaussian, batch, SIGMAS + 0.3, "nhwc", **options)
        self.assert_as_single_calls(imgconv.gaussian, batch, [0, 1, 0, 30, 1365], "nhwc")
        masked = np.ma.masked_less(batch, 30)
        self.assert_same(
            imgconv.gaussian(masked, SIGMAS, layout="nhwc")[1].filled(),
            imgconv.gaussian(masked[1], 2).filled(),
        )

    def test_a_sigma_of_0_copies_or_is_refused(self):
        batch = noise(2, 9, 11, dtype=np.float32)
        batch[0, 4, 5] = np.inf
        for function in imgconv.gaussian, imgconv.unsharp:
            np.testing.assert_array_equal(function(batch, [0, 1], layout="nhw")[0], batch[0], strict=True)
        for function in imgconv.highpass, imgconv.log:
            self.assertRaisesRegex(ValueError, "positive", function, batch, [0, 1], layout="nhw")

    def test_volumes_that_are_not_blurred_in_depth(self):
        batch, sigmas = noise(2, 4, 9, 11, dtype=float), [0.5, 1]
        want = [
            ndimage.gaussian_filter(a, (0, s, s), mode="nearest", radius=2) for a, s in zip(batch, sigmas)
        ]
        self.assert_same(imgconv.gaussian(batch, sigmas, 2, sigma_z=0, layout="ndhw"), np.stack(want))
        self.assert_same(imgconv.gaussian(batch, sigmas, 0, layout="ndhw"), batch)

    def test_any_row_of_numbers(self):
        batch, sigmas = noise(3, 9, 11), np.array([1, 2, 3])
        want = np.stack([imgconv.gaussian(image, sigma) for image, sigma in zip(batch, sigmas)])
        for given in [1, 2.0, 3], range(1, 4), sigmas, sigmas.astype(">f4"), np.array([3.0, 2, 1])[::-1]:
            self.assert_same(imgconv.gaussian(batch, given, layout="nhw"), want)
        self.assert_same(imgconv.gaussian(batch, [2], layout="nhw"), imgconv.gaussian(batch, 2, layout="nhw"))
        self.assertEqual(imgconv.gaussian(batch[:0], [], layout="nhw").shape, (0, 9, 11))
        self.assert_same(imgconv.gaussian(batch, sigmas, layout="nhw", out=batch), want)

    def test_jax(self):
        jnp, batch = library("jax.numpy"), noise(2, 9, 11)
        got = imgconv.gaussian(jnp.asarray(batch), jnp.array([0.5, 2]), layout="nhw")
        self.assert_same(np.asarray(got), imgconv.gaussian(batch, [0.5, 2], layout="nhw"))

    def test_wrong_sigmas_write_nothing(self):
        batch, out = noise(3, 8, 9, 4), np.full((3, 8, 9, 4), 7, np.float32)
        for error, text, sigmas in (
            (ValueError, "2 values.*3 images", [1, 2]),
            (ValueError, "4 values.*3 images", [1, 2, 3, 4]),
            (ValueError, "not -1", [1, 2, -1]),
            (ValueError, "not nan", [1, 2, np.nan]),
            (ValueError, "not inf", [1, 2, np.inf]),
            (ValueError, "positive", [1, 2, 0]),
            (ValueError, "radius", [1, 2, 1e4]),
            (ValueError, "radius", [1, 2, 1e308]),
            (ValueError, "shape", np.ones((3, 2))),
            (ValueError, "masked", np.ma.masked_equal([1, 2, 3], 3)),
            (TypeError, "real numbers", [1, 2, 3j]),
        ):
            for layout in "nhwc", "ndhw":
                with self.subTest(text, layout=layout), self.assertRaisesRegex(error, text):
                    imgconv.log(batch, sigmas, layout=layout, out=out)
        self.assertTrue((out == 7).all())
        self.assertRaisesRegex(TypeError, "layout that has an n", imgconv.gaussian, batch[0], [1, 2])
        self.assertRaisesRegex(TypeError, "function imgconv.gaussian", imgconv.Filter().gaussian, [1, 2])
        with self.assertRaisesRegex(ValueError, "radius"):
            imgconv.gaussian(batch, [0.1, 0.2, 0.3], layout="nhwc", border="valid")

    def test_memory_stays_flat(self):
        batch, draw = noise(4, 16, 16, 3), np.random.default_rng(1)

        def resident_after(calls):
            for _ in range(calls):
                imgconv.gaussian(batch, draw.uniform(0.1, 3, 4), layout="nhwc")
            return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

        before = resident_after(1000)
        self.assertLess(resident_after(10_000) - before, 1 << 20)
