"""Halide as a peer: a pipeline scheduled by hand for each filter, with the weights compiled in."""

import importlib.metadata
import math
import operator
import os
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from case import Array, Case
from harness import settings
from race import Variant
from workspace import Workspace, workspace_for

# Halide has no type hints, and need not be installed where this file is checked.
hl: Any = importlib.import_module("halide")
Expr = Any
Func = Any

x, y, band, lane, row, block, tile_x, tile_y = map(hl.Var, "x y band lane row block tile_x tile_y".split())
u8, i16, u16, i32, f32 = (
    partial(hl.cast, to) for to in (hl.UInt(8), hl.Int(16), hl.UInt(16), hl.Int(32), hl.Float(32))
)

TASK_ROWS = 50
BLOCK = 128  # A loop over taps keeps this many sums in registers.
LARGEST_UNROLLED_RADIUS = 30
FRACTION_BITS = 6  # With more, the sum of two 8-bit samples would not fit a signed 16 bits.

os.environ["HL_NUM_THREADS"] = str(settings.threads)
HOST = hl.Target("x86-64-linux-sse41-avx-f16c-fma-avx2") if settings.isa else hl.get_host_target()
TARGET = HOST.with_feature(hl.TargetFeature.NoAsserts).with_feature(hl.TargetFeature.NoBoundsQuery)
VERSION = f"{importlib.metadata.version('halide')} for {HOST}"


def add(terms: Iterable[Expr]) -> Expr:
    return reduce(operator.add, terms)


def define(value: Expr, *more: Any) -> Func:
    func = hl.Func()
    func[(x, y, *more)] = value
    return func


def keep_in_registers(sums: Func, taps: Any, consumer: Func, loop: Any) -> None:
    sums.compute_at(consumer, loop).vectorize(x, 16).unroll(x)
    sums.update().reorder(x, taps.x).vectorize(x, 16).unroll(x)


class Pipelines:
    """Channels stay interleaved: x counts samples, so the next pixel is `stride` further."""

    def __init__(self, job: Workspace) -> None:
        self.job, self.radius, self.stride = job, job.filter.radius, job.channels
        self.window = range(-self.radius, self.radius + 1)
        self.out = job.out.reshape(job.height, -1)
        self.source = hl.Buffer(job.padded.reshape(len(job.padded), -1))
        self.source.set_min([-job.left * self.stride, -self.radius])

    def rounded(self, value: Expr) -> Expr:
        if self.out.dtype.kind == "f":
            return value
        return hl.saturating_cast(self.source.type(), i32(value + 0.5))

    def mean(self, total: Expr, divisor: int) -> Expr:
        return self.rounded(f32(total) * hl.f32(1 / divisor))

    def tiled(self, value: Expr, width: int = 0, height: int = TASK_ROWS) -> Func:
        """Splits the output into tiles, by default of whole rows. Each row of tiles is a task."""
        rows, samples = self.out.shape
        out = define(value).bound(x, 0, samples).bound(y, 0, rows)
        return out.tile(x, y, tile_x, tile_y, x, row, width or samples, height).parallel(tile_y)

    def compile(self, out: Func, into: Array | None = None) -> Variant:
        call = hl.Pipeline(out).compile_to_callable([], TARGET)
        return Variant(partial(call, hl.Buffer(self.out if into is None else into)), self.job.take_result)

    def small_box(self) -> Variant:
        columns = define(add(u16(self.source[x, y + i]) for i in self.window))
        total = i16(add(columns[x + i * self.stride, y] for i in self.window))
        reciprocal = i16(round(2**15 / len(self.window) ** 2))
        out = self.tiled(u8(hl.rounding_mul_shift_right(total, reciprocal, 15))).vectorize(x, 64)
        columns.store_at(out, tile_x).compute_at(out, row).vectorize(x, 32)
        return self.compile(out)

    def running_box(self) -> Variant:
        """Column sums run down each band. A window across is made up of runs of 16, 4 and 1 of them."""
        side, radius, rows = len(self.window), self.radius, math.gcd(self.job.height, TASK_ROWS)
        first, later, top = hl.RDom([(-radius, side)]), hl.RDom([(1, rows - 1)]), band * rows
        columns = define(hl.undef(hl.UInt(16)), band)
        columns[x, 0, band] = u16(0)
        columns[x, 0, band] += u16(self.source[x, top + first.x])
        entering, leaving = (u16(self.source[x, top + later.x + i]) for i in (radius, -radius - 1))
        columns[x, later.x, band] = columns[x, later.x - 1, band] + entering - leaving
        fours = define(add(columns[x + i * self.stride, y, band] for i in range(4)), band)
        sixteens = define(add(i32(fours[x + 4 * i * self.stride, y, band]) for i in range(4)), band)
        terms, at = [], -radius
        for length, runs in (16, sixteens), (4, fours), (1, columns):
            count = (radius + 1 - at) // length
            if count:
                terms.append(
                    i32(add(runs[x + (at + i * length) * self.stride, y, band] for i in range(count)))
                )
            at += count * length
        bands = self.out.reshape(-1, rows, self.out.shape[1])
        out = define(self.mean(add(terms), side * side), band).vectorize(x, 32).parallel(band)
        for variable, extent in zip((band, y, x), bands.shape):
            out.bound(variable, 0, extent)
        for runs in fours, sixteens:
            runs.compute_at(out, y).vectorize(x, 32)
        columns.compute_at(out, band).update(0).vectorize(x, 32)
        for update, loop in (1, first), (2, later):
            columns.update(update).reorder(x, loop.x).vectorize(x, 32)
        return self.compile(out, bands)

    def word_products(self, weights: Array) -> Variant:
        words = define(i16(self.source[x, y]))
        total = add(
            hl.widening_mul(words[x + (b - self.radius) * self.stride, y + a - self.radius], i16(int(weight)))
            for (a, b), weight in np.ndenumerate(weights)
        )
        out = self.tiled(self.mean(total, int(weights.sum())), 2048, 100).vectorize(x, 32)
        words.store_at(out, tile_x).compute_at(out, row).vectorize(x, 32)
        return self.compile(out)

    def byte_products(self, weights: Array) -> Variant:
        """Four neighbours are laid side by side, the form in which Halide finds a dot product of bytes."""
        side, is_small = len(weights), self.radius <= 2
        in_fours = np.pad(weights, [(0, 0), (0, -side % 4)]).astype(np.int8).reshape(side, -1, 4)
        table, tap = hl.Buffer(in_fours), hl.RDom([(0, extent) for extent in in_fours.shape[::-1]])
        fours, sums = hl.Func(), define(i32(0))
        fours[lane, x, y] = self.source[x + lane * self.stride, y]
        sample = fours[tap.x, x + (4 * tap.y - self.radius) * self.stride, y + tap.z - self.radius]
        sums[x, y] += i32(sample) * i32(table[tap.x, tap.y, tap.z])
        tile = (1024 if is_small else 512), (100 if side < 31 else 300)
        out = self.tiled(self.mean(sums[x, y], int(weights.sum())), *tile)
        out.split(x, block, x, BLOCK).vectorize(x, 32)
        fours.store_at(out, tile_x).compute_at(out, row).bound(lane, 0, 4).unroll(lane).vectorize(x, 64)
        sums.compute_at(out, block).vectorize(x, 16).unroll(x)
        update = sums.update().split(x, x, lane, 16).reorder(tap.x, lane, x, tap.y, tap.z)
        update.atomic().vectorize(tap.x).vectorize(lane).unroll(x).unroll(tap.y)
        if is_small:
            update.unroll(tap.z)
        return self.compile(out)

    def mirrored_rows(self, distance: Expr) -> Expr:
        widen = f32 if self.out.dtype.kind == "f" else i32
        return f32(widen(self.source[x, y - distance]) + widen(self.source[x, y + distance]))

    def unrolled_gaussian(self, in_words: bool) -> Variant:
        """Down and then across, a row at a time. Mirrored taps share a multiplication."""
        half = self.job.filter.taps()[self.radius :]
        whole = np.rint(half * 2**15).astype(int)
        whole[0] = 2**15 - 2 * whole[1:].sum()

        def weigh(centre: Expr, pair: Callable[[int], Expr]) -> Expr:
            values = [centre, *map(pair, range(1, self.radius + 1))]
            if in_words:
                return add(hl.rounding_mul_shift_right(v, i16(int(w)), 15) for v, w in zip(values, whole))
            return add(v * hl.f32(float(w)) for v, w in zip(values, half))

        def mirrored_words(distance: int) -> Expr:
            return (i16(self.source[x, y - distance]) + i16(self.source[x, y + distance])) << FRACTION_BITS

        sample = i16(self.source[x, y]) << FRACTION_BITS if in_words else f32(self.source[x, y])
        down = define(weigh(sample, mirrored_words if in_words else self.mirrored_rows))
        value = weigh(down[x, y], lambda i: down[x - i * self.stride, y] + down[x + i * self.stride, y])
        if self.job.filter.kind == "unsharp":
            value = 2 * sample - value
        if in_words:
            value = hl.saturating_cast(hl.UInt(8), (value + 2 ** (FRACTION_BITS - 1)) >> FRACTION_BITS)
        # The rows under a wide window stay in the cache only if they are short.
        width = 2048 if self.radius >= LARGEST_UNROLLED_RADIUS else 0
        out = self.tiled(value if in_words else self.rounded(value), width).vectorize(x, 64)
        down.store_at(out, tile_x).compute_at(out, row).vectorize(x, 64)
        return self.compile(out)

    def looped_gaussian(self) -> Variant:
        """The pass down takes a block of columns through all of a task's rows, while its input is cached."""
        half = self.job.filter.taps()[self.radius :].copy()
        half[0] /= 2  # The centre is added to itself.
        weights, tap = hl.Buffer(half), hl.RDom([(0, len(half))])
        down, across = define(f32(0)), define(f32(0))
        down[x, y] += self.mirrored_rows(tap.x) * weights[tap.x]
        rows = define(down[x, y])
        across[x, y] += (rows[x - tap.x * self.stride, y] + rows[x + tap.x * self.stride, y]) * weights[tap.x]
        out = self.tiled(self.rounded(across[x, y]), height=12).split(x, block, x, BLOCK).vectorize(x, 32)
        rows.compute_at(out, tile_y).split(x, block, x, BLOCK).reorder(x, y, block).vectorize(x, 16)
        keep_in_registers(down, tap, rows, y)
        keep_in_registers(across, tap, out, block)
        return self.compile(out)

    def sobel(self) -> Variant:
        def gradient(right: int, down: int) -> Expr:
            def difference(aside: int) -> Expr:
                at_x, at_y = x + aside * down * self.stride, y + aside * right
                ahead, behind = (
                    self.source[at_x + i * right * self.stride, at_y + i * down] for i in (1, -1)
                )
                return i16(ahead) - i16(behind)

            return difference(-1) + 2 * difference(0) + difference(1)

        square = add(hl.widening_mul(g, g) for g in (gradient(1, 0), gradient(0, 1)))
        return self.compile(self.tiled(self.rounded(hl.sqrt(f32(square)))).vectorize(x, 32))


def variants(case: Case) -> dict[str, Variant]:
    job = workspace_for(case)
    make, kind, radius, weights = Pipelines(job), job.filter.kind, job.filter.radius, job.filter.weights
    found, is_bytes = {}, job.image.dtype == np.uint8
    if kind in ("gaussian", "unsharp"):
        if is_bytes and radius <= LARGEST_UNROLLED_RADIUS:
            found["16 bits"] = make.unrolled_gaussian(in_words=True)
        elif radius < LARGEST_UNROLLED_RADIUS:
            found["float"] = make.unrolled_gaussian(in_words=False)
        elif kind == "gaussian":
            found["float"] = make.looped_gaussian()
    elif is_bytes and kind == "dense":
        found["byte products"] = make.byte_products(weights)
        if radius <= 5:
            found["16-bit products"] = make.word_products(weights)
    elif is_bytes and kind == "box":
        found["sums"] = make.small_box() if radius == 1 else make.running_box()
    elif is_bytes and kind == "sobel":
        found["fused"] = make.sobel()
    return found
