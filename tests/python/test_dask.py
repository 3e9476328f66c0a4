"""The Dask example, on worker processes that talk over the loopback interface."""

import runpy
from pathlib import Path

import numpy as np
from common import KERNEL, ArrayTest, library, noise

import imgconv


class Dask(ArrayTest):
    def test_tiles_give_the_bytes_of_one_call(self):
        distributed, dask_array = library("distributed"), library("dask.array")
        filter_tiles = runpy.run_path(Path(__file__).parents[2] / "examples/dask_tiles.py")["filter_tiles"]
        start = imgconv.Filter()
        jobs = (
            start.gaussian(2).sobel(),
            start.correlate(KERNEL, normalize=True, anchor=(0, 2), dilation=3, border="symmetric").blur(4),
            start.unsharp(12, border="reflect101"),
        )
        with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            for image in noise(301, 403, 3), noise(250, 300, dtype=np.uint16):
                tiles = dask_array.from_array(image, chunks=(100, 128, -1)[: image.ndim])
                for job in jobs:
                    with self.subTest(job=job, shape=image.shape):
                        self.assert_same(filter_tiles(job, tiles).compute(), job(image))
