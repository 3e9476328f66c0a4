"""Every filter, border, modifier, alpha mode and sample type against the oracle, on each back end."""

import json
import math
import os
import random
import struct
import unittest
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import oracle
from filter_checks import FilterChecks
from oracle import BORDERS, Image, Kernel, box, convolved, rounded, rows_of
from support import ROOT, CliTest, has_gpu, noise, read_npy, read_pam, write_npy, write_pam

LOPSIDED = "1 -2 3 5;4 0 -6 2;7 8 1 -3"
TINY = noise(1, 1, 3), noise(1, 6, seed=2), noise(7, 1, 3, seed=3), noise(2, 2, 1, 1)
ROOMY = noise(19, 12, 3), noise(70, 11, seed=4), noise(13, 14, 1, 1023), noise(12, 11, 3, 65535)
EIGHT_BIT, SIXTEEN_BIT = noise(45, 24, 3), noise(31, 22, 1, 65535)


def with_holes(image):
    """The left third is transparent, in colours that must never show."""
    pixels = enumerate(image.pixels())
    hidden = ((*p[:-1], 0) if i % image.width < image.width // 3 else p for i, p in pixels)
    return image.holding(v for pixel in hidden for v in pixel)


TRANSLUCENT = tuple(map(with_holes, (noise(18, 9, 4), noise(15, 8, 2), noise(12, 9, 4, 65535))))


def random_rows(width, height, low, high, seed=1):
    draw = random.Random(seed)
    number = draw.randint if isinstance(low, int) else draw.uniform
    return tuple(tuple(number(low, high) for _ in range(width)) for _ in range(height))


def as_text(rows):
    return ";".join(" ".join(map(str, row)) for row in rows)


def real_noise(width, height, channels, kind):
    values = random_rows(width * height * channels, 1, -100.0, 100.0)[0]
    if kind == "f4":
        values = struct.unpack(f"{len(values)}f", struct.pack(f"{len(values)}f", *values))
    return Image(width, height, channels, 0, values)


class FilterTests(FilterChecks):
    def test_borders_of_a_lopsided_kernel(self):
        for border in BORDERS:
            images = ROOMY if border == "valid" else TINY + ROOMY
            arguments = "-k", LOPSIDED, "--divisor", 20, "--border", border
            self.check_exact(images, arguments, Kernel(rows_of(LOPSIDED), border, divisor=20))

    def test_boxes(self):
        self.check_exact(TINY + ROOMY, ("--blur", 0), lambda image: image)
        self.check_exact(TINY + ROOMY, ("-b", 1), box(1))
        for radius, border in (2, "valid"), (4, "symmetric"), (9, "reflect101"), (8, "wrap"):
            images = ROOMY if border == "valid" else (*TINY, ROOMY[2])
            self.check_exact(images, ("--blur", radius, "--border", border), box(radius, border))

    def test_modifiers_of_a_kernel(self):
        rows = rows_of(LOPSIDED)
        for arguments, kernel in [
            (("--normalize", "--flip"), Kernel(oracle.turned(rows), divisor=20)),
            (("--normalize", "--divisor", 0.75), Kernel(rows, divisor=15)),
            (("--divisor", -7.5, "--bias", 200.25), Kernel(rows, divisor=-7.5, bias=Fraction(801, 4))),
            (
                ("--divisor", "-40/3", "--abs", "--bias", -3, "--anchor", "3,0", "--dilation", 2),
                Kernel(rows, divisor=Fraction(-40, 3), absolute=True, bias=-3, anchor=(3, 0), dilation=2),
            ),
            (
                ("--divisor", 16, "--anchor", "0,2", "--dilation", 3, "--border", "reflect101"),
                Kernel(rows, "reflect101", anchor=(0, 2), dilation=3, divisor=16),
            ),
        ]:
            self.check_exact(TINY + ROOMY, ("-k", LOPSIDED, *arguments), kernel)

    def test_modifiers_of_the_other_filters(self):
        arguments = "--blur", 1, "--dilation", 2, "--anchor", "0,2", "--divisor", 11, "--bias", 5
        self.check_exact(ROOMY, arguments, box(1, dilation=2, anchor=(0, 2), divisor=11, bias=5))
        arguments = "--gaussian", 0.8, "--dilation", 2, "--divisor", 0.8, "--bias", -9, "--border", "wrap"
        kernel = oracle.gaussian(0.8, border="wrap", dilation=2, divisor=Fraction(4, 5), bias=-9)
        self.check_close(ROOMY, arguments, kernel)
        arguments = "--sobel", "--divisor", 4, "--bias", 3, "--dilation", 2, "--border", "valid"
        self.check_exact(ROOMY, arguments, lambda i: oracle.sobel(i, "valid", divisor=4, bias=3, dilation=2))

    def test_fractions_and_decimals_are_exact(self):
        for text in "1/3 1/6;1/7 5/14", "0.1 0.2 0.1;0.05 0.15 0.05;-0.1 0.35 0.1":
            self.check_exact(ROOMY, ("-k", text), Kernel(rows_of(text)))

    def test_extreme_weights_do_not_overflow(self):
        rows = random_rows(5, 5, -32767, 32767)
        self.check_exact(ROOMY, ("-k", as_text(rows), "--divisor", 99991), Kernel(rows, divisor=99991))
        white = [Image(9, 9, 1, maxval, (maxval,) * 81) for maxval in (255, 65535)]
        rows = ((32767,) * 9,) * 8 + ((32766,) * 9,)
        self.check_exact(white, ("-k", as_text(rows), "--normalize"), Kernel(rows, divisor=32767 * 81 - 9))

    def test_one_line_kernels(self):
        arguments = "-k", "1 2 3 4 5 6 7 8 9", "--normalize", "-k", "1 2 3 4 5 6", "--kernel-size", "2x3"
        first, second = (
            Kernel(rows_of("1 2 3;4 5 6;7 8 9"), divisor=45),
            Kernel(rows_of("1 2;3 4;5 6"), divisor=21),
        )
        self.check_exact(
            ROOMY, (*arguments, "--normalize"), lambda i: convolved(rounded(convolved(i, first)), second)
        )

    def test_chain_rounds_once_after_each_filter(self):
        def answer(image):
            image = rounded(convolved(image, box(1, "wrap")))
            image = rounded(convolved(image, Kernel(rows_of("0 -1 0;-1 5 -1;0 -1 0"), "valid")))
            return oracle.sobel(image, "wrap").part(0, 0, 9, 5)

        arguments = "--border", "wrap", "-b", 1, "-k", "sharpen", "--border", "valid", "--sobel"
        self.check_exact(ROOMY, (*arguments, "--crop", "9x5"), answer)

    def test_sobel(self):
        faint = ROOMY[0].holding(v // 8 for v in ROOMY[0].samples)
        self.check_exact((*TINY, *ROOMY, faint), ("--sobel",), oracle.sobel)

    def test_gaussians(self):
        for sigma, radius, border in [
            (0.01, None, "replicate"),
            (0.3, None, "zero"),
            (1.5, None, "replicate"),
            (2, 2, "valid"),
            (9, None, "symmetric"),
        ]:
            value = sigma if radius is None else f"{sigma},{radius}"
            self.check_close(
                (EIGHT_BIT, SIXTEEN_BIT),
                ("--gaussian", value, "--border", border),
                lambda image, given=(sigma, radius, border): oracle.smoothed(image, *given),
            )

    def test_huge_gaussians(self):
        ramps = [Image(64, 1, 1, top, tuple(top * x * x // 63**2 for x in range(64))) for top in (255, 65535)]
        for sigma in 33, 400:
            self.check_close(ramps, ("--gaussian", sigma), lambda i, sigma=sigma: oracle.smoothed(i, sigma))

    def test_an_infinity_under_both_signs_is_a_nan_on_one_row_too(self):
        row = Image(3, 1, 1, 0, (0.0, math.inf, 0.0))
        ((got, _),) = self.filtered([row], "-k", "1;0;-2", "--border", "replicate", kind="f8", output="npy")
        self.assertEqual([math.isnan(value) for value in got.samples], [False, True, False])

    def test_a_long_kernel_on_one_row_keeps_the_signs_of_infinities(self):
        row = Image(3, 1, 1, 0, (1.0, math.inf, 2.0))
        rows = [(1, 1 if y else -1, -2) for y in range(15)]
        for border in "replicate", "symmetric", "wrap":
            words = "-k", ";".join(" ".join(map(str, each)) for each in rows), "--border", border
            ((got, _),) = self.filtered([row], *words, kind="f8", output="npy")
            self.assertEqual(list(map(str, got.samples)), ["-inf", "nan", "inf"], border)

    def test_unsharp(self):
        for given in (1.5,), (0.8, 2), (1, 25), (1, -0.5), (1.2, 1.5, 20):
            soft = rounded(convolved(EIGHT_BIT, box(1, "replicate")))
            images = (soft, EIGHT_BIT, SIXTEEN_BIT) if len(given) < 3 else (soft,)
            arguments = "--unsharp", ",".join(map(str, given))
            self.check_close(images, arguments, lambda image, given=given: oracle.unsharp(image, *given))
        arguments = "--unsharp", 1, "--border", "valid"
        self.check_close((EIGHT_BIT,), arguments, lambda image: oracle.unsharp(image, 1, border="valid"))

    def test_measured_kernels(self):
        blur = random_rows(7, 5, 0.0, 1.0)
        total = Fraction(math.fsum(map(math.fsum, blur)))
        images = EIGHT_BIT, SIXTEEN_BIT
        self.check_close(images, ("-k", as_text(blur), "--normalize"), Kernel(blur, divisor=total))
        for rows in random_rows(4, 4, -0.3, 0.4), random_rows(3, 2, -40.0, 40.0), oracle.gaussian(1).rows:
            self.check_close(images, ("-k", as_text(rows)), Kernel(rows))

    def test_flat_stays_flat(self):
        levels = (255, 255), (255, 1), (255, 127), (65535, 65535), (65535, 32769), (1023, 1022)
        flat = [Image(9, 7, 3, maxval, (level,) * 189) for maxval, level in levels]
        flat += [Image(5, 4, 2, top, (top - 1, top // 3) * 20) for top in (255, 65535)]
        psf = as_text(random_rows(31, 31, 0.0, 1.0))
        arguments = (
            "--gaussian",
            "1,2",
            "--gaussian",
            40,
            "--unsharp",
            "2,9",
            "-b",
            63,
            "-k",
            psf,
            "--normalize",
        )
        self.check_exact(flat, ("--border", "replicate", *arguments), lambda image: image)

    def test_alpha_weights_an_average(self):
        self.check_exact(TRANSLUCENT, ("--blur", 1), lambda image: oracle.alpha_weighted(image, box(1)))
        kernel = Kernel(rows_of("1 2 0;3 1 5"), "valid", divisor=12)
        arguments = "-k", "1 2 0;3 1 5", "--normalize", "--border", "valid"
        self.check_exact(TRANSLUCENT, arguments, lambda image: oracle.alpha_weighted(image, kernel))

    def test_alpha_weights_inexact_averages(self):
        psf = random_rows(5, 3, 0.0, 1.0)
        for arguments, kernel in [
            (("--gaussian", 1), oracle.gaussian(1)),
            (("--gaussian", 0.7), oracle.gaussian(0.7)),
            (("-k", as_text(psf), "--normalize"), Kernel(psf, divisor=Fraction(sum(map(sum, psf))))),
        ]:
            with self.subTest(arguments=arguments):
                for image, got in zip(TRANSLUCENT, self.filtered(TRANSLUCENT, *arguments)):
                    pairs = zip(got.pixels(), oracle.alpha_weighted(image, kernel).pixels())
                    shown = [(a, b) if a[-1] else (a[-1:], b[-1:]) for a, b in pairs]
                    self.assertLessEqual(max(abs(u - v) for a, b in shown for u, v in zip(a, b)), 1)

    def test_alpha_weights_an_average_printed_to_four_places(self):
        image = Image(4, 1, 4, 255, (128, 128, 128, 255) * 2 + (0, 255, 0, 0) * 2)
        (got,) = self.filtered([image], "-k", "0.3333 0.3333 0.3333", "--border", "replicate")
        self.assertEqual(got.samples[:12], (128, 128, 128, 255, 128, 128, 128, 170, 128, 128, 128, 85))

    def test_alpha_is_kept_by_other_filters(self):
        edge = Kernel(rows_of("-1 -1 -1;-1 8 -1;-1 -1 -1"), "valid")
        for check, arguments, kernel, answer in [
            (self.check_exact, ("-k", "edge", "--border", "valid"), edge, lambda i: convolved(i, edge)),
            (self.check_exact, ("--sobel",), box(1), oracle.sobel),
            (self.check_exact, ("-b", 2, "--alpha", "keep"), box(2), lambda i: convolved(i, box(2))),
            (self.check_close, ("--unsharp", 1, "--alpha", "keep"), box(3), lambda i: oracle.unsharp(i, 1)),
        ]:
            check(TRANSLUCENT, arguments, lambda i, k=kernel, f=answer: oracle.alpha_kept(i, k, f(i)))

    def test_unsharp_keeps_hidden_colour_out_of_the_rim(self):
        logos = [
            Image(40, 2, 4, top, ((0, top, 0, 0) * 20 + (180, 140, 100, top) * 19 + (180, 140, 100, 9)) * 2)
            for top in (255, 65535)
        ]
        for logo, got in zip(logos, self.filtered(logos, "--unsharp", "2,3")):
            self.assertEqual(got.part(20, 0, 20, 2), logo.part(20, 0, 20, 2))
            self.assertEqual(got.samples[3::4], logo.samples[3::4])

    def test_a_wide_unsharp_leaves_a_flat_thin_picture_flat(self):
        grey = Image(2000, 1, 4, 255, (100, 100, 100, 255) * 2000)
        self.check_exact([grey], ("--unsharp", 900, "--border", "zero"), lambda image: image)

    def test_unsharp_weights_its_blur_by_alpha(self):
        def answer(image):
            return oracle.alpha_kept(image, blur, oracle.masked(image, blur, 1.5, 0, weighted=True))

        blur = oracle.gaussian(1)
        solid = [i.holding(v for *c, a in i.pixels() for v in (*c, a // 2 + 1)) for i in TRANSLUCENT]
        self.check_close(solid, ("--unsharp", "1,1.5"), answer)

    def test_alpha_modes_on_request(self):
        self.check_exact(TRANSLUCENT, ("-b", 1, "--alpha", "independent"), box(1))
        kernel = Kernel(rows_of("0 -1 0;-1 5 -1;0 -1 0"))
        arguments = "-k", "sharpen", "--alpha", "weighted"
        self.check_exact(TRANSLUCENT, arguments, lambda image: oracle.alpha_weighted(image, kernel))

    def test_data_is_neither_clamped_nor_rounded(self):
        image, kernel = ROOMY[3], Kernel(rows_of(LOPSIDED))
        whole, sevenths = convolved(image, kernel), convolved(image, replace(kernel, divisor=7))
        self.check_data(image, ("-k", LOPSIDED), whole, "i4")
        self.check_data(image, ("-k", LOPSIDED, "--type", "i64"), whole, "i8")
        self.check_data(image, ("-k", LOPSIDED, "--type", "f32"), whole, "f4")
        self.check_data(image, ("-k", LOPSIDED, "--divisor", 7), sevenths, "f8")
        self.check_data(image, ("-k", LOPSIDED, "--divisor", 7, "--type", "i32"), sevenths, "i4", 0.5)
        self.check_data(image, ("--sobel",), oracle.sobel(image), "f8")
        self.check_data(image, ("--gaussian", 1.3), oracle.smoothed(image, 1.3), "f8", 1e-12 * 65535)

    def test_a_large_kernel_meets_the_float_bound_in_its_faintest_tap(self):
        star = Image(23, 22, 1, 65535, tuple(65535 * (i == 11 * 23 + 11) for i in range(23 * 22)))
        for faintest in 1e-3, 1e-15:
            rows = ((faintest,) * 21, *random_rows(21, 20, 1e-3, 4e-3))
            want = convolved(star, Kernel(rows))
            for sample_type, kind, share in ("f32", "f4", 1e-5), ("f64", "f8", 1e-12):
                bounds = want.holding(share * v for v in want.samples)
                self.check_data(star, ("-k", as_text(rows), "--type", sample_type), want, kind, bounds)

    def test_a_divisor_costs_a_float_result_no_digits(self):
        image = ROOMY[3]
        want = convolved(image, oracle.gaussian(0.6, divisor=-(10**9)))
        self.check_data(image, ("--gaussian", 0.6, "--divisor", "-1e9"), want, "f8", 1e-12)

    def test_wide_matrices_stay_exact(self):
        rows = random_rows(3, 3, -30000, 30000)
        for kind, top in ("i4", 2**31 - 1), ("i8", 2**43):
            matrix = Image(11, 6, 1, 0, random_rows(66, 1, -top, top)[0])
            self.check_data(matrix, ("-k", as_text(rows)), convolved(matrix, Kernel(rows)), "i8", kind=kind)

    def test_chain_on_a_matrix_keeps_sign_and_fractions(self):
        matrix = Image(11, 6, 2, 0, random_rows(132, 1, -999, 999)[0])
        want = convolved(convolved(convolved(matrix, Kernel(rows_of(LOPSIDED))), box(1)), box(2, "wrap"))
        arguments = "-k", LOPSIDED, "-b", 1, "-b", 2, "--border", "wrap"
        self.check_data(matrix, arguments, want, "f8", 1e-8, kind="i4")

    def test_float_images(self):
        rows = random_rows(5, 4, -1.0, 1.0)
        for kind, share in ("f4", 1e-5), ("f8", 1e-12):
            image = real_noise(23, 9, 3, kind)
            for arguments, kernel in [
                (("-k", as_text(rows), "--border", "symmetric"), Kernel(rows, "symmetric")),
                (("--gaussian", 0.9), oracle.gaussian(0.9)),
                (("--blur", 2), box(2)),
            ]:
                sizes = replace(kernel, rows=tuple(tuple(abs(w) * share for w in row) for row in kernel.rows))
                bounds = convolved(image.holding(map(abs, image.samples)), sizes)
                self.check_data(image, arguments, convolved(image, kernel), kind, bounds, kind=kind)

    def test_nan_reaches_only_its_windows(self):
        image = Image(40, 30, 1, 0, tuple(math.nan if i == 12 * 40 + 9 else 1.0 for i in range(1200)))
        ((got, _),) = self.filtered([image], "--blur", 3, "--gaussian", "1,2", kind="f4", output="npy")
        reached = [abs(x - 9) <= 5 and abs(y - 12) <= 5 for y in range(30) for x in range(40)]
        self.assertEqual([math.isnan(value) for value in got.samples], reached)

    def test_doubles_hold_sums_that_floats_cannot(self):
        write_npy("huge.npy", (4, 4), [-(2.0**127)] * 16, "f4")
        arguments = "-k", "sharpen", "--border", "replicate", "--type", "f64"
        self.imgconv("huge.npy", *arguments, *self.backend, "-o", "out.npy")
        self.assertEqual(read_npy("out.npy")[0].samples, (-(2.0**127),) * 16)

    def test_doubles_widen_every_sum(self):
        step, big = Image(3, 1, 1, 0, (0, 0, 2.0**127)), 2.0**127
        for arguments, want in [
            (("--sobel",), (0, 4 * big, 4 * big)),
            (("-k", 4, "-k", "1/2"), (0, 0, 2 * big)),
            (("--unsharp", 0.01, "--divisor", "1/8"), (0, 0, 8 * big)),
        ]:
            self.check_data(step, (*arguments, "--type", "f64"), step.holding(want), "f8", kind="f4")

    def test_sobel_of_huge_and_tiny_numbers(self):
        for size in 1e200, 1e-200:
            step = Image(80, 1, 1, 0, (0,) * 40 + (size,) * 40)
            want = step.holding(4 * size if x in (39, 40) else 0 for x in range(80))
            self.check_data(step, ("--sobel",), want, "f8", 1e-12 * size, kind="f8")

    def test_the_sign_is_dropped_after_a_negative_divisor(self):
        step, modifiers = Image(3, 1, 1, 255, (0, 0, 10)), ("--divisor", -2, "--abs")
        self.check_exact([step], ("--sobel", *modifiers), lambda i: i.holding((0, 20, 20)))
        self.check_exact([step], ("--unsharp", 0.01, *modifiers), lambda i: i.holding((0, 0, 5)))

    def test_filter_banks(self):
        bank = [[random_rows(3, 2, -9, 9, seed=3 * k + c) for c in range(3)] for k in range(5)]
        write_npy(
            "bank.npy", (5, 3, 2, 3), [w for each in bank for rows in each for row in rows for w in row]
        )
        self.check_data(ROOMY[0], ("-k", "bank.npy"), oracle.banked(ROOMY[0], bank), "i4")
        image, flipped = real_noise(9, 7, 3, "f8"), [list(map(oracle.turned, each)) for each in bank]
        arguments = "-k", "bank.npy", "--flip", "--border", "valid"
        self.check_data(image, arguments, oracle.banked(image, flipped, "valid"), "f8", 1e-10, kind="f8")


class OnReference(FilterTests, CliTest):
    backend = "--backend", "reference"


class OnCpu(FilterTests, CliTest):
    backend = ("--cpu",)


class OnGpu(FilterTests, CliTest):
    backend = "--gpu", "--no-fallback"

    @classmethod
    def setUpClass(cls):
        if not has_gpu():
            raise unittest.SkipTest("there is no GPU")


class PlainTile(CliTest):
    tiled = "--backend", "gpu-tiled", "--no-fallback"

    def setUp(self):
        super().setUp()
        self.need_gpu()

    def test_every_block_size_gives_the_oracles_bytes(self):
        image = noise(45, 37, 3)
        write_pam("in.ppm", image)
        for block in 4, 13, 32:
            self.imgconv("in.ppm", "-k", "1 -2 3;4 5 -6", *self.tiled, "--block", block, "-o", "out.ppm")
            self.assert_same_image(
                read_pam("out.ppm"), rounded(convolved(image, Kernel(rows_of("1 -2 3;4 5 -6"))))
            )

    def test_declines_with_a_reason(self):
        write_pam("in.ppm", noise(50, 50, 3))
        write_pam("deep.pgm", noise(9, 9, 1, 65535))
        write_npy("large.npy", (91, 91), [i * i % 97 for i in range(91 * 91)], "i4")
        for arguments, reason in [
            (["deep.pgm", "--blur", 1], "8-bit and float"),
            (["in.ppm", "-k", "large.npy"], "8000 weights"),
            (["in.ppm", "--blur", 1, "--dilation", 900], "does not fit in shared memory"),
        ]:
            self.refused(*arguments, *self.tiled, status=3, naming=["gpu-tiled cannot run", reason])


class Cufft(CliTest):
    def setUp(self):
        super().setUp()
        self.need_gpu()
        self.image = noise(90, 70, 3)
        write_pam("in.ppm", self.image)
        if b"cannot run" in self.imgconv("in.ppm", "-b", 1, "--backend", "cufft", "-o", "out.ppm").stderr:
            self.skipTest("there is no cuFFT")
        write_pam("deep.pgm", noise(600, 500, 1, 65535))
        write_npy("large.npy", (151, 151), [i * i % 9973 for i in range(151 * 151)], "i4")

    def backend_of(self, *arguments, **options):
        done = self.imgconv(*arguments, "--no-fallback", "--timings", "-", "-q", **options)
        return json.loads(done.stdout)["backend"], done.stderr

    def test_takes_even_a_small_kernel_when_asked(self):
        backend, _ = self.backend_of("in.ppm", "-k", "1 -2 3;4 5 -6", "--backend", "cufft", "-o", "out.ppm")
        self.assertEqual(backend, "cufft")
        self.assert_same_image(
            read_pam("out.ppm"), rounded(convolved(self.image, Kernel(rows_of("1 -2 3;4 5 -6"))))
        )

    def test_declines_a_dilation(self):
        arguments = "in.ppm", "-b", 1, "--dilation", 2, "--backend", "cufft", "--no-fallback"
        self.refused(*arguments, status=3, naming=["cufft cannot run", "dilation"])

    def test_is_loaded_only_when_chosen(self):
        for filter, loads in (["--gaussian", 20], False), (["-k", "large.npy", "--normalize"], True):
            _, trace = self.backend_of("deep.pgm", *filter, "--gpu", env={"LD_DEBUG": "files"})
            self.assertEqual(b"libcufft" in trace, loads)

    def test_without_it_the_direct_sum_gives_the_same_bytes(self):
        job = "deep.pgm", "-k", "large.npy", "--normalize", "--gpu"
        self.assertEqual(self.backend_of(*job, "-o", "fft.pgm")[0], "cufft")
        for major in range(10, 20):
            Path(f"libcufft.so.{major}").touch()
        hidden = {"LD_LIBRARY_PATH": f"{os.getcwd()}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
        backend, notes = self.backend_of(*job, "-o", "direct.pgm", env=hidden)
        self.assertEqual((backend[:4], notes), ("gpu-", b""))
        self.assertEqual(Path("fft.pgm").read_bytes(), Path("direct.pgm").read_bytes())


class Oracle(unittest.TestCase):
    """The oracle against values worked by hand."""

    def test_borders(self):
        for border, want in ("replicate", "aaabcddd"), ("symmetric", "baabcddc"), ("reflect101", "cbabcdcb"):
            self.assertEqual("".join("abcd"[oracle.source_index(i, 4, border)] for i in range(-2, 6)), want)
        self.assertEqual([oracle.source_index(i, 4, "wrap") for i in (-5, -1, 4, 9)], [3, 3, 0, 1])

    def test_kernel_is_not_flipped(self):
        dot = Image(3, 3, 1, 255, (0, 0, 0, 0, 10, 0, 0, 0, 0))
        got = convolved(dot, Kernel(rows_of("1 2 3;4 5 6;7 8 9")))
        self.assertEqual(got.samples, (90, 80, 70, 60, 50, 40, 30, 20, 10))

    def test_halves_round_up_and_clamp(self):
        image = Image(5, 1, 1, 9, (Fraction(-1, 2), 0.49, 0.5, Fraction(5, 2), 9.5))
        self.assertEqual(rounded(image).samples, (0, 0, 1, 3, 9))


class BuiltInKernels(CliTest):
    def test_each_is_its_file_and_has_the_right_sum(self):
        zero_sum = {"edge", "laplacian", "laplacian5", "sobel-x", "sobel-y"}
        image = noise(12, 7)
        write_pam("in.pgm", image)
        for path in sorted((ROOT / "filters").glob("*.txt")):
            with self.subTest(path.name):
                rows = rows_of(";".join(x for x in path.read_text().splitlines() if not x.startswith("#")))
                self.assertEqual(sum(map(sum, rows)), 0 if path.stem in zero_sum else 1)
                self.imgconv("in.pgm", "-k", path.stem, "-o", "out.pgm")
                self.assert_same_image(read_pam("out.pgm"), rounded(convolved(image, Kernel(rows))))

    def test_a_file_wins_over_a_name_but_a_folder_does_not(self):
        write_pam("in.pgm", Image(1, 1, 1, 255, (7,)))
        Path("sharpen.txt").write_text("3\n")
        os.mkdir("edge")
        self.imgconv("in.pgm", "-k", "sharpen.txt", "-k", "edge", "-o", "out.pgm")
        self.assertEqual(read_pam("out.pgm").samples, (7 * 3 * 8,))
