"""imgconv.ndimage on arrays that lie on a GPU, against SciPy."""

import unittest

import ndimage_checks
from common import library


class Tensors(ndimage_checks.Checks):
    @classmethod
    def setUpClass(cls):
        cls.torch = library("torch")
        if not cls.torch.cuda.is_available():
            raise unittest.SkipTest("there is no GPU")

    def send(self, array):
        return self.torch.from_numpy(array).cuda()

    def fetch(self, tensor):
        return tensor.cpu().numpy()


class CuPy(ndimage_checks.Checks):
    # CuPy compiles a kernel for each new operation and type.
    random_calls = 200

    @classmethod
    def setUpClass(cls):
        cls.cupy = library("cupy")
        if not cls.cupy.cuda.is_available():
            raise unittest.SkipTest("there is no GPU")

    def send(self, array):
        return self.cupy.asarray(array)

    def fetch(self, array):
        return array.get()
