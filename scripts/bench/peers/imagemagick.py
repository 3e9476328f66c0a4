"""ImageMagick as a peer."""

from harness import run, settings
from process import JPEG_QUALITY, Files, find_program
from race import Variant

MAGICK = find_program("magick", "convert")
VERSION = " ".join(run([MAGICK, "--version"]).split()[2:4])


def variants(job: Files) -> dict[str, Variant]:
    out, side = job.out("ImageMagick"), job.filter.side
    kernel = f"{side}x{side}:{','.join(map(str, job.filter.weights.flat))}"
    words = [MAGICK, job.source, "-define", "convolve:scale=!", "-morphology", "Correlate", kernel]
    quality = ["-quality", JPEG_QUALITY] if out.suffix == ".jpg" else []
    return {"Correlate": job.variant([*words, *quality, out], out, MAGICK_THREAD_LIMIT=str(settings.threads))}
