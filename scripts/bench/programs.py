"""The sections that time whole programs: from file to file, on batches, and in a pipe."""

import importlib
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from case import Array, Filter, dense
from command import imgconv
from harness import ENVIRONMENT, SCRATCH, Row, footnotes, print_table, require, run, settings, show
from peers import installed
from process import GNU_TIME, JPEG_QUALITY, Files, peak_bytes
from race import Variant, difference, race, standings, take_turns, wall_clock

PEERS = "libvips", "ImageMagick", "pnmconvol"
SHARPEN = Filter("dense", 3, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
TURN_MS = 500
# This many levels allow for libvips's coarser weights and for the choices of JPEG encoders.
MEAN_DIFFERENCE_LIMIT = 3


def generated(pattern: str, size: str, extension: str = "ppm") -> Path:
    path = SCRATCH / f"{pattern}-{size}.{extension}"
    if not path.exists():
        imgconv("generate", pattern, "--size", size, "--quality=90", "-o", path)
    return path


def decoded(path: Path) -> Array:
    imgconv(path, "--blur=0", "--type=u8", "--layout=hwc", "-q", "-o", SCRATCH / "decoded.npy")
    return np.asarray(np.load(SCRATCH / "decoded.npy"))


def file_row(job: Files) -> Row:
    def check(name: str, out: Path) -> None:
        inside = slice(job.filter.side, -job.filter.side)  # pnmconvol leaves the margin unfiltered.
        mean = difference(decoded(job.out("imgconv")), decoded(out))[inside, inside].mean()
        require(mean <= MEAN_DIFFERENCE_LIMIT, f"{job}: {name} differs from imgconv by {mean:.1f} on average")

    times = race(job, {"imgconv": job.imgconv("--cpu")}, PEERS, check, partial(wall_clock, turn_ms=TURN_MS))
    row = {"Job": str(job), **standings(times, PEERS)}
    for name, ms in times.items():
        if ms < np.inf and name != "imgconv":
            row[name] += f" ({ms / times['imgconv']:.1f}x)"
        if ms < np.inf and job.source.suffix != ".ppm":
            row[name] += f", {job.out(name).stat().st_size / 1e6:.2f} MB"
        job.out(name).unlink(missing_ok=True)
    return row


def process() -> None:
    cv2, given = importlib.import_module("cv2"), ENVIRONMENT.get("PHOTO")
    picture = cv2.imread(given or str(generated("card", "4000x3000")))
    require(picture is not None, f"cannot read PHOTO={given}")
    png, jpeg = SCRATCH / "picture.png", SCRATCH / "picture.jpg"
    cv2.imwrite(str(png), picture, [cv2.IMWRITE_PNG_COMPRESSION, 6])
    cv2.imwrite(str(jpeg), picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    label = f"{picture.shape[1]}x{picture.shape[0]} {'photograph' if given else 'test card'}"
    sizes = ("800x600", 5), ("8000x6000", 5), ("8000x6000", 11)
    jobs = [Files(f"{size} PPM", dense(side), generated("noise", size)) for size, side in sizes]
    jobs += [Files(f"{label}, PNG", dense(5), png), Files(f"{label}, JPEG", dense(5), jpeg)]
    note = "Milliseconds (and the ratio to imgconv), then the size written."
    note += "" if given else " PHOTO is not set, so `imgconv generate card` stands in for a photograph."
    print_table("Whole process", note, map(file_row, jobs))


def memory_rows() -> Iterator[Row]:
    for height in (6000, 60000):
        if not shutil.which("time") or shutil.disk_usage(SCRATCH).free < 2.2 * 8000 * height * 3:
            footnotes.append(f"Skipped 8000x{height}, which needs GNU time and room in {SCRATCH.parent}.")
            continue
        job = Files(f"8000x{height} PPM", dense(5), generated("noise", f"8000x{height}"), GNU_TIME)
        variants, row = {"imgconv": job.imgconv("--cpu")}, {"Job": str(job)}
        variants |= {name: module.variants(job)["conv"] for name, module in installed(["libvips"]).items()}
        for name, variant in variants.items():
            ms = take_turns({name: variant.time_once})[name]
            row |= {f"{name}, MB": f"{peak_bytes() / 1e6:.1f}", f"{name}, ms": show(ms)}
            variant.reset()
        job.source.unlink()
        yield row


def memory() -> None:
    print_table("Peak memory", "The largest resident set of the whole process.", memory_rows())


def copies(count: int, size: str, extension: str, place: Callable[[Path, Path], object]) -> Files:
    """Fills a folder with copies of a test card, and empties the folders of the outputs."""
    count, card = max(round(count * settings.share), 1), generated("card", size, extension)
    job = Files(f"{count:,} {extension.upper()} files of {size}", SHARPEN, SCRATCH / "in")
    for folder in job.source, job.out("imgconv"), job.out("libvips"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    for index in range(count):
        place(card, job.source / f"{index:05}.{extension}")
    return job


def batch_row(count: int, size: str, extension: str) -> Row:
    job = copies(count, size, extension, shutil.copyfile)
    reference = replace(job, source=generated("card", size, extension)).imgconv("--backend=reference")
    reference.run()

    def check(name: str, folder: Path) -> None:
        require(sorted(os.listdir(folder)) == sorted(os.listdir(job.source)), f"{name} left files out")
        if name == "imgconv":
            outputs = {path.read_bytes() for path in folder.iterdir()}
            require(outputs == {reference.result().read_bytes()}, "imgconv's files are not the reference's")
        else:
            mean = difference(decoded(reference.result()), decoded(min(folder.iterdir()))).mean()
            require(mean < 1 if extension == "jpg" else mean == 0, f"{name} is {mean:.2g} levels away")

    ours = {"imgconv": job.imgconv()}
    seconds = race(job, ours, ["libvips"], check, lambda variant, _: variant.time_once() / 1e3, median=True)
    return {"Job": f"{job} sharpen, seconds", **standings(seconds, ["libvips"])}


def pipe_row(frames: int) -> Row:
    frame, expected, got = generated("card", "1920x1080"), SCRATCH / "expected.ppm", SCRATCH / "got.ppm"
    imgconv(frame, "--gaussian=2", "--backend=reference", "-q", "-o", expected)
    words = "bash", "-o", "pipefail", "-c", 'cat "$@" | "$0" - --gaussian 2 -q -o - | cat', settings.imgconv
    run([*words, *[frame] * 3], into=got)
    require(got.read_bytes() == expected.read_bytes() * 3, "the frames are not the reference's")
    whole = Variant(lambda: run([*words, *[frame] * frames], into=Path(os.devnull)), lambda: None)
    rate = 1e3 * frames / take_turns({"pipe": whole.time_once}, median=True)["pipe"]
    return {"Job": "1080p between two pipes, Gaussian of sigma 2, frames per second", "imgconv": show(rate)}


def batch_rows() -> Iterator[Row]:
    yield batch_row(1000, "800x600", "ppm")
    yield batch_row(200, "1600x1200", "jpg")
    for count in (1000, 10000):
        if not shutil.which("time"):
            footnotes.append("Skipped peak memory, which needs GNU time.")
            break
        job = replace(copies(count, "400x300", "ppm", os.link), wrapper=GNU_TIME)
        job.imgconv().run()
        require(sorted(os.listdir(job.out("imgconv"))) == sorted(os.listdir(job.source)), "files are missing")
        yield {"Job": f"Peak memory, {job.label}, MiB", "imgconv": show(peak_bytes() / 2**20)}
    yield pipe_row(max(round(300 * settings.share), 1))


def batch() -> None:
    note = f"Here the median of the turns counts. libvips runs through `xargs -P {settings.threads}`."
    print_table("Batches and pipes", note, batch_rows())
