"""imgconv generate: each pattern against its definition."""

import ctypes
import platform
import struct
import unittest
from pathlib import Path

from support import CliTest, read_npy


class GenerateTest(CliTest):
    def test_rand_writes_the_counts_and_the_start_of_the_glibc_sequence(self):
        self.imgconv("generate", "rand", "--size", "3x2", "-o", "m.in")
        first = [1804289383, 846930886, 1681692777, 1714636915, 1957747793, 424238335]
        self.assertEqual(
            Path("m.in").read_text(), "2\n3\n{} {} {}\n{} {} {}\n".format(*(n % 256 for n in first))
        )

    @unittest.skipUnless(platform.libc_ver()[0] == "glibc", "needs glibc's rand()")
    def test_rand_follows_glibc_for_any_seed(self):
        libc = ctypes.CDLL("libc.so.6")
        for seed in 0, 1, 77, 2**31 - 1:
            self.imgconv("generate", "rand", "--size", "70x50", "--seed", seed, "-o", "m.in")
            libc.srand(seed)
            expected = [50, 70] + [libc.rand() % 256 for _ in range(3500)]
            self.assertEqual([int(word) for word in Path("m.in").read_text().split()], expected, seed)

    def test_ramp(self):
        self.imgconv("generate", "ramp", "--size", "5x3", "--channels", 4, "-o", "r.npy")
        values = [c * (x + y) for y in range(3) for x in range(5) for c in range(4)]
        ramp, kind = read_npy("r.npy")
        self.assertEqual((ramp.width, ramp.height, kind, list(ramp.samples)), (5, 3, "f8", values))

    def test_ramp_bank(self):
        self.imgconv("generate", "ramp-bank", "--size", "4x3", "--channels", 2, "--filters", 5, "-o", "b.npy")
        values = [(c + k) * (x + y) for k in range(5) for c in range(2) for y in range(3) for x in range(4)]
        written = Path("b.npy").read_bytes()
        self.assertTrue(written.startswith(b"\x93NUMPY\1\0\x76\0{'descr': '<f8', 'fortran_order': False, "))
        self.assertIn(b"'shape': (5, 2, 3, 4)", written[:128])
        self.assertEqual(written[128:], struct.pack("<120d", *values))

    def test_checkerboard(self):
        self.imgconv("generate", "checkerboard", "--size", "11x17", "--cell", 3, "-o", "c.ppm")
        pixels = bytes(
            255 * ((x // 3 + y // 3 + 1) % 2) for y in range(17) for x in range(11) for _ in range(3)
        )
        self.assertEqual(Path("c.ppm").read_bytes(), b"P6\n11 17\n255\n" + pixels)

    def test_noise_depends_on_the_seed_alone_and_uses_every_level(self):
        first, again, other = (
            self.imgconv("generate", "noise", "--size", "64x64", "--seed", seed, "-o", "-").stdout
            for seed in (1, 1, 2)
        )
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertEqual(len(set(first[-3 * 64 * 64 :])), 256)

    def test_refusals(self):
        for arguments, status, words in [
            ("ramp-bank -o x.png", 2, ".npy"),
            ("ramp --type u8 -o x.npy", 2, "u8"),
            ("noise --filters 3 -o x.npy", 2, "--filters"),
            ("ramp-bank --size 9000x9000 -o x.npy", 1, "limit"),
            ("ramp-bank -o missing/x.npy", 1, "missing/x.npy"),
        ]:
            self.refused("generate", *arguments.split(), status=status, naming=[words])
