"""Whole processes, from file to file."""

from __future__ import annotations

import shutil
import statistics
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from cpu_common import (
    ENVIRONMENT,
    IMGCONV,
    SLOW_MS,
    Array,
    Bench,
    BenchError,
    dense_kernel,
    milliseconds,
    print_table,
    run,
    save_kernel,
    show_ms,
    show_ratio,
    take_turns,
)

PROGRAMS = {
    "imgconv": IMGCONV,
    "libvips": shutil.which(ENVIRONMENT.get("VIPS") or "vips"),
    "ImageMagick": shutil.which("magick") or shutil.which("convert"),
    "pnmconvol": shutil.which("pnmconvol"),
}
JPEG_QUALITY = 85
TURN_MS = 500
# In levels. It allows for libvips's coarser weights and for the choices of JPEG encoders.
MEAN_DIFFERENCE_LIMIT = 3


@dataclass(frozen=True)
class Command:
    words: list[object]
    out: Path
    threads: int
    writes_to_stdout: bool = False

    def timed(self, wrapper: tuple[object, ...] = ()) -> float:
        self.out.unlink(missing_ok=True)
        variables = {"VIPS_CONCURRENCY": str(self.threads), "MAGICK_THREAD_LIMIT": str(self.threads)}
        into = self.out if self.writes_to_stdout else None
        return milliseconds(lambda: run([*wrapper, *self.words], variables, into))


def commands(bench: Bench, source: Path, side: int) -> dict[str, Command]:
    weights = dense_kernel(side)
    matrix = save_kernel(bench.folder / "kernel.mat", weights, f"{side} {side} {weights.sum()} 0")
    normalised = save_kernel(bench.folder / "kernel.txt", weights / weights.sum())
    listed = f"{side}x{side}:{','.join(map(str, weights.flat))}"
    out = {name: bench.folder / f"{name}{source.suffix}" for name in PROGRAMS}
    jpeg = source.suffix == ".jpg"
    arguments: dict[str, list[object]] = {
        "imgconv": [source, "-k", matrix, "--border", "replicate", "--cpu", "--threads", bench.threads, "-q"]
        + ["--quality", JPEG_QUALITY] * jpeg
        + ["-o", out["imgconv"]],
        "libvips": [
            "conv",
            source,
            f"{out['libvips']}{f'[Q={JPEG_QUALITY}]' * jpeg}",
            matrix,
            "--precision",
            "integer",
        ],
        "ImageMagick": [source, "-define", "convolve:scale=!", "-morphology", "Correlate", listed]
        + ["-quality", JPEG_QUALITY] * jpeg
        + [out["ImageMagick"]],
        "pnmconvol": [f"-matrixfile={normalised}", source],
    }
    return {
        name: Command([program, *arguments[name]], out[name], bench.threads, name == "pnmconvol")
        for name, program in PROGRAMS.items()
        if program and (name != "pnmconvol" or source.suffix == ".ppm")
    }


def interior(path: Path, margin: int) -> Array:
    """pnmconvol leaves the margin unfiltered."""
    image = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise BenchError(f"cannot read {path.name}")
    return image[margin:-margin, margin:-margin]


def process_turn(command: Command, first_ms: float) -> float:
    if first_ms > SLOW_MS:
        return first_ms
    return statistics.median(command.timed() for _ in range(min(max(int(TURN_MS / first_ms), 1), 50)))


def race(bench: Bench, name: str, source: Path, side: int) -> list[str]:
    turns, cells = {}, {}
    contenders = commands(bench, source, side)
    for program, command in contenders.items():
        try:
            turns[program] = partial(process_turn, command, command.timed())
        except BenchError as error:
            if program == "imgconv":
                raise
            cells[program] = "failed"
            print(f"\nSkipped {program} on {name}: {str(error).rpartition(' failed: ')[2].splitlines()[:1]}")
            continue
        ours = interior(contenders["imgconv"].out, side)
        difference = float(np.mean(cv2.absdiff(ours, interior(command.out, side))))
        if difference > MEAN_DIFFERENCE_LIMIT:
            raise BenchError(f"{name}: {program} differs from imgconv by {difference:.1f} on average")
    best = take_turns(bench.rounds, turns)
    for program, ms in best.items():
        ratio = "" if program == "imgconv" else f" ({show_ratio(ms, best['imgconv'])})"
        size = "" if source.suffix == ".ppm" else f", {contenders[program].out.stat().st_size / 1e6:.2f} MB"
        cells[program] = f"{show_ms(ms)}{ratio}{size}"
    for command in contenders.values():
        command.out.unlink(missing_ok=True)
    return [f"{name}, {side}x{side}", *(cells.get(p, "-") for p, path in PROGRAMS.items() if path)]


def generated(bench: Bench, pattern: str, size: str) -> Path:
    path = bench.folder / f"{pattern}-{size}.ppm"
    if not path.exists():
        run([IMGCONV, "generate", pattern, "--size", size, "-o", path])
    return path


def peers_note() -> str:
    vips, magick = PROGRAMS["libvips"], PROGRAMS["ImageMagick"]
    found = [run([vips, "--version"]).strip() + " with `conv --precision integer`"] if vips else []
    found += [" ".join(run([magick, "--version"]).split()[1:4])] if magick else []
    missing = [name for name, path in PROGRAMS.items() if not path]
    return "".join(f" {peer}." for peer in found) + (
        f" Skipped, not installed: {', '.join(missing)}." * bool(missing)
    )


def process(bench: Bench) -> None:
    given = ENVIRONMENT.get("PHOTO")
    picture = cv2.imread(given or str(generated(bench, "card", "4000x3000")))
    if picture is None:
        raise BenchError(f"cannot read PHOTO={given}")
    png, jpeg = bench.folder / "picture.png", bench.folder / "picture.jpg"
    cv2.imwrite(str(png), picture, [cv2.IMWRITE_PNG_COMPRESSION, 6])
    cv2.imwrite(str(jpeg), picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    label = f"{picture.shape[1]}x{picture.shape[0]} {'photograph' if given else 'test card'}"
    big = generated(bench, "noise", "8000x6000")
    rows = [
        race(bench, "800x600 PPM", generated(bench, "noise", "800x600"), 5),
        race(bench, "8000x6000 PPM", big, 5),
        race(bench, "8000x6000 PPM", big, 11),
        race(bench, f"{label}, PNG", png, 5),
        race(bench, f"{label}, JPEG", jpeg, 5),
    ]
    note = f"Milliseconds (and the ratio to imgconv), then the size written.{peers_note()}"
    note += "" if given else " PHOTO is not set, so `imgconv generate card` stands in for a photograph."
    print_table("Whole process", note, ["Job", *(name for name, path in PROGRAMS.items() if path)], rows)


def memory(bench: Bench) -> None:
    # A child of this process would inherit its peak, so GNU time stands between them.
    timer, report = shutil.which("time"), bench.folder / "peak.txt"
    if not timer:
        print("\nSkipped peak memory: GNU time is not installed.")
        return
    names = [name for name in ("imgconv", "libvips") if PROGRAMS[name]]
    rows = []
    for height in (6000, 60000):
        if shutil.disk_usage(bench.folder).free < 2.2 * 8000 * height * 3:
            print(f"\nSkipped 8000x{height}: too little room in {bench.folder.parent}.")
            continue
        source = generated(bench, "noise", f"8000x{height}")
        row = [f"8000x{height} PPM, 5x5"]
        for name in names:
            command = commands(bench, source, 5)[name]
            ms = take_turns(bench.rounds, {name: partial(command.timed, (timer, "-f", "%M", "-o", report))})[
                name
            ]
            row += [f"{int(report.read_text()) * 1024 / 1e6:.1f}", show_ms(ms)]
            command.out.unlink()
        source.unlink()
        rows.append(row)
    header = ["Job", *(f"{name}, {unit}" for name in names for unit in ("MB", "ms"))]
    skipped = "" if PROGRAMS["libvips"] else " Skipped, not installed: libvips."
    print_table("Peak memory", f"The largest resident set of the whole process.{skipped}", header, rows)
