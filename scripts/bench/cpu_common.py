"""What the CPU benchmarks share: inputs, running programs, taking turns, and tables."""

from __future__ import annotations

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


@dataclass(frozen=True)
class Bench:
    folder: Path
    threads: int
    rounds: int


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores


def run(
    command: Sequence[object], variables: Mapping[str, str] | None = None, into: Path | None = None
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
            )
        except OSError as error:
            raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise BenchError(f"{' '.join(words)[:200]} failed: {done.stderr.strip()}")
    return done.stdout or ""


def describe(bench: Bench) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.machine()}, {bench.threads} threads, load average "
        f"{os.getloadavg()[0]:.1f} at the start. Contenders take {bench.rounds} turns each, in rotation, and "
        f"the best turn counts; one that needs over {SLOW_MS // 1000} s takes a single turn. Outputs are "
        f"compared first. {run([IMGCONV, '--version']).strip()},"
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
    if sample is np.float32:
        return generator.random(shape, dtype=np.float32)
    image: Array = generator.integers(0, np.iinfo(sample).max, shape, dtype=sample, endpoint=True)
    return image


def dense_kernel(side: int, largest: int = 127) -> Array:
    """Whole weights, about a fifth of them negative and none zero, with no structure to exploit."""
    weights: Array = np.random.default_rng(side).integers(-largest // 4, largest, (side, side), endpoint=True)
    weights[weights == 0] = 1
    return weights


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
