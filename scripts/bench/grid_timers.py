"""Two ways to time a cell of the grid: by the command on the CPU, and through the library on a GPU."""

from __future__ import annotations

import functools
import math
import os
import re
import time
from pathlib import Path

from cpu_common import IMGCONV, Bench, BenchError, TooSlow, filter_report, noise, run
from gpu_driver import DeviceImage, Driver, Imgconv, Report
from grid_cells import CHANNELS, SHAPES, TYPES, Cell, save_input

LIMIT_SECONDS = 20
GLANCE_MS = 10  # of repeats, for a first look at a cell


def repeats(within_ms: float, ms: float) -> int:
    return min(max(int(within_ms / ms), 1), 200)


@functools.lru_cache(maxsize=1)
def saved_input(folder: Path, type: str, channels: str, shape: str) -> Path:
    return save_input(folder, type, channels, shape)


class CommandTimer:
    """Runs one cell, with the algorithm of that name or, given none, the cost model's."""

    def __init__(self, bench: Bench, cell: Cell) -> None:
        self.source = saved_input(bench.folder, cell.type, cell.channels, cell.shape)
        self.arguments = [*cell.arguments(bench.folder), "--cpu", "--threads", bench.threads]
        self.runs, self.seconds = 1, float(LIMIT_SECONDS)
        self.usual = self.explain("")

    def explain(self, name: str) -> list[str]:
        try:
            text = run([IMGCONV, self.source, *self.arguments, "--explain"], {"IMGCONV_ALGORITHM": name})
        except BenchError:
            return []
        return re.findall("^algorithm +(.*)", text, re.MULTILINE)

    def glance(self) -> tuple[float, str]:
        """The usual algorithm's time and description."""
        while True:
            start = time.perf_counter()
            report = filter_report(self.source, [*self.arguments, "--repeat", self.runs], "", LIMIT_SECONDS)
            # A faster rival is done by then, even with a slower start.
            self.seconds = 1.5 * (time.perf_counter() - start) + 0.05
            runs = repeats(GLANCE_MS, report["ms"]["filter"])
            if self.runs > 1 or runs == 1:
                return report["ms"]["filter"], report["algorithm"]
            self.runs = runs

    def glance_at_rival(self, name: str) -> float | None:
        """An algorithm that declines the job leaves it to the usual one, which --explain shows."""
        return None if self.explain(name) in (self.usual, []) else self.time(name, self.runs, self.seconds)

    def time(self, name: str, runs: int, seconds: float = LIMIT_SECONDS) -> float:
        try:
            report = filter_report(self.source, [*self.arguments, "--repeat", runs], name, seconds)
            return float(report["ms"]["filter"])
        except TooSlow:
            return math.inf
        except BenchError as error:
            raise BenchError(f"{error} (IMGCONV_ALGORITHM={name})") from error


@functools.cache
def open_gpu() -> tuple[Driver, Imgconv]:
    try:
        return Driver(), Imgconv(os.environ.get("LIBIMGCONV") or "libimgconv.so")
    except RuntimeError as error:
        raise BenchError(f"there is no GPU to time: {error}") from error


@functools.lru_cache(maxsize=1)
def resident_input(type: str, channels: str, shape: str) -> DeviceImage:
    image = noise((*SHAPES[shape], CHANNELS[channels]), TYPES[type][0])
    return DeviceImage(open_gpu()[0], image.shape, image.dtype).upload(image)


class LibraryTimer:
    """The same in this process, since starting CUDA for every run would take hours."""

    def __init__(self, bench: Bench, cell: Cell) -> None:
        driver, self.imgconv = open_gpu()
        self.options: list[tuple[str, str | None]] = [("backend", "gpu")]
        for word in map(str, cell.arguments(bench.folder)):
            if word.startswith("--"):
                self.options.append((word[2:], None))
            else:
                self.options[-1] = (self.options[-1][0], word)
        self.source = resident_input(cell.type, cell.channels, cell.shape)
        self.result = DeviceImage(
            driver, self.source.shape, self.imgconv.result_type(self.options, self.source)
        )
        self.usual = b""

    def filter(self, name: str, runs: int = 0) -> Report:
        os.environ["IMGCONV_ALGORITHM"] = name
        try:
            options = [*self.options, *[("repeat", str(runs))] * (runs > 0)]
            return self.imgconv.filter(options, self.source, self.result)
        finally:
            del os.environ["IMGCONV_ALGORITHM"]

    def glance(self) -> tuple[float, str]:
        report = self.filter("")
        self.usual = report.algorithm
        return report.filter, self.usual.decode()

    def glance_at_rival(self, name: str) -> float | None:
        report = self.filter(name)
        return None if report.algorithm == self.usual else float(report.filter)

    def time(self, name: str, runs: int) -> float:
        return float(self.filter(name, runs).filter)
