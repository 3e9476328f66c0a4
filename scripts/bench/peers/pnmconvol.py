"""Netpbm's pnmconvol as a peer, on PPM files only."""

from dataclasses import replace

from process import Files, find_program
from race import Variant

PNMCONVOL = VERSION = find_program("pnmconvol")


def variants(job: Files) -> dict[str, Variant]:
    matrix = replace(job.filter, weights=job.filter.weights / job.filter.weights.sum()).save()
    variant = job.variant(
        [PNMCONVOL, f"-matrixfile={matrix}", job.source], job.out("pnmconvol"), redirect=True
    )
    return {"matrix": variant} if job.source.suffix == ".ppm" else {}
