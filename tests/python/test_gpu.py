"""Arrays on a GPU. Where SciPy would be slow, the expected bytes are the CPU's, which test_filters checks."""

import gc
import threading
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import KERNEL, MODES, ArrayTest, library, mean, noise, stored, sums, views

import imgconv

START = imgconv.Filter()
JOB = START.correlate(KERNEL, normalize=True)
LONG_WAIT_CYCLES = 2_000_000_000  # a second or so


def setUpModule():
    global torch
    torch = library("torch")
    if not torch.cuda.is_available():
        raise unittest.SkipTest("there is no GPU")


def on_gpu(array):
    return torch.from_numpy(np.ascontiguousarray(array)).cuda()


def on_host(tensor):
    return tensor.cpu().numpy()


def hold(stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(LONG_WAIT_CYCLES)


class Results(ArrayTest):
    def test_every_image_has_its_own_border(self):
        for border in MODES:
            for layout, shape in ("nhwc", (5, 50, 64, 3)), ("nchw", (5, 3, 50, 64)), ("nhw", (4, 7, 33)):
                for dtype in np.uint8, np.uint16, np.int16, np.int32, np.float32:
                    with self.subTest(border=border, layout=layout, dtype=dtype):
                        batch = noise(*shape, dtype=dtype)
                        got = imgconv.correlate(
                            on_gpu(batch), KERNEL, normalize=True, border=border, layout=layout
                        )
                        self.assert_same(on_host(got), mean(batch, border=border, layout=layout))

    def test_holes_and_light_match_the_host(self):
        for dtype in np.uint8, np.uint16, np.int16:
            batch = noise(3, 200, 320, 3, dtype=dtype) | 1
            batch[1, 50:70, 100:130] = 0
            for options in {"nodata": 0}, {"nodata": 0, "border": "ignore"}, {"linear": dtype != np.int16}:
                with self.subTest(dtype=dtype, **options):
                    got = imgconv.gaussian(on_gpu(batch), 2, layout="nhwc", **options)
                    self.assert_same(on_host(got), imgconv.gaussian(batch, 2, layout="nhwc", **options))

    def test_large_batches(self):
        dense = noise(11, 11).astype(int) - 60
        jobs = (
            *(JOB, START.blur(1), START.blur(40), START.blur(150), START.gaussian(2), START.gaussian(10)),
            *(
                START.gaussian(60),
                START.unsharp(1.5).sobel(),
                START.correlate(dense, normalize=True, dilation=2),
            ),
            START.correlate(dense, normalize=True).gaussian(1, border="valid").blur(1, border="wrap"),
        )
        for layout, shape in (
            ("nhwc", (64, 224, 224, 3)),
            ("nchw", (64, 3, 224, 224)),
            ("nhwc", (9, 301, 333, 4)),
        ):
            batch, options = noise(*shape), {"layout": layout, "alpha": shape[-1] == 4}
            for job in jobs:
                with self.subTest(job=job, shape=shape):
                    self.assert_same(on_host(job(on_gpu(batch), **options)), job(batch, **options))

    def test_more_than_one_launch_holds(self):
        for shape in (70_000, 5, 16), (900, 3000, 16), (2, 70_000, 16), (3, 600_000, 1):
            with self.subTest(shape=shape):
                batch = noise(*shape)
                self.assert_same(on_host(JOB(on_gpu(batch), layout="nhw")), JOB(batch, layout="nhw"))

    def test_dtype(self):
        for given, wanted in (
            ("u1", "f4"),
            ("u1", "i4"),
            ("u1", "u2"),
            ("f4", "u1"),
            ("f8", "f4"),
            ("f4", "i8"),
        ):
            with self.subTest(given=given, wanted=wanted):
                batch = noise(3, 9, 16).astype(given)
                got = imgconv.correlate(
                    on_gpu(batch), KERNEL, divisor=61, bias=-60, dtype=wanted, layout="nhw"
                )
                self.assert_same(on_host(got), stored(sums(batch, layout="nhw") / 61 - 60, wanted))

    def test_types_that_are_converted(self):
        for upload, download in (on_gpu, on_host), (library("cupy").asarray, library("cupy").asnumpy):
            for dtype in np.int8, np.uint32, np.float16:
                with self.subTest(dtype=dtype, upload=upload):
                    image = noise(50, 64, 3, dtype=dtype) * (4000 if dtype == np.uint32 else 1)
                    self.assert_same(download(JOB(upload(image))), mean(image))
                    for job in START.gaussian(2), START.blur(3).sobel(), START.log(1):
                        self.assert_same(download(job(upload(image))), job(image))
            image = noise(50, 64) > 99
            self.assert_same(download(JOB(upload(image))), mean(image.astype(np.float32)))

    def test_in_place_signed_and_of_one_axis(self):
        image, line = noise(700, 900), noise(100_000, dtype=np.float32)
        tensor = on_gpu(image)
        self.assert_same(
            on_host(imgconv.correlate(tensor, [1, 0, -1])), sums(image, [[1, 0, -1]]).astype("f4")
        )
        self.assert_same(on_host(JOB(tensor, out=tensor)), mean(image))
        self.assert_same(on_host(imgconv.gaussian(on_gpu(line), 3)), imgconv.gaussian(line, 3))

    def test_a_flat_image_has_no_slope(self):
        for dtype in torch.float32, torch.float64, torch.uint8:
            for channels in 1, 3, 12:
                flat = torch.full((600, 700, channels), 70.7, device="cuda").to(dtype)
                for sigma in 0.8, 3, 9, 30, 120:
                    for orders in (1, 0), (0, 1):
                        with self.subTest(dtype=dtype, channels=channels, sigma=sigma, orders=orders):
                            self.assertFalse(
                                imgconv.gaussian(flat, sigma, derivative=orders, layout="hwc").any()
                            )

    def test_cupy_with_any_strides(self):
        cupy = library("cupy")
        for dtype in np.uint8, np.float32:
            batch = noise(3, 17, 32, 3, dtype=dtype)
            for i, view in enumerate(views(cupy.asarray(batch), cupy.flip)):
                with self.subTest(dtype=dtype, view=i):
                    room, want = cupy.zeros(batch.shape, dtype), np.zeros_like(batch)
                    part = list(views(want, np.flip))[i]
                    part[...] = mean(view.get(), layout="nhwc")
                    JOB(view, out=list(views(room, cupy.flip))[i], layout="nhwc")
                    self.assert_same(room.get(), want)
                    self.assert_same(JOB(view, layout="nhwc").get(), part)

    def test_one_plan_takes_any_address(self):
        image, room = noise(40, 64), torch.empty(2, 4096, dtype=torch.uint8, device="cuda")
        for offset in 0, 1, 16, 4:
            source, out = (line[offset : offset + image.size].view(image.shape) for line in room)
            self.assert_same(on_host(JOB(source.copy_(on_gpu(image)), out=out)), mean(image))

    def test_rows_of_any_width_leave_their_gaps_alone(self):
        dense = noise(5, 5).astype(int) - 20
        jobs = START.blur(1, border="zero"), START.unsharp(1.5), START.dog(1, 2), START.highpass(2)
        jobs += tuple(START.correlate(dense, normalize=True, border=border) for border in MODES)
        jobs += tuple(START.gaussian(2, border=border) for border in MODES)
        for dtype in np.uint8, np.uint16, np.float32, np.float64:
            for width, channels in (1, 1), (7, 1), (56, 1), (101, 1), (225, 3), (131, 4):
                batch = noise(3, 70, width, channels, dtype=dtype)
                source, room = (on_gpu(np.full((3, 70, width + gap, channels), 7, dtype)) for gap in (1, 3))
                source[:, :, 1:] = on_gpu(batch)
                for job in jobs:
                    with self.subTest(job=job, dtype=dtype, width=width):
                        options = {"layout": "nhwc", "alpha": channels == 4, "dtype": dtype}
                        job(source[:, :, 1:], out=room[:, :, 1:-2], **options)
                        got = on_host(room)
                        self.assert_same(got[:, :, 1:-2], job(batch, **options))
                        self.assertTrue((got[:, :, [0, -2, -1]] == 7).all())

    def test_banks_on_planes(self):
        for dtype in np.uint8, np.int16, np.float32, np.float64:
            for count, inputs, outputs, side in (
                (2, 3, 64, 75),
                (3, 1, 5, 33),
                (2, 40, 3, 20),
                (2, 2, 17, 130),
                (17_000, 2, 2, 9),
            ):
                batch, bank = (
                    noise(count, inputs, side, side, dtype=dtype),
                    noise(outputs, inputs, 3, 5) // 64,
                )
                for border in "zero", "symmetric":
                    with self.subTest(dtype=dtype, bank=bank.shape, border=border):
                        planes = [
                            sum(sums(batch[:, c], own[c], border, "nhw") for c in range(inputs))
                            for own in bank
                        ]
                        got = imgconv.correlate(on_gpu(batch), bank, border=border, layout="nchw", dtype="f4")
                        self.assert_same(on_host(got), np.stack(planes, 1).astype("f4"))

    def test_wrong_calls_write_nothing(self):
        image = noise(8, 16)
        tensor, out = on_gpu(image), on_gpu(np.full_like(image, 7))
        for error, text, array, options in (
            (ValueError, "out is on GPU 0", image, {}),
            (ValueError, "out is in host memory", tensor, {"out": image}),
            (ValueError, "out is in host memory", tensor, {"out": tensor.cpu()}),
            (ValueError, "overlaps itself", tensor, {"out": out[:1].expand(8, 16)}),
            (ValueError, "host memory", tensor.long(), {}),
            (TypeError, "stream", tensor, {"stream": "side"}),
        ):
            with self.subTest(text), self.assertRaisesRegex(error, text):
                JOB(array, **{"out": out, **options})
        self.assertTrue((out == 7).all())


class Streams(ArrayTest):
    def setUp(self):
        self.image = noise(300, 400, 3)
        self.tensor, self.out = on_gpu(self.image), on_gpu(0 * self.image)
        self.side = torch.cuda.Stream()
        self.addCleanup(torch.cuda.synchronize)
        JOB(self.tensor)  # loads the kernels, for which CUDA itself may wait
        torch.cuda.synchronize()

    def assert_in_order(self, call):
        """The input arrives, and the output is taken, by work that waits on the side stream."""
        source, taken = torch.zeros_like(self.tensor), torch.zeros_like(self.tensor)
        torch.cuda.synchronize()
        hold(self.side)
        with torch.cuda.stream(self.side):
            source.copy_(self.tensor)
        result = call(source)
        self.assertFalse(self.side.query(), "the call waited")
        with torch.cuda.stream(self.side):
            taken.copy_(result)
        self.side.synchronize()
        self.assert_same(on_host(taken), mean(self.image))

    def test_torchs_current_stream(self):
        def call(source):
            with torch.cuda.stream(self.side):
                return JOB(source, out=self.out)

        self.assert_in_order(call)

    def test_cupys_current_stream(self):
        cupy = library("cupy")
        out = cupy.from_dlpack(self.out)

        def call(source):
            with cupy.cuda.Stream.from_external(self.side):
                JOB(cupy.from_dlpack(source), out=out)
            return self.out

        self.assert_in_order(call)

    def test_a_given_stream(self):
        self.assert_in_order(lambda source: JOB(source, stream=self.side))

    def test_a_filter_may_be_dropped_with_its_work_queued(self):
        def call(source):
            for _ in range(3):
                START.correlate(KERNEL, normalize=True)(source, out=self.out, stream=self.side.cuda_stream)
            START.correlate(-KERNEL)(source, out=spare, stream=self.side)
            return self.out

        spare = torch.empty_like(self.out)
        self.assert_in_order(call)

    def test_other_streams_are_not_waited_for(self):
        hold(torch.cuda.current_stream())
        for job in JOB, START.correlate(KERNEL, normalize=True), JOB:
            with torch.cuda.stream(self.side):
                job(self.tensor, out=self.out)
        del job
        self.side.synchronize()
        self.assertFalse(torch.cuda.current_stream().query())
        self.assert_same(on_host(self.out), mean(self.image))

    def kinds_of_array(self):
        """For PyTorch and CuPy: the image, and how to make an array of sevens and to download one."""
        cupy = library("cupy")
        yield self.tensor, lambda: torch.full_like(self.tensor, 7), on_host
        yield cupy.asarray(self.image), lambda: cupy.full(self.image.shape, 7, np.uint8), cupy.asnumpy

    def test_a_given_stream_spoils_no_other_array(self):
        for array, sevens, download in self.kinds_of_array():
            for stream in self.side, self.side.cuda_stream:
                for is_held in False, True:  # the first turn fills the allocator's cache
                    torch.cuda.synchronize()
                    if is_held:
                        hold(self.side)
                    result = JOB(JOB(array ^ 255, stream=stream), stream=stream)
                    JOB(array, out=sevens(), stream=stream)
                    others = [sevens() for _ in range(8)]
                    torch.cuda.synchronize()
                    self.assertTrue(all((other == 7).all() for other in others))
                    self.assert_same(download(result), mean(mean(self.image ^ 255)))
                    del others, result

    def test_a_given_stream_follows_the_current_one_and_not_the_reverse(self):
        hold(torch.cuda.current_stream())
        result = JOB(self.tensor ^ 255, stream=self.side)
        torch.cuda.synchronize()
        self.assert_same(on_host(result), mean(self.image ^ 255))
        hold(self.side)
        JOB(self.tensor, stream=self.side)
        torch.cuda.current_stream().synchronize()
        self.assertFalse(self.side.query())

    def test_a_dropped_input_is_let_go(self):
        source, is_gone = self.tensor.clone(), threading.Event()
        weakref.finalize(source, is_gone.set)
        JOB(source, stream=self.side)
        del source
        self.assertTrue(is_gone.wait(60))

    def test_an_out_of_another_library_is_in_order_with_its_stream(self):
        cupy = library("cupy")
        theirs, source = cupy.cuda.Stream(non_blocking=True), cupy.asarray(self.image)
        for dtype in torch.uint8, torch.int8:  # the second is converted
            out = torch.zeros_like(self.tensor, dtype=dtype)
            want = stored(mean(self.image * 1.0), on_host(out).dtype)
            for held in None, torch.cuda.ExternalStream(theirs.ptr), torch.cuda.current_stream():
                torch.cuda.synchronize()
                if held:
                    hold(held)
                out.fill_(7)
                with theirs:
                    JOB(source, out=out)
                self.assert_same(on_host(out), want)

    def test_a_capture_does_not_lose_work_to_another_stream(self):
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            self.out.zero_()
            self.assertRaisesRegex(ValueError, "captured", JOB, self.tensor, out=self.out, stream=self.side)

    def test_a_slow_stream_holds_up_no_other(self):
        other = torch.cuda.Stream()
        hold(self.side)
        JOB(self.tensor, stream=self.side)
        for _ in range(200):
            JOB(self.tensor, out=self.out, stream=other)
        other.synchronize()
        self.assertFalse(self.side.query())

    def test_a_given_stream_may_be_capturing(self):
        cupy = library("cupy")
        stream, source, out = cupy.cuda.Stream(), cupy.from_dlpack(self.tensor), cupy.from_dlpack(self.out)
        stream.begin_capture()
        JOB(source, out=out, stream=stream)
        stream.end_capture().launch(stream)
        stream.synchronize()
        self.assert_same(out.get(), mean(self.image))

    def test_a_first_fft_in_a_capture_works_or_says_what_to_do(self):
        cupy = library("cupy")
        for side, is_blocking in (1100, True), (2300, False):  # sizes that no other test has planned
            job, image = (
                START.correlate(noise(side // 5, side // 5).astype(int), normalize=True),
                noise(side, side),
            )
            stream, source = cupy.cuda.Stream(non_blocking=not is_blocking), cupy.asarray(image)
            out = cupy.zeros_like(source)
            torch.cuda.synchronize()
            with stream:
                if is_blocking:
                    stream.begin_capture()
                    self.assertRaisesRegex(RuntimeError, "once before the capture", job, source, out=out)
                    stream.end_capture()
                    job(source)
                stream.begin_capture()
                job(source, out=out)
                stream.end_capture().launch(stream)
                self.assert_same(out.get(), job(image))

    def test_a_graph_outlives_its_filter(self):
        wide = noise(201, 201).astype(int)
        for make in lambda: JOB.gaussian(2).unsharp(1), lambda: START.correlate(wide, normalize=True):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                make()(self.tensor, out=self.out)
            gc.collect()
            for seed in 2, 3:
                image = noise(*self.image.shape, seed=seed)
                START.gaussian(seed).correlate(-KERNEL)(self.tensor.copy_(on_gpu(image)))
                graph.replay()
                self.assert_same(on_host(self.out), make()(image))

    def test_threads_on_their_own_streams_and_on_one(self):
        job = JOB.gaussian(3)

        def work(seed):
            image = noise(300, 400, 3, seed=seed)
            with torch.cuda.stream(torch.cuda.Stream() if seed % 2 else self.side):
                tensor = on_gpu(image)
                return image, [on_host(result) for result in [job(tensor) for _ in range(20)]]

        with ThreadPoolExecutor(6) as pool:
            for image, results in pool.map(work, range(6)):
                self.assert_same(np.stack(results), np.stack([job(image)] * 20))

    def test_memory_stays_flat(self):
        def used_after(calls):
            for i in range(calls):
                imgconv.gaussian(self.tensor, 2 + (i / calls / 4 if i % 20 == 0 else 0), out=self.out)
            torch.cuda.synchronize()
            with open("/proc/self/statm") as pages:
                return np.array([4096 * int(pages.read().split()[1]), -torch.cuda.mem_get_info()[0]])

        before = used_after(10_000)
        self.assertLess((used_after(100_000) - before).max(), 4 << 20)
