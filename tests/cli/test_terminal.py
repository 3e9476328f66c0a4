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
