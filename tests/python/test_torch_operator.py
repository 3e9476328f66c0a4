"""The registered operators: torch.compile, vmap, tracing and export."""

import io
import subprocess
import sys
import unittest
import warnings

import numpy as np
from common import library
from torch_common import F, OnGpu, TensorTest, bell, blurred, blurred_each, correlated, gradient_of, torch

import imgconv
import imgconv.torch

make_fx = library("torch.fx.experimental.proxy_tensor").make_fx
CompileCounter = library("torch._dynamo.testing").CompileCounterWithBackend

KERNEL = np.array([[1, -2, 3, 0, 5], [4, 9, -1, 2, 0], [0, 7, 1, -3, 3]]) / 8
JOB = imgconv.Filter().correlate(KERNEL, bias=1).gaussian(1, border="valid")


def job_in_torch(batch):
    return blurred(correlated(batch, torch.from_numpy(KERNEL)) + 1, 1, mode=None)


def blur(batch, sigma=1.2, **options):
    return imgconv.gaussian(batch, sigma, layout="nchw", **options)


def is_compiled():
    return int(torch.compiler.is_dynamo_compiling())


def graph_of(function, *arguments, **options):
    return make_fx(lambda *given: function(*given), **options)(*arguments)


def calls_in(graph):
    return [
        node for node in graph.graph.nodes if str(node.target).startswith(("imgconv.filter", "imgconv.adj"))
    ]


class Compiling(TensorTest):
    def compile(self, function, **options):
        torch.compiler.reset()
        self.counter = CompileCounter("aot_eager")
        return torch.compile(function, **{"fullgraph": True, "backend": self.counter, **options})

    def test_functions_and_filters_compile_whole(self):
        def made_inside(x):
            job = imgconv.Filter().convolve(rows, bias=1)
            return job.gaussian(1, border="valid")(x, layout="nchw")

        image, rows = self.rand(2, 3, 14, 16), KERNEL[::-1, ::-1].tolist()
        for ours, theirs in (
            (lambda x: blur(x + 1, dtype=np.float64) * 2, lambda x: blurred(x + 1, 1.2) * 2),
            (lambda x: blur(x, [0.5, 1.5]), lambda x: blurred_each(x, [0.5, 1.5])),
            (lambda x: JOB(x, layout="nchw", threads=1), job_in_torch),
            (made_inside, job_in_torch),
            (lambda x: imgconv.torch.gaussian_blur(x, 5, 1.0), lambda x: blurred(x, 1, 2, "reflect")),
        ):
            for dynamic in False, True:
                self.assert_close(
                    gradient_of(self.compile(ours, dynamic=dynamic), image), gradient_of(theirs, image)
                )

    def test_integers_and_filters_that_are_not_linear(self):
        def edges(x):
            return imgconv.sobel(x), imgconv.log(x, 1), imgconv.blur(x, 1, dtype=torch.bfloat16)

        image = self.rand(14, 16, 3, dtype=torch.uint8)
        self.assert_equal(self.compile(edges)(image), edges(image))
        with self.assertRaisesRegex(Exception, "gradient|adjoint|linear"):
            self.compile(imgconv.sobel)(image.float().requires_grad_())

    def test_new_sizes_need_no_new_graph(self):
        bank = self.rand(4, 3, 3, 5)
        job = imgconv.Filter().correlate(bank, border="valid")
        compiled = self.compile(lambda x: job(x, layout="nchw") * 2, dynamic=True)
        for shape in (2, 3, 14, 16), (5, 3, 9, 30), (7, 3, 40, 11):
            image = self.rand(*shape)
            self.assert_close(
                gradient_of(compiled, image), gradient_of(lambda x: F.conv2d(x, bank) * 2, image)
            )
        self.assertEqual(self.counter.frame_count, 1)

    def test_new_numbers_and_filters_are_noticed(self):
        image, compiled = self.rand(2, 1, 14, 16), self.compile(blur)
        for sigma in 1.0, 1.5, 2.0, 1:
            self.assert_close(compiled(image, sigma), blurred(image, sigma))
        compiled = self.compile(lambda x, job: job(x, layout="nchw"))
        for kernel in self.rand(3, 3), self.rand(3, 3), self.rand(1, 9), self.rand(9, 1):
            self.assert_close(compiled(image, imgconv.Filter().correlate(kernel)), correlated(image, kernel))

    def test_a_changing_sigma_needs_no_new_graph(self):
        image = self.rand(2, 1, 14, 16)
        for ours, theirs in (
            (lambda x, s: blur(x.sin(), s), lambda x, s: blurred(x.sin(), s)),
            (lambda x, s: blur(x, [s, 2 * s]), lambda x, s: blurred_each(x, [s, 2 * s])),
            (lambda x, s: imgconv.torch.gaussian_blur(x, 5, s), lambda x, s: blurred(x, s, 2, "reflect")),
        ):
            for fullgraph in True, False:
                compiled = self.compile(ours, fullgraph=fullgraph)
                for sigma in [1 + i / 7 for i in range(10)]:
                    self.assert_close(gradient_of(compiled, image, sigma), gradient_of(theirs, image, sigma))
                self.assertLessEqual(self.counter.frame_count, 3)

    def test_other_changing_numbers_leave_the_caller_compiled(self):
        def box(radius):
            return torch.ones(2 * radius + 1, 2 * radius + 1, dtype=torch.float64) / (2 * radius + 1) ** 2

        image, floats = self.rand(1, 1, 24, 26), [1 + i / 7 for i in range(12)]
        for ours, theirs, values in (
            (lambda x, v: blur(x, bias=v), lambda x, v: blurred(x, 1.2) + v, floats),
            (lambda x, v: blur(x, v, border="valid"), lambda x, v: blurred(x, v, mode=None), floats),
            (lambda x, v: imgconv.blur(x, v, layout="nchw"), lambda x, v: correlated(x, box(v)), range(12)),
        ):
            compiled = self.compile(lambda x, v, ours=ours: ours(x.sin(), v) + is_compiled(), fullgraph=False)
            with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
                for value in values:
                    self.assert_close(compiled(image, value), theirs(image.sin(), value) + 1)

    def test_changing_filters_leave_the_caller_compiled(self):
        image = self.rand(1, 1, 14, 16)
        compiled = self.compile(lambda x, job: job(x.sin(), layout="nchw") + is_compiled(), fullgraph=False)
        with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
            for sigma in [1 + i / 7 for i in range(16)]:
                got = compiled(image, imgconv.Filter().gaussian(sigma))
                self.assert_close(got, blurred(image.sin(), sigma) + 1)

    def test_numbers_read_from_tensors(self):
        image, value = self.rand(2, 1, 14, 16), torch.tensor(1.5)
        for call, fullgraph, want in (
            (lambda x, s: blur(x, s.item()), True, blurred(image, 1.5)),
            (lambda x, s: blur(x, s.item(), border="valid"), False, blurred(image, 1.5, mode=None)),
            (lambda x, s: blur(x, radius=(2 * s).long().item()), False, blurred(image, 1.2, 3)),
            (lambda x, s: imgconv.Filter().gaussian(s.item())(x, layout="nchw"), False, blurred(image, 1.5)),
        ):
            with torch._dynamo.config.patch(capture_scalar_outputs=True):
                self.assert_close(self.compile(call, fullgraph=fullgraph)(image, value), want)

    def test_a_wrong_call_raises_its_ordinary_error(self):
        image, learnt = self.rand(2, 1, 14, 16), self.rand(3, 3).requires_grad_()
        for error, text, call in (
            (ValueError, "valid", lambda x: blur(x, 1, radius=30, border="valid")),
            (ValueError, "sigma", lambda x: blur(x, -1)),
            (ValueError, "not -1", lambda x: blur(x, [1, -1])),
            (ValueError, "3 values", lambda x: blur(x, torch.ones(3))),
            (TypeError, "no modifier", lambda x: blur(x, colour=1)),
            (ValueError, "sigma", lambda x: imgconv.Filter().gaussian(-1)(x)),
            (ValueError, "layout", lambda x: JOB(x, layout="hw")),
            (ValueError, "gradient", lambda x: imgconv.correlate(x, learnt, layout="nchw")),
            (ValueError, "gradient|adjoint|linear", lambda x: imgconv.sobel(x[0, 0] * learnt.sum())),
        ):

            def caught(x, call=call, error=error):
                try:
                    return call(x)
                except error:
                    return x + 1

            with self.subTest(text):
                self.assertRaisesRegex(error, text, self.compile(call, fullgraph=False), image)
                self.assert_equal(self.compile(caught, fullgraph=False)(image), image + 1)

    def test_a_call_that_turns_wrong_can_be_caught(self):
        def caught(x, sigma):
            try:
                return blur(x, sigma, radius=3, border="valid")
            except ValueError:
                return x

        compiled = self.compile(caught, fullgraph=False, dynamic=True)
        for side, sigma in (14, 1.5), (7, 2.5), (6, 1.5), (14, -0.5):
            image = self.rand(2, 1, side, 16)
            want = blurred(image, sigma, 3, None) if side > 6 and sigma > 0 else image
            self.assert_close(compiled(image, sigma), want)

    def test_a_traced_sigma_of_0_is_that_of_a_single_call(self):
        image, zero = self.rand(2, 1, 9, 9), torch.tensor(0.0)
        for options, theirs in (
            ({"radius": 2, "anchor": (0, 0)}, lambda x: x * 1),
            ({"sigma_y": 0}, lambda x: x * 1),
            ({"sigma_y": 1}, lambda x: correlated(x, bell(1)[:, None], "replicate")),
            ({"sigma_y": 1, "derivative": (0, 1)}, lambda x: blur(x, 0, sigma_y=1, derivative=(0, 1))),
        ):
            compiled = self.compile(lambda x, sigma, options=options: blur(x, sigma, **options))
            self.assert_close(gradient_of(compiled, image, zero), gradient_of(theirs, image))

    def test_a_traced_sigma_of_0_cannot_change_the_shape(self):
        compiled = self.compile(lambda x, sigma: blur(x, sigma, radius=2, border="valid"))
        with self.assertRaisesRegex(ValueError, "0 would change the result's shape"):
            compiled(self.rand(2, 1, 9, 9), torch.tensor(0.0))

    def test_arrays_are_inputs_of_one_graph(self):
        image = self.rand(2, 1, 14, 16)
        for ours, theirs, value in (
            (blur, blurred_each, self.rand(2) + 0.2),
            (blur, blurred_each, np.array([0.5, 1.0])),
            (blur, lambda x, sigma: blurred(x, float(sigma)), torch.tensor(0.7)),
            (lambda x, k: imgconv.correlate(x, k, layout="nchw"), correlated, self.rand(3, 5)),
        ):
            compiled = self.compile(ours)
            for _ in range(2):
                x = image.clone().requires_grad_()
                got, want = compiled(x, value), theirs(x, value.clone() if torch.is_tensor(value) else value)
                value += 0.5
                self.assert_close(got, want)
                self.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, want)))
            self.assertEqual(self.counter.frame_count, 1)
        self.assert_close(self.compile(blur)(image, torch.tensor(0.0)), image)

    def test_other_calls_break_the_graph(self):
        image, out = self.rand(2, 1, 14, 16), self.rand(2, 1, 14, 16)
        masked = np.ma.masked_equal([1.0, 99, 2], 99)
        small, sigma = self.rand(9, 9, dtype=torch.uint8), torch.tensor(1.0)
        for call in (
            lambda x: blur(x + 1, out=out) * 2,
            lambda x: JOB(x, layout="nchw", out=out[..., 3:-3, 3:-3]) * 2,
            lambda x: torch.from_numpy(blur(x.cpu().numpy())) * 2,
            lambda x: blur(x, sigma, border="valid") * 2,
            lambda x: blur(x, bias=sigma) * 2,
            lambda x: imgconv.correlate(x[0, 0], masked) * 2,
            lambda x: imgconv.Filter().blur(1).correlate(KERNEL)(x, layout="nchw") * 2,
            lambda x: imgconv.correlate(small, np.array([-1, 0, 1])) * 2,
        ):
            self.assert_equal(self.compile(call, fullgraph=False)(image), call(image))

    def test_a_filter_made_in_a_graph_works_outside_it(self):
        def make(x):
            return x + 1, imgconv.Filter().correlate([[1, 2, 3]]).blur(2)

        image = self.rand(9, 9)
        self.assert_equal(self.compile(make)(image)[1](image), make(image)[1](image))

    def test_a_compiled_backward_pass_of_an_eager_call(self):
        image = self.rand(2, 1, 9, 9).requires_grad_()
        self.compile(lambda y: y.square().sum().backward(), fullgraph=False)(blur(image))
        self.assert_close(image.grad, torch.autograd.grad(blurred(image, 1.2).square().sum(), image)[0])

    def test_transforms_inside_a_graph(self):
        def slopes(f):
            return torch.vmap(torch.func.grad(lambda x: f(x).sin().sum()))

        images = self.rand(3, 2, 1, 9, 9)
        self.assert_close(self.compile(slopes(blur))(images), slopes(lambda x: blurred(x, 1.2))(images))

    def test_the_transform_compiles_whole(self):
        transform, image = imgconv.torch.GaussianBlur(5), self.rand(3, 2, 14, 16)
        compiled, results = self.compile(transform), []
        for call in compiled, compiled, transform:
            torch.manual_seed(len(results) > 0)
            results.append(call(image))
        self.assert_equal(results[1], results[2])
        self.assertFalse(torch.equal(results[0], results[1]))


class CompilingOnGpu(OnGpu, Compiling):
    def test_inductor_with_cuda_graphs(self):
        def ours(x, sigmas):
            return JOB(blur(x.sin(), sigmas), layout="nchw").cos()

        compiled = self.compile(ours, backend="inductor", mode="reduce-overhead")
        for _ in range(4):
            image, sigmas = self.rand(2, 3, 30, 40), torch.rand(2) + 0.3
            want = gradient_of(lambda x, each: job_in_torch(blurred_each(x.sin(), each)).cos(), image, sigmas)
            self.assert_close(gradient_of(compiled, image, sigmas), want)


class FirstUse(unittest.TestCase):
    def test_torch_is_loaded_late_and_the_first_call_is_compiled(self):
        program = """if True:
            import sys, imgconv
            job = imgconv.Filter().blur(1)
            assert "torch" not in sys.modules
            import torch
            x = torch.ones(4, 4, requires_grad=True)
            y = torch.compile(lambda a: job(imgconv.gaussian(a, 1)), fullgraph=True)(x)
            y.backward(torch.ones(4, 4))
            import imgconv.torch
            print(round(9 * y.sum().item()), round(9 * x.grad.sum().item()), "torchvision" in sys.modules)
        """
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
        self.assertEqual(done.stdout, "100 100 False\n", done.stderr)

    def test_an_older_pytorch_makes_plain_calls_and_names_the_version_for_others(self):
        program = """if True:
            import torch, imgconv
            from torch.utils.flop_counter import FlopCounterMode
            torch.__version__ = type(torch.__version__)("2.6.0")
            job, x = imgconv.Filter().blur(1), torch.ones(4, 4)
            print(round(9 * torch.compile(lambda a: job(a * 2), backend="eager")(x).sum().item()))
            with FlopCounterMode(display=False):
                print(round(imgconv.correlate(x, torch.ones(3, 3)).sum().item()))
            for call in torch.vmap(job), lambda a: job(a.requires_grad_()):
                try:
                    call(x)
                except RuntimeError as error:
                    print("2.11 or later, not 2.6.0" in str(error))
        """
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
        self.assertEqual(done.stdout.split(), ["200", "100", "True", "True"], done.stderr)


class Tracing(TensorTest):
    def test_values_that_can_be_read_may_decide_the_type_and_the_shape(self):
        def mean(x):
            return imgconv.correlate(x, kernel, normalize=True, layout="nchw")

        image, kernel = self.rand(2, 1, 9, 11, dtype=torch.uint8), torch.ones(3, 3, device=self.device)
        want = (correlated(image, kernel) / 9).round().byte()
        counter = library("torch.utils.flop_counter").FlopCounterMode(display=False)
        for mode in counter, torch.autograd.forward_ad.dual_level():
            with mode:
                got = mean(image)
            self.assert_equal(got, want)
        self.assert_equal(torch.vmap(mean)(image[None])[0], want)

        image, outside = self.rand(2, 1, 7, 8), torch.tensor(0.5)
        for transform in torch.func.grad, torch.func.jacfwd, torch.func.hessian:
            want = transform(lambda x: blurred(x, 0.5, mode=None).sin().sum())(image)
            for sigma in lambda: outside, lambda: torch.tensor(0.5), lambda: torch.ones(1) / 2:
                got = transform(lambda x, sigma=sigma: blur(x, sigma(), border="valid").sin().sum())(image)
                self.assert_close(got, want)

    def test_an_outer_transform_gets_no_derivative_in_a_sigma(self):
        def slope(sigma):
            return torch.func.grad(lambda x: blur(x, sigma * 2).square().sum())(image).sum()

        image, sigma = self.rand(2, 1, 7, 8), torch.tensor(0.5)
        self.assertRaisesRegex(ValueError, "needs a gradient", torch.func.grad(slope), sigma)
        self.assertRaisesRegex(ValueError, "tangent", torch.func.jvp, slope, (sigma,), (sigma,))

    def test_vmap_over_nothing(self):
        for function, shapes, want in (
            (blur, [(0, 2, 1, 9, 11), (0, 2)], (0, 2, 1, 9, 11)),
            (imgconv.gaussian, [(0, 9, 11), (0,)], (0, 9, 11)),
            (lambda x: imgconv.gaussian(x, 1, border="valid"), [(0, 30)], (0, 24)),
            (lambda x, k: imgconv.correlate(x, k, border="valid"), [(0, 9, 11), (0, 3, 5)], (0, 7, 7)),
        ):
            result, gradient = gradient_of(torch.vmap(function), *(self.rand(*shape) for shape in shapes))
            self.assertEqual((result.shape, gradient.shape), (want, shapes[0]))

    def test_opcheck(self):
        image = self.rand(2, 3, 12, 14).contiguous(memory_format=torch.channels_last)
        for function, others in (
            (lambda x: JOB(x, layout="nchw", dtype=torch.float32), ()),
            (blur, (torch.tensor([0.5, 1.0]),)),
            (lambda x, k: imgconv.correlate(x, k, layout="nchw"), (self.rand(2, 3, 3, 3),)),
        ):
            (node,) = calls_in(graph_of(function, image, *others))
            text, overload = node.args[1], "tensor" if others else "default"
            torch.library.opcheck(node.target, (image.clone().requires_grad_(), text, *others))
            gradient = function(image, *others).requires_grad_()
            adjoint = getattr(torch.ops.imgconv.adjoint, overload)
            torch.library.opcheck(adjoint, (gradient, text, image.shape, image.dtype, *others))

    def test_a_gradient_of_the_wrong_shape_is_refused(self):
        image = self.rand(2, 3, 12, 14)
        text = calls_in(graph_of(blur, image))[0].args[1]
        for wrong in image[:1], image.float():
            with self.assertRaisesRegex(ValueError, "like the result"):
                torch.ops.imgconv.adjoint(wrong, text, image.shape, image.dtype)

    def test_graphs_hold_the_filter_and_read_their_inputs(self):
        def ours(x, sigmas):
            return JOB(blur(x, sigmas), layout="nchw")

        first, second = ((self.rand(2, 3, 12, 14), self.rand(2) + 0.2) for _ in range(2))
        graphs = [graph_of(ours, *first, tracing_mode=mode) for mode in ("real", "fake", "symbolic")]
        graphs.append(graph_of(ours, *first, pre_dispatch=True))
        if hasattr(torch.jit, "trace"):
            with warnings.catch_warnings(action="ignore"):
                graphs.append(torch.jit.trace(ours, first))
        for graph in graphs:
            self.assert_close(graph(*second), job_in_torch(blurred_each(*second)))

    def test_an_exported_program_is_whole(self):
        class Model(torch.nn.Module):
            def forward(self, x):
                return JOB(x, layout="nchw")

        image, free = self.rand(5, 3, 20, 11), torch.export.Dim.DYNAMIC
        for strict in False, True:
            sizes, file = [{0: free, 2: free, 3: free}], io.BytesIO()
            example = (self.rand(2, 3, 12, 14),)
            torch.export.save(
                torch.export.export(Model(), example, dynamic_shapes=sizes, strict=strict), file
            )
            file.seek(0)
            self.assert_close(
                gradient_of(torch.export.load(file).module(), image), gradient_of(job_in_torch, image)
            )

    def test_meta_tensors(self):
        result = imgconv.log(torch.empty(20, 30, 3, dtype=torch.uint8, device="meta"), 1, border="valid")
        self.assertEqual((result.shape, result.dtype, result.is_meta), ((12, 22, 3), torch.float32, True))

    def test_vmap_makes_one_call(self):
        for layout, shape in (
            (None, (9, 11)),
            (None, (9, 11, 3)),
            ("nchw", (2, 3, 9, 11)),
            ("cdhw", (2, 8, 9, 11)),
        ):
            with self.subTest(layout=layout, shape=shape):
                images = self.rand(shape[0], 4, *shape[1:])
                mapped = torch.vmap(lambda x, layout=layout: JOB(x, layout=layout), in_dims=1)
                want = torch.stack([JOB(x, layout=layout) for x in images.unbind(1)])
                self.assert_close(mapped(images), want)
                self.assertEqual(len(calls_in(graph_of(mapped, images))), 1)

    def test_vmap_over_sigmas_kernels_signals_and_volumes(self):
        images, sigmas, kernels = self.rand(3, 2, 1, 9, 11), self.rand(3, 2) + 0.2, self.rand(3, 3, 3)
        for function, axes, arguments in (
            (blur, (0, 0), (images, sigmas)),
            (blur, (0, 0), (images, sigmas[:, 0])),
            (blur, (0, None), (images, sigmas[0])),
            (blur, (None, 1), (images[0], sigmas.T)),
            (imgconv.gaussian, (0, 0), (images[:, 0, 0], sigmas[:, 0])),
            (imgconv.correlate, (0, 0), (images[:, 0, 0], kernels)),
            (imgconv.correlate, (0, None), (images[:, 0, 0], kernels[0])),
            (imgconv.correlate, (0, None), (self.rand(3, 7, 8, 9), kernels)),
            (imgconv.gaussian, (0, None), (self.rand(3, 30), 1.5)),
        ):

            def loop(*given, function=function, axes=axes):
                rows = [[each] * 3 if axis is None else each.unbind(axis) for each, axis in zip(given, axes)]
                return torch.stack([function(*row) for row in zip(*rows)])

            self.assert_close(
                gradient_of(torch.vmap(function, axes), *arguments), gradient_of(loop, *arguments)
            )
        self.assertRaisesRegex(ValueError, "3 values", torch.vmap(blur), images, self.rand(3, 3))


class TracingOnGpu(OnGpu, Tracing):
    pass
