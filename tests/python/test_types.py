"""Every pair of input and output types, on the host and on a GPU. NumPy and PyTorch round the halves."""

import itertools
import unittest
import warnings

import numpy as np
from common import KERNEL, ArrayTest, library, stored, sums
from scipy import ndimage

import imgconv

START = imgconv.Filter()
TYPES = "uint8", "uint16", "int16", "int32", "float16", "float32", "float64"
SOBEL_X = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]


def blurred(image, sigma):
    return ndimage.gaussian_filter(image.astype(float), sigma, mode="nearest", radius=int(np.ceil(3 * sigma)))


# Each filter has its answer, the sum of its weights' magnitudes, and whether it is exact on integers.
FILTERS = {
    "kernel": (START.correlate(KERNEL, normalize=True), lambda a: sums(a) / KERNEL.sum(), 2, True),
    "sobel-x": (START.correlate("sobel-x"), lambda a: sums(a, SOBEL_X), 8, True),
    "box": (START.blur(3), lambda a: sums(a, np.ones((7, 7))) / 49, 1, True),
    "gaussian": (START.gaussian(2), lambda a: blurred(a, 2), 1, False),
    "wide gaussian": (START.gaussian(30), lambda a: blurred(a, 30), 1, False),
    "unsharp": (START.unsharp(1.5), lambda a: 2.0 * a.astype(float) - blurred(a, 1.5), 3, False),
    "dog": (START.dog(1, 2), lambda a: blurred(a, 1) - blurred(a, 2), 2, False),
    "chain": (START.gaussian(1).correlate("sobel-x"), lambda a: sums(blurred(a, 1), SOBEL_X), 8, False),
}


def samples(dtype, shape=(41, 203)):
    """Noise over a type's range, or over more than 8 bits, with patches at both ends of it."""
    limits = np.iinfo(dtype) if dtype in ("uint8", "uint16", "int16") else None
    low, high = (limits.min, limits.max) if limits else (-3000, 3000)
    values = np.random.default_rng(2).uniform(low, high, shape)
    values[5:25, 10:40], values[15:35, 100:130] = low, high
    return values.astype(dtype)


class Pairs:
    def setUp(self):
        warnings.simplefilter("ignore", imgconv.Note)  # many results are clamped
        self.addCleanup(warnings.filters.pop, 0)

    def assert_near(self, got, want, error):
        """`error` bounds that of the sums. A rounded result may be off by one more step of its type."""
        if got.dtype.kind == "f":
            with np.errstate(over="ignore"):
                low, high = ((want + shift).astype(got.dtype) for shift in (-error, error))
        else:
            low, high = (stored(want + shift, got.dtype) for shift in (-error - 0.5, error + 0.5))
        self.assertTrue(((low <= got) & (got <= high)).all(), f"off by up to {abs(got - want).max()}")

    def test_every_pair(self):
        for given, (name, (job, answer, magnitude, is_exact)) in itertools.product(TYPES, FILTERS.items()):
            image = samples(given)
            want, size = answer(image), magnitude * abs(image.astype(float)).max()
            for wanted in TYPES:
                with self.subTest(name, given=given, wanted=wanted):
                    got = self.run_filter(job, image, dtype=wanted)
                    self.assertEqual(got.dtype, wanted)
                    if is_exact and "int" in given and wanted != "float16":
                        self.assert_same(got, stored(want, wanted))
                    else:
                        self.assert_near(got, want, (1e-12 if wanted == "float64" else 1e-5) * size)

    def test_holes_in_int16(self):
        image = samples("int16")
        image[image == -9999] += 1
        holes = np.random.default_rng(3).random(image.shape) < 0.02
        image[holes] = -9999
        want = np.where(holes, -9999, blurred(np.where(holes, 0, image), 2) / blurred(~holes, 2))
        for wanted in "int16", "int32", "float32", "float64":
            with self.subTest(wanted):
                got = self.run_filter(START.gaussian(2), image, dtype=wanted, nodata=-9999)
                self.assert_same(got == -9999, holes)
                self.assert_near(got, want, 0.4)

    def test_every_float16_is_read_and_written(self):
        halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256)
        np.testing.assert_array_equal(self.run_filter(START.blur(0), halves, dtype="float32"), halves)
        with np.errstate(over="ignore", invalid="ignore"):
            wide = halves.astype(np.float32)
            ties = wide / 2 + np.roll(wide, 1).clip(-(2**16), 2**16) / 2
            for floats in ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), wide * 3:
                got = self.run_filter(START.blur(0), floats, dtype="float16")
                np.testing.assert_array_equal(got, floats.astype(np.float16))

    def test_a_chain_of_float16_is_rounded_once(self):
        image = np.full((3, 70), 1 + 2**-10, np.float16)
        there_and_back = START.correlate([[2**-24]]).correlate([[2**40]]).correlate([[2**-16]])
        self.assert_same(self.run_filter(there_and_back, image), image)

    def test_floats_are_rounded_half_up_and_clamped(self):
        below_half = np.nextafter(np.float32(0.5), np.float32(0))
        values = [0.5, below_half, -0.5, -1.5, 254.5, 1e9, -1e9, np.inf, -np.inf, np.nan]
        image = np.tile(np.float32(values), (2, 20))
        for dtype, want in (
            ("uint8", [1, 0, 0, 0, 255, 255, 0, 255, 0, 0]),
            ("int16", [1, 0, 0, -1, 255, 32767, -32768, 32767, -32768, 0]),
        ):
            self.assertEqual(self.run_filter(START.blur(0), image, dtype=dtype).tolist(), [want * 20] * 2)

    def test_bfloat16(self):
        torch = library("torch")
        bits = (torch.arange(2**16).reshape(256, 256) << 16).int()
        for low_bits in 0, 0x7FFF, 0x8000, 0x8001:
            floats = (bits | low_bits).view(torch.float32)
            got = START.blur(0)(floats.to(self.device), dtype=torch.bfloat16)
            np.testing.assert_array_equal(got.float().cpu(), floats.bfloat16().float())
        image = torch.from_numpy(samples("float32")).bfloat16()
        for name, (job, answer, magnitude, _) in FILTERS.items():
            with self.subTest(name):
                got, want = job(image.to(self.device)).cpu(), torch.from_numpy(answer(image.float().numpy()))
                low, high = ((want + shift * magnitude).bfloat16() for shift in (-0.03, 0.03))
                self.assertEqual(got.dtype, torch.bfloat16)
                self.assertTrue(((low <= got) & (got <= high)).all())


class OnTheHost(Pairs, ArrayTest):
    device = "cpu"

    def run_filter(self, job, image, **options):
        return job(image, **options)

    def test_numpy_arrays_of_bfloat16(self):
        image = samples("uint8").astype(library("ml_dtypes").bfloat16)
        want = sums(image.astype(float), SOBEL_X).astype(image.dtype)
        for got in imgconv.correlate(image, "sobel-x"), imgconv.correlate(image, "sobel-x", out=image.copy()):
            self.assertEqual(
                (got.dtype, got.astype(float).tolist()), (want.dtype, want.astype(float).tolist())
            )


class OnTheGpu(Pairs, ArrayTest):
    device = "cuda"

    @classmethod
    def setUpClass(cls):
        if not library("torch").cuda.is_available():
            raise unittest.SkipTest("there is no GPU")

    def run_filter(self, job, image, **options):
        return job(library("torch").from_numpy(image).cuda(), **options).cpu().numpy()
