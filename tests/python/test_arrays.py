"""Arrays in host memory: layouts, strides, other libraries, wrong calls, threads and processes."""

import multiprocessing
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import KERNEL, ArrayTest, library, mean, noise, views

import imgconv

JOB = imgconv.Filter().correlate(KERNEL, normalize=True, border="reflect101")


def expected(array, layout=None):
    return mean(array, border="reflect101", layout=layout)


def run_in_worker(seed):
    return JOB(noise(400, 500, 3, seed=seed), threads=3)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Arrays(ArrayTest):
    def test_layouts(self):
        for layout in "hw", "hwc", "chw", "nhw", "nhwc", "nchw":
            for threads, side in (1, 20), (3, 200), (2, 700):
                with self.subTest(layout=layout, side=side):
                    array = noise(*({"n": 5, "c": 3, "h": side, "w": side + 3}[axis] for axis in layout))
                    self.assert_same(JOB(array, layout=layout, threads=threads), expected(array, layout))

    def test_any_strides(self):
        for dtype in np.uint8, np.uint16, np.int64, np.float32:
            batch = noise(3, 17, 22, 3, dtype=dtype)
            for i, view in enumerate(views(batch, np.flip)):
                with self.subTest(dtype=dtype, view=i):
                    room, want = np.zeros_like(batch), np.zeros_like(batch)
                    out = list(views(room, np.flip))[i]
                    list(views(want, np.flip))[i][...] = expected(view, "nhwc")
                    self.assertIs(JOB(view, out=out, layout="nhwc"), out)
                    self.assert_same(room, want)
        repeated = np.broadcast_to(noise(1, 900, 1), (800, 900, 3))
        self.assert_same(JOB(repeated), expected(repeated))
        planes = noise(2, 4, 9, 9)[:, :3]
        self.assert_same(JOB(planes, layout="nchw"), expected(planes, "nchw"))

    def test_an_empty_batch(self):
        self.assertEqual(JOB(np.empty((0, 5, 6, 3), np.uint8), layout="nhwc").shape, (0, 5, 6, 3))

    def test_buffers_and_dlpack(self):
        image = noise(9, 12)
        result = JOB(memoryview(image.tobytes()).cast("B", image.shape))
        self.assertIsInstance(result, memoryview)
        self.assertEqual(result.tolist(), expected(image).tolist())
        out = np.empty_like(image)
        JOB(OnlyDlpack(image[::-1]), out=OnlyDlpack(out))
        self.assert_same(out, expected(image[::-1]))

    def test_torch(self):
        torch, batch = library("torch"), noise(2, 3, 9, 12)
        for order in torch.contiguous_format, torch.channels_last:
            result = JOB(torch.from_numpy(batch).contiguous(memory_format=order), layout="nchw")
            self.assertTrue(result.is_contiguous(memory_format=order))
            self.assert_same(result.numpy(), expected(batch, "nchw"))
        self.assertEqual(JOB(torch.from_numpy(batch[0, 0]), dtype=torch.float32).dtype, torch.float32)
        with self.assertRaisesRegex(ValueError, "detach"):
            JOB(torch.ones(5, 5, requires_grad=True))
        with self.assertRaisesRegex(TypeError, "bfloat16"):
            JOB(torch.ones(5, 5, dtype=torch.bfloat16))

    def test_torch_is_not_misled(self):
        torch = library("torch")
        weights, out = torch.ones(5, 5, requires_grad=True), torch.ones(5, 5)
        loss = (weights * out).sum()
        JOB(torch.ones(5, 5), out=out)
        with self.assertRaisesRegex(RuntimeError, "inplace"):
            loss.backward()
        with self.assertRaisesRegex(ValueError, "resolve_neg"):
            JOB(torch.complex(out, out).conj().imag)
        with torch.inference_mode():
            self.assertEqual(JOB(torch.ones(5, 5), out=torch.zeros(5, 5)).round().sum(), 25)

    def test_wrong_calls_write_nothing(self):
        image, out = noise(8, 9, 3), np.full((8, 9, 3), 7, np.uint8)
        frozen, folded = out.view(), np.lib.stride_tricks.as_strided(out, strides=(3, 3, 1))
        frozen.flags.writeable = False
        for error, text, array, options in (
            (ValueError, "shape", image[1:], {}),
            (ValueError, "is no image", image[None], {}),
            (ValueError, "does not fit", image, {"layout": "nhwc"}),
            (ValueError, "one of", image, {"layout": "whc"}),
            (ValueError, "empty|no pixels", image[:0], {}),
            (TypeError, "out is uint8", image, {"dtype": np.float32}),
            (TypeError, "float16", image.astype(np.float16), {}),
            (TypeError, "byte order", image.astype(np.dtype("u2").newbyteorder()), {}),
            (TypeError, "int8", image, {"dtype": "i1"}),
            (TypeError, "not an array", image.tolist(), {}),
            (TypeError, "mask", np.ma.masked_less(image, 99), {}),
            (ValueError, "overlaps the input", out, {}),
            (ValueError, "overlaps the input", out[::-1], {}),
            (ValueError, "overlaps itself", image, {"out": folded}),
            (ValueError, "read-only", image, {"out": frozen}),
            (ValueError, "read-only", image, {"out": OnlyDlpack(frozen)}),
            (ValueError, "stream", image, {"stream": 1}),
            (ValueError, "threads", image, {"threads": 0}),
            (TypeError, "alpha", image.astype(np.int32), {"alpha": True}),
            (TypeError, "byte order", image, {"dtype": np.dtype("f4").newbyteorder()}),
        ):
            with self.subTest(text), self.assertRaisesRegex(error, text):
                JOB(array, **{"out": out, **options})
        self.assertTrue((out == 7).all())

    def test_threads_share_a_filter(self):
        images = [noise(200 + i % 11, 300, 3, seed=i) for i in range(44)]
        with ThreadPoolExecutor(4) as pool:
            for got, image in zip(pool.map(JOB, images), images):
                self.assert_same(got, expected(image))

    def test_the_gil_is_released(self):
        """Threads are not switched on a timer here, so the other one runs only if a call lets it."""
        image, out = noise(900, 900), np.empty((900, 900), np.uint8)
        JOB(image, out=out)
        asked, ran = threading.Lock(), []
        asked.acquire()
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: ran.append(asked.acquire())).start()
        asked.release()
        self.assertTrue(any(JOB(image, out=out) is out and ran for _ in range(2000)))

    def test_forked_workers(self):
        run_in_worker(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = pool.map_async(run_in_worker, range(4)).get(60)
        for seed, got in enumerate(results):
            self.assert_same(got, expected(noise(400, 500, 3, seed=seed)))

    def test_memory_stays_flat(self):
        image = noise(16, 16, 3)

        def resident_after(calls):
            for i in range(calls):
                imgconv.gaussian(image, 1 + (i / calls if i % 20 == 0 else 0))
            return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

        before = resident_after(10_000)
        self.assertLess(resident_after(100_000) - before, 1 << 20)
