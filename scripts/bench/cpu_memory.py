"""The filter stage alone, on an image that is already in memory."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cpu_peers as peers
import cv2
import numpy as np
import scipy  # type: ignore[import-untyped]
from cpu_common import (
    IMGCONV,
    SLOW_MS,
    Array,
    Bench,
    BenchError,
    dense_kernel,
    milliseconds,
    noise,
    print_table,
    run,
    save_kernel,
    show_ms,
    show_ratio,
    take_turns,
)

SIZE = (3000, 4000)
TURN_MS = 300
PEER_NOTE = (
    "Milliseconds, the median of a turn's runs. Each peer gets the better of its own threading and one slice "
    "per core. The difference is the largest from OpenCV's output."
)


def versions() -> str:
    return f"OpenCV {cv2.__version__}, SciPy {scipy.__version__}."


def save_image(folder: Path, image: Array) -> Path:
    if image.dtype == np.float32:
        np.save(folder / "in.npy", image)
        return folder / "in.npy"
    height, width, channels = image.shape
    header = (
        f"P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH {channels}\nMAXVAL {np.iinfo(image.dtype).max}\n"
        f"TUPLTYPE {'RGB_ALPHA' if channels == 4 else 'RGB'}\nENDHDR\n"
    )
    (folder / "in.pam").write_bytes(header.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes())
    return folder / "in.pam"


def filtered(source: Path, like: Array, arguments: Sequence[object], isa: str) -> Array:
    out = source.with_name(f"out{source.suffix}")
    run([IMGCONV, source, *arguments, "--cpu", "-q", "-o", out], {"IMGCONV_ISA": isa})
    stored = like.dtype if source.suffix == ".npy" else like.dtype.newbyteorder(">")
    return np.frombuffer(out.read_bytes()[-like.nbytes :], stored).reshape(like.shape)


def filter_stage(source: Path, arguments: Sequence[object], isa: str = "") -> tuple[float, str]:
    """The time, and the checksum line."""
    command = [IMGCONV, source, *arguments, "--checksum", "--timings", "-", "-q"]
    lines = sorted(run(command, {"IMGCONV_ISA": isa}).splitlines())
    return float(json.loads(lines[1])["ms"]["filter"]), lines[0]


def imgconv_turn(
    source: Path, arguments: Sequence[object], threads: int, isa: str = ""
) -> Callable[[], float]:
    runs = 3

    def turn() -> float:
        nonlocal runs
        ms = filter_stage(source, [*arguments, "--cpu", "--threads", threads, "--repeat", runs], isa)[0]
        runs = min(max(int(TURN_MS / ms), 3), 100)
        return ms

    return turn


def peer_turn(peer: peers.Sliced, first_ms: float) -> float:
    if first_ms > SLOW_MS:
        return first_ms
    peer.prepare()
    return statistics.median(milliseconds(peer.run) for _ in range(max(int(TURN_MS / first_ms), 1)))


def largest_difference(ours: Array, theirs: Array) -> float:
    if ours.dtype.kind == "u":
        theirs = np.clip(theirs, 0, np.iinfo(ours.dtype).max)
    return float(np.abs(ours.astype(np.float32) - theirs).max())


def can_run(isa: str) -> bool:
    return isa in run([IMGCONV, "info"]).replace(",", " ").split()


def race(
    bench: Bench, image: Array, source: Path, job: peers.Filter, columns: Sequence[str], limit: float
) -> list[str]:
    """One row of a table. `limit` is how far a peer's rounding may take it from imgconv's output."""
    ours = filtered(source, image, job.arguments, "")
    turns = {"imgconv": imgconv_turn(source, job.arguments, bench.threads)}
    if "avx2" in columns:
        if largest_difference(ours, filtered(source, image, job.arguments, "avx2")) > limit * (limit < 1):
            raise BenchError(f"{job.name}: AVX2 gives another output")
        turns["avx2"] = imgconv_turn(source, job.arguments, bench.threads, "avx2")
    differences = {}
    for name, operation in [("OpenCV", job.opencv), ("SciPy", job.scipy if "SciPy" in columns else None)]:
        for slices in sorted({1, bench.threads}) if operation else []:
            assert operation
            peer = peers.Sliced(operation, image, job.radius, slices, bench.threads)
            peer.prepare()
            turns[f"{name} {slices}"] = partial(peer_turn, peer, milliseconds(peer.run))
            differences[name] = largest_difference(ours, peer.joined())
            if not differences[name] <= limit:
                raise BenchError(f"{job.name}: {name} differs from imgconv by {differences[name]:g}")
    best = take_turns(bench.rounds, turns)
    opencv = min(ms for name, ms in best.items() if name.startswith("OpenCV"))
    row = [job.name, show_ms(best["imgconv"]), show_ms(opencv), show_ratio(opencv, best["imgconv"])]
    if "avx2" in columns:
        row += [show_ms(best["avx2"]), show_ratio(opencv, best["avx2"])]
    if "SciPy" in columns:
        theirs = min(ms for name, ms in best.items() if name.startswith("SciPy"))
        row += [show_ms(theirs), show_ratio(theirs, best["imgconv"])]
    return [*row, f"{differences['OpenCV']:.2g}"]


def race_table(
    bench: Bench,
    title: str,
    image: Array,
    jobs: Sequence[peers.Filter],
    limit: float,
    with_scipy: bool = False,
) -> None:
    source = save_image(bench.folder, image)
    columns = ["avx2"] * can_run("avx2") + ["SciPy"] * with_scipy
    header = ["Filter", "imgconv", "OpenCV", "Ratio"]
    header += ["imgconv, AVX2 only", "Ratio to OpenCV"] * ("avx2" in columns) + [
        "SciPy",
        "Ratio",
    ] * with_scipy
    rows = [race(bench, image, source, job, columns, limit) for job in jobs]
    note = PEER_NOTE if "avx2" in columns else f"{PEER_NOTE} Skipped: AVX2, which this processor lacks."
    print_table(f"{title}, {SIZE[1]}x{SIZE[0]}, in memory", note, [*header, "Difference"], rows)


def dense(bench: Bench, *sides: int) -> list[peers.Filter]:
    return [peers.kernel(bench.folder, dense_kernel(side)) for side in sides]


def rgb8(bench: Bench) -> None:
    wide = peers.kernel(bench.folder, dense_kernel(11, 32767), ", 16-bit weights")
    jobs = [peers.box(1), peers.box(25), *dense(bench, 3, 5, 11), wide, *dense(bench, 31)]
    jobs += [peers.gaussian(2), peers.gaussian(10)]
    race_table(bench, "RGB8", noise((*SIZE, 3), np.uint8), jobs, 3, with_scipy=True)


def float32(bench: Bench) -> None:
    jobs = [*dense(bench, 5, 11), peers.gaussian(2)]
    race_table(bench, "RGB float32", noise((*SIZE, 3), np.float32), jobs, 1e-4)


def rgb16(bench: Bench) -> None:
    jobs = [peers.box(1), peers.box(25), *dense(bench, 3, 5, 11), peers.gaussian(2), peers.gaussian(10)]
    race_table(bench, "RGB16", noise((*SIZE, 3), np.uint16), jobs, 8)


def rgba(bench: Bench) -> None:
    image = noise((*SIZE, 4), np.uint8)
    image[:, :, 3] |= 128  # below this, OpenCV's 8-bit premultiplication is too coarse to compare with
    blurs = [
        peers.kernel(bench.folder, np.abs(dense_kernel(side)), ", no negative weight") for side in (5, 11)
    ]
    jobs = [peers.box(1), peers.box(25), *blurs, peers.gaussian(2), peers.gaussian(10)]
    race_table(bench, "RGBA8 weighted by alpha", image, [peers.alpha_weighted(job) for job in jobs], 8)


def measured_psf(side: int) -> Array:
    """A halo with noise on it: neither whole numbers nor separable."""
    y, x = np.mgrid[:side, :side] - side // 2
    psf: Array = (1 + (x * x + y * y) / (side / 8) ** 2) ** -1.5 + np.random.default_rng(1).normal(
        0, 1e-3, x.shape
    )
    return psf


def large(bench: Bench) -> None:
    jobs = [*dense(bench, 51, 101)]
    jobs += [peers.kernel(bench.folder, measured_psf(side), ", real weights") for side in (101, 201, 401)]
    race_table(bench, "Large kernels on RGB8", noise((*SIZE, 3), np.uint8), jobs, 1, with_scipy=True)


def radii(bench: Bench) -> None:
    sizes = [1, 2, 5, 25, 125, 625, 4096]
    rows = []
    for name, sample in [("RGB8", np.uint8), ("RGB16", np.uint16)]:
        source = save_image(bench.folder, noise((*SIZE, 3), sample))
        best = take_turns(
            bench.rounds, {str(r): imgconv_turn(source, ["--blur", r], bench.threads) for r in sizes}
        )
        rows.append([name, *map(show_ms, best.values())])
    print_table(
        "Box blur by radius, 4000x3000, in memory", "Milliseconds.", ["Radius", *map(str, sizes)], rows
    )


def threads(bench: Bench) -> None:
    source = save_image(bench.folder, noise((*SIZE, 3), np.uint8))
    counts = sorted({1 << i for i in range(bench.threads.bit_length())} | {bench.threads})
    rows = []
    for job in [peers.box(1), *dense(bench, 5, 11, 31), peers.gaussian(10)]:
        if len({filter_stage(source, [*job.arguments, "--cpu", "--threads", n])[1] for n in counts}) != 1:
            raise BenchError(f"{job.name}: the checksum depends on the number of threads")
        best = take_turns(bench.rounds, {str(n): imgconv_turn(source, job.arguments, n) for n in counts})
        rows.append([job.name, *(f"{show_ms(ms)} ({best['1'] / ms:.1f}x)" for ms in best.values())])
    note = "Milliseconds, and the gain over one thread."
    print_table("Threads, RGB8, 4000x3000, in memory", note, ["Filter", *map(str, counts)], rows)


def dilated(bench: Bench) -> None:
    source = bench.folder / "matrix.npy"
    np.save(source, noise((4096, 4096), np.uint8))
    weights = save_kernel(bench.folder / "13.txt", noise((13, 13), np.uint8))
    job = ["-k", weights, "--dilation", 2, "--border", "wrap", "--anchor", "0,0", "--type", "i64"]
    reference, checksum = filter_stage(source, [*job, "--backend", "reference", "--threads", 1])
    if filter_stage(source, [*job, "--cpu"])[1] != checksum:
        raise BenchError("dilated: the checksum is not the reference's")
    ours = take_turns(bench.rounds, {"cpu": imgconv_turn(source, job, 1)})["cpu"]
    row = ["13x13, dilation 2, wrap", show_ms(ours), show_ms(reference), show_ratio(reference, ours)]
    header = ["Filter", "imgconv", "Reference", "Ratio"]
    print_table("A 4096x4096 matrix of bytes to 64-bit sums", "Milliseconds on one thread.", header, [row])


SECTIONS: dict[str, Callable[[Bench], None]] = {
    section.__name__: section for section in (rgb8, float32, rgb16, rgba, large, radii, threads, dilated)
}
