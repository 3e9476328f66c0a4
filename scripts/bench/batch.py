#!/usr/bin/env python3
"""Times batches against vips run through xargs, and measures memory and frames per second in a pipe.

VIPS names the vips program if it is not on PATH. The files, about 5 GB, go under TMPDIR.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
SHARPEN = "3 3 1 0\n0 -1 0\n-1 5 -1\n0 -1 0\n"  # a libvips matrix, which imgconv reads too
FILTER = "-k", "sharpen.mat", "--border", "replicate"
Row = tuple[str, str, str, str]


def run(*command: object, feed: bytes = b"") -> bytes:
    return subprocess.run(list(map(str, command)), input=feed, stdout=subprocess.PIPE, check=True).stdout


def empty(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def require(condition: bool, failure: str) -> None:
    if not condition:
        sys.exit(f"wrong output: {failure}")


class Bench:
    def __init__(self, imgconv: str, vips: str | None, runs: int) -> None:
        self.imgconv, self.vips, self.runs = imgconv, vips, runs

    def make_inputs(
        self, count: int, size: str, extension: str, place: Callable[[str, str], object]
    ) -> list[str]:
        """Copies of a test card."""
        empty("in")
        run(self.imgconv, "generate", "card", "--size", size, "--quality", 90, "-o", f"card.{extension}")
        names = [f"{i:05}.{extension}" for i in range(count)]
        for name in names:
            place(f"card.{extension}", f"in/{name}")
        return names

    def difference(self, first: str, second: str, width: int, height: int) -> tuple[int, float]:
        """The largest and the mean difference of two pictures, in levels."""
        a, b = (
            run(self.imgconv, path, "--blur", 0, "--format", "ppm", "-q", "-o", "-")[-3 * width * height :]
            for path in (first, second)
        )
        differences = [abs(x - y) for x, y in zip(a, b)]
        return max(differences), statistics.fmean(differences)

    def against_vips(self, count: int, width: int, height: int, extension: str) -> Row:
        names = self.make_inputs(count, f"{width}x{height}", extension, shutil.copyfile)
        saving = "[Q=85]" if extension == "jpg" else ""

        def ours() -> None:
            run(self.imgconv, "in", *FILTER, "--quality", 85, "-q", "-o", "ours/")

        def theirs() -> None:
            command = (
                self.vips,
                "conv",
                "in/{}",
                "theirs/{}" + saving,
                "sharpen.mat",
                "--precision",
                "integer",
            )
            run(
                "xargs",
                "-P",
                CORES,
                "-I{}",
                "env",
                "VIPS_CONCURRENCY=1",
                *command,
                feed="\n".join(names).encode(),
            )

        times: dict[str, list[float]] = {"ours": [], "theirs": []}
        for attempt in range(self.runs):
            for folder, work in [("ours", ours), ("theirs", theirs)][: 2 if self.vips else 1]:
                empty(folder)
                times[folder].append(seconds(work))
            if attempt == 0:
                self.check_batch(names, width, height)
        job = f"{count:,} {extension.upper()} files of {width}x{height}, 3x3 sharpen"
        our_time = statistics.median(times["ours"])
        if not self.vips:
            return job, f"{our_time:.2f} s", "vips not found", ""
        their_time = statistics.median(times["theirs"])
        return job, f"{our_time:.2f} s", f"{their_time:.2f} s", f"{their_time / our_time:.1f}x"

    def check_batch(self, names: list[str], width: int, height: int) -> None:
        first = names[0]
        want = run(
            self.imgconv, f"in/{first}", *FILTER, "--quality", 85, "--backend", "reference", "-q", "-o", "-"
        )
        require(all(Path("ours", name).read_bytes() == want for name in names), "not the reference's bytes")
        if self.vips:
            require(sorted(os.listdir("theirs")) == names, "vips left files out")
            largest, mean = self.difference(f"ours/{first}", f"theirs/{first}", width, height)
            require(mean < 1 if first.endswith(".jpg") else largest == 0, f"vips is {mean:.2f} levels away")

    def memory(self, count: int) -> Row:
        """Read from /proc while it runs: rusage would report this script's own size from before the exec."""
        names = self.make_inputs(count, "400x300", "ppm", os.link)
        empty("ours")
        peak = 0
        with subprocess.Popen([self.imgconv, "in", *FILTER, "-q", "-o", "ours/"]) as child:
            while child.poll() is None:
                lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
                peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))])
                time.sleep(0.002)
        require(child.returncode == 0 and sorted(os.listdir("ours")) == names, "files are missing")
        return f"Peak memory, {count:,} PPM files of 400x300", f"{peak / 1024:.1f} MiB", "", ""

    def pipe(self, frames: int) -> Row:
        run(self.imgconv, "generate", "card", "--size", "1920x1080", "-o", "frame.ppm")
        want = run(self.imgconv, "frame.ppm", "--gaussian", 2, "--backend", "reference", "-q", "-o", "-")
        script = 'cat "$@" | "$0" - --gaussian 2 -q -o - | '
        command = "bash", "-o", "pipefail", "-c"
        require(run(*command, script + "cat", self.imgconv, *["frame.ppm"] * 3) == want * 3, "frames differ")
        whole = *command, script + "cat >/dev/null", self.imgconv, *["frame.ppm"] * frames
        elapsed = statistics.median(seconds(lambda: run(*whole)) for _ in range(self.runs))
        return (
            "1080p frames between two pipes, Gaussian of sigma 2",
            f"{frames / elapsed:.0f} frames/s",
            "",
            "",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("imgconv", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="times are the median of this many (default 3)")
    parser.add_argument(
        "--share", type=float, default=1, help="share of the files and frames, for a quick look"
    )
    arguments = parser.parse_args()
    found = shutil.which(os.environ.get("VIPS", "vips"))
    bench = Bench(str(arguments.imgconv.resolve()), found and os.path.abspath(found), max(arguments.runs, 1))

    def scaled(count: int) -> int:
        return max(round(count * float(arguments.share)), 1)

    rival = run(bench.vips, "--version").decode().strip() if bench.vips else "vips"
    print(f"| Job on {CORES} cores | imgconv | {rival} through `xargs -P {CORES}` | Speed-up |")
    print("|---|---:|---:|---:|")
    jobs: list[Callable[[], Row]] = [
        lambda: bench.against_vips(scaled(1000), 800, 600, "ppm"),
        lambda: bench.against_vips(scaled(200), 1600, 1200, "jpg"),
        lambda: bench.memory(scaled(1000)),
        lambda: bench.memory(scaled(10000)),
        lambda: bench.pipe(scaled(300)),
    ]
    for job in jobs:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("sharpen.mat").write_text(SHARPEN)
            print(f"| {' | '.join(job())} |", flush=True)
            os.chdir("/")


if __name__ == "__main__":
    main()
