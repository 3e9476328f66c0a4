"""Filters in depth: seeded random volumes against the oracle on every back end, and stacks that stream."""

import math
import os
import random
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from oracle import BORDERS, bell, slope
from support import CliTest, has_gpu, noise, pam_bytes, pam_frames, read_array, write_npy
from volume_oracle import Volume, box_mean, combined, separable_sums, sums, valid_mean

JOBS = int(os.environ.get("TEST_JOBS", "1500")) // 25
RANGES = {"u1": (0, 255), "u2": (0, 65535), "i2": (-(2**15), 2**15 - 1), "i4": (-(2**31), 2**31 - 1)}
DHW = "--layout", "dhw"


@dataclass
class Job:
    arguments: list
    answer: Callable  # the unrounded result of a volume
    sides: list  # of the window
    is_exact: bool = False


def save(path, volume, kind="f8"):
    write_npy(path, volume.shape, volume.values, kind)


def load(path):
    shape, values, kind = read_array(path)
    return Volume(shape, values), kind


def random_volume(draw, shape, kind):
    low, high = RANGES.get(kind, (-1000, 1000))
    values = (draw.choice([low, high, draw.randint(low, high)]) for _ in range(math.prod(shape)))
    return Volume(tuple(shape), tuple(value if kind in RANGES else value / 8 for value in values))


def random_box(draw, border):
    radii = draw.randint(1, 3), draw.randint(0, 2), draw.randint(0, 2)
    arguments = ["--blur", radii[2], "--radius-y", radii[1], "--radius-z", radii[0]]
    return Job(arguments, lambda v: box_mean(v, radii, border), [2 * r + 1 for r in radii], True)


def random_kernel(draw, border):
    shape = draw.randint(2, 4), draw.randint(1, 3), draw.randint(1, 4)
    is_whole, flips, dilation = draw.random() < 0.6, draw.random() < 0.3, draw.choice([1, 1, 2])
    weights = [draw.randint(-4, 9) if is_whole else draw.gauss(0, 1) for _ in range(math.prod(shape))]
    save("kernel.npy", Volume(shape, tuple(weights)))
    kernel = Volume(shape, tuple(weights[::-1] if flips else weights))
    anchor, divisor = [draw.randrange(side) for side in shape], draw.choice([1, 7, 64])
    arguments = ["-k", "kernel.npy", "--dilation", dilation, "--divisor", divisor]
    arguments += ["--anchor", "{2},{1},{0}".format(*anchor), *["--flip"] * flips]

    def answer(volume):
        totals = sums(volume, kernel, border, anchor, dilation)
        return totals.holding(total / Fraction(divisor) for total in totals.values)

    return Job(arguments, answer, [(side - 1) * dilation + 1 for side in shape], is_whole)


def random_gaussian(draw, border):
    """A Gaussian, or a filter that is built on it."""
    sigmas = draw.choice([0.4, 0.6, 1]), draw.choice([0.5, 0.7]), draw.choice([0.5, 0.9])
    orders = [draw.randint(0, 2) for _ in sigmas]

    def smooth(volume, scale=1):
        return separable_sums(volume, [bell(scale * sigma) for sigma in sigmas], border)

    def derive(volume, orders):
        return separable_sums(volume, list(map(slope, sigmas, orders)), border)

    def laplacian(volume):
        parts = (derive(volume, each) for each in ((2, 0, 0), (0, 2, 0), (0, 0, 2)))
        return combined(lambda *terms: sum(terms), *parts)

    across = sigmas[2]
    arguments, answer, reach = draw.choice(
        [
            (["--gaussian", across], smooth, 3),
            (
                ["--gaussian", across, "--derivative", "{2},{1},{0}".format(*orders)],
                lambda v: derive(v, orders),
                4,
            ),
            (["--log", across], laplacian, 4),
            (["--highpass", across], lambda v: combined(lambda a, b: a - b, v, smooth(v)), 3),
            (["--unsharp", f"{across},2"], lambda v: combined(lambda a, b: 3 * a - 2 * b, v, smooth(v)), 3),
            (
                ["--dog", f"{across},{2 * across}"],
                lambda v: combined(lambda a, b: a - b, smooth(v), smooth(v, 2)),
                6,
            ),
        ]
    )
    arguments += ["--sigma-y", sigmas[1], "--sigma-z", sigmas[0]]
    return Job(arguments, answer, [2 * math.ceil(reach * sigma) + 1 for sigma in sigmas])


class VolumeTests:
    backend = ()
    seeds = range(JOBS)

    def filtered(self, volumes, *arguments):
        """`volumes` holds one for each type. They make one batch, because starting a GPU is slow."""
        for kind, volume in volumes.items():
            save(f"{kind}.npy", volume, kind)
        names = [f"{kind}.npy" for kind in volumes]
        self.imgconv(*names, *DHW, *arguments, *self.backend, "-o", "{name}-out.npy")
        return [load(f"{kind}-out.npy") for kind in volumes]

    def assert_result(self, result, want, tolerance):
        """An integer result is rounded once, so it lies within half a level more."""
        got, kind = result
        self.assertEqual(got.shape, want.shape)
        low, high = RANGES.get(kind, (-math.inf, math.inf))
        for (at, a), b in zip(got.items(), want.values):
            if b is None:
                self.assertTrue(math.isnan(a), at)
            elif kind[0] == "f":
                self.assertLessEqual(abs(a - float(b)), tolerance + abs(b) * 2**-23 * (kind == "f4"), at)
            elif tolerance:
                self.assertLessEqual(abs(a - min(max(b, low), high)), 0.5 + tolerance, at)
            else:
                self.assertEqual(a, min(max(math.floor(b + Fraction(1, 2)), low), high), at)

    def test_random_volumes(self):
        for seed in self.seeds:
            draw = random.Random(seed)
            border = draw.choice(BORDERS)
            job = (random_box, random_kernel, random_gaussian)[seed % 3](draw, border)
            volumes = {}
            for kind in draw.sample([*RANGES, "f4", "f8"], 2):
                shape = [draw.randint(1, 7) + (side - 1) * (border == "valid") for side in job.sides]
                volumes[kind] = random_volume(draw, shape, kind)
            stored = draw.choice([(), (), ("--type", "i32")])
            with self.subTest(seed=seed, arguments=job.arguments, border=border, stored=stored):
                results = self.filtered(volumes, *job.arguments, "--border", border, *stored)
                for (kind, volume), result in zip(volumes.items(), results):
                    share = 0 if job.is_exact and kind in RANGES else 1e-4
                    self.assert_result(result, job.answer(volume), share * RANGES.get(kind, (0, 125))[1])

    def test_holes_are_left_out_in_depth(self):
        draw = random.Random(1)
        volume = random_volume(draw, (9, 6, 7), "f4")
        holed = volume.holding(None if draw.random() < 0.2 else v for v in volume.values)
        stored = {
            kind: holed.holding(math.nan if v is None else v for v in holed.values) for kind in ("f4", "f8")
        }
        for border, arguments, line in (
            ("symmetric", ("--gaussian", 1), bell(1)),
            ("ignore", ("--blur", 1), (1 / 3,) * 3),
        ):
            with self.subTest(border):
                for result in self.filtered(stored, *arguments, "--nodata", "nan", "--border", border):
                    self.assert_result(result, valid_mean(holed, [line] * 3, border), 1e-3)

    def test_an_integer_gaussian_has_the_bytes_of_the_reference(self):
        volumes = {kind: random_volume(random.Random(2), (20, 21, 37), kind) for kind in ("u1", "u2")}
        results = self.filtered(volumes, "--gaussian", 1.7, "--verify")
        self.assertEqual([kind for _, kind in results], ["u1", "u2"])
        self.backend = "--backend", "reference"
        self.assertTrue(results == self.filtered(volumes, "--gaussian", 1.7))


class OnTheCpu(VolumeTests, CliTest):
    backend = ("--cpu",)


class OnTheReference(VolumeTests, CliTest):
    backend, seeds = ("--backend", "reference"), range(1000, 1000 + JOBS // 3)


@unittest.skipUnless(has_gpu(), "there is no GPU")
class OnTheGpu(VolumeTests, CliTest):
    backend, seeds = ("--gpu", "--no-fallback"), range(2000, 2012)


@unittest.skipUnless(has_gpu(), "there is no GPU")
class OnEveryGpuBackEnd(CliTest):
    def test_a_box_and_a_psf_agree_with_the_reference(self):
        draw = random.Random(3)
        save("in.npy", random_volume(draw, (9, 40, 50), "u1"), "u1")
        save("psf.npy", Volume((3, 5, 5), tuple(draw.randint(0, 9) for _ in range(75))))
        job = "in.npy", *DHW, "--blur", 1, "-k", "psf.npy", "--normalize", "--no-fallback"
        self.imgconv(*job, "--backend", "reference", "-o", "want.npy")
        for backend in "gpu-global", "gpu-tiled", "gpu-shared", "gpu-tensor", "cufft":
            with self.subTest(backend):
                self.imgconv(*job, "--backend", backend, "-o", "got.npy")
                self.assertTrue(load("got.npy") == load("want.npy"))


class Streaming(CliTest):
    def test_a_small_window_gives_the_bytes_of_a_large_one(self):
        self.imgconv("generate", "noise", "--size", "128x19200", "-o", "tall.pgm")
        samples = Path("tall.pgm").read_bytes()[-128 * 19200 :]
        frames = (samples[at : at + 128 * 64] for at in range(0, len(samples), 128 * 64))
        Path("in.pgm").write_bytes(b"".join(b"P5\n128 64\n255\n" + frame for frame in frames))
        for border in set(BORDERS) - {"wrap"}:
            with self.subTest(border):
                job = "in.pgm", *DHW, "--gaussian", 1, "--border", border, "--blur", 2, "--cpu", "-o", "-"
                self.assertTrue(self.imgconv(*job, "--max-memory", "3M").stdout == self.imgconv(*job).stdout)
        job = "in.pgm", *DHW, "-o", "out.pgm", "--max-memory", "3M"
        self.refused(*job, "--blur", 1, "--border", "wrap", status=1, naming=["wrap", "--max-memory"])
        self.refused(*job, "--gaussian", 1, "--sigma-z", 100, status=1, naming=["in.pgm", "--max-memory"])

    def test_frames_on_a_pipe_are_planes_and_colours_stay_apart(self):
        frames = [noise(7, 5, 3, seed=seed) for seed in range(6)]
        piped = self.imgconv(
            "-", "--blur", 1, "--radius-z", 2, "-o", "-", input=b"".join(map(pam_bytes, frames))
        )
        got = [value for frame in pam_frames(piped.stdout) for value in frame.samples]
        for colour in range(3):
            volume = Volume((6, 5, 7), tuple(v for frame in frames for v in frame.samples[colour::3]))
            self.assertEqual(got[colour::3], [round(v) for v in box_mean(volume, (2, 1, 1), "zero").values])

    def test_clear_planes_lend_no_colour(self):
        clear, red = (noise(1, 1, 4).holding(pixel) for pixel in ((0, 255, 0, 0), (255, 0, 0, 255)))
        stream = b"".join(map(pam_bytes, (clear, red, clear)))
        piped = self.imgconv("-", "--blur", 0, "--radius-z", 1, "-o", "-", input=stream)
        self.assertEqual([frame.samples for frame in pam_frames(piped.stdout)], [(255, 0, 0, 85)] * 3)


class Calls(CliTest):
    def setUp(self):
        super().setUp()
        self.volume = random_volume(random.Random(4), (4, 5, 6), "u2")
        save("in.npy", self.volume, "u2")

    def test_a_filter_without_a_depth_takes_each_plane_by_itself(self):
        for arguments in ("--layout", "nhw"), (*DHW, "--radius-z", 0), ("--radius-z", 0):
            self.imgconv("in.npy", "--blur", 1, *arguments, "--type", "i32", "-o", "out.npy")
            want = box_mean(self.volume, (0, 1, 1), "zero")
            self.assertEqual(load("out.npy"), (want.holding(map(round, want.values)), "i4"))

    def test_explain_names_the_depth(self):
        explained = self.imgconv("in.npy", *DHW, "--gaussian", 1, "--sigma-z", 2, "--explain").stdout
        self.assertIn(b"in depth", explained)

    def test_what_makes_no_volume_is_refused(self):
        deep = "--gaussian", 1, "--sigma-z", 1, "-o", "out.npy"
        Path("one.pgm").write_bytes(pam_bytes(noise(5, 5)))
        Path("unlike.pgm").write_bytes(pam_bytes(noise(5, 5)) + pam_bytes(noise(5, 6)))
        write_npy("colour.npy", (5, 5, 3), [0] * 75, "u1")
        save("deep.npy", Volume((256, 1, 1), (1,) * 256))
        self.refused("one.pgm", *deep, status=1, naming=["one.pgm", "--gaussian 1", "no stack"])
        self.refused("colour.npy", *deep, status=1, naming=["colour.npy", "--layout dhw"])
        self.refused("unlike.pgm", *deep, status=1, naming=["unlike.pgm", "frame 2"])
        self.refused("in.npy", "--layout", "nhw", *deep, naming=["no d"])
        self.refused("in.npy", *DHW, *deep, "--border", "valid", status=1, naming=["in.npy", "valid"])
        self.refused("in.npy", *DHW, "-k", "deep.npy", "-o", "out.npy", status=1, naming=["255 planes"])
        self.refused("in.npy", "--sobel", "--sigma-z", 1, naming=["--sigma-z"])
