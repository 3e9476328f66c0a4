"""Times a grid of jobs, to find cliffs and the places where the cost model picks the wrong algorithm."""

from __future__ import annotations

import csv
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cpu_common import IMGCONV, Bench, BenchError, print_table, run, show_ratio, take_turns
from grid_cells import AXES, SHAPES, Cell, cells
from grid_timers import CommandTimer, LibraryTimer, repeats

MISCHOICE = 1.15
SUSPECT = 1.08  # is timed again; less, since noise can hide a fault as well as feign one
TURN_MS = 60  # of repeats, for each turn of a suspect
TABLE_ROWS = 25
CELLS_PER_PROGRESS_LINE = 24
ROWS_PER_FILTER = 3  # so that one cliff does not fill a table


@dataclass
class Result:
    ms: float = math.inf
    algorithm: str = ""
    rivals: dict[str, float] = field(default_factory=dict)  # infinite for one that was given up
    error: str = ""


def algorithm_names(backend: str) -> list[str]:
    """imgconv lists them when it is asked for one that it lacks: the GPU's up to cudnn, then the CPU's."""
    try:
        run([IMGCONV, os.devnull, "--blur", 1, "--explain"], {"IMGCONV_ALGORITHM": "?"})
    except BenchError as error:
        if listed := re.search("choose from (.*)", str(error)):
            names = re.split(", | or ", listed[1])
            last_on_gpu = names.index("cudnn")
            return names[:last_on_gpu] if backend == "--gpu" else names[last_on_gpu + 1 :]
    raise BenchError("imgconv did not list its algorithms")


def measure(bench: Bench, cell: Cell, names: Sequence[str]) -> Result:
    timer = LibraryTimer(bench, cell) if bench.backend == "--gpu" else CommandTimer(bench, cell)
    result = Result(*timer.glance())
    result.rivals = {name: ms for name in names if (ms := timer.glance_at_rival(name)) is not None}
    suspects = [name for name, ms in result.rivals.items() if result.ms >= SUSPECT * ms]
    if suspects:
        runs = repeats(TURN_MS, result.ms)
        best = take_turns(bench.rounds, {name: partial(timer.time, name, runs) for name in ["", *suspects]})
        result.ms = min(result.ms, best.pop(""))
        result.rivals.update(best)
    return result


def measure_all(bench: Bench, wanted: Sequence[Cell]) -> dict[Cell, Result]:
    names = algorithm_names(bench.backend)
    results: dict[Cell, Result] = {}
    for cell in wanted:
        if len(results) % CELLS_PER_PROGRESS_LINE == 0:
            print(f"{len(results)} of {len(wanted)} cells; now {cell}", file=sys.stderr)
        try:
            results[cell] = measure(bench, cell, names)
        except (BenchError, RuntimeError) as error:
            results[cell] = Result(error=str(error).rpartition(" failed: ")[2].partition("\n")[0])
    return results


def neighbours(cell: Cell, costs: Mapping[Cell, float]) -> dict[str, tuple[str, float]]:
    """For each axis, the nearest plainer cell that was timed, and its cost."""
    found: dict[str, tuple[str, float]] = {}
    for axis in AXES:
        for name, other in cell.neighbours(axis):
            if other in costs:
                found.setdefault(axis, (name, costs[other]))
    return found


def print_worst(
    title: str,
    note: str,
    results: Mapping[Cell, Result],
    costs: Mapping[Cell, float],
    rank: Callable[[Cell], float],
) -> None:
    rows, shown = [], Counter[str]()
    for cell in sorted(costs, key=rank, reverse=True):
        shown[str(cell.filter)] += 1
        if shown[str(cell.filter)] <= ROWS_PER_FILTER:
            beside = {
                axis: f"{name}: {cost:.3g} ({show_ratio(costs[cell], cost)})"
                for axis, (name, cost) in neighbours(cell, costs).items()
            }
            rows.append(
                [
                    str(cell),
                    f"{costs[cell]:.3g}",
                    *(beside.get(a, "-") for a in AXES),
                    results[cell].algorithm,
                ]
            )
    print_table(title, note, ["Cell", "ns", *map(str.capitalize, AXES), "Algorithm"], rows[:TABLE_ROWS])


def print_mischoices(results: Mapping[Cell, Result]) -> None:
    found = []
    for cell, result in results.items():
        ms, name = min(((ms, name) for name, ms in result.rivals.items()), default=(math.inf, ""))
        if not result.error and result.ms >= MISCHOICE * ms:
            row = [
                str(cell),
                result.algorithm,
                f"{result.ms:.4g}",
                name,
                f"{ms:.4g}",
                show_ratio(result.ms, ms),
            ]
            found.append((result.ms / ms, row))
    note = (
        f"{len(found)} cells where the choice is at least {MISCHOICE - 1:.0%} slower than another algorithm."
    )
    header = ["Cell", "Chosen", "ms", "Fastest", "ms", "Ratio"]
    print_table("Grid: the cost model", note, header, [row for _, row in sorted(found, reverse=True)])


def write_csv(path: Path, results: Mapping[Cell, Result]) -> None:
    """Each algorithm has a column for its milliseconds when forced."""
    names = sorted({name for result in results.values() for name in result.rivals})
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*AXES, "ns_per_sample", "ms", "algorithm", "error", *names])
        for cell, result in results.items():
            place = [cell.type, cell.channels, cell.shape, cell.filter.kind, cell.filter.size]
            outcome = [f"{1e6 * result.ms / cell.samples:.4g}", result.ms, result.algorithm, result.error]
            table.writerow([*place, *outcome, *(result.rivals.get(name, "") for name in names)])


def grid(bench: Bench) -> None:
    wanted = cells(bench)
    if not wanted:
        print("\nSkipped the grid: no cell has those words. Some shapes need --full.")
        return
    if bench.csv:
        write_csv(bench.csv, {})  # a bad path should not cost the whole run
    results = measure_all(bench, wanted)
    if bench.csv:
        write_csv(bench.csv, results)
    costs = {cell: 1e6 * result.ms / cell.samples for cell, result in results.items() if not result.error}
    failures = [[str(cell), result.error] for cell, result in results.items() if result.error]
    if not costs:
        raise BenchError(f"no cell ran: {failures[0][1]}")

    def steepness(cell: Cell) -> float:
        return max((costs[cell] / cost for _, cost in neighbours(cell, costs).values()), default=0)

    shapes = ", ".join(f"{name} {width}x{height}" for name, (height, width) in SHAPES.items())
    note = (
        f"Nanoseconds per sample with {bench.backend}, of {len(results)} cells, at most {ROWS_PER_FILTER} "
        "for a filter. Beside each is its plainer neighbour along every axis, and the ratio to it. "
        f"Shapes: {shapes}."
    )
    print_worst("Grid: the slowest cells", note, results, costs, costs.__getitem__)
    print_worst("Grid: the steepest cliffs", "The same, by the largest ratio.", results, costs, steepness)
    print_mischoices(results)
    if failures:
        print_table("Grid: cells without a time", "These failed or were given up.", ["Cell", "Why"], failures)
