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

    def test_its_arrays_are_no_outputs(self):
        array = library("jax").numpy.ones((5, 5))
        with self.assertRaisesRegex(ValueError, "read-only"):
            JOB(array, out=array + 1)

    def test_what_it_cannot_do_is_named(self):
        jax = library("jax")
        with self.assertRaisesRegex(TypeError, "outside jit"):
            jax.jit(JOB.__call__)(jax.numpy.ones((5, 5)))
        with self.assertRaisesRegex(TypeError, "jax_enable_x64"):
            JOB(jax.numpy.ones((5, 5)), dtype=np.float64)
