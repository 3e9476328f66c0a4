"""NumPy's answers, for the tests that write and read their files with GDAL, astropy and tifffile."""

import importlib
import math
import unittest

from format_support import FormatTest


def import_or_skip(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise unittest.SkipTest(f"{name} not found") from None


np = import_or_skip("numpy")


def texture(*shape, kind="f8"):
    return np.random.default_rng(3).uniform(20, 120, shape).astype(kind)


def blurred(samples, sigma=1):
    """The Gaussian of the last two axes, with the edges repeated. NaN is left out, and stays."""
    radius = math.ceil(3 * sigma)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)

    def along_row(row):
        return np.convolve(np.pad(row, radius, mode="edge"), bell, "valid")

    def summed(planes):
        return np.apply_along_axis(along_row, -2, np.apply_along_axis(along_row, -1, planes))

    holes = np.isnan(samples)
    total, weight = summed(np.where(holes, 0, samples).astype(float)), summed(1.0 - holes)
    return np.divide(total, weight, out=np.full(holes.shape, np.nan), where=~holes)


class ScienceTest(FormatTest):
    def run_quietly(self, *arguments, **options):
        """Returns the notes."""
        return self.imgconv(*arguments, "-q", **options).stderr.decode()

    def assert_close(self, got, want, tolerance=1e-3):
        self.assertEqual(np.shape(got), np.shape(want))
        np.testing.assert_allclose(np.asarray(got, float), want, rtol=0, atol=tolerance)
