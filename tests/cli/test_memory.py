"""--max-memory is one budget for reader, bands and writer, judged by the peak that the kernel reports."""

import subprocess
import sys
from pathlib import Path

from format_support import FormatTest
from support import IMGCONV, needs_programs, needs_stb

LIMIT_MB, PROGRAM_MB = 24, 8

# A child's peak starts from its parent's, so a fresh and small interpreter starts it.
MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss / 1024)
sys.exit(status != 0)"""


class Memory(FormatTest):
    def setUp(self):
        super().setUp()
        if b"san_" in Path(IMGCONV).read_bytes():
            self.skipTest("a sanitizer's own memory hides the program's")

    def assert_fits(self, *arguments):
        with self.subTest(arguments=arguments):
            limited = *arguments, "--cpu", "-q", "--max-memory", f"{LIMIT_MB}M"
            peak = float(self.command(sys.executable, "-S", "-c", MEASURE, IMGCONV, *limited).stdout)
            self.assertLess(peak, LIMIT_MB + PROGRAM_MB)

    def generate(self, name, size):
        self.imgconv("generate", "noise", "--size", size, "--compression", 0, "-o", name)

    def test_a_tall_window_on_rows_in_order_is_held_once(self):
        self.need("libpng")
        for name in "in.png", "in.ppm":
            self.generate(name, "4000x2500")
        self.assert_fits("in.png", "--blur", 850, "-o", "tight.ppm")
        self.imgconv("in.ppm", "--blur", 850, "--cpu", "-o", "roomy.ppm")
        self.assertTrue(Path("tight.ppm").read_bytes() == Path("roomy.ppm").read_bytes())

    def test_a_volume_is_held_a_window_at_a_time(self):
        Path("in.pgm").write_bytes((b"P5\n256 256\n65535\n" + bytes(range(256)) * 512) * 500)
        self.assert_fits("in.pgm", "--gaussian", 2, "--sigma-z", 2, "-o", "out.pgm")

    def test_a_leaner_algorithm_takes_over(self):
        self.generate("in.ppm", "3000x700")
        self.imgconv("in.ppm", "--blur", 0, "--type", "f32", "-o", "in.npy")
        arguments = "in.npy", "--gaussian", 80, "--cpu", "--explain"
        self.assertIn(b"cosines", self.imgconv(*arguments).stdout)
        self.assertNotIn(b"cosines", self.imgconv(*arguments, "--max-memory", f"{LIMIT_MB}M").stdout)
        self.assert_fits("in.npy", "--gaussian", 80, "-o", "out.npy")

    def test_encoders_count_against_the_threads(self):
        self.need("libpng")
        self.generate("in.ppm", "4000x2000")
        for name in "out.png", "out.tif", "out.jpg", "out.txt", "out.npy":
            self.assert_fits(
                "in.ppm",
                "--blur",
                1,
                "--crop",
                "4000x300" if name == "out.txt" else "4000x2000",
                "--threads",
                64,
                "-o",
                name,
            )

    def test_threads_leave_room_for_a_tiff_on_a_pipe(self):
        self.generate("in.ppm", "2000x1500")
        arguments = "in.ppm", "--blur", 0, "--cpu", "--format", "tif", "-o", "-"
        tight = self.imgconv(*arguments, "--max-memory", "20M", "--threads", 16).stdout
        self.assertTrue(tight == self.imgconv(*arguments).stdout)

    @needs_stb
    def test_reader_and_writer_do_not_each_get_all(self):
        self.generate("in.bmp", "1300x1000")
        self.assert_fits("in.bmp", "--blur", 1, "--threads", 64, "-o", "out.png")
        arguments = "in.bmp", "--blur", 1, "-q", "--max-memory", "20M", "-o", "out.hdr"
        self.assertIn(b"--max-memory", self.imgconv(*arguments, status=1).stderr)

    @needs_programs("fpack")
    def test_compressed_fits_is_read_tile_by_tile(self):
        self.need_cfitsio()
        self.imgconv("generate", "noise", "--size", "3000x6000", "--channels", 1, "-o", "in.pgm")
        self.imgconv("in.pgm", "-k", 200, "--type", "i32", "-o", "in.fits")
        self.command("fpack", "in.fits")
        self.assert_fits("in.fits.fz", "--blur", 1, "-o", "out.fits")

    def test_a_kernel_too_large_for_the_budget_is_refused_at_once(self):
        self.imgconv("generate", "noise", "--size", "1023x1023", "--channels", 1, "-o", "k.pgm")
        self.refused("k.pgm", "-k", "k.pgm", "--max-memory", "20M", status=1, naming=["--max-memory"])

    def test_a_budget_that_makes_a_job_far_slower_is_said_before_the_work(self):
        for name, size in ("in.pgm", "4000x4000"), ("k.pgm", "201x201"):
            self.imgconv("generate", "noise", "--size", size, "--channels", 1, "-o", name)
        call = "in.pgm", "-k", "k.pgm", "--normalize", "--cpu", "--threads", "1", "-q", "--checksum"
        self.assertEqual(self.imgconv(*call).stderr, b"")
        with subprocess.Popen([IMGCONV, *call, "--max-memory", "8M"], stderr=subprocess.PIPE) as tight:
            first_line = tight.stderr.readline()
            tight.kill()
        self.assertIn(b"many times longer", first_line)
