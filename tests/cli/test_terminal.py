"""What one file's run shows on a terminal, and what is kept from it."""

from pathlib import Path

from support import CliTest, noise, write_pam

# More than a pipe holds, so that the command has begun when the first part has been taken.
FRAME = b"P5 1000 1500 255\n" + bytes(1000 * 1500)
HALVES = FRAME[:-200000], FRAME[-200000:]
SLOW = "-", "-b", 1, "-o", "out.pgm"
ERASED = r"\x1b\[K\r\x1b\[Kimgconv: - -> out.pgm"


class Progress(CliTest):
    def test_one_long_image(self):
        self.assertRegex(self.on_terminal(*SLOW, parts=HALVES), r"\r\[#+\.*\] \d+/1500 rows[^\r]*" + ERASED)

    def test_a_stream_counts_its_frames(self):
        self.assertRegex(self.on_terminal(*SLOW, parts=[FRAME * 2, FRAME]), r"\r2 frames, [\d.]+/s")

    def test_a_volume_counts_its_planes(self):
        shown = self.on_terminal(*SLOW, "--radius-z", 1, parts=[FRAME * 2, FRAME])
        self.assertRegex(shown, r"\r\d planes[^\r]*" + ERASED)

    def test_none_for_short_or_quiet_runs_or_in_a_log(self):
        write_pam("a.pgm", noise(9, 7))
        self.assertNotIn("\x1b", self.on_terminal("a.pgm", "-b", 1))
        self.assertEqual(self.on_terminal(*SLOW, "-q", parts=HALVES), "")
        with open("log", "w") as log:
            self.on_terminal(*SLOW, parts=HALVES, stderr=log)
        self.assertNotIn("\x1b", Path("log").read_text())


class BinaryOutput(CliTest):
    def test_is_refused(self):
        write_pam("a.pgm", noise(9, 7))
        Path("m.txt").write_text("1 2\n")
        for call in (
            "a.pgm -b 1 -o -",
            "a.pgm -b 1 -o /dev/stdout",
            "m.txt -b 1 -o - --format npy",
            "generate card -o -",
            "generate rand --format png -o -",
            "generate ramp-bank -o -",
        ):
            shown = self.on_terminal(*call.split(), status=2)
            self.assertRegex(shown, r"\Aimgconv: [^\n]*terminal; name a file with -o[^\n]*\n\Z")
        self.assertIn("terminal", self.on_terminal("-", "-b", 1, parts=[b"P5 1 1 255\na"], status=2))

    def test_text_is_shown(self):
        Path("a.pgm").write_bytes(b"P5 2 1 255\n\1\2")
        Path("m.txt").write_text("1 2\n")
        for call in "m.txt", "a.pgm --format txt":
            self.assertEqual(self.on_terminal(*call.split(), "-k", 2, "-q", "-o", "-"), "2 4\r\n")
        self.assertIn("back end", self.on_terminal("a.pgm", "-k", 2, "-o", "-", "--explain"))
        for call in "rand", "card --format .csv":
            self.assertRegex(
                self.on_terminal("generate", *call.split(), "--size", "2x1", "-o", "-"), r"\A\d+[ ,]\d+"
            )
