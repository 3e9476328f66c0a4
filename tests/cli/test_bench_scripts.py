"""The harness in scripts/bench: what its race lets count, its view of the C header, and a short run."""

import csv
import ctypes
import importlib
import math
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from science import import_or_skip
from support import IMGCONV, ROOT, CliTest, needs_programs

import_or_skip("numpy")
sys.path.append(str(ROOT / "scripts/bench"))
harness, library, race = map(importlib.import_module, ["harness", "library", "race"])


def fail():
    raise RuntimeError("no memory")


class Race(CliTest):
    def setUp(self):
        super().setUp()
        self.turns = []
        harness.footnotes.clear()

    def variant(self, name, times, result="right", run=lambda: None):
        def turn():
            self.turns.append(name)
            return times.pop(0)

        return race.Variant(run, lambda: result, own_turn=turn)

    def race(self, ours, theirs, **options):
        def fault(_, result):
            return None if result == "right" else "is wrong"

        peers = {"peer": SimpleNamespace(variants=lambda job: theirs)}
        with mock.patch.object(race, "installed", return_value=peers):
            return race.race("job", {"imgconv": ours}, ["peer"], fault, **options)

    def test_contenders_rotate_and_the_fastest_variant_counts(self):
        theirs = {"a": self.variant("a", [9, 8, 7]), "b": self.variant("b", [6, 4, 5])}
        self.assertEqual(self.race(self.variant("ours", [3, 1, 2]), theirs), {"imgconv": 1, "peer": 4})
        self.assertEqual(self.turns, ["ours", "a", "b"] * 3)

    def test_a_median_takes_every_turn_of_a_slow_contender(self):
        times = self.race(self.variant("ours", [9000, 3000, 5000]), {}, median=True)
        self.assertEqual(times, {"imgconv": 5000, "peer": math.inf})

    def test_wrong_and_failing_variants_are_left_out(self):
        theirs = {
            "wrong": self.variant("wrong", [1] * 3, result="wrong"),
            "failing": self.variant("failing", [1] * 3, run=fail),
            "right": self.variant("right", [5] * 3),
        }
        self.assertEqual(self.race(self.variant("ours", [2] * 3), theirs)["peer"], 5)
        notes = [
            "Left out of job: peer (failing) failed: no memory",
            "Left out of job: peer (wrong) is wrong.",
        ]
        self.assertEqual(harness.footnotes, notes)

    def test_nothing_is_timed_if_imgconv_may_be_at_fault(self):
        for ours, theirs, message in [
            (self.variant("ours", [], result="wrong"), {}, "imgconv is wrong"),
            (self.variant("ours", [], run=fail), {}, "no memory"),
            (self.variant("ours", []), {"a": self.variant("a", [], result="wrong")}, "no peer agrees"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(harness.BenchError, message):
                self.race(ours, theirs)


class Scripts(CliTest):
    @needs_programs("cc")
    def test_the_structures_match_the_header(self):
        facts = {
            "sizeof(imgconv_error)": 1024,
            "sizeof(imgconv_image)": ctypes.sizeof(library.ImageStruct),
            "sizeof(imgconv_report)": ctypes.sizeof(library.Report),
            "offsetof(imgconv_report, ms.filter)": library.Report.filter_ms.offset,
            "offsetof(imgconv_report, algorithm)": library.Report.algorithm.offset,
        }
        for name, _ in library.ImageStruct._fields_:
            facts[f"offsetof(imgconv_image, {name})"] = getattr(library.ImageStruct, name).offset
        facts |= {f"IMGCONV_{name.upper()}": number for name, number in library.TYPE_NUMBERS.items()}
        lines = [f'_Static_assert({fact} == {value}, "{fact}");' for fact, value in facts.items()]
        Path("facts.c").write_text("\n".join(['#include "imgconv.h"', *lines]))
        self.command("cc", "-fsyntax-only", "-I", ROOT / "src", "facts.c")

    def test_a_quick_grid_times_batches_and_pairs_of_types(self):
        libraries = sorted(Path(IMGCONV).resolve().parent.glob("libimgconv.so.*"))
        if not libraries:
            self.skipTest("the shared library is not built")
        options = "--only", "u8,u8-i16", "square,planes-32", "sobel,bank", "--side=256", "--csv=cells.csv"
        script = sys.executable, ROOT / "scripts/bench/cpu.py", "grid", "--quick"
        self.command("env", f"LIBIMGCONV={libraries[-1]}", *script, *options)
        cells = list(csv.DictReader(Path("cells.csv").read_text().splitlines()))
        self.assertEqual([cell["error"] for cell in cells], [""] * 9)

    def test_the_grid_times_the_chosen_cells(self):
        options = "--only", "u8,u8-f32", "grey", "tiny", "7x7", "--full", "--rounds=1", "--csv=cells.csv"
        done = self.command(sys.executable, ROOT / "scripts/bench/cpu.py", "grid", *options, text=True)
        self.assertIn("| u8-f32 grey tiny psf 7x7 |", done.stdout)
        cells = list(csv.DictReader(Path("cells.csv").read_text().splitlines()))
        want = [(type, filter, "") for type in ("u8", "u8-f32") for filter in ("dense", "psf")]
        self.assertEqual([(cell["type"], cell["filter"], cell["error"]) for cell in cells], want)
