"""BMP, TGA, GIF and HDR, above all where stb by itself goes wrong."""

import struct
from pathlib import Path

from format_support import FormatTest
from support import needs_stb

BLUE_THEN_RED = b"\xff\0\0\0\0\0\xff\0"


def bmp(size, bits, pixels, table=b"", coding=0, header_size=40):
    if header_size == 12:
        header = struct.pack("<IHHHH", 12, *size, 1, bits)
    else:
        header = struct.pack("<IiiHHI20x", header_size, *size, 1, bits, coding)
    return struct.pack("<2s8xI", b"BM", 14 + len(header + table)) + header + table + pixels


def tga(size, kind, bits, pixels, flags=0):
    return struct.pack("<xxB9xHHBB", kind, *size, bits, flags) + pixels


def gif(frames, control=b""):
    """Each frame is two pixels, colours 0 and 1: the 3-bit codes clear, 0, 1 and end."""
    frame = b"," + struct.pack("<4HB", 0, 0, 2, 1, 0) + b"\2\2\x44\x0a\0"
    return b"GIF89a" + struct.pack("<HHBxx", 2, 1, 0x80) + b"\1\2\3\4\5\6" + control + frame * frames + b";"


def hdr(width, pixels):
    return b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X %d\n" % width + pixels


@needs_stb
class StbFormats(FormatTest):
    def assert_all(self, cases):
        for content, size, samples in cases:
            with self.subTest(content):
                self.assert_pixels(content, size, samples)
                self.assert_truncations_refused(content, 18)

    def test_bmp(self):
        red, blue = [255, 0, 0], [0, 0, 255]
        runs = b"\3\1\0\0\0\3\0\1\0\0\0\1"
        masks = struct.pack("<4I", 0xF800, 0x7E0, 0x1F, 0)
        self.assert_all([
            (bmp((1, 2), 24, b"\1\2\3\0\4\5\6\0"), (1, 2, 3), [6, 5, 4, 3, 2, 1]),
            (bmp((1, -2), 24, b"\1\2\3\0\4\5\6\0", b"gap!"), (1, 2, 3), [3, 2, 1, 6, 5, 4]),
            (bmp((2, 1), 1, b"\x80\0\0\0", b"\xff\0\0\0\0\xff", header_size=12), (2, 1, 3), red + blue),
            (bmp((2, 1), 8, b"\1\0\0\0", b"\7\7\7\0\x09\x09\x09\0"), (2, 1, 1), [9, 7]),
            (bmp((2, 1), 16, b"\0\xf8\x1f\0", masks, 3, 56), (2, 1, 3), red + blue),
            (bmp((1, 1), 32, b"\1\2\3\0"), (1, 1, 3), [3, 2, 1]),
            (bmp((1, 1), 32, b"\1\2\3\4"), (1, 1, 4), [3, 2, 1, 4]),
            (bmp((3, 2), 8, runs, BLUE_THEN_RED, 1), (3, 2, 3), blue + red + blue + red * 3),
            (bmp((4, 1), 4, b"\0\2\1\0\3\x10\0\1", BLUE_THEN_RED, 2), (4, 1, 3), (blue + red) * 2),
        ])  # fmt: skip
        self.assert_refused(bmp((1, 1), 24, b"JFIF", coding=4), "not supported")
        self.assert_refused(bmp((60000, 60000), 24, b"abcd"), "truncated")

    def test_tga(self):
        self.assert_all([
            (tga((2, 2), 3, 8, b"abcd"), (2, 2, 1), b"cdab"),
            (tga((2, 2), 3, 8, b"abcd", 0x30), (2, 2, 1), b"badc"),
            (tga((3, 1), 10, 24, b"\x81abc\0def"), (3, 1, 3), b"cbacbafed"),
            (tga((1, 1), 2, 32, b"abc\0"), (1, 1, 4), b"cba\xff"),
            (tga((2, 1), 2, 32, b"abc\0def\2"), (2, 1, 4), b"cba\xfffed\xff"),
            (tga((1, 1), 2, 32, b"abc\0", 8), (1, 1, 4), b"cba\0"),
        ])  # fmt: skip
        self.assertIn(b"65535", self.convert(b"P5 65537 1 255\n" + bytes(65537), "wide.tga", status=1).stderr)

    def test_gif(self):
        self.assert_all([(gif(1), (2, 1, 3), [1, 2, 3, 4, 5, 6])])
        self.assertEqual(self.converted(gif(1, b"!\xf9\4\1\0\0\1\0"), "pam")[-5::4], b"\xff\0")
        self.assertIn(b"first of 3 frames", self.convert(gif(3), "out.tif").stderr)
        self.assertIn(b"holds one image", self.convert(gif(3), "out.png", status=1).stderr)
        self.assertFalse(Path("out.png").exists())

    def test_hdr(self):
        self.assert_numbers(hdr(1, b"\x80\x40\x20\x82"), "2 1 0.5\n")
        coded = hdr(8, b"\2\2\0\x08\x88\x80\x88\x40\x88\x20\x88\x82")
        self.assert_numbers(self.converted(coded, "hdr"), " ".join(["2 1 0.5"] * 8) + "\n")
        self.assert_truncations_refused(coded, 45)
        self.assert_refused(hdr(8, b"\2\2\0\x08" + bytes(20)), "damaged")

    def test_negative_values_do_not_become_noise_in_hdr(self):
        image = b"PF\n1 1\n-1\n" + struct.pack("<3f", 2, -1, 0.5)
        self.assert_numbers(self.converted(image, "hdr"), "2 0 0.5\n")

    def test_whole_images_obey_the_memory_limit(self):
        self.assert_refused(tga((1024, 1024), 11, 8, b"\xff\0" * 8192), "--max-memory", "--max-memory", "1M")


class StandIns(FormatTest):
    def table_of(self, output, without):
        self.imgconv("generate", "card", "--size", "40x30", "-o", "in.jpg")
        return self.imgconv(
            "in.jpg", "-b", 1, "-o", output, env={"IMGCONV_WITHOUT": without}, text=True
        ).stderr

    @needs_stb
    def test_the_timing_table_names_each_once(self):
        self.assertIn("stand-in   stb for libjpeg (slower)\n", self.table_of("out.jpg", "libjpeg"))
        self.assertIn("stb for libjpeg, stb for ISA-L (", self.table_of("out.png", "libjpeg,isal,zlib"))

    def test_a_codec_that_is_not_used_is_not_missed(self):
        self.need("libjpeg")
        self.assertNotIn("stand-in", self.table_of("out.ppm", "isal"))
