#!/usr/bin/env python3
"""Fails if a source file includes a header of a layer that its own layer may not use."""

from __future__ import annotations

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_SUFFIXES = {".c", ".h", ".cc", ".cu", ".cuh"}

# Every layer may also use itself and the two headers that declare the library's interface.
MAY_USE = {
    "cli": {"core"},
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


def wrong_includes(source: Path) -> list[str]:
    layer = layer_of(source)
    allowed = MAY_USE.get(layer, set()) | {layer, "imgconv.h", "imgconv_tool.h"}
    faults = []
    for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', source.read_text(), re.MULTILINE):
        places = (folder / name for folder in (source.parent, ROOT / "src", ROOT / "cuda"))
        header = next((place for place in places if place.exists()), None)
        if header and layer_of(header) not in allowed:
            faults.append(f"{source.relative_to(ROOT)}: {layer} may not include {name}")
    return faults


if __name__ == "__main__":
    files = sorted([*ROOT.glob("src/**/*"), *ROOT.glob("cuda/**/*")])
    found = [fault for path in files if path.suffix in SOURCE_SUFFIXES for fault in wrong_includes(path)]
    sys.exit("\n".join(found) or 0)
