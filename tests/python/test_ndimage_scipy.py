"""Runs the filter tests that SciPy installs, with its linear filters replaced by those of imgconv.ndimage."""

import contextlib
import io
import tempfile
import unittest
from unittest import mock

from common import library

from imgconv import ndimage

SIGNED, UNSIGNED = ["int8", "int16", "int32", "int64"], ["uint8", "uint16", "uint32", "uint64"]

# The tests that pin what SciPy does to an integer result, and the types for which they must fail here.
PINNED = {
    # They expect two passes that each store an unsigned result. That holds only if negative sums wrap round.
    "test_prewitt01": UNSIGNED,
    "test_prewitt02": UNSIGNED,
    "test_prewitt03": UNSIGNED,
    "test_sobel01": UNSIGNED,
    "test_sobel02": UNSIGNED,
    "test_sobel03": UNSIGNED,
    # They expect each second derivative to be cut to an integer before the two are added.
    "test_gaussian_laplace01": ["int32"],
    "test_gaussian_laplace02": ["int32"],
    "test_generic_laplace01": SIGNED + UNSIGNED,
    # They expect each derivative to be cut to an integer before it is squared, and the root to be truncated.
    "test_gaussian_gradient_magnitude01": ["int32"],
    "test_gaussian_gradient_magnitude02": ["int32"],
    # It expects every mean of zeros and ones that is under 1 to be truncated to 0.
    "test_uniform_filter1d_roundoff_errors": [],
}
DIFFERENT = [
    name
    for test, types in PINNED.items()
    for name in [f"{test}[numpy-{dtype}]" for dtype in types] or [f"{test}[numpy]"]
]


class Outcomes:
    """A plugin of pytest that notes which tests called the layer, and what became of them."""

    def __init__(self):
        self.calls, self.passed, self.failed = 0, 0, {}

    def counting(self, function):
        def counted(*arguments, **keywords):
            self.calls += 1
            return function(*arguments, **keywords)

        return counted

    def pytest_runtest_setup(self):
        self.calls = 0

    def pytest_runtest_logreport(self, report):
        name = report.nodeid.rpartition("::")[2]
        if report.failed:
            self.failed[name] = report.longreprtext
        elif report.passed and report.when == "call" and self.calls:
            self.passed += 1


class SciPysTests(unittest.TestCase):
    def test_all_pass_but_those_that_pin_truncation_or_wrapping(self):
        pytest, theirs, outcomes = library("pytest"), library("scipy.ndimage"), Outcomes()
        library("hypothesis")
        if not library("scipy").__version__.startswith("1.17."):
            self.skipTest("the list of differences is for SciPy 1.17")
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
            for name in ndimage.__all__:
                # SciPy's tests look up by the function which array libraries it takes.
                function = outcomes.counting(getattr(ndimage, name))
                function.__name__ = name
                table = library("scipy._lib._array_api").xp_capabilities_table
                stack.enter_context(mock.patch.dict(table, {function: table[getattr(theirs, name)]}))
                stack.enter_context(mock.patch.object(theirs, name, function))
            log = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            # These two test other filters, and take long.
            choice = "not TestVectorizedFilter and not test_gh_22586"
            options = "-q --tb=short -p no:cacheprovider --pyargs scipy.ndimage.tests.test_filters".split()
            status = pytest.main([*options, "-k", choice], plugins=[outcomes])
        self.assertIn(status, (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), log.getvalue())
        for name, report in outcomes.failed.items():
            with self.subTest(name):
                self.assertTrue(name in DIFFERENT, report)
        self.assertEqual(set(DIFFERENT) - set(outcomes.failed), set())
        self.assertGreater(outcomes.passed, 1500)
        print(f"Of SciPy's tests that call the layer, {outcomes.passed} pass and {len(DIFFERENT)} differ")
