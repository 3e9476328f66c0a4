"""Arrays in host memory: layouts, strides, other libraries, wrong calls, threads and processes."""

import multiprocessing
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import KERNEL, ArrayTest, library, mean, noise, stored, views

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

    def test_three_axes_are_not_guessed(self):
        for shape in (100, 16, 16), (16, 16, 16), (3, 16, 16), (16, 16, 5):
            with self.assertRaisesRegex(ValueError, "layout='nhw'.*'chw'.*'hwc'"):
                JOB(noise(*shape))
        self.assert_same(JOB(noise(9, 9, 5), layout="hwc"), expected(noise(9, 9, 5)))
        total = imgconv.correlate(noise(9, 9, 5), np.ones((1, 5, 1, 1)), dtype=int)
        self.assert_same(total, noise(9, 9, 5).sum(2, int, keepdims=True))

    def test_every_type_in_either_order_and_unaligned(self):
        for code in np.typecodes["AllInteger"] + "efd":
            image = noise(9, 12, dtype=code)
            swapped = image.astype(image.dtype.newbyteorder())
            shifted = np.frombuffer(bytearray(1) + image.tobytes(), code, offset=1).reshape(image.shape)
            with self.subTest(image.dtype.name):
                self.assert_same(JOB(image), expected(image))
                for array in swapped, shifted:
                    self.assert_same(JOB(array), expected(image))
                    self.assertIs(JOB(image, out=array), array)
                    self.assert_same(array.astype(code), expected(image))
        self.assert_same(JOB(noise(9, 12) > 99), expected((noise(9, 12) > 99).astype(np.float32)))

    def test_what_numpy_makes_an_array_of(self):
        self.assert_same(JOB(noise(9, 12).tolist()), expected(noise(9, 12).astype(int)))
        self.assert_same(JOB(OnlyDlpack(noise(9, 12))), expected(noise(9, 12)))
        self.assert_same(JOB(library("xarray").DataArray(noise(9, 12))), expected(noise(9, 12)))
        picture = library("PIL.Image").fromarray(noise(9, 12, 3))
        self.assert_same(JOB(picture), expected(noise(9, 12, 3)))
        indexed = picture.quantize(16)
        self.assert_same(JOB(indexed), expected(np.asarray(indexed.convert("RGB"))))

    def test_out_may_overlap_the_input(self):
        for dtype in np.uint8, np.float32:
            for source, target in (
                (np.s_[:], np.s_[:]),
                (np.s_[:], np.s_[::-1]),
                (np.s_[:300], np.s_[300:]),
                (np.s_[:300], np.s_[299:599]),
                (np.s_[299:599], np.s_[299::-1]),
                (np.s_[::2], np.s_[1::2]),
            ):
                with self.subTest(dtype=dtype, source=source, target=target):
                    room, want = noise(600, 1, dtype=dtype), noise(600, 1, dtype=dtype)
                    want[target] = expected(room[source])
                    JOB(room[source], out=room[target])
                    self.assert_same(room, want)

    def test_out_gives_the_type(self):
        image = noise(9, 12)
        for dtype in np.float32, np.int8, np.uint16, np.float16:
            out = JOB(image, out=np.empty(image.shape, dtype))
            self.assert_same(out, stored(expected(image * 1.0), dtype))

    def test_a_signal_handler_ends_a_long_call(self):
        """The whole call would take minutes."""
        slow = imgconv.Filter().correlate(noise(301, 301, dtype=float), dilation=2)
        image = np.broadcast_to(np.float64(1), (1 << 16, 1 << 9))
        out = np.zeros(image.shape)
        self.addCleanup(
            signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, signal.default_int_handler)
        )
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)
        for threads in 1, 2:
            with self.assertRaises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.5)
                slow(image, out=out, threads=threads)
            self.assertEqual(out[-1, 0], 0)
        self.assert_same(JOB(noise(9, 12)), expected(noise(9, 12)))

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
        for dtype in torch.bfloat16, torch.float16, torch.int8, torch.uint32:
            tensor = torch.from_numpy(batch[0, 0] // 2).to(dtype)
            want = expected(batch[0, 0] // 2 * 1.0)
            want = torch.from_numpy(want if dtype.is_floating_point else stored(want, f"{dtype}"[6:])).to(
                dtype
            )
            self.assertEqual((JOB(tensor).dtype, JOB(tensor).tolist()), (dtype, want.tolist()))
        self.assertRaisesRegex(TypeError, "cannot reach", JOB, torch.ones(5, 5).to_sparse())

    def test_torch_gets_no_wrong_gradient(self):
        torch = library("torch")
        image, kernel, sigma = torch.ones(5, 5), torch.ones(3, 3), torch.tensor(1.0)
        for value, call in (
            (image, lambda value: JOB(value, out=image + 1)),
            (image, lambda value: JOB(image + 1, out=value)),
            (kernel, lambda value: imgconv.correlate(image, value)),
            (kernel, lambda value: imgconv.Filter().convolve(list(value))(image)),
            (sigma, lambda value: imgconv.gaussian(image, value)),
            (sigma, lambda value: imgconv.Filter().gaussian(1, bias=value)(image)),
        ):
            learnt = value.clone().requires_grad_()
            self.assertRaisesRegex(ValueError, "needs a gradient", call, learnt)
            with torch.no_grad():
                self.assertEqual(call(learnt).shape, (5, 5))
            with torch.autograd.forward_ad.dual_level():
                dual = torch.autograd.forward_ad.make_dual(value.clone(), value)
                self.assertRaisesRegex(ValueError, "tangent", call, dual)

    def test_torch_gets_no_graph_without_the_filter(self):
        torch, make_fx = library("torch"), library("torch.fx.experimental.proxy_tensor").make_fx
        tensor = torch.from_numpy(noise(9, 12, dtype=np.float32))
        for call in (
            lambda x: JOB(x, out=x + 1),
            lambda x: imgconv.gaussian(x, 1, bias=x.sum()),
            lambda x: imgconv.Filter().correlate(x)(x),
        ):
            for options in {}, {"pre_dispatch": True}, {"tracing_mode": "fake"}:
                self.assertRaisesRegex(TypeError, "traced", make_fx(call, **options), tensor)
            self.assertRaises(TypeError, torch.vmap(call), tensor[None])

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
            (TypeError, "real numbers", image + 0j, {}),
            (TypeError, "real numbers", image.astype("datetime64[s]"), {}),
            (TypeError, "real numbers", "image.png", {}),
            (TypeError, "not bool", image, {"out": out.view(bool)}),
            (TypeError, "array in memory", image, {"out": out.tolist()}),
            (ValueError, "over the limit", np.broadcast_to(image[0, 0, 0], (2**33, 9, 3)), {}),
            (ValueError, r"2\*\*63", np.full(image.shape, 2**63, np.uint64), {}),
            (TypeError, "not 1.5", image, {"alpha": 1.5}),
            (TypeError, "not 1$", image, {"alpha": 1}),
            (ValueError, "'keep'.*not 'kept'", image, {"alpha": "kept"}),
            (TypeError, "True or False", image, {"linear": "no"}),
            (ValueError, "nodata=nan", image.astype(np.float16), {"nodata": -9999}),
            (TypeError, "mask", np.ma.masked_less(image, 99), {}),
            (ValueError, "overlaps itself", image, {"out": folded}),
            (ValueError, "read-only", image, {"out": frozen}),
            (ValueError, "read-only", image, {"out": OnlyDlpack(frozen)}),
            (ValueError, "stream", image, {"stream": 1}),
            (ValueError, "threads", image, {"threads": 0}),
            (TypeError, "alpha", image.astype(np.int32), {"alpha": True}),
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
