"""Times a grid of jobs, to find cliffs and the places where the cost model picks the wrong algorithm."""

import csv
import functools
import math
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from subprocess import TimeoutExpired

import command
import device
import library
import numpy as np
from case import Case, Filter, Image, samples
from grid_cells import AXES, Cell, cells, neighbours, shapes
from harness import BenchError, Row, cause, print_table, require, settings, show, show_ratio
from race import take_turns

MISCHOICE = 1.15  # A choice is wrong if it takes this many times as long as a rival.
SUSPECT = 1.08  # From this ratio on, both are timed again. It is lower, since noise can also hide a fault.
GLANCE_MS, TURN_MS = 10, 60  # The repeats take this long in a first look, and in each turn of a suspect.
LIMIT_SECONDS = 20
TABLE_ROWS = 25
ROWS_PER_FILTER = 3  # With more, one cliff could fill a table.
CELLS_PER_PROGRESS_LINE = 24


@dataclass
class Result:
    ms: float = math.inf
    algorithm: str = ""
    rivals: dict[str, float] = field(default_factory=dict)  # A rival that was given up has an infinite time.
    error: str = ""
    ns_per_sample: float = math.inf


def algorithm_names() -> list[str]:
    """imgconv lists them when it is asked for one that it lacks: the GPU's up to cudnn, then the CPU's."""
    try:
        command.imgconv(os.devnull, "--blur=1", "--explain", algorithm="?")
    except BenchError as error:
        if listed := re.search("choose from (.*)", str(error)):
            names = re.split(", | or ", listed[1])
            last_on_gpu = names.index("cudnn")
            return names[:last_on_gpu] if settings.gpu else names[last_on_gpu + 1 :]
    raise BenchError("imgconv did not list its algorithms")


def repeats(within_ms: float, ms: float) -> int:
    return min(max(int(within_ms / ms), 1), 200)


def time_on_cpu(case: Case, algorithm: str, runs: int, seconds: float = LIMIT_SECONDS) -> Result:
    """Forces the algorithm of that name. An empty name leaves the choice to the cost model."""
    try:
        report = command.report(
            case, *command.place(), f"--repeat={runs}", algorithm=algorithm, seconds=seconds
        )
    except TimeoutExpired:
        require(algorithm, f"took over {seconds:.3g} s")
        return Result()
    except BenchError as error:
        raise BenchError(f"{cause(error)} (IMGCONV_ALGORITHM={algorithm})") from error
    return Result(report["ms"]["filter"], report["algorithm"])


def glance_on_cpu(case: Case, names: Sequence[str]) -> Result:
    def explain(algorithm: str) -> list[str]:
        words = command.saved(case.image), *case.options, *command.place(), "--explain"
        try:
            return re.findall("(?m)^algorithm +(.*)", command.imgconv(*words, algorithm=algorithm))
        except BenchError:
            return []

    usual, start = explain(""), time.perf_counter()
    result = time_on_cpu(case, "", 1)
    if (runs := repeats(GLANCE_MS, result.ms)) > 1:
        start = time.perf_counter()
        result = time_on_cpu(case, "", runs)
    # A faster rival is done within this time, even with a slower start.
    seconds = 1.5 * (time.perf_counter() - start) + 0.05
    # An algorithm that declines the job leaves it to the usual one, which --explain shows.
    rivals = [name for name in names if explain(name) not in (usual, [])]
    result.rivals = {name: time_on_cpu(case, name, runs, seconds).ms for name in rivals}
    return result


@functools.lru_cache(maxsize=1)
def buffers(image: Image, result: Image) -> tuple[device.DeviceImage, device.DeviceImage]:
    return device.DeviceImage(samples(image)), device.DeviceImage(np.zeros(result.shape, result.dtype))


def time_on_gpu(case: Case, algorithm: str, runs: int = 0) -> Result:
    """Runs in this process, since starting CUDA for every run would take hours."""
    source, result = (
        library.describe(image, rows.pointer.value, rows.stride)
        for image, rows in zip((case.image, case.result), buffers(case.image, case.result))
    )
    os.environ["IMGCONV_ALGORITHM"] = algorithm
    report = library.report(case, source, result, "--backend=gpu", *[f"--repeat={runs}"] * (runs > 0))
    return Result(report.filter_ms, report.algorithm.decode())


def glance_on_gpu(case: Case, names: Sequence[str]) -> Result:
    result, forced = time_on_gpu(case, ""), {name: time_on_gpu(case, name) for name in names}
    result.rivals = {name: rival.ms for name, rival in forced.items() if rival.algorithm != result.algorithm}
    return result


def glance_at_plan(case: Case) -> Result:
    """Times only the chosen algorithm. A slow cell takes one turn, since a warm-up changes little there."""
    plan = library.Plan(case)
    algorithm, ms = plan.algorithm(), plan.turn()
    return Result(ms if ms > TURN_MS else min(plan.turn() for _ in range(settings.rounds)), algorithm)


def measure(case: Case, names: Sequence[str]) -> Result:
    """Takes a first look at every algorithm, and then races the usual one against those that seem faster."""
    if settings.quick or case.image.batch:
        result = glance_at_plan(case)
    else:
        result = glance_on_gpu(case, names) if settings.gpu else glance_on_cpu(case, names)

    def turn(name: str) -> float:
        runs = repeats(TURN_MS, result.ms)
        return (time_on_gpu(case, name, runs) if settings.gpu else time_on_cpu(case, name, runs)).ms

    if suspects := [name for name, ms in result.rivals.items() if result.ms >= SUSPECT * ms]:
        best = take_turns({name: functools.partial(turn, name) for name in ["", *suspects]})
        result.ms = min(result.ms, best.pop(""))
        result.rivals.update(best)
    result.ns_per_sample = 1e6 * result.ms / math.prod(case.result.shape)
    return result


def measure_all(wanted: Sequence[Cell]) -> dict[Cell, Result]:
    """Writes each cell to the CSV file as it goes. Each algorithm has a column for its time when forced."""
    names, results = [] if settings.quick else algorithm_names(), {}
    with open(settings.csv or os.devnull, "w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*AXES, "ns_per_sample", "ms", "algorithm", "error", *sorted(names)])
        for index, cell in enumerate(wanted):
            if index % CELLS_PER_PROGRESS_LINE == 0:
                print(f"{index} of {len(wanted)} cells; now {cell}", file=sys.stderr)
            try:
                result = measure(cell.case(), names)
            except BenchError as error:
                result = Result(error=cause(error))
            place = [cell.type, cell.channels, cell.shape, cell.filter.kind, cell.filter.size]
            outcome = [f"{result.ns_per_sample:.4g}", result.ms, result.algorithm, result.error]
            table.writerow([*place, *outcome, *(result.rivals.get(name, "") for name in sorted(names))])
            file.flush()
            results[cell] = result
    return results


def worst(timed: Mapping[Cell, Result], rank: Callable[[Cell], float]) -> list[Row]:
    rows, shown = [], Counter[Filter]()
    for cell in sorted(timed, key=rank, reverse=True):
        shown[cell.filter] += 1
        if shown[cell.filter] <= ROWS_PER_FILTER:
            ns, beside = timed[cell].ns_per_sample, dict.fromkeys(map(str.capitalize, AXES), "-")
            for axis, value, other in neighbours(cell, timed):
                theirs = timed[other].ns_per_sample
                beside[axis.capitalize()] = f"{value}: {show(theirs)} ({show_ratio(ns, theirs)})"
            rows.append({"Cell": str(cell), "ns": show(ns), **beside, "Algorithm": timed[cell].algorithm})
    return rows[:TABLE_ROWS]


def mischoices(timed: Mapping[Cell, Result]) -> Iterator[Row]:
    def ratio(cell: Cell) -> float:
        return timed[cell].ms / min(timed[cell].rivals.values(), default=math.inf)

    for cell in sorted((cell for cell in timed if ratio(cell) >= MISCHOICE), key=ratio, reverse=True):
        result = timed[cell]
        ms, name = min((ms, name) for name, ms in result.rivals.items())
        row = {"Cell": str(cell), "Chosen": result.algorithm, "Chosen, ms": show(result.ms)}
        yield row | {"Fastest": name, "Fastest, ms": show(ms), "Ratio": show_ratio(result.ms, ms)}


def grid() -> None:
    wanted = cells()
    if not wanted:
        print("\nSkipped the grid: no cell has those words. Some shapes need --full.")
        return
    if settings.gpu:
        device.start()
    results = measure_all(wanted)
    timed = {cell: result for cell, result in results.items() if not result.error}
    failures = [{"Cell": str(cell), "Why": result.error} for cell, result in results.items() if result.error]
    if not timed:
        raise BenchError(f"no cell ran: {failures[0]['Why']}")

    def steepness(cell: Cell) -> float:
        others = [timed[other].ns_per_sample for *_, other in neighbours(cell, timed)]
        return timed[cell].ns_per_sample / min(others, default=math.inf)

    sizes = ", ".join(f"{name} {image.size}" for name, image in shapes().items())
    note = (
        f"Nanoseconds per sample on the {'GPU' if settings.gpu else 'CPU'}, of {len(results)} cells, at most "
        f"{ROWS_PER_FILTER} for a filter. Beside each is its plainer neighbour along every axis, and the "
        f"ratio to it. Shapes: {sizes}."
    )
    print_table("Grid: the slowest cells", note, worst(timed, lambda cell: timed[cell].ns_per_sample))
    print_table("Grid: the steepest cliffs", "The same, by the largest ratio.", worst(timed, steepness))
    if not settings.quick:
        rows = list(mischoices(timed))
        note = f"In {len(rows)} cells the choice is at least {MISCHOICE - 1:.0%} slower than a rival."
        print_table("Grid: the cost model", note, rows)
    if failures:
        print_table("Grid: cells without a time", "These failed or were given up.", failures)
