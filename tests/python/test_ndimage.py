"""imgconv.ndimage on arrays in host memory, against SciPy."""

import inspect
import subprocess
import sys
import tracemalloc
from unittest import mock

import ndimage_checks
import numpy as np
from common import library
from ndimage_checks import REALS, samples
from scipy import ndimage as scipys

from imgconv import _ndimage_arrays, _ndimage_passes, _ndimage_plans, ndimage


class OnTheHost:
    def change_limit(self, name, value):
        for module in _ndimage_passes, _ndimage_plans:
            if hasattr(module, name):
                self.enterContext(mock.patch.object(module, name, value))
        _ndimage_plans.plan_for.cache_clear()
        self.addCleanup(_ndimage_plans.plan_for.cache_clear)

    def test_a_gaussian_keeps_a_symmetry_to_the_last_bit(self):
        for dtype in "float32", "float64":
            image = samples(self.random, (41, 60), dtype)
            image = image + image[::-1]
            got = self.ours("gaussian_filter", image + image[:, ::-1], 1.5)
            np.testing.assert_array_equal(got, got[::-1, ::-1])

    def test_thin_slabs(self):
        self.change_limit("SLAB_SAMPLES", 8)
        for _ in range(self.random_calls // 2):
            shape = tuple(map(int, self.random.permutation([self.random.integers(20, 150), 3, 6])))
            name, options = ndimage_checks.random_call(self.random, shape)
            dtype = str(self.random.choice(REALS))
            with self.subTest(name, shape=shape, dtype=dtype, **options):
                self.check(name, samples(self.random, shape, dtype), **options)

    def test_axes_that_are_too_long_for_the_library(self):
        self.change_limit("LONGEST_AXIS", 150)
        for shape in [(451,), (2, 301), (301, 2), (20, 20, 9), (3, 20, 20)] * 20:
            name, options = ndimage_checks.random_call(self.random, shape)
            with self.subTest(name, shape=shape, **options):
                self.check(name, samples(self.random, shape, "float32"), **options)


class NumPy(OnTheHost, ndimage_checks.Checks):
    random_calls = 2000

    def test_signatures_are_scipys(self):
        def described(function):
            return [
                (each.name, each.kind, each.default)
                for each in inspect.signature(function).parameters.values()
            ]

        self.assertEqual(len(ndimage.__all__), 13)
        for name in ndimage.__all__:
            self.assertEqual(described(getattr(ndimage, name)), described(getattr(scipys, name)))

    def test_imports_no_other_library(self):
        program = (
            "import sys; from imgconv import ndimage; ndimage.sobel([[1, 2]]);"
            "print(*{'scipy', 'torch', 'cupy'} & set(sys.modules))"
        )
        self.assertEqual(subprocess.check_output([sys.executable, "-c", program]).strip(), b"")

    def test_any_order_in_memory(self):
        array = samples(self.random, (9, 10, 11), "uint16")
        for view in np.asfortranarray(array), array[::-1, ::2], np.broadcast_to(array[:1], array.shape):
            self.check("uniform_filter", view, size=3)
            self.check("correlate", view, weights=self.random.integers(0, 2, (3, 2, 3)))
        swapped, out = array.astype(">u2"), np.zeros(array.shape, ">f4")
        self.assert_same(ndimage.uniform_filter(swapped), ndimage.uniform_filter(array))
        self.assert_same(ndimage.sobel(swapped, output=out).astype("f4"), scipys.sobel(array, output="f4"))

    def test_a_signal_that_is_longer_than_any_image(self):
        signal = self.random.integers(0, 80, 2**24 + 5, np.uint8)
        want = signal + np.roll(signal, 1) + np.roll(signal, -1)
        np.testing.assert_array_equal(ndimage.correlate1d(signal, [1, 1, 1], mode="wrap"), want)
        rows = np.stack([signal, want // 3])
        np.testing.assert_array_equal(ndimage.correlate1d(rows, [1, 1], 0, mode="wrap")[0], rows.sum(0))

    def test_temporary_arrays_are_smaller_than_a_large_input(self):
        volume = np.ones((1024, 128, 128), np.float32)
        out = np.empty_like(volume)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        ndimage.gaussian_filter(volume, 1, output=out)
        self.assertLess(tracemalloc.get_traced_memory()[1], volume.nbytes / 2)
        np.testing.assert_array_equal(out, 1)

    def test_a_wrong_call_raises_as_in_scipy_and_writes_nothing(self):
        array = np.ones((4, 5))
        for name, options in (
            ("sobel", {"axis": 2}),
            ("sobel", {"mode": ["wrap", "other"]}),
            ("laplace", {"axes": (0, -2)}),
            ("laplace", {"cval": 1j}),
            ("gaussian_filter", {"sigma": (1, 2, 3)}),
            ("gaussian_filter", {"sigma": 1, "order": (0, -1)}),
            ("gaussian_filter", {"sigma": 1, "radius": 1.5}),
            ("gaussian_laplace", {"sigma": 1, "size": 3}),
            ("uniform_filter", {"origin": (0, 2)}),
            ("uniform_filter1d", {"size": 0}),
            ("correlate", {"weights": [1, 2]}),
            ("correlate", {"weights": [[1, 2]], "mode": ["wrap", "wrap"]}),
            ("convolve1d", {"weights": []}),
            ("convolve1d", {"weights": [1j]}),
        ):
            with self.subTest(name, **options):
                with self.assertRaises(Exception) as theirs:
                    getattr(scipys, name)(array, output=np.zeros_like(array), **options)
                out = np.full_like(array, 7)
                with self.assertRaises(type(theirs.exception)):
                    getattr(ndimage, name)(array, output=out, **options)
                np.testing.assert_array_equal(out, 7)

    def test_weights_must_be_finite(self):
        with self.assertRaisesRegex(ValueError, "finite"):
            ndimage.correlate1d([1.0, 2.0], [1, np.nan])


class Tensors(OnTheHost, ndimage_checks.Checks):
    def setUp(self):
        super().setUp()
        self.torch = library("torch")

    def send(self, array):
        return self.torch.from_numpy(array)

    def fetch(self, tensor):
        return tensor.numpy()

    def test_the_choices_that_are_made_for_a_gpu(self):
        self.enterContext(mock.patch.object(_ndimage_arrays.Tensors, "is_on_host", return_value=False))
        self.check_random_calls(self.random_calls, REALS)

    def test_16_bit_floats_are_rounded_once(self):
        for dtype in self.torch.float16, self.torch.bfloat16:
            tensor = self.send(samples(self.random, (8, 9, 10), "float32")).to(dtype)
            for name in "gaussian_filter", "uniform_filter", "gaussian_laplace":
                want = self.send(getattr(scipys, name)(tensor.double().numpy(), 3)).to(dtype)
                self.torch.testing.assert_close(getattr(ndimage, name)(tensor, 3), want)

    def test_refuses_gradients_and_an_output_of_another_library(self):
        tensor = self.torch.ones(4, 5, requires_grad=True)
        with self.assertRaisesRegex(ValueError, "gradient"):
            ndimage.sobel(tensor)
        with self.torch.no_grad():
            self.assertEqual(ndimage.uniform_filter(tensor, output=self.torch.int32).sum(), 20)
        with self.assertRaisesRegex(TypeError, "output"):
            ndimage.sobel(tensor.detach(), output=np.zeros((4, 5)))
