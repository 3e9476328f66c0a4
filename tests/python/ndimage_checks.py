"""The checks of imgconv.ndimage against SciPy that every array library must pass."""

import warnings

import numpy as np
from common import ArrayTest
from scipy import ndimage as scipys

from imgconv import ndimage

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
INTEGERS = ["bool", "uint8", "int8", "uint16", "int16", "int32", "uint32", "int64", "uint64"]
REALS = [*INTEGERS, *["float32", "float64", "uint8"] * 3]


def samples(random, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(dtype)
    if dtype.kind in "bf":
        return random.random(shape) < 0.5 if dtype.kind == "b" else random.normal(50, 80, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -(2**40)), min(limits.max, 2**40), shape, dtype, endpoint=True)


def random_weights(random, shape, may_be_complex):
    kind = random.integers(6 + may_be_complex)
    weights = random.normal(size=shape)
    if kind == 0:
        return random.integers(-2, 4, shape)
    if kind == 1:
        return weights - np.flip(weights)
    if kind == 2:  # a product of lines
        weights = np.ones(shape) / 4
        for axis, length in enumerate(shape):
            weights *= random.integers(-1, 4, length).reshape([-1] + [1] * (len(shape) - 1 - axis))
    if kind == 3:
        return abs(weights) / abs(weights).sum()
    return weights + 1j * random.normal(size=shape) if kind == 6 else weights


def random_call(random, shape, may_be_complex=False):
    """Returns the name of a filter and its arguments."""
    name, ndim = str(random.choice(ndimage.__all__)), len(shape)
    axes = [int(axis) for axis in random.permutation(ndim)[: random.integers(1, ndim + 1)]]
    options = {"axes": axes} if random.random() < 0.5 else {}
    if name.endswith("1d") or name in ("sobel", "prewitt"):
        options = {"axis": int(random.integers(-ndim, ndim))}
    count = len(options.get("axes", shape))

    def some(*choices):
        values = [choices[i] for i in random.integers(len(choices), size=count)]
        return values[0] if name.endswith("1d") or random.random() < 0.6 else values

    def origin(length):
        return int(random.integers(length)) - length // 2 if random.random() < 0.4 else 0

    options |= {"mode": some(*MODES), "cval": float(random.choice([0, 0, 2.5, -7]))}
    if name in ("correlate", "convolve"):
        # SciPy reflects wrongly where a dense kernel is several times as long as the array.
        lengths = [int(random.integers(1, min(2 * shape[axis], 5) + 1)) for axis in range(ndim)]
        lengths = [lengths[axis] for axis in sorted(options.get("axes", range(ndim)))]
        ranks = np.argsort(np.argsort(axes)) if count < ndim else range(ndim)
        options |= {"mode": str(random.choice(MODES)), "origin": [origin(lengths[rank]) for rank in ranks]}
        options["weights"] = random_weights(random, lengths, may_be_complex)
    elif name in ("correlate1d", "convolve1d"):
        length = int(random.choice([1, 2, 3, 3, 4, 5, 9, 30]))
        options |= {"weights": random_weights(random, [length], may_be_complex), "origin": origin(length)}
    elif name.startswith("uniform"):
        size = some(1, 2, 3, 3, 4, 5, 7, 33, 70)
        options |= {
            "size": size,
            "origin": [origin(each) for each in size] if np.ndim(size) else origin(size),
        }
    elif name.startswith("gaussian"):
        count = ndim if name == "gaussian_gradient_magnitude" else count
        options["sigma"] = some(0.1, 0.6, 1, 1.7, 4, 0.8 if name.endswith("1d") else 0)
        options["truncate"] = float(random.choice([4, 4, 3, 0.9]))
        if name.startswith("gaussian_filter"):
            options |= {"order": some(0, 0, 0, 1, 1, 2, 3), "radius": some(None, None, 3)}
    return name, options


class Checks(ArrayTest):
    """A subclass says how a NumPy array becomes one of its library, and comes back."""

    random_calls = 600

    def send(self, array):
        return array

    def fetch(self, array):
        return array

    def setUp(self):
        self.random = np.random.default_rng(1)
        self.enterContext(warnings.catch_warnings(action="error", category=UserWarning))
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("ignore", "some results reach the limit|most of the picture is clipped")

    def ours(self, name, array, *arguments, **options):
        source = self.send(array)
        result = getattr(ndimage, name)(source, *arguments, **options)
        self.assertEqual((type(result), result.device), (type(source), source.device))
        np.testing.assert_array_equal(self.fetch(source), array)
        return self.fetch(result)

    def check(self, name, array, dtype=None, **options):
        """The result is SciPy's in float64, rounded once."""
        got = self.ours(name, array, output=dtype and np.dtype(dtype), **options)
        with np.errstate(all="ignore"):
            want = getattr(scipys, name)(array.astype(np.result_type(array, float)), **options)
        dtype = np.result_type(dtype or array.dtype, np.complex64 if want.dtype.kind == "c" else bool)
        self.assertEqual((got.dtype, got.shape), (dtype, array.shape))
        largest = max(
            np.abs(each[np.isfinite(each)].astype(complex)).max(initial=10) for each in (array, want)
        )
        slack = 1e-11 * largest
        if dtype.kind in "fc":
            if name.endswith("laplace"):  # whose terms are rounded before they are added, as in SciPy
                slack += 8 * np.finfo(dtype).eps * largest
            np.testing.assert_allclose(got, want, rtol=np.finfo(dtype).eps, atol=slack)
            return
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        weights = np.asarray(options.get("weights", 0.5 if name.startswith("gaussian") else 1))
        if (weights % 1).any() and max(array.itemsize, dtype.itemsize) <= 2:
            slack = 0.25  # The library quantises these weights, so a value near a tie may fall either way.
        elif name.startswith("uniform") and array.dtype.kind != "f" and array.itemsize <= 2:
            np.testing.assert_array_equal(got, np.floor(want + 0.5 + 1e-9).clip(low, high))
        np.testing.assert_allclose(got.astype(float), want.clip(low, high), rtol=0, atol=0.5 + slack)

    def check_random_calls(self, count, types, longest=12):
        for _ in range(count):
            shape = tuple(map(int, self.random.integers(1, longest, self.random.integers(1, 5))))
            given, wanted = map(str, self.random.choice(types, 2))
            wanted = wanted if self.random.random() < 0.4 else None
            name, options = random_call(self.random, shape)
            with self.subTest(name, shape=shape, given=given, wanted=wanted, **options):
                self.check(name, samples(self.random, shape, given), wanted, **options)

    def test_random_calls(self):
        self.check_random_calls(self.random_calls, REALS)

    def test_complex_samples_and_weights(self):
        for _ in range(self.random_calls // 4):
            shape = tuple(map(int, self.random.integers(2, 8, self.random.integers(1, 4))))
            given = str(self.random.choice(["complex64", "complex128", "float32", "uint8"]))
            name, options = random_call(self.random, shape, may_be_complex=True)
            options["cval"] += 1j if "complex" in given else 0
            with self.subTest(name, shape=shape, given=given, **options):
                self.check(name, samples(self.random, shape, given), **options)

    def test_images_and_volumes(self):
        for shape in (150, 211), (90, 70, 3), (30, 41, 52):
            for dtype in "uint8", "uint16", "float32", "float64":
                array, dense = samples(self.random, shape, dtype), self.random.random([3] * len(shape)) / 9
                with self.subTest(shape=shape, dtype=dtype):
                    self.check("gaussian_filter", array, sigma=2)
                    self.check("gaussian_filter", array, sigma=3, axes=(0, 1))
                    self.check("uniform_filter", array, size=5)
                    self.check("uniform_filter", array, size=40)
                    self.check("sobel", array, "float32")
                    self.check("correlate", array, weights=dense)
                    self.check("convolve", array, weights=self.random.random((15, 15)) / 99, axes=(0, 1))

    def test_a_flat_region_has_no_slope(self):
        line = np.array([1, -8, 0, 8, -1]) / 12
        for dtype in np.float32, np.float64:
            for shape in (40, 50), (20, 21, 22):
                flat = np.full(shape, 0.7312, dtype)
                for axis in range(len(shape)):
                    order = np.eye(len(shape), dtype=int)[axis]
                    with self.subTest(dtype=dtype, shape=shape, axis=axis):
                        for got in (
                            self.ours("gaussian_filter", flat, 1.5, order),
                            self.ours("gaussian_filter", flat, 0.7, order, truncate=100),
                            self.ours("gaussian_filter", flat, 2, 3 * order),
                            self.ours("correlate1d", flat, line, axis),
                            self.ours("convolve1d", flat, line, axis, origin=1),
                            self.ours("correlate1d", flat, [-0.3, 0, 0.3], axis),
                            self.ours("prewitt", flat, axis),
                            self.ours("sobel", self.ours("gaussian_filter", flat, 2), axis),
                            self.ours("laplace", self.ours("uniform_filter", flat, 5)),
                            self.ours("gaussian_gradient_magnitude", flat, 2),
                        ):
                            np.testing.assert_array_equal(got, 0)

    def test_whole_floats_have_exact_sums(self):
        cells = self.random.integers(0, 9, (9, 40, 50)).astype(float)
        for name, argument in (
            ("convolve", np.ones((1, 3, 3))),
            ("convolve", np.ones((3, 5, 3))),
            ("correlate", np.outer([1, 0, -1], [1, 1, 1])[None] / 4),
            ("uniform_filter1d", 7),
        ):
            with self.subTest(name, argument=argument):
                self.assertTrue(
                    (self.ours(name, cells, argument) == getattr(scipys, name)(cells, argument)).all()
                )

    def test_float32_is_summed_in_float64(self):
        array = np.float32(1e4) + self.random.random((40, 50), np.float32)
        self.check("gaussian_filter", array, sigma=2, order=(0, 2))
        self.check("correlate", array, weights=np.array([[0.1, -0.7, 0.3], [0.9, -0.2, -0.4]]))

    def test_only_a_dense_kernels_zeros_hide_nan_and_infinity(self):
        for dtype in "float32", "float64":
            array = samples(self.random, (6, 20, 20), dtype)
            array.flat[self.random.choice(array.size, 60)] = [np.nan, np.inf, -np.inf] * 20
            for weights in self.random.integers(-1, 2, (3, 3, 3)), np.array([[[1, 0, -1], [2, 0, -2]]]):
                for mode, cval in ("mirror", 0), ("constant", np.nan):
                    with self.subTest(dtype=dtype, weights=weights, mode=mode):
                        self.check("correlate", array, weights=weights, mode=mode, cval=cval)
            self.check("correlate1d", array, weights=np.array([-0.1, -0.3, 0, 0.3, 0.1]))
            self.check("sobel", array)
            self.check("gaussian_filter", array, sigma=0.4)

    def test_integers_are_clamped(self):
        for dtype in INTEGERS[1:]:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            values = np.array([-np.inf, -1e30, -0.5, 0.5, 2.4, np.nan, 1e30, np.inf])
            with self.subTest(dtype):
                got = self.ours("correlate1d", values, [1], output=dtype)
                self.assertEqual(got.tolist(), [low, low, 0, 1, 2, 0, high, high])

    def test_output_may_be_any_view_or_the_input(self):
        for dtype in "uint8", "float32", "float64", "complex64":
            array = samples(self.random, (12, 12, 6), dtype)
            for name, argument in ("gaussian_filter", [1]), ("gaussian_filter1d", [1]), ("laplace", []):
                want, function = self.ours(name, array, *argument), getattr(ndimage, name)
                own, wide = self.send(array.copy()), self.send(np.concatenate([array, array], 2))
                cases = (
                    (own, own),
                    (wide[..., :6], wide[..., 2:8]),
                    (self.send(array), wide[..., ::2].swapaxes(0, 1)),
                )
                for source, out in cases:
                    with self.subTest(name, dtype=dtype):
                        self.assertIs(function(source, *argument, output=out), out)
                        self.assert_same(self.fetch(out), want)

    def test_kernels_beyond_the_librarys_limits(self):
        array = samples(self.random, (4, 600), "float64")
        self.check("correlate1d", array, weights=self.random.normal(size=9000), mode="wrap", origin=7)
        self.check("gaussian_filter1d", array, sigma=1100, order=1)
        self.check("uniform_filter", samples(self.random, (3, 50), "uint8"), size=(3, 8195))
        self.check("convolve", array, weights=self.random.normal(size=(2, 1100)), mode="nearest")
        self.check("correlate", samples(self.random, (3, 4, 4100), "int16"), weights=np.eye(2), axes=(0, 1))

    def test_arrays_without_samples_or_axes(self):
        for name in "gaussian_filter", "uniform_filter":
            self.assertEqual(self.ours(name, np.zeros((3, 0), np.uint8), 3).shape, (3, 0))
            self.assertEqual(self.ours(name, np.array(2.6), 3, output="int16").tolist(), 3)
        self.assertEqual(self.ours("correlate", np.array(2.5), 3).tolist(), 7.5)

    def test_weights_may_be_an_array_of_the_library(self):
        array, weights = samples(self.random, (9, 9), "float64"), self.random.random((3, 2))
        self.assert_same(self.ours("convolve", array, self.send(weights)), scipys.convolve(array, weights))
