#!/usr/bin/env python3
"""Checks the source's shape: includes point down the layers and form no circle."""

from __future__ import annotations

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_SUFFIXES = {".c", ".h", ".cc", ".cu", ".cuh"}

# Every layer may also use itself and the two headers that declare the library's interface.
MAY_USE = {
    "cli": {"core"},
    "api": {"pipeline", "codec", "backend", "filter", "core"},
    "pipeline": {"codec", "backend", "filter", "core"},
    "backend": {"cpu", "cuda", "filter", "core"},
    "codec": {"filter", "core"},
    "cpu": {"filter", "core"},
    "cuda": {"filter", "core"},
    "filter": {"core"},
}


def layer_of(path: Path) -> str:
    parts = path.resolve().relative_to(ROOT).parts
    return parts[1] if parts[0] == "src" else parts[0]


def headers_of(source: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include\s*["<](.+)[">]', source.read_text(), re.MULTILINE)
    places = ([folder / name for folder in (source.parent, ROOT / "src", ROOT / "cuda")] for name in names)
    return [header for choices in places for header in choices if header.is_file()]


def wrong_includes(source: Path) -> list[str]:
    layer = layer_of(source)
    allowed = MAY_USE.get(layer, {"core"}) | {layer, "imgconv.h", "imgconv_tool.h"}
    wrong = [header for header in headers_of(source) if layer_of(header) not in allowed]
    return [f"{source.relative_to(ROOT)}: {layer} may not include {header.name}" for header in wrong]


def circle(sources: list[Path]) -> list[str]:
    """A source file and its header count as one, so two files that call each other are found too."""
    uses: dict[Path, set[Path]] = {}
    for source in sources:
        own = source.with_suffix("")
        uses.setdefault(own, set()).update({header.with_suffix("") for header in headers_of(source)} - {own})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return [
            "these include each other: " + ", ".join(str(each.relative_to(ROOT)) for each in error.args[1])
        ]
    return []


if __name__ == "__main__":
    files = sorted(
        path for path in [*ROOT.glob("src/**/*"), *ROOT.glob("cuda/**/*")] if path.suffix in SOURCE_SUFFIXES
    )
    found = [fault for path in files for fault in wrong_includes(path)] + circle(files)
    sys.exit("\n".join(found) or 0)
