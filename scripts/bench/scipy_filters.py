"""Races against scipy.ndimage: imgconv.ndimage on the same calls, and imgconv's own filters on volumes."""

import importlib
from functools import partial
from typing import Any

import numpy as np
from harness import Row, is_wanted, print_table, settings, show, show_ratio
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


# The types, and a filter with its argument.
VOLUME_JOBS = [
    (("float32", "uint16", "int16", "uint8"), "gaussian", 2),
    (("float32", "uint16"), "gaussian", 5),
    (("uint16",), "blur", 2),
    (("float32",), "log", 2),
    (("float32",), "correlate", dense(3, 3, 3)),
]


def race_volume(dtype: str, name: str, argument: Any) -> Row:
    modules = ("cupy", "cupyx.scipy.ndimage") if settings.gpu else ("numpy", "scipy.ndimage")
    arrays, peer, package = map(importlib.import_module, (*modules, "imgconv"))
    volume = (arrays.random.default_rng(2).random((512 if settings.gpu else 256,) * 3) * 255).astype(dtype)
    theirs = {
        "gaussian": lambda: partial(peer.gaussian_filter, sigma=argument, truncate=3),
        "blur": lambda: partial(peer.uniform_filter, size=2 * argument + 1),
        "log": lambda: partial(peer.gaussian_laplace, sigma=argument),
        "correlate": lambda: partial(peer.correlate, weights=arrays.asarray(argument, dtype)),
    }[name]()
    ours = getattr(package.Filter(), name)(argument, border="replicate")
    expected, out = theirs(volume.astype(float), mode="nearest"), arrays.empty_like(volume)
    wait = arrays.cuda.runtime.deviceSynchronize if settings.gpu else lambda: None

    def variant(call: Any) -> Variant:
        call()  # CuPy compiles a kernel now, and would otherwise count as too slow for a second turn
        return Variant(lambda: (call(), wait()), lambda: out)

    def fault(contender: str, result: Any) -> str | None:
        tolerance = 0.05 if "float" in dtype else 1
        return "differs" if contender == "imgconv" and abs(result - expected).max() > tolerance else None

    calls = {
        "imgconv": variant(partial(ours, volume, layout="dhw", out=out, threads=settings.threads)),
        "peer": variant(partial(theirs, volume, output=out, mode="nearest")),
    }
    job = f"{dtype}, `{name}` {'3x3x3' if name == 'correlate' else argument}"
    times = race(job, calls, [], fault)
    ratio = show_ratio(times["peer"], times["imgconv"])
    return {"Job": job, "imgconv": show(times["imgconv"]), "Peer": show(times["peer"]), "Ratio": ratio}


def volumes() -> None:
    note = "512x512x512 against CuPy." if settings.gpu else "256x256x256 against SciPy."
    rows = (
        race_volume(dtype, name, argument)
        for types, name, argument in VOLUME_JOBS
        for dtype in types
        if is_wanted(name)
    )
    print_table("Volumes", note, rows)
