"""PNG, from files that are put together here."""

import itertools
import random
import struct
import zlib
from pathlib import Path

from format_support import STB_ONLY, FormatTest, exif_block, profile
from small_files import chunk, chunks_of, png
from support import build_info, needs_stb

CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}


def unfilter(filtered, row_size, pixel_size):
    rows = [[0] * row_size]
    for at in range(0, len(filtered), row_size + 1):
        row = []
        for i, value in enumerate(filtered[at + 1 : at + 1 + row_size]):
            a, c = (row[i - pixel_size], rows[-1][i - pixel_size]) if i >= pixel_size else (0, 0)
            b = rows[-1][i]
            paeth = min((abs(a + b - c - near), order, near) for order, near in enumerate((a, b, c)))[2]
            row.append((value + [0, a, b, (a + b) // 2, paeth][filtered[at]]) % 256)
        rows.append(row)
    return bytes(value for row in rows[1:] for value in row)


class Png(FormatTest):
    def test_every_filter_colour_type_and_depth(self):
        generator = random.Random(1)
        for colour_type, channels in CHANNELS.items():
            for depth in 8, 16:
                pixel_size = channels * depth // 8
                rows = b"".join(
                    bytes(
                        [
                            kind,
                            *(
                                generator.choice([0, 1, 2, 255, generator.randrange(256)])
                                for _ in range(19 * pixel_size)
                            ),
                        ]
                    )
                    for kind in [4, 0, 1, 2, 3, 4, 4, 4]
                )
                raw = unfilter(rows, 19 * pixel_size, pixel_size)
                samples = struct.unpack(f">{19 * 8 * channels}{'B' if depth == 8 else 'H'}", raw)
                content = png((19, 8), depth, colour_type, rows)
                with self.subTest(colour_type=colour_type, depth=depth):
                    self.assert_pixels(content, (19, 8, channels), samples, 2**depth - 1)
                    written = chunks_of(self.converted(content, "png"))
                    self.assertEqual(written[b"IHDR"], chunks_of(content)[b"IHDR"])
                    self.assertEqual(
                        unfilter(zlib.decompress(written[b"IDAT"]), 19 * pixel_size, pixel_size), raw
                    )

    def test_few_bits_palettes_transparency_and_interlacing(self):
        palette = chunk(b"PLTE", b"\1\2\3\4\5\6")
        for content, size, samples in [
            (png((4, 1), 2, 0, b"\0\x1b"), (4, 1, 1), [0, 85, 170, 255]),
            (png((2, 1), 1, 3, b"\0\x80", palette), (2, 1, 3), [4, 5, 6, 1, 2, 3]),
            (
                png((2, 1), 8, 3, b"\0\0\1", palette + chunk(b"tRNS", b"\x09")),
                (2, 1, 4),
                [1, 2, 3, 9, 4, 5, 6, 255],
            ),
            (png((2, 1), 8, 0, b"\0\7\x08", chunk(b"tRNS", b"\0\7")), (2, 1, 2), [7, 0, 8, 255]),
            (png((2, 2), 8, 0, b"\0\1\0\2\0\3\4", interlace=1), (2, 2, 1), [1, 2, 3, 4]),
        ]:
            with self.subTest(samples):
                self.assert_pixels(content, size, samples)
                self.assert_truncations_refused(content, 40)

    def test_orientations(self):
        shown = ["abcdef", "cbafed", "fedcba", "defabc", "adbecf", "daebfc", "fcebda", "cfbead"]
        for orientation, letters in enumerate(shown, 1):
            content = png((3, 2), 8, 0, b"\0abc\0def", chunk(b"eXIf", exif_block(orientation)))
            with self.subTest(orientation):
                self.assert_pixels(content, (3, 2, 1) if orientation < 5 else (2, 3, 1), letters.encode())

    def test_metadata_is_carried(self):
        extra = chunk(b"iCCP", b"name\0\0" + zlib.compress(profile(b"GRAY")))
        extra += chunk(b"pHYs", struct.pack(">IIB", 11811, 3780, 1)) + chunk(b"eXIf", exif_block(6))
        written = chunks_of(self.converted(png((1, 1), 8, 0, b"\0a", extra), "png"))
        self.assertEqual(zlib.decompress(written[b"iCCP"].split(b"\0", 1)[1][1:]), profile(b"GRAY"))
        self.assertEqual(written[b"pHYs"], struct.pack(">IIB", 3780, 11811, 1))
        self.assertEqual(written[b"eXIf"], exif_block(1))

    def test_chunks_are_carried_from_either_side_of_the_pixels(self):
        kept = {
            b"gAMA": b"\0\1\x86\xa0",
            b"cICP": b"\x0c\x08\0\1",
            b"tEXt": b"Copyright\0\xa9",
            b"prVt": b"own",
        }
        untrue = chunk(b"sBIT", b"\4") + chunk(b"tIME", bytes(7))
        chunks = b"".join(chunk(*item) for item in kept.items()) + untrue
        for depth, place in itertools.product([8, 4], ["extra", "late"]):
            content = png((1, 1), depth, 0, b"\0a", **{place: chunks})
            self.assertEqual(self.notes(content, "out.png"), "")
            written = chunks_of(Path("out.png").read_bytes())
            self.assertEqual({name: written[name] for name in written if name[:1].islower()}, kept)
        self.assertEqual(list(chunks_of(self.converted(content, "png", "--strip")))[1:-2], [b"gAMA", b"cICP"])
        self.assertIn("metadata: PNG colour chunks, PNG text, PNG chunks\n", self.notes(content, "out.jpg"))

    def test_late_orientation_is_applied_or_on_a_pipe_named(self):
        for depth, rows, pixels in (8, b"\0ab", b"ab"), (4, b"\0\x12", b"\x11\x22"):
            content = png((2, 1), depth, 0, rows, late=chunk(b"eXIf", exif_block(6)))
            self.assertEqual(self.converted(content, "pgm"), b"P5\n1 2\n255\n" + pixels)
            piped = self.imgconv("-", "-b", 0, "-q", "--format", "pgm", input=content, env=self.env)
            self.assertEqual(b"eXIf comes after" in piped.stderr, piped.stdout.startswith(b"P5\n2 1"))

    def test_background_follows_the_colour_type_and_offset_the_pixels(self):
        extra = (
            chunk(b"PLTE", b"\1\2\3\4\5\6")
            + chunk(b"bKGD", b"\1")
            + chunk(b"oFFs", struct.pack(">iiB", -5, 7, 0))
        )
        content = png((3, 3), 8, 3, bytes(12), extra + chunk(b"prVT"))
        self.assertIn("PNG chunk prVT", self.notes(content, "out.png", "-b", 1, "--border", "valid"))
        written = chunks_of(Path("out.png").read_bytes())
        self.assertEqual(
            (written[b"bKGD"], written[b"oFFs"]), (b"\0\4\0\5\0\6", struct.pack(">iiB", -4, 8, 0))
        )

    def test_hidden_exif_in_text_loses_its_thumbnail(self):
        block = b"Exif\0\0" + exif_block(1, b"unblurred")
        text = zlib.compress(b"\nexif\n%8d\n%s\n" % (len(block), block.hex().encode()))
        content = png((1, 1), 8, 0, b"\0a", chunk(b"zTXt", b"Raw profile type exif\0\0" + text))
        written = chunks_of(self.converted(content, "png"))
        self.assertEqual(
            (b"zTXt" in written, written[b"eXIf"][:26], written[b"eXIf"][-9:]),
            (False, exif_block(1), bytes(9)),
        )

    def test_bad_or_large_metadata_does_not_cost_the_picture(self):
        holds_whole_file = self.env == STB_ONLY or "write  libpng" not in build_info()
        for extra, cause in [
            (chunk(b"tEXt", b"a\0b")[:-1] + b"?", "damaged"),
            (chunk(b"iCCP", b"a\0\0nonsense"), "damaged"),
            (chunk(b"eXIf", b"nonsense"), "damaged"),
            (chunk(b"tEXt", b"a\0" + b"b" * 9000000), "over the limit of 1.049 MB"),
            (chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(9000000))), "over the limit of 1.049 MB"),
        ][: 3 if holds_whole_file else None]:
            for depth, place in itertools.product([8, 4], ["extra", "late"]):
                content = png((1, 1), depth, 0, b"\0\x11", **{place: extra})
                self.assertIn(cause, self.notes(content, "out.pgm", "--max-memory", "8M"))
                self.assertEqual(Path("out.pgm").read_bytes()[-1], 0x11)
                self.imgconv("-", "-b", 0, "--max-memory", "8M", input=content, env=self.env)

    def test_faults(self):
        good = png((2, 2), 8, 0, b"\0ab\0cd", chunk(b"tRNS", b"\0b"))
        for content, cause in [
            (good.replace(b"tRNS\0b", b"tRNS\0c"), "CRC"),
            (good[:-1] + b"?", "CRC"),
            (good.replace(b"\r\n", b"\n", 1), "text mode"),
            (png((2, 2), 3, 2, b""), "no colour type 2 with 3 bits"),
            (png((2, 2), 8, 0, b"\0ab"), "damaged"),
            (png((2, 2), 8, 0, b"\0ab\5cd"), "damaged"),
            (png((2**24 + 1, 1), 8, 0, b""), "limit"),
            (png((900000, 900000), 8, 0, b""), "truncated"),
            (good[:33] + chunk(b"IEND"), "IEND"),
        ]:
            with self.subTest(cause):
                self.assert_refused(content, cause)

    def test_interlaced_image_obeys_the_memory_limit(self):
        content = png((2000, 2000), 8, 0, bytes(4003750), interlace=1)
        self.assert_refused(content, "--max-memory", "--max-memory", "2M")


@needs_stb
class PngWithStb(Png):
    env = STB_ONLY


class PngWithZlib(Png):
    env = {"IMGCONV_WITHOUT": "isal"}


class PngLibraries(FormatTest):
    def test_wrong_adler_sum(self):
        self.need("libpng")
        stream = zlib.compress(b"\0\1")[:-1] + b"?"
        for depth in 8, 4:
            self.assert_refused(png((1, 1), depth, 0, b"", stream=stream), "damaged")

    def test_flat_graphics_stay_small(self):
        self.need("libpng")
        rows = [bytes(255 * ((x // 50 + y) % 2) for x in range(1000) for _ in range(3)) for y in range(2)]
        image = b"P6 1000 600 255\n" + (rows[0] * 50 + rows[1] * 50) * 6
        stored, default = (
            len(self.converted(image, "png", *options)) for options in (["--compression", 0], [])
        )
        self.assertGreater(stored, 1800000)
        self.assertLess(default, 6000)
