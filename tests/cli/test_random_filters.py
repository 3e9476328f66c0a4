"""Seeded random jobs against the oracle: every modifier on every filter, on pictures, matrices and floats."""

import math
import os
import random
import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import oracle
from oracle import BORDERS, Image, Kernel
from support import CliTest, read_npy, read_pam, write_npy, write_pam

JOBS = int(os.environ.get("TEST_JOBS", "1500")) // 3
WIDTH, HEIGHT = 11, 10
DIVISORS = -2, 3, 1000, Fraction(-7, 3), Fraction(1, 8), Fraction(1, 300)


RANGES = {"u1": (0, 255), "u2": (0, 65535), "i2": (-(2**15), 2**15 - 1), "i4": (-(2**31), 2**31 - 1)}


def random_picture(draw):
    channels, maxval = draw.choice([1, 2, 3, 4]), draw.choice([255, 255, 100, 1023, 65535])
    top = draw.choice([maxval, maxval, 9])
    samples = [draw.choice([0, top, draw.randint(0, top)]) for _ in range(WIDTH * HEIGHT * channels)]
    if channels % 2 == 0:
        opacities = 0, maxval, maxval // 2, maxval // 3
        samples[channels - 1 :: channels] = [draw.choice(opacities) for _ in range(WIDTH * HEIGHT)]
    return Image(WIDTH, HEIGHT, channels, maxval, tuple(samples)), "pam"


def random_matrix(draw, kinds):
    """Its samples differ widely in size, so that an error relative to the largest would show."""
    kind, bits = draw.choice(kinds)
    sizes = [draw.choice([0, 0, 1, 2**bits]) for _ in range(WIDTH * HEIGHT)]
    if kind[0] == "i":
        samples = [min(draw.randint(-size, size), 2 ** (8 * int(kind[1]) - 1) - 1) for size in sizes]
    else:
        samples = [size * draw.uniform(-1, 1) for size in sizes]
    if kind == "f4":
        samples = struct.unpack(f"{len(samples)}f", struct.pack(f"{len(samples)}f", *samples))
    return Image(WIDTH, HEIGHT, 1, 0, tuple(samples)), kind


@dataclass
class Job:
    name: str
    arguments: list
    kernel: Kernel
    exact: bool = False
    amount: float = 0
    threshold: int = 0
    alpha: str = "auto"


def random_kernel(draw):
    width, height, exact = draw.randint(1, 5), draw.randint(2, 5), draw.random() < 0.4
    low = draw.choice([0, -9])
    rows = tuple(
        tuple(
            draw.randint(low, 9) if exact else draw.uniform(low, 9) * draw.choice([1, 1, 1e-9])
            for _ in range(width)
        )
        for _ in range(height)
    )
    arguments = [
        "-k",
        ";".join(" ".join(map(str, row)) for row in rows),
        "--kernel-size",
        f"{width}x{height}",
    ]
    return Job("kernel", arguments, Kernel(rows), exact)


def random_filter(draw):
    name = draw.choice(["blur", "kernel", "kernel", "gaussian", "unsharp", "sobel"])
    sigma = draw.choice([0.3, 0.6])
    if name == "kernel":
        return random_kernel(draw)
    if name == "blur":
        radius = draw.randint(0, 2)
        return Job(name, ["--blur", radius], oracle.box(radius), exact=True)
    if name == "gaussian":
        return Job(name, ["--gaussian", f"{sigma},2"], oracle.gaussian(sigma, 2))
    if name == "unsharp":
        amount, threshold = draw.choice([1, -0.5, 2.5, 20]), draw.choice([0, 0, 5])
        arguments = ["--unsharp", f"{sigma},{amount},{threshold}"]
        return Job(name, arguments, oracle.gaussian(sigma), amount=amount, threshold=threshold)
    return Job(name, ["--sobel"], Kernel(((2,) * 3,) * 3, "replicate"))


def random_job(draw):
    job = random_filter(draw)

    def sometimes(*arguments, **changes):
        if draw.random() < 0.3:
            job.arguments += arguments
            job.kernel = replace(job.kernel, **changes)

    rows = job.kernel.rows
    total = sum(map(Fraction, sum(rows, ()))) if job.name in ("blur", "kernel") else 0
    normalizes = abs(total) >= 1 and draw.random() < 0.4
    if normalizes:
        job.arguments.append("--normalize")
        job.kernel = replace(job.kernel, divisor=total)
    divisor, bias = draw.choice(DIVISORS), draw.choice([128, -3, Fraction(1, 4)])
    border, x, y = draw.choice(BORDERS), draw.randrange(len(rows[0])), draw.randrange(len(rows))
    sometimes("--divisor", divisor, divisor=divisor * (total if normalizes else 1))
    sometimes("--bias", bias, bias=bias)
    sometimes("--abs", absolute=True)
    sometimes("--flip", rows=oracle.turned(rows))
    sometimes("--border", border, border=border)
    sometimes("--anchor", f"{x},{y}", anchor=(x, y))
    sometimes("--dilation", 2, dilation=2)
    job.alpha = draw.choice(["auto", "auto", "weighted", "keep", "independent"])
    job.arguments += ["--alpha", job.alpha]
    return job


def alpha_treatment(job, image):
    """As docs/reference/accuracy.md has it."""
    if not image.maxval or image.channels % 2 or job.alpha == "independent":
        return "independent"
    if job.alpha == "keep" or job.name == "sobel":
        return "keep"
    if job.name == "unsharp":
        return "weighted"
    weights = [w / Fraction(job.kernel.divisor) for row in job.kernel.rows for w in row]
    can_weight = sum(weights) > 0 and not job.kernel.bias and not job.kernel.absolute
    is_average = min(weights) >= 0 and abs(sum(weights) - 1) < 0.0015
    return "weighted" if can_weight and (job.alpha == "weighted" or is_average) else "keep"


def answer(job, image, alpha, threshold):
    kernel = job.kernel
    if job.name == "sobel":
        result = oracle.sobel(
            image, **{name: value for name, value in vars(kernel).items() if name != "rows"}
        )
    elif job.name == "unsharp":
        result = oracle.masked(image, kernel, job.amount, threshold, alpha == "weighted")
    elif alpha == "weighted":
        return oracle.alpha_weighted(image, kernel)
    else:
        result = oracle.convolved(image, kernel)
    return result if alpha == "independent" else oracle.alpha_kept(image, kernel, result)


def magnitudes(job, image, alpha):
    """The sum of |w x| behind each result, with the bias. Under alpha, any colour may count in full."""
    kernel, sizes = job.kernel, image.holding(map(abs, image.samples))
    rows = tuple(tuple(map(abs, row)) for row in kernel.rows)
    totals = oracle.sums(sizes, replace(kernel, rows=rows))
    if alpha != "independent":
        totals = totals.holding(total + image.maxval for total in totals.samples)
    if job.name == "unsharp":
        pairs = zip(totals.samples, oracle.under(sizes, kernel, totals).samples)
        totals = totals.holding((1 + abs(job.amount)) * (total + own) for total, own in pairs)
    return [total / abs(kernel.divisor) + abs(kernel.bias) for total in totals.samples]


def is_too_clear(job, want, alpha, i):
    """Dividing by a small filtered alpha magnifies rounding, so only exact whole sums promise anything."""
    if alpha != "weighted" or i % want.channels == want.channels - 1:
        return False
    opacity = want.samples[i - i % want.channels + want.channels - 1]
    if job.name == "unsharp":
        return opacity == 0 or job.kernel.anchor is not None
    sizes = sum(abs(w) for row in job.kernel.rows for w in row) / abs(job.kernel.divisor)
    return not job.exact and opacity < want.maxval * sizes / 16


class RandomFilters:
    backend = ()
    jobs = JOBS
    matrices = ("i4", 7), ("i4", 16), ("i4", 24), ("i4", 30), ("i8", 36), ("f4", 20), ("f8", 20)
    types = None, None, "i32", "i64", "f32", "f64"

    def compare(self, job, image, got, kind, in_kind):
        alpha = alpha_treatment(job, image)
        # A difference within the error of the threshold may count or not.
        margin = min(job.threshold, 0.5)
        wants = [answer(job, image, alpha, job.threshold + shift) for shift in {-margin, margin}]
        self.assert_same_shape(got, wants[0])
        share = 1e-5 if "f4" in (kind, in_kind) and kind != "f8" else 1e-12
        limits = {"pam": (0, image.maxval), **RANGES}.get(kind, (-math.inf, math.inf))
        for i, (sample, size) in enumerate(zip(got.samples, magnitudes(job, image, alpha))):
            if is_too_clear(job, wants[0], alpha, i):
                continue
            values = [min(max(want.samples[i], limits[0]), limits[1]) for want in wants]
            if kind[0] == "f":
                bound = share * size * (100 if alpha == "weighted" and job.name != "unsharp" else 1)
            elif job.exact and in_kind[0] != "f":
                values, bound = [math.floor(2 * value + 1) // 2 for value in values], 0
            else:
                bound = (0.5 if job.name == "sobel" else 1) + share * size
            if min(abs(sample - value) for value in values) > bound:
                self.fail(f"sample {i} is {sample}, not within {float(bound)} of {float(values[0])}")

    def check(self, seed):
        draw = random.Random(seed)
        job, is_picture = random_job(draw), draw.random() < 0.5
        image, in_kind = random_picture(draw) if is_picture else random_matrix(draw, self.matrices)
        output = "pam" if is_picture and draw.random() < 0.5 else "npy"
        sample_type = draw.choice(self.types) if output == "npy" else None
        arguments = [*job.arguments, *(("--type", sample_type) if sample_type else ()), *self.backend, "-q"]
        arguments += ["--no-rescale"] if sample_type in ("u8", "u16") else []
        with self.subTest(
            seed=seed, input=(in_kind, image.channels, image.maxval), call=" ".join(map(str, arguments))
        ):
            if is_picture:
                write_pam("in", image)
            else:
                write_npy("in", (HEIGHT, WIDTH), image.samples, in_kind)
            self.imgconv("in", *arguments, "-o", f"out.{output}")
            got, kind = read_npy("out.npy") if output == "npy" else (read_pam("out.pam"), "pam")
            self.compare(job, image, got, kind, in_kind)
            if in_kind[0] == "i" and not job.exact:
                self.imgconv("-", *arguments, "-o", "piped.npy", input=Path("in").read_bytes())
                self.assertEqual(read_npy("piped.npy"), (got, kind), "a pipe gives another result")

    def test_against_the_oracle(self):
        for seed in range(self.first_seed, self.first_seed + self.jobs):
            self.check(seed)


class OnReference(RandomFilters, CliTest):
    backend, first_seed, jobs = ("--backend", "reference"), 0, JOBS // 2


class OnCpu(RandomFilters, CliTest):
    backend, first_seed = ("--cpu",), 1_000_000


class NarrowOnCpu(RandomFilters, CliTest):
    backend, first_seed = ("--cpu",), 3_000_000
    matrices, types = (("i2", 15), ("i2", 15), ("f4", 14)), ("u8", "u16", "i16", "i16", "f32")


class OnGpu(RandomFilters, CliTest):
    """Fewer, as each starts CUDA."""

    backend, first_seed, jobs = ("--gpu", "--no-fallback"), 2_000_000, JOBS // 4

    def setUp(self):
        super().setUp()
        self.need_gpu()
