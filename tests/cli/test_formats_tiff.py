"""TIFF, from files that are put together here."""

import struct
import zlib

from format_support import STB_ONLY, FormatTest, profile

WIDTH, HEIGHT, BITS, COMPRESSION, MODEL, ORIENTATION, CHANNELS, STRIP_ROWS = (
    256,
    257,
    258,
    259,
    262,
    274,
    277,
    278,
)
SUBFILE, PLANAR, PALETTE, TILE_WIDTH, TILE_HEIGHT, EXTRA, SAMPLE_FORMAT, PROFILE = (
    254,
    284,
    320,
    322,
    323,
    338,
    339,
    34675,
)


def page(size, blocks, fields=None):
    return {WIDTH: size[0], HEIGHT: size[1], BITS: 8, MODEL: 1, **(fields or {})}, blocks


def tiff(*pages, order="<", big=False):
    word, number = ("Q", "Q") if big else ("I", "H")
    width = struct.calcsize(word)
    content = bytearray(b"II" if order == "<" else b"MM")
    content += struct.pack(order + "HHH", 43, 8, 0) if big else struct.pack(order + "H", 42)
    link = len(content)
    content += bytes(width)
    for fields, blocks in pages:
        offsets, sizes = (324, 325) if TILE_WIDTH in fields else (273, 279)
        starts = [len(content) + sum(map(len, blocks[:i])) for i in range(len(blocks))]
        content += b"".join(blocks)
        entries = []
        for tag, values in sorted({**fields, offsets: starts, sizes: list(map(len, blocks))}.items()):
            values = [values] if isinstance(values, int) else values
            kind, code = (7, "B") if tag == PROFILE else (3, "H") if max(values) < 65536 else (4, "I")
            data = struct.pack(f"{order}{len(values)}{code}", *values)
            if len(data) > width:
                content += data
                data = struct.pack(order + word, len(content) - len(data))
            entries.append(
                struct.pack(order + "HH" + word, tag, kind, len(values)) + data.ljust(width, b"\0")
            )
        struct.pack_into(order + word, content, link, len(content))
        content += struct.pack(order + number, len(entries)) + b"".join(entries)
        link = len(content)
        content += bytes(width)
    return bytes(content)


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
            (b"\x0a\x33", {CHANNELS: 2, EXTRA: 2}, (1, 1, 2), [10, 51], 255),
            (b"\x0a\x33", {CHANNELS: 2, EXTRA: 1}, (1, 1, 2), [50, 51], 255),
            (bytes([0, 255, 55, 51]), {CHANNELS: 4, MODEL: 5}, (1, 1, 3), [204, 0, 160], 255),
            (b"\x64\x80\x80", {CHANNELS: 3, MODEL: 6, 530: [1, 1]}, (1, 1, 3), [100, 100, 100], 255),
        ]:
            with self.subTest(fields):
                self.assert_pixels(tiff(page(size[:2], [data], fields)), size, samples, maxval)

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
