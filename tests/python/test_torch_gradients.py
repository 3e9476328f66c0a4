"""Gradients in eager mode, and under the transforms of torch.func."""

import random
import resource
import runpy
from pathlib import Path

import numpy as np
from torch_common import BORDERS, F, OnGpu, TensorTest, blurred, blurred_each, correlated, gradient_of, torch

import imgconv

START = imgconv.Filter()
KERNEL = np.array([[1, 2, 3, 0], [4, 9, 1, 2], [0, 7, 1, 3]]) / 20
EXAMPLE = Path(__file__).parents[2] / "examples/ssim.py"


def blur(batch, sigma=1.2, **options):
    return imgconv.gaussian(batch, sigma, layout="nchw", **options)


def random_step(job, draw, layout, channels):
    """Returns a longer chain, and its result's channels."""
    border, sigma = draw.choice(BORDERS), draw.uniform(0.3, 1.5)
    kind = draw.choice(
        ["blur", "gaussian", "unsharp", "dog", "highpass", "log", "derivative", "kernel", "bank"]
    )
    if border == "ignore" and kind in ("log", "derivative", "bank"):
        border = "symmetric"
    if kind == "blur":
        return job.blur(draw.randint(0, 3), radius_y=draw.randint(0, 3), border=border), channels
    if kind == "dog":
        return job.dog(sigma, 1.6 * sigma, border=border), channels
    if kind == "derivative":
        return job.gaussian(sigma, derivative=(1, draw.randint(0, 2)), border=border), channels
    if kind not in ("kernel", "bank"):
        return getattr(job, kind)(sigma, border=border), channels
    height, width, leading = draw.randint(1, 4), draw.randint(1, 4), ()
    if kind == "bank" and "c" in layout and "d" not in layout:
        leading = draw.randint(1, 3), channels
    elif "d" in layout:
        leading = (draw.randint(1, 3),)
    weights = np.random.default_rng(draw.getrandbits(32)).random((*leading, height, width)) + 0.1
    anchor = draw.choice([None, (draw.randrange(width), draw.randrange(height))])
    job = job.correlate(
        weights, border=border, anchor=anchor, dilation=draw.randint(1, 2), flip=draw.random() < 0.5
    )
    return job, leading[0] if len(leading) == 2 else channels


class Gradients(TensorTest):
    def test_every_border_twice_over(self):
        image = self.rand(1, 2, 8, 9).requires_grad_()
        for border in BORDERS:
            job = START.correlate(KERNEL, border=border, bias=3).gaussian(1.2, 2, border=border, bias=-1)
            with self.subTest(border):
                call = lambda x, job=job: job(x, layout="nchw")  # noqa: E731
                more = {"check_batched_grad": True, "fast_mode": True}
                self.assertTrue(torch.autograd.gradcheck(call, image))
                self.assertTrue(torch.autograd.gradcheck(call, image, check_forward_ad=True, **more))
                self.assertTrue(torch.autograd.gradgradcheck(call, image, check_fwd_over_rev=True, **more))

    def test_the_adjoint_of_random_jobs(self):
        draw, checked = random.Random(1), 0
        for _ in range(300):
            layout = draw.choice(["hw", "hwc", "chw", "nhw", "nhwc", "nchw", "dhw", "cdhw", "ndhwc", "ncdhw"])
            sides = [1, 2, 3, 9, 20] + [70, 150] * ("d" not in layout)
            shape = {axis: draw.choice(sides) if axis in "dhw" else draw.randint(1, 3) for axis in layout}
            job, channels = START, shape.get("c", 1)
            for _ in range(draw.randint(1, 3)):
                job, channels = random_step(job, draw, layout, channels)
            x = self.rand(*shape.values()).requires_grad_()
            with self.subTest(job=job, shape=shape):
                try:
                    result = job(x, layout=layout)
                except ValueError as error:
                    self.assertIn("valid", str(error))
                    continue
                y = self.rand(*result.shape) - 0.5
                (transposed,) = torch.autograd.grad(result, x, y)
                scale = max((result * y).abs().sum().item(), 1)
                self.assertAlmostEqual(
                    (result * y).sum().item(), (x * transposed).sum().item(), delta=1e-9 * scale
                )
                checked += 1
        self.assertGreater(checked, 200)

    def test_types_and_memory_formats(self):
        for dtype, error in (torch.float32, 1e-5), (torch.float16, 4e-3), (torch.bfloat16, 3e-2):
            for order in torch.contiguous_format, torch.channels_last:
                with self.subTest(dtype=dtype, order=order):
                    image = self.rand(2, 3, 70, 90, dtype=dtype).contiguous(memory_format=order)
                    self.assert_close(
                        gradient_of(blur, image), gradient_of(blurred, image, 1.2), rtol=0, atol=error
                    )

    def test_a_result_of_another_type(self):
        image = self.rand(2, 3, 20, 30, dtype=torch.bfloat16)
        got = gradient_of(lambda x: blur(x, dtype=torch.float32), image)
        self.assert_close(got, gradient_of(lambda x: blurred(x.float(), 1.2), image), rtol=1e-2, atol=1e-5)

    def test_a_bank_and_a_signal(self):
        bank, row = self.rand(4, 3, 3, 5), self.rand(5)
        got = gradient_of(
            lambda x: imgconv.correlate(x, bank, layout="nchw"), image := self.rand(2, 3, 9, 11)
        )
        self.assert_close(got, gradient_of(lambda x: F.conv2d(x, bank, padding="same"), image))
        got = gradient_of(lambda x: imgconv.correlate(x, bank[:, :1]), image := self.rand(9, 11))
        want = gradient_of(lambda x: F.conv2d(x[None], bank[:, :1], padding="same").permute(1, 2, 0), image)
        self.assert_close(got, want)
        got = gradient_of(imgconv.correlate, signal := self.rand(30), row)
        self.assert_close(
            got, gradient_of(lambda x: F.conv1d(x[None], row[None, None], padding=2)[0], signal)
        )

    def test_any_incoming_gradient(self):
        image = self.rand(2, 3, 9, 11).requires_grad_()
        ours, theirs, slope = blur(image), blurred(image, 1.2), self.rand(2, 3, 11, 9).mT
        negated = torch.complex(slope, slope).conj().imag
        for each in slope, slope[:1, :1, :1, :1].expand_as(slope), negated:
            got, want = (torch.autograd.grad(y, image, each, retain_graph=True) for y in (ours, theirs))
            self.assert_close(got, want)

    def test_sigmas_that_change_after_the_forward_pass(self):
        image = self.rand(3, 2, 20, 24).requires_grad_()
        want = torch.autograd.grad(blurred_each(image, [0.5, 1, 2]).square().sum(), image)
        for sigmas in (
            np.array([0.5, 1, 2]),
            torch.tensor([0.5, 1, 2], dtype=torch.float64, device=self.device),
        ):
            result = blur(image, sigmas)
            sigmas += 1
            self.assert_close(torch.autograd.grad(result.square().sum(), image), want)
        self.assertTrue(
            torch.autograd.gradgradcheck(lambda x: blur(x, [0, 1, 2], bias=1), image, fast_mode=True)
        )

    def test_what_has_no_gradient_is_refused_at_once(self):
        image = self.rand(2, 9, 9, 4).requires_grad_()
        for job, options in (
            (START.sobel(), {}),
            (START.blur(1).correlate(KERNEL, abs=True), {}),
            (START.unsharp(1, threshold=0.1), {}),
            (START.blur(1), {"alpha": True}),
            (START.blur(1), {"linear": True}),
            (START.blur(1), {"nodata": float("nan")}),
            (START.blur(1), {"dtype": torch.uint8}),
            (START.blur(1), {"out": torch.empty_like(image)}),
        ):
            call = lambda x, job=job, options=options: job(x, layout="nhwc", **options).sum()  # noqa: E731
            with self.subTest(job=job, options=list(options)):
                self.assertRaisesRegex(ValueError, "gradient|adjoint|linear", call, image)
                self.assertRaisesRegex(ValueError, "gradient|adjoint|linear", torch.func.grad(call), image)
        with torch.no_grad():
            self.assertFalse(imgconv.sobel(image, layout="nhwc").requires_grad)

    def test_an_anchor_without_weight_is_refused_under_ignore(self):
        image = self.rand(2, 1, 20, 20).requires_grad_()
        options = {"radius": 8, "anchor": (0, 0), "border": "ignore", "layout": "nchw"}
        self.assertRaisesRegex(ValueError, "anchor", imgconv.gaussian, image, 0.5, **options)
        result = imgconv.gaussian(image, [2, 0.5], **options)
        self.assertRaisesRegex(ValueError, "anchor", result.sum().backward)

    def test_a_sigma_or_a_kernel_gets_no_gradient(self):
        image = self.rand(2, 1, 9, 9)
        for value, call in (
            (self.rand(2) + 1, lambda sigmas: blur(image, sigmas).sum()),
            (self.rand(3, 3), lambda kernel: imgconv.correlate(image, kernel, layout="nchw").sum()),
        ):
            self.assertRaisesRegex(ValueError, "needs a gradient", call, value.clone().requires_grad_())
            self.assertRaisesRegex(ValueError, "needs a gradient", torch.func.grad(call), value)
            self.assertRaisesRegex(ValueError, "tangent", torch.func.jvp, call, (value,), (value,))

    def test_transforms(self):
        image, func = self.rand(2, 1, 5, 6), torch.func
        sigmas = torch.tensor([0.375, 0.625])
        for transform in (
            func.jacrev,
            func.jacfwd,
            func.functionalize,
            lambda f: func.grad(lambda x: f(x).sin().sum()),
            lambda f: func.hessian(lambda x: f(x).sin().sum()),
            lambda f: func.jacrev(func.jacrev(lambda x: f(x).sin().sum())),
            lambda f: lambda x: func.jvp(f, (x,), (x.cos(),)),
            lambda f: lambda x: func.vmap(func.grad(lambda y: f(y).sin().sum()))(torch.stack([x, x * 2])),
            lambda f: lambda x: torch.autograd.functional.jacobian(f, x, vectorize=True),
        ):
            got = transform(lambda x: blur(x, 0.6, bias=2))(image)
            self.assert_close(got, transform(lambda x: blurred(x, 0.6) + 2)(image))
            want = transform(lambda x: blurred_each(x, [0.375, 0.625]))(image)
            for given in sigmas, sigmas.numpy():
                self.assert_close(transform(lambda x, given=given: blur(x, given))(image), want)

    def test_autocast_keeps_the_type(self):
        for dtype in torch.float32, torch.bfloat16:
            image = self.rand(1, 2, 20, 20, dtype=dtype)
            with torch.autocast(self.device, torch.bfloat16):
                got = gradient_of(blur, image), torch.vmap(blur)(image[None])[0]
            self.assert_equal(got, (gradient_of(blur, image), blur(image)))

    def test_checkpoints(self):
        checkpoint = torch.utils.checkpoint.checkpoint
        image = self.rand(1, 2, 9, 9)
        got = gradient_of(lambda x: checkpoint(lambda y: blur(y).sin(), x, use_reentrant=False), image)
        self.assert_close(got, gradient_of(lambda x: blurred(x, 1.2).sin(), image))

    def test_memory_stays_flat(self):
        image, draw = self.rand(4, 1, 12, 12).requires_grad_(), np.random.default_rng(1)

        def resident_after(steps):
            for _ in range(steps):
                torch.autograd.grad(blur(image, draw.uniform(0.1, 2, 4), threads=1), image, image.detach())
            return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

        before = resident_after(500)
        self.assertLess(resident_after(3000) - before, 1 << 20)

    def test_the_example_of_ssim(self):
        def plain_loss(x, y):
            mean_x, mean_y = blurred(x, 1.5, 5, None), blurred(y, 1.5, 5, None)
            variances = blurred(x * x + y * y, 1.5, 5, None) - mean_x**2 - mean_y**2
            covariance = blurred(x * y, 1.5, 5, None) - mean_x * mean_y
            above = (2 * mean_x * mean_y + 1e-4) * (2 * covariance + 9e-4)
            return 1 - (above / ((mean_x**2 + mean_y**2 + 1e-4) * (variances + 9e-4))).mean()

        x = self.rand(2, 3, 24, 30)
        y = correlated(x, torch.ones(3, 3) / 9)
        ssim_loss = runpy.run_path(str(EXAMPLE))["ssim_loss"]
        self.assert_close(gradient_of(ssim_loss, x, y), gradient_of(plain_loss, x, y))


class GradientsOnGpu(OnGpu, Gradients):
    def test_a_cuda_graph_holds_both_passes(self):
        for sigmas in [1.5] * 3, [0.5, 1, 2]:
            image, slope = self.rand(3, 2, 90, 100).requires_grad_(), self.rand(3, 2, 90, 100)
            graph, given = torch.cuda.CUDAGraph(), np.unique(sigmas)
            with torch.cuda.graph(graph):
                result = blur(image, given)
                (gradient,) = torch.autograd.grad(result, image, slope)
            blur(image, given[::-1] * 0.9)
            for _ in range(2):
                image.detach().uniform_(), slope.uniform_(), graph.replay()
                other = image.detach().requires_grad_()
                want = blurred_each(other, sigmas)
                self.assert_close((result, gradient), (want, *torch.autograd.grad(want, other, slope)))

    def test_backward_follows_the_stream_of_forward(self):
        image, side = self.rand(2, 3, 200, 300), torch.cuda.Stream()
        want = gradient_of(lambda x: blurred(x * 2, 1.2), image)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
            got = gradient_of(lambda x: blur(x * 2), image)
        side.synchronize()
        self.assert_close(got, want)
        self.assertRaisesRegex(ValueError, "gradient", blur, image.requires_grad_(), stream=side)
