"""A sigma for each image, for tensors and on a GPU. Calls on single images supply the expected bytes."""

import numpy as np
from common import library
from torch_common import BORDERS, OnGpu, TensorTest, gradient_of, torch

import imgconv

SIGMAS = [0.1, 2, 0.7, 2 / 3, 3.9]


def one_by_one(batch, function, sigmas, layout, options):
    return torch.stack([function(image, s, layout=layout[1:], **options) for image, s in zip(batch, sigmas)])


def at_once(batch, function, sigmas, layout, options):
    return function(batch, sigmas, layout=layout, **options)


class Sigmas(TensorTest):
    def test_each_image_has_the_bytes_of_its_own_call(self):
        for dtype in torch.uint8, torch.uint16, torch.int16, torch.float32, torch.float16, torch.bfloat16:
            for layout, shape in ("nhwc", (5, 37, 50, 3)), ("nchw", (5, 3, 64, 128)), ("ndhw", (5, 6, 9, 11)):
                for function, sigmas in (
                    (imgconv.gaussian, SIGMAS),
                    (imgconv.gaussian, [0, 12, 1, 0, 0.3]),
                    *((each, SIGMAS) for each in (imgconv.unsharp, imgconv.log, imgconv.highpass)),
                ):
                    with self.subTest(dtype=dtype, layout=layout, function=function.__name__, sigmas=sigmas):
                        call = self.rand(*shape, dtype=dtype), function, sigmas, layout, {}
                        self.assert_equal(at_once(*call), one_by_one(*call))

    def test_gradients_at_every_border(self):
        for border in BORDERS:
            for layout, shape in (
                ("nchw", (5, 2, 130, 150)),
                ("nhwc", (5, 11, 12, 3)),
                ("ncdhw", (5, 2, 10, 11, 12)),
            ):
                for function in imgconv.gaussian, imgconv.unsharp:
                    if border == "valid" and function is imgconv.unsharp:
                        continue
                    with self.subTest(border=border, layout=layout, function=function.__name__):
                        options = {"border": border} | ({"radius": 4} if border == "valid" else {})
                        call = self.rand(*shape), function, SIGMAS, layout, options
                        self.assert_close(gradient_of(at_once, *call), gradient_of(one_by_one, *call))

    def test_sigmas_in_a_tensor(self):
        batch = self.rand(3, 20, 24, dtype=torch.uint8)
        for dtype in torch.float32, torch.bfloat16, torch.int64:
            got = imgconv.gaussian(
                batch, torch.tensor([1, 3, 2], dtype=dtype, device=self.device), layout="nhw"
            )
            self.assert_equal(got, one_by_one(batch, imgconv.gaussian, [1, 3, 2], "nhw", {}))


class SigmasOnGpu(OnGpu, Sigmas):
    def test_queued_calls_keep_their_sigmas(self):
        batch, sigmas = (
            self.rand(64, 40, 48, 3, dtype=torch.uint8),
            np.random.default_rng(1).uniform(0.1, 2, (40, 64)),
        )
        torch.cuda._sleep(200_000_000)
        results = [imgconv.gaussian(batch, row, layout="nhwc") for row in sigmas]
        for got, row in zip(results, sigmas):
            self.assert_equal(got.cpu(), imgconv.gaussian(batch.cpu(), row, layout="nhwc"))

    def test_a_cuda_graph_keeps_its_sigmas(self):
        batch, graph = self.rand(5, 40, 48, 3, dtype=torch.uint8), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = [imgconv.gaussian(batch, row, layout="nhwc") for row in (SIGMAS, SIGMAS[::-1])]
        for _ in range(2):
            batch.random_(), graph.replay()
            for got, row in zip(results, (SIGMAS, SIGMAS[::-1])):
                self.assert_equal(got, one_by_one(batch, imgconv.gaussian, row, "nhwc", {}))

    def test_cupy(self):
        cupy, batch = library("cupy"), self.rand(5, 40, 48, dtype=torch.uint8)
        got = imgconv.gaussian(cupy.asarray(batch), cupy.asarray(SIGMAS), layout="nhw")
        self.assert_equal(torch.from_dlpack(got), one_by_one(batch, imgconv.gaussian, SIGMAS, "nhw", {}))
