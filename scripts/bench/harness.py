"""What all benchmarks share: their settings, a scratch folder, running programs, and printing tables."""

import argparse
import contextlib
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

# Programs get the environment as it is before OpenCV is imported, since some builds of that change it.
ENVIRONMENT = dict(os.environ)
_scratch = tempfile.TemporaryDirectory(prefix="imgconv-bench-")
SCRATCH = Path(_scratch.name)

Row = dict[str, str]  # The keys are the headings of the columns.
footnotes: list[str] = []  # These are printed under the table that is being made.


class BenchError(RuntimeError):
    pass


class Settings(argparse.Namespace):
    """The options that the modules read, with their defaults. Each script parses its own into `settings`."""

    imgconv = os.path.abspath(ENVIRONMENT.get("IMGCONV") or "imgconv")
    library = ENVIRONMENT.get("LIBIMGCONV") or "libimgconv.so"
    threads = 0
    rounds = 3
    isa = ""
    only: Sequence[str] = ()
    gpu = full = quick = False
    side = 1000
    csv: Path | None = None


settings = Settings()


def is_wanted(row: object) -> bool:
    """Returns whether the row's name has each word of --only, or one of that word's alternatives."""
    words = set(str(row).lower().replace(",", "").split())
    return all(words.intersection(asked.lower().split(",")) for asked in settings.only)


@contextlib.contextmanager
def exiting_on_errors() -> Iterator[None]:
    try:
        yield
    except (BenchError, ModuleNotFoundError, OSError) as error:
        sys.exit(f"bench: {error}")


def require(condition: object, failure: str) -> None:
    if not condition:
        raise BenchError(failure)


def run(
    command: Sequence[object],
    variables: Mapping[str, str] | None = None,
    into: Path | None = None,
    seconds: float | None = None,
) -> str:
    """Returns the standard output, unless that goes `into` a file."""
    words = [str(word) for word in command]
    with open(into or os.devnull, "wb") as file:
        try:
            done = subprocess.run(
                words,
                env={**ENVIRONMENT, **(variables or {})},
                stdout=file if into else subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                timeout=seconds,
            )
        except OSError as error:
            raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    require(done.returncode == 0, f"{' '.join(words)[:200]} failed: {done.stderr.strip()}")
    return done.stdout or ""


def cause(error: Exception) -> str:
    """Returns the first line of the message, without the command line that `run` puts before it."""
    return str(error).rpartition(" failed: ")[2].partition("\n")[0]


def print_table(title: str, note: str, rows: Iterable[Row]) -> None:
    """Prints Markdown, each row as soon as it is measured. The first row names the columns."""
    print(f"\n### {title}\n\n{note}\n")
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            print(f"| {' | '.join(columns)} |\n| --- |{' ---: |' * (len(columns) - 1)}")
        print(f"| {' | '.join(row.get(column, '-') for column in columns)} |", flush=True)
    if footnotes:
        print("", *(f"- {footnote}" for footnote in dict.fromkeys(footnotes)), sep="\n", flush=True)
        footnotes.clear()


def show(number: float) -> str:
    """Gives three significant digits, or all of the whole part, or a dash for what was not measured."""
    return f"{number:.{max(2 - math.floor(math.log10(number)), 0)}f}" if 0 < number < math.inf else "-"


def show_ratio(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.1f}x" if theirs >= 2 * ours else f"{theirs / ours:.2f}x"
