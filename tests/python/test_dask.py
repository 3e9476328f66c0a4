"""The Dask example, on worker processes that talk over the loopback interface."""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import KERNEL, ArrayTest, library, noise

import imgconv

EXAMPLE = Path(__file__).parents[2] / "examples/dask_tiles.py"
START = imgconv.Filter()


class Dask(ArrayTest):
    @classmethod
    def setUpClass(cls):
        options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        cls.client = cls.enterClassContext(library("distributed").Client(**options))

    def tiles_of(self, image):
        return library("dask.array").from_array(image, chunks=(100, 128, -1)[: image.ndim])

    def test_tiles_give_the_bytes_of_one_call(self):
        filter_tiles = runpy.run_path(EXAMPLE)["filter_tiles"]
        for image in noise(301, 403, 3), noise(250, 300, dtype=np.uint16):
            for job in (
                START.correlate(KERNEL, normalize=True, anchor=(0, 2), dilation=3, border="symmetric").blur(
                    4
                ),
                START.unsharp(12, border="reflect101"),
            ):
                with self.subTest(job=job, shape=image.shape):
                    self.assert_same(filter_tiles(job, self.tiles_of(image)).compute(), job(image))

    def test_blocks_of_a_volume_give_the_bytes_of_one_call(self):
        filter_tiles, job = runpy.run_path(EXAMPLE)["filter_tiles"], START.gaussian(1.5, sigma_z=2).blur(1)
        for layout, volume, chunks in (
            ("dhw", noise(40, 70, 90, dtype=np.uint16), (16, 32, 45)),
            ("cdhw", noise(2, 30, 40, 50), (-1, 11, 20, 25)),
        ):
            blocks = library("dask.array").from_array(volume, chunks=chunks)
            self.assert_same(filter_tiles(job, blocks, layout).compute(), job(volume, layout=layout))

    def test_dask_is_told_the_type_that_it_gets(self):
        filter_tiles, image = runpy.run_path(EXAMPLE)["filter_tiles"], noise(250, 300, dtype=np.uint16)
        for job, options, dtype in (
            (START.gaussian(2), {}, np.uint16),
            (START.gaussian(2), {"dtype": np.float32}, np.float32),
            (START.log(2), {}, np.float32),
        ):
            tiles = filter_tiles(job, self.tiles_of(image), **options)
            self.assertEqual(tiles.dtype, dtype)
            self.assert_same(tiles.compute(), job(image, **options))

    def test_from_store_to_store(self):
        zarr, image = library("zarr"), noise(330, 403, 3)
        with tempfile.TemporaryDirectory() as folder:
            self.tiles_of(image).to_zarr(f"{folder}/in.zarr")
            stores = f"{folder}/in.zarr", f"{folder}/out.zarr"
            subprocess.run([sys.executable, EXAMPLE, self.client.scheduler.address, *stores], check=True)
            self.assert_same(zarr.open(stores[1])[:], START.gaussian(2).sobel()(image))
