"""What the CPU benchmarks share: inputs, running programs, taking turns, and tables."""

from __future__ import annotations

import json
import math
import os
import platform
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# Taken before OpenCV is imported, because some builds of it change the library path.
ENVIRONMENT = dict(os.environ)
IMGCONV = str(Path(ENVIRONMENT.get("IMGCONV") or "imgconv").resolve())
SLOW_MS = 2000


class BenchError(Exception):
    pass


class TooSlow(BenchError):
    pass


@dataclass(frozen=True)
class Bench:
    folder: Path
    threads: int
    rounds: int
    isa: str
    only: Sequence[str]
    backend: str
    full: bool
    csv: Path | None

    def wants(self, name: str) -> bool:
        """Whether `name` has each word of --only, or one of its alternatives."""
        words = set(name.lower().replace(",", "").split())
        return all(words.intersection(asked.lower().split(",")) for asked in self.only)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores


def run(
    command: Sequence[object],
    variables: Mapping[str, str] | None = None,
    into: Path | None = None,
    seconds: float | None = None,
) -> str:
    """Returns the standard output, unless that goes `into` a file."""
    words = [str(word) for word in command]
    with open(into or os.devnull, "wb") as file:
        try:
            done = subprocess.run(
                words,
                env={**ENVIRONMENT, **(variables or {})},
                stdout=file if into else subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired as error:
            raise TooSlow(f"took over {seconds:.3g} s") from error
        except OSError as error:
            raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise BenchError(f"{' '.join(words)[:200]} failed: {done.stderr.strip()}")
    return done.stdout or ""


def filter_report(
    source: Path, arguments: Sequence[object], algorithm: str = "", seconds: float | None = None
) -> Any:
    """imgconv's timings record, with a checksum in place of an output file."""
    command = [IMGCONV, source, *arguments, "--checksum", "--timings", "-", "-q"]
    lines = run(command, {"IMGCONV_ALGORITHM": algorithm} if algorithm else {}, seconds=seconds).splitlines()
    return json.loads(next(line for line in lines if line.startswith("{")))


def describe(bench: Bench) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    using = run([IMGCONV, "info"]).partition("; using ")[2].partition("\n")[0]
    held = " In memory, the peers are held to AVX2 as well." * bool(bench.isa)
    return (
        f"{names[0] if names else platform.machine()}, {bench.threads} threads, load average "
        f"{os.getloadavg()[0]:.1f} at the start. Contenders take {bench.rounds} turns each, in rotation, and "
        f"the best turn counts; one that needs over {SLOW_MS // 1000} s takes a single turn. Outputs are "
        f"compared first. {run([IMGCONV, '--version']).strip()} with {using}.{held}"
    )


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def take_turns(rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    best: dict[str, float] = {}
    for _ in range(rounds):
        for name, turn in contenders.items():
            if best.get(name, 0) < SLOW_MS:
                best[name] = min(best.get(name, math.inf), turn())
    return best


def noise(shape: tuple[int, ...], sample: type[Any]) -> Array:
    generator = np.random.default_rng(1)
    if np.dtype(sample).kind == "f":
        return generator.random(shape).astype(sample)
    image: Array = generator.integers(0, np.iinfo(sample).max, shape, dtype=sample, endpoint=True)
    return image


def dense_kernel(side: int, largest: int = 127) -> Array:
    """Whole weights, about a fifth of them negative and none zero, with no structure to exploit."""
    weights: Array = np.random.default_rng(side).integers(-largest // 4, largest, (side, side), endpoint=True)
    weights[weights == 0] = 1
    return weights


def measured_psf(side: int) -> Array:
    """A halo with noise on it: neither whole numbers nor separable."""
    y, x = np.mgrid[:side, :side] - side // 2
    halo = (1 + (x * x + y * y) / (side / 8) ** 2) ** -1.5
    psf: Array = halo + np.random.default_rng(1).normal(0, 1e-3, x.shape)
    return psf


def save_image(folder: Path, image: Array) -> Path:
    if image.dtype.kind == "f":
        np.save(folder / "in.npy", image)
        return folder / "in.npy"
    height, width, channels = image.shape
    meaning = {1: "GRAYSCALE", 3: "RGB", 4: "RGB_ALPHA"}[channels]
    header = (
        f"P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH {channels}\nMAXVAL {np.iinfo(image.dtype).max}\n"
        f"TUPLTYPE {meaning}\nENDHDR\n"
    )
    (folder / "in.pam").write_bytes(header.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes())
    return folder / "in.pam"


def save_kernel(path: Path, weights: Array, header: str = "") -> Path:
    np.savetxt(path, weights, fmt="%.17g", header=header, comments="")
    return path


def print_table(title: str, note: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n{note}\n")
    for row in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)


def show_ms(ms: float) -> str:
    return f"{ms:.2f}" if ms < 10 else f"{ms:.1f}" if ms < 100 else f"{ms:.0f}"


def show_ratio(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.1f}x" if theirs >= 2 * ours else f"{theirs / ours:.2f}x"
