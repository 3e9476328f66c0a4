"""Times pairs of input and output types against the same filter on plain types."""

import device
import library
import numpy as np
from case import Case, Filter, Image, box, dense, gaussian, with_holes
from harness import Row, is_wanted, print_table, settings
from race import take_turns

PAIRS = "u8-i16 u8-u16 u8-f32 u16-u8 u16-f32 i16-i16 i16-f32 i32-i32 f32-u8 f16-f16".split()
PLAIN_TYPES = {"i16": "u16", "i32": "f64", "f16": "f32"}  # Any other type is plain itself.
FILTERS = {
    "Sigma 2": gaussian(2),
    "Sigma 10": gaussian(10),
    "Box 3": box(3),
    "Sobel x": Filter("dense", 3, np.outer([1, 2, 1], [-1, 0, 1])),
    "5x5": dense(5),
    "LoG 2": Filter("log", 2),
    "Unsharp": Filter("unsharp", 1.5),
}
CPU_SIDE, GPU_SIDE = 2000, 8192


def ratio(types: list[str], filter: Filter, side: int) -> float:
    def plan(given: str, wanted: str = "") -> library.Plan:
        made = library.Plan(Case(Image(given, side, side, 1, pattern=with_holes), filter, wanted))
        made.turn()
        return made

    plans = {"pair": plan(*types)} | {plain: plan(plain) for plain in map(PLAIN_TYPES.get, types, types)}
    ms = take_turns({name: each.turn for name, each in plans.items()})
    return ms.pop("pair") / max(ms.values())


def compare(pair: str, side: int) -> Row:
    ratios = {name: f"{ratio(pair.split('-'), filter, side):.2f}" for name, filter in FILTERS.items()}
    return {"Types": pair.replace("-", " to "), **ratios}


def pairs() -> None:
    place, side = (device.start(), GPU_SIDE) if settings.gpu else ("the CPU", CPU_SIDE)
    note = (
        f"Grey, {side}x{side}, on {place}: each time over that of the same filter on the costlier plain type "
        "of the two. That type is u16 for i16, f32 for f16, and f64 for i32."
    )
    print_table("Pairs of types", note, (compare(pair, side) for pair in PAIRS if is_wanted(pair)))
