"""Holes, derivatives, differences of Gaussians and linear light against the oracle, on each back end."""

import math
import random
import struct
import unittest
from dataclasses import replace
from pathlib import Path

import oracle
from filter_checks import FilterChecks
from format_support import FormatTest
from oracle import (
    BORDERS,
    Image,
    Kernel,
    bell,
    box,
    combined,
    convolved,
    emptied,
    gaussian,
    outer,
    rounded,
    rows_of,
    slope,
    valid_mean,
)
from small_files import BITS, SAMPLE_FORMAT, chunk, chunks_of, fits, page, png, tiff
from support import CliTest, has_gpu, noise, read_npy, read_pam, write_npy, write_pam

PICTURES = noise(41, 16, 3), noise(23, 14, 1, 65535)
SMALL = noise(1, 1, 3), noise(2, 7, seed=2), noise(70, 3, 1, 1023)


def punched(image, share, mark=0):
    """With holes here and there, one large one, and no other sample of that value."""
    draw = random.Random(5).random
    places = ((i // image.channels % image.width, v) for i, v in enumerate(image.samples))
    other = 1 if mark == 0 else mark - 1
    return image.holding(
        mark if draw() < share or 3 <= x < 11 else other if v == mark else v for x, v in places
    )


def heights(kind):
    draw = random.Random(3).randint
    return punched(
        Image(24, 13, 1, 0, tuple(draw(-400, 3000) / (8 if kind[0] == "f" else 1) for _ in range(312))),
        0.1,
        -9999,
    )


class MeasuringTests(FilterChecks):
    def check_holes(self, images, arguments, answer, mark=0, levels=0):
        """`answer` has None for what is missing. The rest is within `levels` of its rounded values."""
        with self.subTest(arguments=" ".join(map(str, arguments))):
            for image, got in zip(images, self.filtered(images, *arguments, "--nodata", mark)):
                want = answer(emptied(image, mark))
                self.assert_same_shape(got, want)
                self.assertEqual([v == mark for v in got.samples], [v is None for v in want.samples])
                whole = rounded(want.holding(v or 0 for v in want.samples)).samples
                whole = (v if v != mark else v - 1 if v == image.maxval else v + 1 for v in whole)
                errors = [abs(a - b) for a, b, v in zip(got.samples, whole, want.samples) if v is not None]
                self.assertLessEqual(max(errors, default=0), levels)

    def test_an_axis_of_its_own(self):
        for border in "zero", "symmetric", "valid":
            self.check_exact(
                PICTURES,
                ("-b", 3, "--radius-y", 1, "--border", border),
                Kernel(((1,) * 7,) * 3, border, divisor=21),
            )
        self.check_exact(PICTURES + SMALL, ("-b", 0, "--radius-y", 9), Kernel(((1,),) * 19, divisor=19))
        for across, down, rows in (
            (1, 2, outer(bell(1), bell(2))),
            (1.5, 0, (bell(1.5),)),
            (0, 1, outer((1,), bell(1))),
        ):
            self.check_close(PICTURES, ("--gaussian", across, "--sigma-y", down), Kernel(rows, "replicate"))
        self.check_close(
            PICTURES,
            ("--unsharp", 1, "--sigma-y", 0),
            lambda image: oracle.masked(image, Kernel((bell(1),), "replicate"), 1, 0),
        )

    def test_derivatives(self):
        orders = (1, 0), (0, 1), (2, 0), (1, 1), (1, 2), (2, 2)
        for (x, y), border, sigma in zip(orders, BORDERS, (1.2, 2, 0.6, 1, 1.5, 0.8)):
            kernel = Kernel(outer(slope(sigma, x), slope(sigma, y)), border)
            words = "--gaussian", sigma, "--derivative", f"{x},{y}", "--border", border
            self.check_close(PICTURES, (*words, "--bias", 100), replace(kernel, bias=100))
            self.check_data(PICTURES[1], words, convolved(PICTURES[1], kernel), "f8", 1e-7)
        words = "--gaussian", "2,5", "--derivative", "1,0", "--abs", "--divisor", 0.25
        self.check_close(
            PICTURES,
            words,
            Kernel(outer(slope(2, 1, 5), slope(2, 0, 5)), "replicate", divisor=0.25, absolute=True),
        )

    def test_a_flat_picture_has_no_detail(self):
        flat = [image.holding([image.maxval] * len(image.samples)) for image in PICTURES + SMALL]
        for words in (
            ("--log", 0.7),
            ("--dog", "1,9"),
            ("--highpass", 3),
            ("--gaussian", 4, "--derivative", "2,1"),
        ):
            self.check_exact(
                flat,
                (*words, "--bias", 50, "--divisor", 0.01),
                lambda image: image.holding([50] * len(image.samples)),
            )

    def test_laplacian_and_differences(self):
        def difference(first, second):
            return lambda image: combined(
                lambda a, b: a - b + 128, convolved(image, first), convolved(image, second)
            )

        cases = [
            (("--log", 1), Kernel(oracle.laplacian_rows(1, 1), "replicate", bias=128)),
            (
                ("--log", 1.5, "--sigma-y", 0.7),
                Kernel(oracle.laplacian_rows(1.5, 0.7), "replicate", bias=128),
            ),
            (("--log", 2, "--sigma-y", 0), Kernel((slope(2, 2),), "replicate", bias=128)),
            (("--dog", "1,1.6"), difference(gaussian(1), gaussian(1.6))),
            (
                ("--dog", "2,1", "--sigma-y", 1),
                difference(*(Kernel(outer(bell(s), bell(s / 2)), "replicate") for s in (2, 1))),
            ),
            (("--highpass", 2), difference(box(0), gaussian(2))),
        ]
        for words, answer in cases:
            self.check_close(PICTURES, (*words, "--bias", 128), answer)
            want = answer(PICTURES[1]) if callable(answer) else convolved(PICTURES[1], answer)
            self.check_data(PICTURES[1], (*words, "--bias", 128, "--type", "f32"), want, "f4", 0.01)
        whole = difference(gaussian(0.5), gaussian(1))
        self.check_close(
            PICTURES,
            ("--dog", "0.5,1", "--border", "valid", "--bias", 128),
            lambda image: whole(image).part(3, 3, image.width - 6, image.height - 6),
        )

    def test_ignored_border(self):
        for words, kernel in (
            (("-b", 2), box(2, "ignore")),
            (("-k", "1 2 3;4 0 6", "--divisor", 20), Kernel(rows_of("1 2 3;4 0 6"), "ignore", divisor=20)),
        ):
            self.check_exact(
                PICTURES + SMALL[1:],
                (*words, "--border", "ignore"),
                lambda image, k=kernel: valid_mean(image, k),
            )
        blur = gaussian(1.5, border="ignore")
        self.check_close(
            PICTURES + SMALL, ("--gaussian", 1.5, "--border", "ignore"), lambda image: valid_mean(image, blur)
        )
        self.check_close(
            PICTURES,
            ("--unsharp", 1.5, "--border", "ignore"),
            lambda image: combined(lambda a, b: 2 * a - b, image, valid_mean(image, blur)),
        )

    def test_ignored_border_keeps_a_picture_opaque_and_hides_clear_colour(self):
        image = Image(3, 1, 2, 255, (10, 255, 40, 255, 200, 0))
        self.check_exact(
            [image], ("-b", 1, "--border", "ignore"), lambda image: image.holding((25, 255, 25, 170, 40, 128))
        )

    def test_exact_averages_skip_holes(self):
        for border in *BORDERS, "ignore":
            self.check_holes(
                [punched(image, 0.2) for image in PICTURES],
                ("-b", 2, "--border", border),
                lambda image, b=border: valid_mean(image, box(2, b)),
            )
        ring = Kernel(rows_of("1 2 1;2 0 2;1 2 1"), "wrap", divisor=24)
        for fill in (), ("--fill",):
            images = [punched(image, 0.6, 100) for image in PICTURES]
            self.check_holes(
                images,
                ("-k", "1 2 1;2 0 2;1 2 1", "--divisor", 24, "--border", "wrap", *fill),
                lambda image, f=fill: valid_mean(image, ring, f),
                100,
            )

    def test_gaussians_skip_holes(self):
        for share, border, fill in (
            (0.02, "replicate", ()),
            (0.9, "ignore", ()),
            (0.5, "zero", ()),
            (0.97, "ignore", ("--fill",)),
        ):
            images, kernel = [punched(image, share) for image in PICTURES], gaussian(1.2, border=border)
            self.check_holes(
                images,
                ("--gaussian", 1.2, "--border", border, *fill),
                lambda image, k=kernel, f=fill: valid_mean(image, k, f),
                levels=1,
            )
        images = [punched(image, 0.2) for image in PICTURES]
        for words, function in (
            (("--unsharp", 1), lambda own, narrow, wide: 2 * own - narrow),
            (("--highpass", 1, "--bias", 128), lambda own, narrow, wide: own - narrow + 128),
            (("--dog", "1,1.3", "--bias", 128), lambda own, narrow, wide: narrow - wide + 128),
        ):
            self.check_holes(
                images,
                words,
                lambda image, f=function: combined(
                    f, image, *(valid_mean(image, gaussian(s)) for s in (1, 1.3))
                ),
                levels=1,
            )

    def test_results_away_from_holes_are_those_of_the_plain_filter(self):
        images = [
            image.holding(0 if i == 0 else v or 1 for i, v in enumerate(image.samples)) for image in PICTURES
        ]
        for plain, masked in zip(
            self.filtered(images, "--gaussian", 1), self.filtered(images, "--gaussian", 1, "--nodata", 0)
        ):
            self.assert_same_image(
                *(image.part(4, 0, image.width - 4, image.height) for image in (plain, masked))
            )

    def test_other_kernels_lose_what_a_hole_touches(self):
        images = [punched(image, 0.01) for image in PICTURES]
        kernel = Kernel(rows_of("-1 0 1;0 0 0;0 2 0"), "symmetric", dilation=2)
        self.check_holes(
            images,
            ("-k", "-1 0 1;0 0 0;0 2 0", "--border", "symmetric", "--dilation", 2),
            lambda image: oracle.unless_hit(image, kernel),
        )
        across = Kernel(outer(slope(0.5, 1), slope(0.5, 0)), "replicate", bias=128)
        self.check_holes(
            images,
            ("--gaussian", 0.5, "--derivative", "1,0", "--bias", 128),
            lambda image: oracle.unless_hit(image, across),
            levels=1,
        )
        gradients = [
            Kernel(rows_of(rows), "replicate") for rows in ("-1 0 1;-2 0 2;-1 0 1", "-1 -2 -1;0 0 0;1 2 1")
        ]
        self.check_holes(
            images,
            ("--sobel",),
            lambda image: combined(math.hypot, *(oracle.unless_hit(image, k) for k in gradients)),
        )

    def test_a_negative_divisor_leaves_an_average_one(self):
        image = heights("f8")
        want = valid_mean(emptied(image, -9999), box(1, "ignore", divisor=-3))
        words = "-b", 1, "--divisor", -3, "--border", "ignore", "--nodata", -9999
        self.check_data(
            image, words, want.holding(-9999 if v is None else v for v in want.samples), "f8", 1e-9, "f8"
        )

    def test_filling_from_the_faintest_weights(self):
        images = [Image(14, 1, 1, white, (100, *[0] * 12, 200)) for white in (255, 65535)]
        for sigma, radius in (1, 6), (0.4, 2), (0.15, 1), (1, 4):
            kernel = gaussian(sigma, radius, "ignore")
            words = "--gaussian", f"{sigma},{radius}", "--fill", "--border", "ignore"
            self.check_holes(images, words, lambda image, k=kernel: valid_mean(image, k, True), levels=1)

    def test_a_result_between_filters_may_equal_the_mark(self):
        flat = Image(6, 1, 1, 255, (100, 100, 100, 100, 100, 0))
        words = (
            "--border",
            "replicate",
            "-k",
            "-1 0 1",
            "-k",
            "1 -2 4",
            "--bias",
            7,
            "--nodata",
            0,
            "--unrounded",
        )
        want = flat.holding((7, 7, 7, 0, 0, 0))
        self.check_exact([flat], words, lambda image: want)
        for kind, want_kind in ("i2", "i4"), ("f4", "f4"):
            self.check_data(flat, words, want, want_kind, kind=kind)

    def test_terrain_with_holes(self):
        for kind, border, options, want_kind, tolerance in (
            ("f4", "ignore", (), "f4", 0.01),
            ("f4", "zero", ("--fill",), "f4", 0.01),
            ("f8", "replicate", ("--fill",), "f8", 1e-9),
            ("i2", "wrap", (), "f8", 1e-9),
            ("i2", "ignore", ("--type", "i16"), "i2", 0.6),
        ):
            image = heights(kind)
            image = image.holding(map(int, image.samples)) if kind == "i2" else image
            want = valid_mean(emptied(image, -9999), gaussian(1, border=border), "--fill" in options)
            words = "--gaussian", 1, "--border", border, "--nodata", -9999, *options
            self.check_data(
                image,
                words,
                want.holding(-9999 if v is None else v for v in want.samples),
                want_kind,
                tolerance,
                kind,
            )

    def test_a_copy_in_linear_light_keeps_every_level(self):
        ramps = [
            Image(white + 1, 1, 1, white, tuple(range(white + 1))) for white in (1, 100, 255, 1023, 65535)
        ]
        ramps += [
            Image(white + 1, 1, 2, white, tuple(v for x in range(white + 1) for v in (x, white - x)))
            for white in (255, 4095)
        ]
        self.check_exact(ramps, ("-b", 0, "--linear"), lambda image: image)

    def test_linear_light(self):
        def lit(function):
            return lambda image: oracle.in_linear_light(image, function)

        def clamped(image):
            return image.holding(min(max(v, 0), image.maxval) for v in image.samples)

        blurred, sharp = lit(lambda image: convolved(image, gaussian(1))), Kernel(rows_of("-1 3 -1"), bias=10)
        self.check_close(PICTURES, ("--gaussian", 1, "--linear"), blurred)
        self.check_data(PICTURES[0], ("--gaussian", 1, "--linear"), blurred(PICTURES[0]), "f8", 1e-9)
        self.check_close(
            (noise(30, 12, 4), noise(9, 8, 2, 65535)),
            ("-b", 1, "--linear"),
            lit(lambda image: oracle.alpha_weighted(image, box(1))),
        )
        chain = "--linear", "-k", "-1 3 -1", "--bias", 10, "-b", 1
        twice = lit(lambda image: convolved(clamped(convolved(image, sharp)), box(1)))
        self.check_close(PICTURES, chain, twice)
        unclamped = lit(lambda image: convolved(convolved(image, sharp), box(1)))
        self.check_data(PICTURES[0], chain, unclamped(PICTURES[0]), "f8", 1e-9)
        self.check_close(PICTURES, (*chain, "--unrounded"), unclamped)

    def test_holes_in_linear_light(self):
        def answer(image):
            mean = valid_mean(image, box(1))
            light = oracle.in_linear_light(
                image.holding(v or 0 for v in image.samples),
                lambda lit: lit.holding(v or 0 for v in valid_mean(emptied(lit, 0), box(1)).samples),
            )
            return combined(lambda value, _: value, light, mean)

        self.check_holes([punched(image, 0.3) for image in PICTURES], ("-b", 1, "--linear"), answer, levels=1)

    def test_unrounded_chain(self):
        slope_down = Kernel(rows_of("-1;0;1"), divisor=4)
        words = "-k", "-1;0;1", "--divisor", 4, "-b", 1, "--bias", 128, "--unrounded"
        self.check_exact(
            PICTURES, words, lambda image: convolved(convolved(image, slope_down), box(1, bias=128))
        )
        want = convolved(convolved(PICTURES[0], gaussian(2)), Kernel(rows_of("1 -2 1")))
        self.check_data(
            PICTURES[0], ("--gaussian", 2, "-k", "1 -2 1", "--unrounded", "--type", "f32"), want, "f4", 1e-5
        )
        self.check_exact(
            [noise(9, 8, 4)],
            ("-b", 1, "-b", 1, "--unrounded"),
            lambda image: oracle.alpha_weighted(oracle.alpha_weighted(image, box(1)), box(1)),
        )

    def test_a_signed_filter_in_a_picture_is_centred_and_not_rounded_on_its_way(self):
        def centred(function):
            return lambda image: combined(lambda v: v + (image.maxval + 1) // 2, function(image))

        def detail(image):
            return combined(lambda a, b: a - b, image, convolved(image, gaussian(1)))

        across = Kernel(outer(slope(1, 1), slope(1, 0)), "replicate")
        self.check_close(PICTURES, ("--highpass", 1), centred(detail))
        self.check_close(
            PICTURES, ("--gaussian", 1, "--derivative", "1,0"), centred(lambda i: convolved(i, across))
        )
        self.check_close(
            PICTURES, ("--highpass", 1, "-b", 1), centred(lambda i: convolved(detail(i), box(1)))
        )
        self.check_close(PICTURES, ("--highpass", 1, "--bias", 0), detail)
        self.check_close(
            PICTURES,
            ("--highpass", 1, "-b", 1, "--abs"),
            lambda i: convolved(detail(i), box(1, absolute=True)),
        )
        self.check_exact(PICTURES, ("-k", "-1 0 1"), Kernel(rows_of("-1 0 1")))

    def test_a_chain_into_data_is_not_rounded(self):
        want = convolved(convolved(PICTURES[0], Kernel(rows_of("-1 0 1"))), gaussian(2))
        self.check_data(PICTURES[0], ("-k", "-1 0 1", "--gaussian", 2), want, "f8", 1e-9)
        self.check_data(PICTURES[0], ("-k", "-1 0 1", "--gaussian", 2, "--type", "f32"), want, "f4", 1e-4)

    def check_floats(self, image, arguments, want, kind="f4"):
        """None stands for NaN, in both."""
        with self.subTest(arguments=arguments, kind=kind):
            given = image.holding(math.nan if v is None else v for v in image.samples)
            ((got, _),) = self.filtered([given], *arguments, kind=kind, output="npy")
            self.assertEqual([math.isnan(v) for v in got.samples], [v is None for v in want.samples])
            for a, b in zip(got.samples, want.samples):
                self.assertTrue(b is None or a == b or abs(a - b) <= 2e-5 * abs(b), f"{a} for {b}")

    def test_one_valid_sample_inside_a_zero_border(self):
        image = Image(25, 23, 1, 0, tuple(1000 if i == 287 else None for i in range(575)))
        words = "--gaussian", "1,5", "--border", "zero", "--nodata", "nan", "--fill"
        for kind in "f4", "f8":
            self.check_floats(image, words, valid_mean(image, gaussian(1, 5, "zero"), fill=True), kind)
        image = Image(9, 400, 2, 0, tuple(i + 1 if i % 7 == 0 else None for i in range(7200)))
        kernel = Kernel(rows_of("1 0.001 2;0.5 1e-6 3"), dilation=3)
        words = (
            "-k",
            "1 0.001 2;0.5 1e-6 3",
            "--dilation",
            3,
            "--nodata",
            "nan",
            "--fill",
            "--max-memory",
            "150K",
        )
        self.check_floats(image, words, valid_mean(image, kernel, fill=True))

    def test_a_kernel_with_faint_negative_weights_is_an_average(self):
        image = emptied(punched(noise(30, 9).holding(range(500, 770)), 0.03), 0)
        for text, answer in ("1 2 1;2 6 2;1 2 -0.5", valid_mean), ("1 2 1;2 6 2;1 2 -2", oracle.unless_hit):
            self.check_floats(image, ("-k", text, "--nodata", "nan"), answer(image, Kernel(rows_of(text))))

    def test_infinity_as_a_mark(self):
        for mark in math.inf, -math.inf:
            image = Image(4, 1, 1, 0, (2, 4, mark, 8))
            words = "-b", 1, "--border", "ignore", "--nodata", mark
            self.check_floats(image, words, image.holding((3, 3, mark, 8)))

    def test_a_true_nan_does_not_become_the_mark(self):
        image = Image(5, 1, 1, 0, (None, 4, 6, -9, 8))
        self.check_floats(image, ("-k", 2, "-k", 2, "--nodata", -9), image.holding((None, 16, 24, -9, 32)))

    def test_a_flat_image_stays_flat_under_a_wide_ignored_border(self):
        shapes = (5, 5, 255), (1, 1, 255), (2, 40, 65535), (30, 30, 65535)
        flat = [Image(w, h, 1, white, (white - 1,) * w * h) for w, h, white in shapes]
        for sigma in 3, 12, 40, 300:
            self.check_exact(flat, ("--gaussian", sigma, "--border", "ignore"), lambda image: image)

    def test_a_dilated_box_beyond_the_image(self):
        for border in "zero", "replicate", "symmetric", "reflect101", "wrap":
            for dilation in 2, 7:
                words = "-b", 30, "--dilation", dilation, "--border", border
                self.check_exact(SMALL, words, oracle.box(30, border=border, dilation=dilation))

    def test_a_far_sample_changes_no_weight(self):
        near = noise(200, 3, 1, 3000)
        for kind in "i2", "i4", "i8":
            images = [near.holding((*near.samples[:-1], corner)) for corner in (0, -32768)]
            results = self.filtered(images, "--gaussian", 20, "--type", "i16", kind=kind, output="npy")
            self.assertEqual(*(result.samples[:130] for result, _ in results))

    def test_a_long_row_or_column_of_weights(self):
        weights = [i % 7 + 1 for i in range(1500)]
        for rows in (weights,), [(w,) for w in weights]:
            Path("k.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
            kernel = Kernel(tuple(map(tuple, rows)), "wrap", divisor=sum(weights))
            self.check_exact(SMALL, ("-k", "k.txt", "--normalize", "--border", "wrap"), kernel)

    def test_signed_16_bits(self):
        image, kernel = PICTURES[1], Kernel(rows_of("3 -3"), divisor=4)
        want = combined(lambda v: min(max(math.floor(v + 0.5), -32768), 32767), convolved(image, kernel))
        self.check_data(image, ("-k", "3 -3", "--divisor", 4, "--type", "i16"), want, "i2")


class OnTheCpu(MeasuringTests, CliTest):
    backend = ("--cpu",)


class OnTheReference(MeasuringTests, CliTest):
    backend = "--backend", "reference"


@unittest.skipUnless(has_gpu(), "there is no GPU")
class OnTheGpu(MeasuringTests, CliTest):
    backend = "--gpu", "--no-fallback"


class Calls(CliTest):
    def setUp(self):
        super().setUp()
        write_pam("in.pgm", noise(40, 40))

    def notes(self, *words):
        return self.imgconv("in.pgm", *words, "-q").stderr.decode()

    def test_what_has_no_meaning_is_refused(self):
        write_npy("floats.npy", (1, 2), [1, 2])
        for words, naming in (
            (("-b", 1, "--sigma-y", 2), ["--sigma-y", "--blur 1", "--gaussian"]),
            (("--gaussian", 1, "--radius-y", 2), ["--radius-y", "--blur"]),
            (("--derivative", "1,0", "--log", 1, "--sobel"), ["--derivative", "any of these"]),
            (("--log", 1, "--normalize"), ["--normalize", "--log 1"]),
            (("--gaussian", 1, "--derivative", "3,0"), ["0 to 2"]),
            (("--gaussian", 1, "--sigma-y", 0, "--derivative", "0,1"), ["vertically"]),
            (("--gaussian", 0), ["--sigma-y"]),
            (("--gaussian", 1, "--sigma-y", 2000), ["limit"]),
            (("--dog", 2), ["S1,S2"]),
            (("--highpass", "0x2"), ["--highpass 2"]),
            (("-k", "sharpen", "--border", "ignore"), ["replicate"]),
            (("--log", 1, "--border", "ignore"), ["replicate"]),
            (("--sobel", "--nodata", 0, "--fill"), ["average"]),
            (("-b", 1, "--nodata", "none", "--fill"), ["none"]),
            (("-b", 1, "--nodata", "0,1"), ["'0,1'"]),
        ):
            with self.subTest(words):
                self.refused("in.pgm", *words, "-o", "out.pgm", naming=naming)
        self.refused(
            "floats.npy",
            "-b",
            1,
            "--linear",
            "-o",
            "out.npy",
            status=1,
            naming=["floats.npy", "--linear", "matrix"],
        )

    def test_a_modifier_before_all_filters_goes_to_those_that_take_it(self):
        self.imgconv("in.pgm", "--sigma-y", 2, "--gaussian", 1, "--sobel", "-o", "a.pgm")
        self.imgconv("in.pgm", "--gaussian", 1, "--sigma-y", 2, "--sobel", "-o", "b.pgm")
        self.assertEqual(read_pam("a.pgm"), read_pam("b.pgm"))

    def test_notes(self):
        for words, text in (
            (("-b", 1, "--nodata", -1, "-o", "out.pgm"), "nothing is missing"),
            (("-b", 1, "--fill", "-o", "out.pgm"), "--nodata"),
            (("-b", 1, "--nodata", 255, "--type", "u16", "-o", "out.tif"), "65535 in the output"),
            (("-k", 1000, "--type", "i16", "-o", "out.npy"), "--type i32"),
        ):
            self.assertIn(text, self.notes(*words))
        for words in (
            ("--log", 2, "--abs", "-o", "out.pgm"),
            ("--log", 2, "-o", "out.npy"),
            ("--log", 2, "-b", 1, "-o", "out.pgm"),
            ("-b", 1, "--sobel", "-o", "out.npy"),
        ):
            self.assertEqual(self.notes(*words), "")

    def test_nan_gets_a_note_until_it_is_missing(self):
        write_npy("in.npy", (3, 3), [1, math.nan, *range(7)], "f4")
        self.assertIn(b"--nodata nan", self.imgconv("in.npy", "-b", 1, "-q", "-o", "out.npy").stderr)
        self.assertEqual(
            self.imgconv("in.npy", "-b", 1, "-q", "--nodata", "nan", "--verify", "-o", "out.npy").stderr, b""
        )
        self.imgconv("in.npy", "-b", 0, "--nodata", 3, "--type", "i16", "-o", "out.npy")
        self.assertEqual(read_npy("out.npy")[0].samples[:3], (1, 3, 0))

    def test_the_largest_whole_number_as_a_mark(self):
        write_npy("in.npy", (1, 3), [2, 2**63 - 1, 4], "i8")
        self.imgconv(
            "in.npy", "-b", 1, "--nodata", 2**63 - 1, "--border", "ignore", "--fill", "-o", "out.npy"
        )
        self.assertEqual([round(v, 9) for v in read_npy("out.npy")[0].samples], [2, 3, 4])

    def test_explain_and_verify_in_small_bands(self):
        write_pam("in.pgm", punched(noise(300, 400), 0.01))
        words = (
            "in.pgm",
            "--nodata",
            0,
            "--linear",
            "--dog",
            "1,2",
            "--bias",
            9,
            "--gaussian",
            1,
            "--border",
            "ignore",
            "--sobel",
        )
        text = self.imgconv(*words, "--explain").stdout.decode()
        self.assertRegex(
            text, "(?s)decode.*first blur less.*valid samples alone.*border ignore.*meets a missing.*encode"
        )
        for more in (), ("--unrounded", "--type", "f32"):
            self.imgconv(*words, *more, "--verify", "-o", "whole.tif")
        write_pam("thin.pgm", noise(1, 9))
        self.imgconv("thin.pgm", "--log", 1, "-b", 1, "--type", "f32", "--verify", "-o", "thin.npy")
        self.imgconv(*words, "-o", "whole.pgm")
        self.imgconv(*words, "--max-memory", "1M", "--threads", 2, "-o", "bands.pgm")
        self.assert_same_image(read_pam("bands.pgm"), read_pam("whole.pgm"))


class Files(FormatTest):
    def terrain(self, text, *values):
        return tiff(
            page(
                (len(values), 1),
                [struct.pack(f"<{len(values)}f", *values)],
                {BITS: 32, SAMPLE_FORMAT: 3, 42113: text},
            )
        )

    def numbers(self, content, *options):
        self.convert(content, "out.npy", *options)
        return tuple(round(v, 2) for v in read_npy("out.npy")[0].samples)

    def test_a_tiff_declares_what_is_missing(self):
        self.need("libtiff")
        mean, largest = ("-b", 1, "--border", "ignore"), struct.unpack("f", b"\xff\xff\x7f\xff")[0]
        holed = self.terrain("-9999", 2, 4, -9999, 8)
        self.assertEqual(self.numbers(holed, *mean), (3, 3, -9999, 8))
        self.assertEqual(self.numbers(holed, *mean, "--nodata", "none")[3], -4995.5)
        self.assertIn("left out: no-data", self.notes(holed, "out.tif", *mean, "--nodata", "none"))
        self.assertEqual(self.numbers(self.terrain(" -3.40282e+38", 2, largest), *mean, "--fill"), (2, 2))
        self.assertEqual(self.numbers(self.converted(holed, "tif", "--nodata", 2), *mean)[:2], (2, -4997.5))
        self.assertEqual(self.numbers(self.converted(holed, "tif", "--type", "i16"), *mean), (3, 3, -9999, 8))

    def test_a_mark_that_the_output_cannot_hold_is_replaced(self):
        self.need("libtiff")
        holed = self.terrain("nan", -40000, 5, math.nan)
        self.assertIn("are -32768 in the output", self.notes(holed, "out.tif", "--type", "i16"))
        self.assertIn(b"-32768\0", Path("out.tif").read_bytes())
        self.assertEqual(self.numbers(Path("out.tif").read_bytes()), (-32767, 5, -32768))

    def test_fits_has_blank_for_integers_and_nan_for_floats(self):
        holed, mean = fits((4, 1), "h", [2, 4, -7, 8], [("BLANK", -7)]), ("-b", 1, "--border", "ignore")
        self.assertEqual(
            self.numbers(self.converted(holed, "fits", *mean, "--type", "i16"), *mean), (3, 3, -7, 8)
        )
        self.assertEqual(str(self.numbers(self.converted(holed, "fits", *mean))), "(3.0, 3.0, nan, 8.0)")

    def test_a_png_calibration_goes_with_the_sum_of_the_weights(self):
        def calibration(offset):
            return b"depth\0" + struct.pack(">iiBB", 0, 255, 0, 2) + b"m\0%d\x00510" % offset

        content = png((1, 1), 8, 0, b"\0a", chunk(b"pCAL", calibration(-40)))
        for words, offset in (("--gaussian", 1), -40), (("-k", 2), -80), (("--log", 1), -256):
            self.assertEqual(chunks_of(self.converted(content, "png", *words))[b"pCAL"], calibration(offset))

    def test_a_kernel_file_that_asks_to_be_normalised(self):
        for title, want in ("CONV NORM", 10), ("CONV NONORM", 40):
            Path("k.conv").write_text(f"{title}\n# a row\n1 2 1\n")
            self.assertEqual(self.numbers(b"10 10 10\n", "-k", "k.conv")[1], want)

    def test_a_first_row_that_counts_up_reads_back(self):
        self.assert_numbers(self.converted(b"0.0 1 2\n0.5 1.5 2.5\n", "csv"), "0 1 2\n0.5 1.5 2.5\n")

    def test_another_curve_gets_a_note(self):
        def with_curve(curve):
            tags = struct.pack(">I4sII", 1, b"kTRC", 144, len(curve))
            return tiff(page((1, 1), [b"a"], {34675: bytes(16) + b"GRAY" + bytes(108) + tags + curve}))

        table = [
            round(65535 * (v / 12.92 if v < 0.04045 else ((v + 0.055) / 1.055) ** 2.4))
            for v in (i / 255 for i in range(256))
        ]
        formula = b"para" + struct.pack(
            ">IHH5i",
            0,
            3,
            0,
            *(round(65536 * v) for v in (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)),
        )
        cases = [
            (png((1, 1), 8, 0, b"\0a", extra), is_other)
            for extra, is_other in (
                (b"", False),
                (chunk(b"gAMA", struct.pack(">I", 45455)), False),
                (chunk(b"gAMA", struct.pack(">I", 100000)), True),
                (chunk(b"cICP", bytes([9, 16, 0, 1])), True),
            )
        ]
        for content, is_other in cases:
            self.assertEqual("other than sRGB" in self.notes(content, "out.png", "--linear"), is_other)
        self.need("libtiff")
        for curve, is_other in (
            (b"curv" + struct.pack(">II256H", 0, 256, *table), False),
            (formula, False),
            (b"curv" + struct.pack(">IIH", 0, 1, 563), True),
        ):
            self.assertEqual(
                "other than sRGB" in self.notes(with_curve(curve), "out.tif", "--linear"), is_other
            )
