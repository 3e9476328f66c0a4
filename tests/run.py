#!/usr/bin/env python3
"""Runs the given unit-test programs and the command-line tests, a few at a time, and prints one total.

usage: run.py [--no-cli] PROGRAM...

RUNNER holds a command to put before each program, such as an emulator.
ONLY picks programs and modules by the name after "test_": ONLY='api batch'. EXCEPT leaves some out.
"""

import os
import re
import shlex
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MOST_AT_ONCE = 4
SYSTEM_PYTHON = "/usr/bin/python3"


class CountingResult(unittest.TestResult):
    passed = 0

    def addSuccess(self, test):
        self.passed += 1


def print_summary(passed, failed, skipped):
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return failed > 0


def run_module(path):
    """Runs one Python file in this process and sums up as a unit-test program does."""
    suite = unittest.defaultTestLoader.discover(str(path.parent), path.name)
    result = CountingResult()
    suite.run(result)
    for test, trace in result.failures + result.errors:
        print(f"FAILED {test}\n{trace}")
    for test, reason in result.skipped:
        print(f"skipped {test}: {reason}")
    failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    return print_summary(result.passed, len(failed), len(result.skipped))


def python_for(module):
    """Some modules import GDAL, astropy or numpy, which Debian installs for its own Python."""
    needs_packages = module.name.startswith(("test_science_", "test_bench_"))
    return SYSTEM_PYTHON if needs_packages and Path(SYSTEM_PYTHON).exists() else sys.executable


def run_child(path):
    runner = shlex.split(os.environ.get("RUNNER", ""))
    command = [python_for(path), __file__, "--module", path] if path.suffix == ".py" else [*runner, path]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace", check=False
    )
    lines = done.stdout.splitlines()
    summary = re.search(r"^(\d+) passed, (\d+) failed, (\d+) skipped$", done.stdout, re.MULTILINE)
    if not summary:
        lines.append(f"FAILED: ended with status {done.returncode} before its summary")
    print("".join(f"[{path.name}] {line}\n" for line in lines), end="", flush=True)
    passed, failed, skipped = map(int, summary.groups()) if summary else (0, 1, 0)
    return passed, max(failed, done.returncode != 0), skipped


def names_in(variable):
    return {f"test_{name}" for name in os.environ.get(variable, "").split()}


def main(arguments):
    if arguments[:1] == ["--module"]:
        return run_module(Path(arguments[1]))
    paths = [Path(path).absolute() for path in arguments if path != "--no-cli"]
    if "--no-cli" not in arguments:
        paths += sorted((Path(__file__).parent / "cli").glob("test_*.py"))
    wanted, unwanted = names_in("ONLY"), names_in("EXCEPT")
    if unknown := (wanted | unwanted) - {path.stem for path in paths}:
        return f"there is no {' or '.join(sorted(unknown))}"
    paths = [path for path in paths if path.stem not in unwanted and (path.stem in wanted or not wanted)]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)) as pool:
        return print_summary(*map(sum, zip(*pool.map(run_child, paths))))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
