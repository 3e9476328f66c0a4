"""Racing imgconv against libraries, on an image that is already in memory."""

from __future__ import annotations

import importlib
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
from cpu_common import (
    IMGCONV,
    SLOW_MS,
    Array,
    Bench,
    BenchError,
    filter_report,
    milliseconds,
    print_table,
    run,
    save_image,
    show_ms,
    show_ratio,
    take_turns,
)
from cpu_jobs import Filter, Job, Variant

TURN_MS = 200
HOPELESS = 3  # times a peer's best first run, past which its other variants get no turns
FLOAT_LIMIT = 1e-4

# A peer is a module with start(bench), which gives its version, and variants(job).
started: dict[str, tuple[ModuleType | None, str]] = {}


def start_peer(bench: Bench, name: str) -> tuple[ModuleType | None, str]:
    if name not in started:
        try:
            module = importlib.import_module(f"cpu_{name.lower()}")
            started[name] = module, module.start(bench)
        except ModuleNotFoundError:
            started[name] = None, f"Skipped, not installed: {name}"
    return started[name]


def imgconv_turn(source: Path, arguments: Sequence[object], threads: int) -> Callable[[], float]:
    runs = 3

    def turn() -> float:
        nonlocal runs
        report = filter_report(source, [*arguments, "--cpu", "--threads", threads, "--repeat", runs])
        ms = float(report["ms"]["filter"])
        runs = min(max(int(TURN_MS / ms), 3), 100)
        return ms

    return turn


def peer_turn(variant: Variant, first_ms: float) -> float:
    if first_ms > SLOW_MS:
        return first_ms
    return statistics.median(milliseconds(variant.run) for _ in range(math.ceil(TURN_MS / first_ms)))


def filtered(source: Path, like: Array, arguments: Sequence[object]) -> Array:
    out = source.with_name(f"out{source.suffix}")
    run([IMGCONV, source, *arguments, "--cpu", "-q", "-o", out])
    stored = like.dtype if source.suffix == ".npy" else like.dtype.newbyteorder(">")
    return np.frombuffer(out.read_bytes()[-like.nbytes :], stored).reshape(like.shape).astype(like.dtype)


def largest_difference(ours: Array, theirs: Array) -> float:
    if ours.dtype != theirs.dtype:
        theirs = np.clip(np.rint(theirs), 0, np.iinfo(ours.dtype).max)
    return float((np.maximum(ours, theirs) - np.minimum(ours, theirs)).max())


def race(
    bench: Bench, image: Array, filter: Filter, peers: dict[str, ModuleType], limit: float
) -> tuple[dict[str, float], str]:
    """The best time of each contender, and which peers had variants too far off to count."""
    source, arguments = save_image(bench.folder, image), filter.arguments(bench.folder)
    arguments += ["--alpha", "weighted"] * (image.shape[2] == 4)
    ours, job = filtered(source, image, arguments), Job(filter, image, bench.threads)
    turns = {"imgconv": imgconv_turn(source, arguments, bench.threads)}
    too_far = {}
    for peer, module in peers.items():
        agreeing = []
        for name, variant in module.variants(job).items():
            job.out[:] = 0
            first_ms = milliseconds(variant.run)
            difference = largest_difference(ours, variant.result())
            if difference <= limit:
                agreeing.append((first_ms, name, variant))
            else:
                too_far[peer] = difference
        for first_ms, name, variant in agreeing:
            # A first run also pays for page faults and starting threads, which a turn's length allows for.
            if first_ms < HOPELESS * min(entry[0] for entry in agreeing) + TURN_MS / 2:
                turns[f"{peer}: {name}"] = partial(peer_turn, variant, first_ms)
    wrong = ", ".join(f"{peer} by {difference:.2g}" for peer, difference in too_far.items())
    if wrong and len(turns) == 1:
        raise BenchError(f"{filter}: every peer differs from imgconv: {wrong}")
    best: dict[str, float] = {}
    for name, ms in take_turns(bench.rounds, turns).items():
        contender = name.partition(":")[0]
        best[contender] = min(ms, best.get(contender, math.inf))
    return best, wrong


def race_table(
    bench: Bench,
    title: str,
    jobs: Sequence[tuple[str, Array, Filter]],
    names: Sequence[str],
    levels: int = 1,
) -> None:
    """`levels` is how far a peer's rounding may take it from imgconv's output."""
    wanted = [job for job in jobs if bench.wants(f"{job[0]} {job[2]}")]
    if not wanted:
        return
    peers = {name: module for name in names if (module := start_peer(bench, name)[0])}
    rows, left_out = [], []
    for label, image, filter in wanted:
        best, wrong = race(bench, image, filter, peers, FLOAT_LIMIT if image.dtype.kind == "f" else levels)
        times = [show_ms(best[name]) if name in best else "-" for name in ["imgconv", *peers]]
        ours = best.pop("imgconv")
        rows.append([f"{label} {filter}", *times, show_ratio(min(best.values()), ours) if best else "-"])
        left_out += [f"- {label} {filter}: {wrong}"] * bool(wrong)
    note = (
        "Milliseconds, the median of a turn's runs, with a replicated border. A peer's time is that of its "
        f"fastest variant within {levels} of imgconv's output ({FLOAT_LIMIT:g} for floats), "
        "without its set-up. "
    )
    note += " ".join(f"{start_peer(bench, name)[1]}." for name in names)
    height, width, _ = wanted[0][1].shape
    header = ["Job", "imgconv", *peers, "Best peer / imgconv"]
    print_table(f"{title}, {width}x{height}, in memory", note, header, rows)
    if left_out:
        print("\nVariants left out, since they differ by more:\n", *left_out, sep="\n")
