"""JAX's arrays, on whichever device it uses. Its threads do not go with the forks of other tests."""

import os

import numpy as np
from common import KERNEL, ArrayTest, library, mean, noise

import imgconv

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
JOB = imgconv.Filter().correlate(KERNEL, normalize=True)


class Jax(ArrayTest):
    def test_results_are_in_order_with_its_own_work(self):
        jax, image = library("jax"), noise(1500, 2000, 3)
        array = jax.numpy.asarray(image)
        for _ in range(3):
            result = JOB(array ^ 255)
            self.assertIsInstance(result, jax.Array)
            self.assertEqual(result.device, array.device)
            array, image = result + 1, mean(image ^ 255) + 1
        self.assert_same(np.asarray(array), image)

    def test_slow_work_is_neither_read_early_nor_robbed_of_its_input(self):
        jax = library("jax")
        side = 4096 if jax.default_backend() == "gpu" else 64
        slow = imgconv.Filter().correlate(noise(61, 61, dtype=float), normalize=True, dilation=2)
        image = noise(side, side, dtype=np.float32)
        want, kept = slow(image), jax.numpy.asarray(image)
        overwrite = jax.jit(lambda array: array * 0, donate_argnums=0)
        for _ in range(12):
            self.assertLess(np.abs(np.asarray(slow(kept) + 0) - want).max(), 1e-4)
        for give_up in (overwrite, lambda array: array.delete()) * 3:
            array = kept + 0
            result = slow(array)
            give_up(array)
            jax.block_until_ready([jax.numpy.zeros_like(kept) for _ in range(4)])
            self.assertLess(np.abs(np.asarray(result) - want).max(), 1e-4)

    def test_types_that_are_converted(self):
        jax, image = library("jax"), noise(20, 30, dtype=np.int8)
        self.assert_same(np.asarray(JOB(jax.numpy.asarray(image))), mean(image))

    def test_its_arrays_are_no_outputs(self):
        array = library("jax").numpy.ones((5, 5))
        with self.assertRaisesRegex(ValueError, "read-only"):
            JOB(array, out=array + 1)

    def test_what_it_cannot_do_is_named(self):
        jax = library("jax")
        with self.assertRaisesRegex(TypeError, "outside jit"):
            jax.jit(JOB.__call__)(jax.numpy.ones((5, 5)))
        with self.assertRaisesRegex(TypeError, "the kernel is being traced"):
            jax.grad(lambda kernel: imgconv.correlate(np.ones((5, 5)), kernel).sum())(np.ones((3, 3)))
        with self.assertRaisesRegex(TypeError, "sigma is being traced"):
            jax.grad(lambda sigma: imgconv.Filter().gaussian(sigma)(np.ones((5, 5))).sum())(1.0)
        with self.assertRaisesRegex(TypeError, "jax_enable_x64"):
            JOB(jax.numpy.ones((5, 5)), dtype=np.float64)
