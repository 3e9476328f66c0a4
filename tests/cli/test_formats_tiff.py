"""TIFF, from files that are put together here."""

import itertools
import struct
import zlib
from pathlib import Path

from format_support import STB_ONLY, FormatTest, profile
from small_files import (
    BITS,
    CHANNELS,
    COMPRESSION,
    DESCRIPTION,
    EXTRA,
    MODEL,
    ORIENTATION,
    PALETTE,
    PLANAR,
    PROFILE,
    SAMPLE_FORMAT,
    STRIP_ROWS,
    SUBFILE,
    TILE_HEIGHT,
    TILE_WIDTH,
    page,
    tiff,
)
from support import read_npy, write_npy


class Tiff(FormatTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")

    def test_strips_in_both_byte_orders_and_bigtiff(self):
        for order in "<>":
            for big in False, True:
                strips = [struct.pack(order + "2H", 1, 258), struct.pack(order + "H", 65535)]
                content = tiff(page((1, 3), strips, {BITS: 16, STRIP_ROWS: 2}), order=order, big=big)
                self.assert_pixels(content, (1, 3, 1), [1, 258, 65535], 65535)

    def test_tiles_and_planes(self):
        tiles = [zlib.compress(bytes([level]) * 256) for level in range(1, 13)]
        fields = {MODEL: 2, CHANNELS: 3, PLANAR: 2, TILE_WIDTH: 16, TILE_HEIGHT: 16, COMPRESSION: 8}
        samples = [1 + 4 * c + y // 16 * 2 + x // 16 for y in range(17) for x in range(18) for c in range(3)]
        self.assert_pixels(tiff(page((18, 17), tiles, fields)), (18, 17, 3), samples)

    def test_one_large_strip_is_read_by_rows(self):
        content = tiff(page((2500, 2000), [zlib.compress(bytes(range(250)) * 20000)], {COMPRESSION: 8}))
        written = self.converted(content, "pgm", "--max-memory", "4M", "--threads", 1)
        self.assertTrue(written == b"P5\n2500 2000\n255\n" + bytes(range(250)) * 20000)

    def test_colour_models(self):
        palette = [257 * level for level in (1, 2, 3, 4, 5, 6)]
        for data, fields, size, samples, maxval in [
            (b"\x80", {BITS: 1, MODEL: 0}, (2, 1, 1), [0, 255], 255),
            (b"\x12\x3f\xff", {BITS: 12}, (2, 1, 1), [0x123, 0xFFF], 4095),
            (b"\x80", {BITS: 1, MODEL: 3, PALETTE: palette}, (2, 1, 3), [2, 4, 6, 1, 3, 5], 255),
            (b"\x80", {BITS: 1, MODEL: 3, PALETTE: [1, 2, 3, 4, 5, 6]}, (2, 1, 3), [2, 4, 6, 1, 3, 5], 255),
            (bytes([0, 255, 55, 51, 7]), {CHANNELS: 5, MODEL: 5, EXTRA: 2}, (1, 1, 4), [204, 0, 160, 7], 255),
            (b"\x0a\x33", {CHANNELS: 2, EXTRA: 2}, (1, 1, 2), [10, 51], 255),
            (b"\x0a\x33", {CHANNELS: 2, EXTRA: 1}, (1, 1, 2), [50, 51], 255),
            (bytes([0, 255, 55, 51]), {CHANNELS: 4, MODEL: 5}, (1, 1, 3), [204, 0, 160], 255),
            (b"\x64\x80\x80", {CHANNELS: 3, MODEL: 6, 530: [1, 1]}, (1, 1, 3), [100, 100, 100], 255),
        ]:
            with self.subTest(fields):
                self.assert_pixels(tiff(page(size[:2], [data], fields)), size, samples, maxval)

    def test_lab(self):
        """Grey, white, and sRGB's red and blue under D50."""
        colours = [(50, 0, 0), (100, 0, 0), (54.29, 80.81, 69.89), (29.57, 68.3, -112.03)]
        want = [119, 119, 119, 255, 255, 255, 255, 0, 0, 0, 0, 255]
        data = b"".join(
            struct.pack("<Hhh", round(c[0] * 655.35), round(c[1] * 256), round(c[2] * 256)) for c in colours
        )
        content = tiff(page((4, 1), [data], {CHANNELS: 3, BITS: 16, MODEL: 8}))
        self.assert_pixels(content, (4, 1, 3), [257 * level for level in want], 65535, tolerance=200)
        for model, zero in (8, 0), (9, 128):
            content = tiff(page((1, 1), [bytes([128, zero, zero])], {CHANNELS: 3, MODEL: model}))
            self.assert_pixels(content, (1, 1, 3), [119] * 3)
            self.assertIn("Lab is converted", self.notes(content, "out.png"))

    def test_alpha_is_any_extra_sample_and_returns_to_its_place(self):
        pixels = bytes([90, 90, 90, 0, 40, 10, 20, 30, 255, 50])
        content = tiff(page((2, 1), [pixels], {CHANNELS: 5, MODEL: 2, EXTRA: [2, 0]}))
        mean = ["-k", "1 1", "--normalize", "--border", "valid"]
        written = self.converted(content, "tif", *mean, "--compression", 0)
        self.assertEqual(list(written[16:21]), [10, 20, 30, 128, 50])
        self.assertEqual(self.converted(written, "txt"), b"10 20 30 128 50\n")
        self.assertIn("alpha last", self.notes(written, "out.pam"))
        write_npy("bank.npy", (1, 5, 1, 1), [0, 0, 0, 0, 1])
        self.convert(content, "out.npy", "-k", "bank.npy")
        self.assertEqual(read_npy("out.npy")[0].samples, (40, 50))
        premultiplied = tiff(
            page((1, 1), [bytes([10, 20, 30, 51, 7])], {CHANNELS: 5, MODEL: 2, EXTRA: [1, 0]})
        )
        self.assert_numbers(premultiplied, "50 100 150 51 7\n")

    def test_undeclared_fourth_sample_is_alpha_and_a_declared_band_is_not(self):
        rgba = {CHANNELS: 4, MODEL: 2}
        self.assertEqual(self.converted(tiff(page((1, 1), [b"abc\0"], rgba)), "ppm")[-3:], b"\xff" * 3)
        self.assertIn(
            "stored as alpha", self.notes(tiff(page((1, 1), [b"abcd"], {**rgba, EXTRA: 0})), "out.png")
        )

    def test_masks_and_previews_in_any_order(self):
        others = [
            page((8, 1), [b"\xff"], {SUBFILE: 4, BITS: 1, MODEL: 4}),
            page((1, 1), [b"t"], {SUBFILE: 1}),
        ]
        for pages in itertools.permutations([page((2, 1), [b"ab"]), *others]):
            self.assertRegex(self.notes(tiff(*pages), "out.pgm"), "(?s)(?=.*mask)(?=.*preview)")
            self.assertEqual(Path("out.pgm").read_bytes(), b"P5\n2 1\n255\nab")
        self.assert_pixels(tiff(others[1]), (1, 1, 1), b"t")

    def test_picture_inherits_from_a_leading_preview(self):
        preview = page((1, 1), [b"t"], {SUBFILE: 1, 33432: "all rights", DESCRIPTION: "ImageJ=1\nimages=2\n"})
        self.assertIn(
            "left out: ImageJ description", self.notes(tiff(preview, page((2, 1), [b"ab"])), "out.tif")
        )
        self.assertIn(b"all rights", Path("out.tif").read_bytes())

    def test_what_depends_on_the_values_stays_with_them(self):
        calibrated = {BITS: 16, DESCRIPTION: "ImageJ=1\ncf=0\nc0=-32768\nvunit=HU\n"}
        for fields, options, text, value in [
            ({BITS: 4, 42113: "7"}, [], b"\x81\xa4", "6\n"),
            ({MODEL: 0, 42113: "0"}, [], b"\x81\xa4", "97\n"),
            (calibrated, ["--type", "u8"], b"c0=-32768", "97\n"),
        ]:
            written = self.converted(tiff(page((1, 1), [b"a\0"], fields)), "tif", *options)
            self.assertIn(text, written)
            self.assert_numbers(written, value)
        holes = tiff(page((1, 1), [b"ab"], {BITS: 16, 42113: "65535"}))
        self.assertIn(b"65535\0", self.converted(holes, "tif", "--type", "f32"))

    def test_pages_in_a_circle(self):
        content = tiff(page((1, 1), [b"a"]), page((1, 1), [b"b"]))
        self.assert_refused(content[:-4] + content[4:8], "circle")

    def test_every_flipped_bit_in_a_deflated_block_is_caught(self):
        pixels = bytes(i * i % 251 for i in range(256))
        stream = zlib.compress(pixels)
        layouts = {}, {TILE_WIDTH: 16, TILE_HEIGHT: 16}
        for fields, at in itertools.product(layouts, [*range(2, len(stream), 23), len(stream) - 1]):
            damaged = stream[:at] + bytes([stream[at] ^ 4]) + stream[at + 1 :]
            self.assert_refused(tiff(page((16, 16), [damaged], {COMPRESSION: 8, **fields})), "checksum")
        ycbcr = {CHANNELS: 3, MODEL: 6, 530: [1, 1], COMPRESSION: 8}
        self.assert_refused(tiff(page((1, 1), [zlib.compress(b"abcd")[:-1] + b"?"], ycbcr)), "checksum")
        self.assert_pixels(tiff(page((16, 15), [stream], {COMPRESSION: 8})), (16, 15, 1), pixels[:240])

    def test_stack_with_one_directory(self):
        for order, fields in ("<", {DESCRIPTION: "ImageJ=1.54f\nimages=3\n"}), (">", {33629: [0, 0, 0]}):
            first = page((1, 2), [struct.pack(order + "6H", *range(1, 7))], {BITS: 16, **fields})
            stack = self.converted(tiff(first, order=order), "tif")
            want = b"".join(b"P5\n1 2\n65535\n" + struct.pack(">2H", n, n + 1) for n in (1, 3, 5))
            self.assertEqual(self.converted(stack, "pgm"), want)
        fields = {DESCRIPTION: "ImageJ=1.54f\nimages=3\n"}
        self.assert_refused(tiff(page((40, 40), [bytes(3200)], fields)), "2 of its 3 pages")
        self.assert_pixels(tiff(page((40, 40), [bytes(1600)], fields)), (40, 40, 1), bytes(1600))

    def test_bad_or_large_tags_do_not_cost_the_picture(self):
        content = tiff(page((1, 1), [b"a"], {700: b"x" * 999}))
        entry = struct.pack("<HHI", 700, 7, 999)
        self.assertIn(
            "damaged metadata is left out: XMP",
            self.notes(content.replace(entry, entry[:4] + b"\0\0\1\0"), "out.tif"),
        )
        large = tiff(page((1, 1), [b"a"], {700: b"x" * 2000000, 37724: b"layers"}))
        self.assertRegex(self.notes(large, "out.tif", "--max-memory", "8M"), "(?s)limit.*XMP.*TIFF tag 37724")
        self.assertLess(Path("out.tif").stat().st_size, 300)

    def test_orientation(self):
        self.assert_pixels(tiff(page((3, 2), [b"abcdef"], {ORIENTATION: 6})), (2, 3, 1), b"daebfc")

    def test_signed_and_float_samples(self):
        for code, kind, values in (
            ("h", 2, [-300, 7]),
            ("I", 1, [1, 2**32 - 1]),
            ("e", 3, [-0.5, 3]),
            ("f", 3, [1.25, 900]),
        ):
            fields = {BITS: 8 * struct.calcsize(code), SAMPLE_FORMAT: kind}
            content = tiff(page((2, 1), [struct.pack(f">2{code}", *values)], fields), order=">")
            self.assert_numbers(content, f"{values[0]} {values[1]}\n")

    def test_every_page_is_kept(self):
        content = tiff(page((2, 1), [b"ab"]), page((1, 1), [b"t"], {SUBFILE: 1}), page((1, 2), [b"cd"]))
        self.assertIn(b"preview", self.convert(content, "out.tif").stderr)
        stack = self.converted(content, "tif")
        self.assertEqual(self.converted(stack, "pgm"), b"P5\n2 1\n255\nabP5\n1 2\n255\ncd")
        self.assertEqual(self.imgconv("-", "--blur", 0, "-o", "-", input=content).stdout, stack)
        self.assertIn(b"holds one image", self.convert(content, "one.png", status=1).stderr)
        self.assert_truncations_refused(tiff(page((2, 1), [b"ab"]), page((1, 2), [b"cd"])))

    def test_profile_is_carried(self):
        self.assertIn(
            profile(b"GRAY"), self.converted(tiff(page((1, 1), [b"a"], {PROFILE: profile(b"GRAY")})), "tif")
        )

    def test_faults(self):
        self.assert_refused(tiff(page((2, 2), [zlib.compress(b"abc")], {COMPRESSION: 8})), "cannot decode")
        self.assert_refused(tiff(page((60000, 60000), [b"a"])), "truncated")
        self.assert_refused(tiff(page((1, 1), [b"abc"], {BITS: 24})), "24-bit")


class TiffWithoutLibtiff(FormatTest):
    env = STB_ONLY

    def test_is_written_but_not_read(self):
        written = self.converted(b"P5 3 1 255\nxyz", "tif", "--compression", 0)
        self.assertEqual(written[16:19], b"xyz")
        self.assert_refused(written, "needs libtiff")
