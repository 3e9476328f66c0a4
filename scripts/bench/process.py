"""The files on which programs are raced. A program is timed from its start to its exit."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from case import Filter
from harness import SCRATCH, run, settings
from race import Variant

JPEG_QUALITY = 85
PEAK_FILE = SCRATCH / "peak.txt"
# A child of this script would inherit its peak memory, so GNU time stands between them.
GNU_TIME = "time", "-f", "%M", "-o", PEAK_FILE


def peak_bytes() -> int:
    """Returns the largest resident set of the last program that ran under GNU_TIME."""
    return int(PEAK_FILE.read_text()) * 1024


def find_program(*names: str) -> str:
    if found := [path for path in map(shutil.which, names) if path]:
        return found[0]
    raise FileNotFoundError(f"{names[0]} is not installed")


@dataclass(frozen=True)
class Files:
    label: str
    filter: Filter
    source: Path  # This is a file, or a folder of files.
    wrapper: Sequence[object] = ()  # These words go before every command.

    def __str__(self) -> str:
        return f"{self.label}, {self.filter.side}x{self.filter.side}"

    def out(self, program: str) -> Path:
        return self.source.with_stem(program)

    def matrix(self) -> Path:
        """Saves the kernel with its divisor, as libvips reads it. imgconv reads that too."""
        return self.filter.save(f"{self.filter.side} {self.filter.side} {self.filter.weights.sum()} 0")

    def variant(
        self, words: Sequence[object], out: Path, redirect: bool = False, **variables: str
    ) -> Variant:
        def remove_output() -> None:
            for path in out.iterdir() if out.is_dir() else [out]:
                path.unlink(missing_ok=True)

        work = partial(run, [*self.wrapper, *words], variables, out if redirect else None)
        return Variant(work, lambda: out, remove_output)

    def imgconv(self, *options: str) -> Variant:
        out = self.out("imgconv")
        filter = "-k", self.matrix(), "--border=replicate"
        shared = f"--threads={settings.threads}", f"--quality={JPEG_QUALITY}", "-q"
        return self.variant([settings.imgconv, self.source, *filter, *shared, *options, "-o", out], out)
