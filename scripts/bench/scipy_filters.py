"""Races imgconv.ndimage against scipy.ndimage on the same calls, each of which makes a new array."""

import importlib
from functools import partial
from typing import Any

import numpy as np
from harness import Row, is_wanted, print_table, show_ratio
from race import Variant, race

TYPES = "uint8", "uint16", "float32", "float64"
IMAGE, VOLUME = (2000, 2000), (200, 200, 200)


def dense(*shape: int) -> Any:
    weights = np.random.default_rng(1).random(shape)
    return weights / weights.sum()


# A filter, what the table calls its argument, and that argument.
CALLS: dict[tuple[int, ...], list[tuple[str, str, Any]]] = {
    IMAGE: [
        ("gaussian_filter", "2", 2),
        ("gaussian_filter", "10", 10),
        ("uniform_filter", "5", 5),
        ("uniform_filter", "50", 50),
        ("sobel", "0", 0),
        ("laplace", "", None),
        ("gaussian_laplace", "2", 2),
        ("correlate", "3x3", dense(3, 3)),
        ("correlate", "15x15", dense(15, 15)),
    ],
    VOLUME: [
        ("gaussian_filter", "2", 2),
        ("uniform_filter", "5", 5),
        ("sobel", "0", 0),
        ("correlate", "3x3x3", dense(3, 3, 3)),
    ],
    (128, 128): [("gaussian_filter", "2", 2), ("sobel", "0", 0), ("correlate", "3x3", dense(3, 3))],
    (32, 32): [("gaussian_filter", "2", 2), ("sobel", "0", 0), ("correlate", "3x3", dense(3, 3))],
}


def ratio(name: str, argument: Any, shape: tuple[int, ...], dtype: str) -> str:
    ours, theirs = (getattr(importlib.import_module(f"{of}.ndimage"), name) for of in ("imgconv", "scipy"))
    white = 1 if "float" in dtype else np.iinfo(dtype).max
    array = (np.random.default_rng(2).random(shape) * white).astype(dtype)
    expected = theirs(array.astype(float), argument)
    expected, tolerance = (expected, 1e-6) if "float" in dtype else (expected.clip(0, white), 1)

    def fault(contender: str, result: Any) -> str | None:
        """SciPy's own integers are truncated and wrap round, so only imgconv's are held to its floats."""
        return "differs" if contender == "imgconv" and np.abs(result - expected).max() > tolerance else None

    calls = {"imgconv": partial(ours, array, argument), "SciPy": partial(theirs, array, argument)}
    times = race(f"{name} of {dtype}", {key: Variant(call, call) for key, call in calls.items()}, [], fault)
    return show_ratio(times["SciPy"], times["imgconv"])


def compare(shape: tuple[int, ...], name: str, label: str, argument: Any) -> Row:
    row = {"Call": f"`{name}` {label}".strip(), "Array": "x".join(map(str, shape))}
    return row | {dtype: ratio(name, argument, shape, dtype) for dtype in TYPES}


def ndimage() -> None:
    note = "SciPy's time over imgconv's. imgconv takes every core that it is allowed, and SciPy one."
    rows = (compare(shape, *call) for shape, calls in CALLS.items() for call in calls if is_wanted(call[0]))
    print_table("In place of scipy.ndimage", note, rows)
