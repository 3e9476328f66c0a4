"""libvips as a peer, through its program, which VIPS may name. xargs runs it on the files of a folder."""

from harness import ENVIRONMENT, SCRATCH, run, settings
from process import JPEG_QUALITY, Files, find_program
from race import Variant

VIPS = find_program(ENVIRONMENT.get("VIPS") or "vips")
VERSION = f"{run([VIPS, '--version']).strip()} with `conv --precision integer`"


def variants(job: Files) -> dict[str, Variant]:
    def conv(source: object, target: object, suffix: str) -> list[object]:
        saving = f"[Q={JPEG_QUALITY}]" if suffix == ".jpg" else ""
        return [VIPS, "conv", source, f"{target}{saving}", job.matrix(), "--precision", "integer"]

    out = job.out("libvips")
    if not job.source.is_dir():
        return {
            "conv": job.variant(
                conv(job.source, out, out.suffix), out, VIPS_CONCURRENCY=str(settings.threads)
            )
        }
    files, names = sorted(job.source.iterdir()), SCRATCH / "names.txt"
    names.write_text("\n".join(file.name for file in files))
    words = conv(job.source / "{}", out / "{}", files[0].suffix)
    xargs = ["xargs", "-a", names, "-P", settings.threads, "-I{}", *words]
    return {"xargs": job.variant(xargs, out, VIPS_CONCURRENCY="1")}
