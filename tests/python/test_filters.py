"""The package's filters against SciPy."""

import pickle
import warnings

import numpy as np
from common import KERNEL, MODES, ArrayTest, mean, noise, stored, sums
from scipy import ndimage

import imgconv

TYPES = np.uint8, np.uint16, np.int16, np.int32, np.int64, np.float32, np.float64
RELEASED_PICKLE = (
    b"cimgconv._filter\nFilter\np0\n(((Vkernel\np1\nccopy_reg\n_reconstr"
    b"uctor\np2\n(cimgconv._job\nWeights\np3\nc__builtin__\ntuple\np4\n(c_"
    b"codecs\nencode\np5\n(V\\u0000\\u0000\\u0000\\u0000\\u0000\\u0000\\u000"
    b"0@\np6\nVlatin1\np7\ntp8\nRp9\n(I1\ntp10\ntp11\ntp12\nRp13\ntp14\n(Vblur"
    b"\np15\nV1\np16\ntp17\n(Vborder\np18\nVwrap\np19\ntp20\ntp21\ntp22\nRp23\n"
    b"."
)


class Filters(ArrayTest):
    def test_every_type_and_border(self):
        for dtype in TYPES:
            for border in MODES:
                with self.subTest(dtype=dtype, border=border):
                    image = noise(31, 45, 3, dtype=dtype)
                    got = imgconv.correlate(image, KERNEL, normalize=True, border=border)
                    self.assert_same(got, mean(image, border=border))

    def test_blur_has_a_zero_border(self):
        image = noise(20, 30)
        self.assert_same(imgconv.blur(image, 2), mean(image, np.ones((5, 5))))

    def test_gaussian(self):
        image = noise(50, 60, dtype=np.float64)
        self.assert_same(
            imgconv.gaussian(image, 2), ndimage.gaussian_filter(image, 2, mode="nearest", radius=6)
        )
        want = ndimage.gaussian_filter(image, 1.5, mode="reflect", radius=7)
        self.assert_same(imgconv.gaussian(image, np.float32(1.5), radius=7, border="symmetric"), want)
        image = noise(50, 60)
        want = ndimage.gaussian_filter(image.astype(float), 2, mode="nearest", radius=6)
        self.assertLess(np.abs(imgconv.gaussian(image, 2) - want).max(), 0.6)

    def test_unsharp_and_sobel(self):
        image = noise(30, 40, dtype=np.float32)
        soft = ndimage.gaussian_filter(image, 1, mode="nearest", radius=3)
        self.assert_same(imgconv.unsharp(image, 1, 0.5), image + (image - soft) / 2)
        slopes = (ndimage.sobel(image, axis, mode="nearest") for axis in (0, 1))
        self.assert_same(imgconv.sobel(image), np.hypot(*slopes))

    def test_convolve_turns_the_kernel(self):
        image = noise(20, 30, dtype=np.float64)
        self.assert_same(imgconv.convolve(image, KERNEL), ndimage.convolve(image, KERNEL, mode="constant"))

    def test_modifiers(self):
        image = noise(20, 30)
        got = imgconv.correlate(image, -KERNEL, divisor=61, abs=True, bias=3, flip=False, anchor=None)
        self.assert_same(got, stored(np.abs(sums(image)) / 61 + 3, np.uint8))
        spread = np.zeros((5, 9))
        spread[::2, ::2] = KERNEL
        self.assert_same(imgconv.correlate(image, KERNEL, normalize=True, dilation=2), mean(image, spread))
        self.assert_same(imgconv.correlate(image, [[0, 1]], anchor=[0, 0])[:, :-1], image[:, 1:])
        valid = imgconv.correlate(image, KERNEL, normalize=True, border="valid")
        self.assert_same(valid, mean(image)[1:-1, 2:-2])

    def test_kernels_of_every_form(self):
        image = noise(9, 12, 2, dtype=np.float32)
        self.assert_same(imgconv.correlate(image, [1, 2, 4]), sums(image, [[1, 2, 4]]).astype("f4"))
        self.assert_same(imgconv.correlate(image, KERNEL.T), sums(image, KERNEL.T).astype("f4"))
        self.assert_same(imgconv.correlate(image, "identity"), image)
        bank = noise(3, 2, 3, 3, dtype=np.float64)
        want = np.stack([sum(sums(image[..., c], planes[c]) for c in (0, 1)) for planes in bank]).astype("f4")
        planar = np.ascontiguousarray(image.transpose(2, 0, 1))
        self.assert_same(imgconv.correlate(planar, bank, layout="chw"), want)
        self.assertEqual(imgconv.correlate(planar[0], bank[:, :1]).shape, (9, 12, 3))

    def test_dtype_keeps_the_values(self):
        for given in TYPES:
            for wanted in TYPES:
                with self.subTest(given=given, wanted=wanted):
                    image = noise(9, 12).astype(given)
                    got = imgconv.correlate(image, KERNEL, divisor=61, bias=-60, dtype=wanted)
                    self.assert_same(got, stored(sums(image) / 61 - 60, wanted))

    def test_only_an_unsigned_dtype_clamps_within_a_chain(self):
        job, row = imgconv.Filter().correlate([2]).correlate([3]), np.array([[200, 0, 0]], np.uint8)
        self.assertEqual([job(row, dtype=dtype)[0, 0] for dtype in TYPES], [255, 3 * 255] + [1200] * 5)

    def test_large_whole_numbers_stay_exact(self):
        job = imgconv.Filter().correlate([1, 1, 1])
        for value in 5, 2**60 + 1:
            self.assertEqual(job(np.full((2, 1, 2), value), layout="nhw").tolist(), [[[2 * value] * 2]] * 2)

    def test_alpha_weights_the_colours(self):
        image = np.array([[[200, 255], [0, 0], [100, 255]]], np.uint8)
        job = imgconv.Filter().correlate([1, 1, 1], normalize=True)
        self.assertEqual(job(image, alpha=True)[0, 1].tolist(), [150, 170])
        self.assertEqual(job(image)[0, 1].tolist(), [100, 170])
        self.assertEqual(job(image, alpha=True, dtype=np.uint16)[0, 1].tolist(), [150, 170])
        planar = np.ascontiguousarray(image.transpose(2, 0, 1))
        self.assertEqual(job(planar, alpha=True, layout="chw")[:, 0, 1].tolist(), [150, 170])

    def test_alpha_has_the_commands_modes(self):
        image = np.array([[[200, 255], [0, 0], [100, 255]]], np.uint8)
        job = imgconv.Filter().correlate([1, 1, 1], normalize=True)
        modes = {"auto": [150, 170], "weighted": [150, 170], "keep": [100, 0], "independent": [100, 170]}
        self.assertEqual({mode: job(image, alpha=mode)[0, 1].tolist() for mode in modes}, modes)

    def test_a_signed_filter_keeps_its_sign(self):
        slope, start = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], imgconv.Filter()
        for dtype in np.uint8, np.uint16, np.uint32:
            image = noise(20, 30).astype(dtype)
            edges = sums(image, slope)
            for job, want, wanted in (
                (start.correlate("sobel-x"), edges, np.float32),
                (
                    start.correlate([0.3333, 0.3333, -0.6667]),
                    sums(image, [[0.3333, 0.3333, -0.6667]]),
                    np.float32,
                ),
                (start.correlate(slope).blur(1), sums(edges, np.ones((3, 3)) / 9), np.float32),
                (
                    start.correlate([[[[0, 1, 0]]], [[[1, 0, -1]]]]),
                    np.dstack([image, sums(image, [[1, 0, -1]])]),
                    np.float32,
                ),
                (start.correlate(slope, abs=True), abs(edges), dtype),
                (start.correlate(slope, bias=9), edges + 9, dtype),
                (start.correlate(slope).correlate([1], abs=True), abs(edges), dtype),
                (start.correlate([-1, 3, -1]), sums(image, [[-1, 3, -1]]), dtype),
            ):
                with self.subTest(job=job, dtype=dtype):
                    self.assert_same(job(image), stored(want, wanted))
                    self.assert_same(job(image, dtype=np.int16), stored(want, np.int16))
            self.assert_same(imgconv.correlate(image, slope, dtype=dtype), stored(edges, dtype))

    def test_one_axis_is_a_signal(self):
        line = noise(500, dtype=np.float64)

        def soft(sigma, reach=3, **options):
            return ndimage.gaussian_filter1d(line, sigma, mode="nearest", truncate=reach, **options)

        for got, want in (
            (imgconv.blur(line, 2), ndimage.uniform_filter1d(line, 5, mode="constant")),
            (imgconv.blur(line, 2, border="valid"), np.convolve(line, np.ones(5) / 5, "valid")),
            (imgconv.gaussian(line, 2), soft(2)),
            (imgconv.gaussian(line, 2, derivative=(1, 0)), soft(2, 4, order=1)),
            (imgconv.unsharp(line, 1), 2 * line - soft(1)),
            (imgconv.dog(line, 1, 2), soft(1) - soft(2)),
            (imgconv.sobel(line), abs(ndimage.sobel(line, mode="nearest"))),
            (imgconv.convolve(line, [1, 2, 4]), np.convolve(line, [1, 2, 4], "same")),
        ):
            self.assert_same(got, want)
        self.assertRaisesRegex(ValueError, "one axis", imgconv.correlate, line, KERNEL)
        self.assertRaisesRegex(ValueError, "one axis", imgconv.gaussian, line, 1, sigma_y=1)

    def test_a_sigma_of_zero_copies(self):
        for image in noise(9, 12, 3), np.array([[np.nan, 0.1], [np.inf, -3]]):
            for copy in imgconv.gaussian(image, 0), imgconv.unsharp(image, 0.0, 2, sigma_y=0):
                np.testing.assert_array_equal(copy, image, strict=True)
                self.assertFalse(np.shares_memory(copy, image))
        self.assertRaises(ValueError, imgconv.gaussian, image, 0, derivative=(1, 0))
        self.assertRaises(ValueError, imgconv.gaussian, image, 0, radius_y=2)

    def test_a_pickle_of_version_1_opens(self):
        self.assertEqual(
            pickle.loads(RELEASED_PICKLE), imgconv.Filter().correlate([2]).blur(1, border="wrap")
        )

    def test_a_filter_is_a_value(self):
        weights, image = KERNEL.astype(float), noise(20, 30)
        first = imgconv.Filter().correlate(weights, normalize=True)
        second = first.blur(1, border="wrap")
        weights[:] = 0
        self.assert_same(first(image), mean(image))
        copy = pickle.loads(pickle.dumps(second))
        self.assertEqual((copy, hash(copy)), (second, hash(second)))
        self.assert_same(copy(image), mean(mean(image), np.ones((3, 3)), "wrap"))
        self.assertEqual(repr(second), "<imgconv.Filter correlate(3x5) normalize blur(1) border='wrap'>")

    def test_halo(self):
        self.assertEqual(imgconv.Filter().gaussian(2).sobel().halo, (7, 7))
        self.assertEqual(imgconv.Filter().correlate(KERNEL, dilation=3).halo, (3, 6))
        self.assertEqual(imgconv.Filter().correlate(KERNEL, anchor=(0, 2)).halo, (2, 4))

    def test_wrong_filters_are_refused_where_they_are_written(self):
        start = imgconv.Filter()
        for error, text, make in (
            (ValueError, "gaussian", lambda: start.gaussian(-1)),
            (TypeError, "one number", lambda: start.gaussian((1, 3))),
            (TypeError, "is a file", lambda: start.correlate(__file__)),
            (ValueError, "symmetric", lambda: start.blur(1, border="mirror")),
            (TypeError, "backend", lambda: start.blur(1, backend="gpu")),
            (ValueError, "finite", lambda: start.correlate([1, np.nan])),
            (ValueError, "0 weights", lambda: start.correlate([])),
            (ValueError, "5 axes", lambda: start.correlate(np.ones((1,) * 5))),
            (ValueError, "0 axes", lambda: start.correlate(3)),
            (TypeError, "complex", lambda: start.correlate([1j])),
            (ValueError, "anchor", lambda: start.correlate(KERNEL, anchor=(5, 0))),
            (ValueError, "no filter", lambda: start(noise(3, 3))),
        ):
            with self.subTest(text), self.assertRaisesRegex(error, text):
                make()

    def test_notes_are_warnings_that_point_at_the_caller(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            imgconv.Filter().correlate([1, -1], normalize=True).blur(1)(noise(9, 9))
            imgconv.correlate(noise(900, 900), np.ones((3, 3)), threads=3)
            imgconv.log(noise(9, 9), 1, out=noise(9, 9))
        self.assertEqual([(each.category, each.filename) for each in caught], [(imgconv.Note, __file__)] * 3)
        for each, text in zip(caught, ("sum to zero", "clipped to white", "negative results")):
            self.assertIn(text, str(each.message))

    def test_messages_use_pythons_names(self):
        image, gaussian, correlate = noise(9, 11), imgconv.gaussian, imgconv.correlate
        for text, call in (
            ("border='valid' leaves nothing: gaussian(9)", lambda: gaussian(image, 9, border="valid")),
            ("anchor=(9, 0) lies outside", lambda: gaussian(image, 1, anchor=(9, 0))),
            ("radius_y has no meaning for gaussian(1.5, 4)", lambda: gaussian(image, 1.5, 4, radius_y=1)),
            ("gaussian takes sigma and radius", lambda: gaussian(image, -1)),
            ("no uint8 sample can be -1", lambda: gaussian(image, 1, nodata=-1)),
            ("neither uint8 nor uint16", lambda: gaussian(image.astype(int), 1, linear=True)),
            ("dtype='int32' has more room", lambda: correlate(image, [900, 900], dtype=np.int16)),
            ("add dtype='float64'", lambda: correlate([[2**62]], [900, 900])),
            ("the kernel '1 x;2'", lambda: correlate(image, "1 x;2")),
            ("such as blur(1)", lambda: imgconv.Filter()(image)),
        ):
            with self.subTest(text), warnings.catch_warnings(action="error"):
                with self.assertRaises((ValueError, imgconv.Note)) as caught:
                    call()
                self.assertIn(text, str(caught.exception))
                self.assertNotRegex(str(caught.exception), "--|-k")
