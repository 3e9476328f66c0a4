"""The race: each contender's result is checked, and then the contenders take turns at being timed."""

import math
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from case import Array
from harness import Row, cause, footnotes, require, settings, show, show_ratio
from peers import installed

Key = TypeVar("Key")
Work = Callable[[], object]

TURN_MS = 200
SLOW_MS = 2000  # A contender that needs longer than this takes a single turn.


@dataclass(frozen=True)
class Variant:
    """One way in which a contender can do a job."""

    run: Work
    result: Callable[[], Any]  # This fetches what the last run made.
    reset: Work = lambda: None  # This removes the last result, and is not timed.
    own_turn: Callable[[], float] | None = None  # A contender that times itself needs no clock.

    def time_once(self) -> float:
        self.reset()
        start = time.perf_counter()
        self.run()
        return (time.perf_counter() - start) * 1e3


def difference(ours: Array, theirs: Array) -> Array:
    """Returns how far apart the samples are. A peer's floats are first rounded to our integers."""
    if ours.dtype != theirs.dtype and ours.dtype.kind != "f":
        theirs = np.clip(np.rint(theirs), np.iinfo(ours.dtype).min, np.iinfo(ours.dtype).max)
    return np.asarray(np.maximum(ours, theirs) - np.minimum(ours, theirs))


def wall_clock(variant: Variant, first_ms: float, turn_ms: float = TURN_MS) -> float:
    """Returns the median of as many runs as fill a turn."""
    if first_ms > SLOW_MS:
        return first_ms
    return statistics.median(variant.time_once() for _ in range(math.ceil(turn_ms / first_ms)))


def take_turns(turns: Mapping[Key, Callable[[], float]], median: bool = False) -> dict[Key, float]:
    """Calls the functions in rotation, and returns the best time of each, or else the median."""
    times: dict[Key, list[float]] = {key: [] for key in turns}
    for _ in range(settings.rounds):
        for key, turn in turns.items():
            if median or min(times[key], default=0) < SLOW_MS:
                times[key].append(turn())
    return {key: statistics.median(each) if median else min(each) for key, each in times.items()}


def race(
    job: object,
    ours: Mapping[str, Variant],
    peers: Collection[str],
    fault: Callable[[str, Any], str | None],
    clock: Callable[[Variant, float], float] = wall_clock,
    median: bool = False,
) -> dict[str, float]:
    """Returns the milliseconds of each contender's fastest variant, or infinity for a peer that has none.

    `fault` gets a contender's name and result, and says what is wrong, if anything. A peer's variant that is
    wrong or fails is left out, with a footnote. `clock` times a turn, given the time of the first run.
    """
    contenders = {name: {"": variant} for name, variant in ours.items()}
    contenders |= {name: module.variants(job) for name, module in installed(peers).items()}
    turns, objections = {}, []
    for name, variants in contenders.items():
        for label, variant in variants.items():
            try:
                ms = variant.time_once()
            except RuntimeError as error:
                require(name in peers, str(error))
                footnotes.append(f"Left out of {job}: {name} ({label}) failed: {cause(error)}")
                continue
            if why := fault(name, variant.result()):
                require(name in peers, f"{job}: {name} {why}")
                objections.append(f"Left out of {job}: {name} ({label}) {why}.")
            else:
                turns[name, label] = variant.own_turn or partial(clock, variant, ms)
    require(len(turns) > len(ours) or not objections, f"no peer agrees with imgconv. {' '.join(objections)}")
    footnotes.extend(objections)
    best = dict.fromkeys(contenders, math.inf)
    for (name, _), ms in take_turns(turns, median).items():
        best[name] = min(best[name], ms)
    return best


def standings(times: Mapping[str, float], peers: Collection[str], ours: str = "imgconv") -> Row:
    """Returns a cell for each contender, and one that compares the best peer with `ours`."""
    row = {name: show(ms) for name, ms in times.items()}
    if theirs := [ms for name, ms in times.items() if name in peers]:
        row[f"Best peer / {ours}"] = show_ratio(min(theirs), times[ours]) if min(theirs) < math.inf else "-"
    return row
