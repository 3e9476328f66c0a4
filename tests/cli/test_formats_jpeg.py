"""JPEG, from files of flat 8x8 blocks that are put together here."""

import struct

from format_support import STB_ONLY, FormatTest, exif_block, profile

TABLE = bytes(range(8, 72))  # a first step of 8 makes a block's DC value its level less 128


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def scan(components, first, last, bits):
    bits += "1" * (-len(bits) % 8)
    data = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    selectors = b"".join(bytes([component + 1, 0]) for component in components)
    return segment(0xDA, bytes([len(components)]) + selectors + bytes([first, last, 0])) + data


def jpeg(size, blocks, extra=b"", progressive=False):
    """A block is its level in each component. DC codes are the length in 4 bits, and 0 ends a block."""
    count = len(blocks[0])
    frame = struct.pack(">BHHB", 8, size[1], size[0], count) + b"".join(
        bytes([c + 1, 0x11, 0]) for c in range(count)
    )
    content = (
        b"\xff\xd8" + extra + segment(0xDB, b"\0" + TABLE) + segment(0xC2 if progressive else 0xC0, frame)
    )
    content += segment(0xC4, b"\0\0\0\0\x0c" + bytes(12) + bytes(range(12)) + b"\x10\1" + bytes(16))
    bits = ""
    for block, before in zip(blocks, [[128] * count, *blocks]):
        for step in (level - earlier for level, earlier in zip(block, before)):
            length = abs(step).bit_length()
            bits += f"{length:04b}" + (f"{(step - (step < 0)) % 2**length:0{length}b}" if length else "")
            bits += "" if progressive else "0"
    content += scan(range(count), 0, 0 if progressive else 63, bits)
    for component in range(count if progressive else 0):
        content += scan([component], 1, 63, "0" * len(blocks))
    return content + b"\xff\xd9"


def segments_of(content, marker):
    found, at = [], 2
    while content[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(content[at + 2 : at + 4], "big")
        found += [content[at + 4 : end]] * (content[at + 1] == marker)
        at = end
    return found


class Jpeg(FormatTest):
    def test_grey_colour_and_inks(self):
        adobe = segment(0xEE, b"Adobe\0\x64\0\0\0\0\0")
        for progressive in False, True:
            for levels, extra, pixel in [
                ([200], b"", [200]),
                ([100, 128, 178], b"", [170, 64, 100]),
                ([255, 0, 200, 204], adobe, [204, 0, 160]),
            ]:
                with self.subTest(levels=levels, progressive=progressive):
                    content = jpeg((2, 1), [levels], extra, progressive)
                    self.assert_pixels(content, (2, 1, len(pixel)), pixel * 2, tolerance=1)

    def test_orientation_is_applied_and_reset_and_the_thumbnail_erased(self):
        content = jpeg((9, 1), [[10], [90]], segment(0xE1, b"Exif\0\0" + exif_block(8, b"unblurred")))
        self.assert_pixels(content, (1, 9, 1), [90] + [10] * 8)
        (exif,) = segments_of(self.converted(content, "jpg"), 0xE1)
        self.assertEqual(exif[6:32], exif_block(1))
        self.assertEqual(exif[-9:], bytes(9))

    def test_long_profile_and_resolution_survive_other_formats(self):
        icc = profile(b"RGB ", 70000)
        parts = [b"ICC_PROFILE\0\1\2" + icc[:65519], b"ICC_PROFILE\0\2\2" + icc[65519:]]
        jfif = b"JFIF\0\1\1\1\x01\x2c\0\x96\0\0"
        extra = segment(0xE0, jfif) + segment(0xE2, parts[1]) + segment(0xE2, parts[0])
        written = self.converted(self.converted(jpeg((1, 1), [[9, 128, 128]], extra), "png"), "jpg")
        self.assertEqual((segments_of(written, 0xE0), segments_of(written, 0xE2)), ([jfif], parts))

    def test_profile_for_inks_is_dropped(self):
        extra = segment(0xE2, b"ICC_PROFILE\0\1\1" + profile(b"CMYK"))
        self.assertEqual(segments_of(self.converted(jpeg((1, 1), [[1, 2, 3, 4]], extra), "jpg"), 0xE2), [])

    def test_written_file_reads_back(self):
        self.assert_pixels(
            self.converted(b"P3 1 1 255 200 100 50\n", "jpg"), (1, 1, 3), [200, 100, 50], tolerance=2
        )

    def test_truncation(self):
        for progressive in False, True:
            content = jpeg((64, 8), [[30 * i, 128, 99] for i in range(8)], progressive=progressive)
            for size in range(len(content) - 40, len(content)):
                self.assert_refused(content[:size], "truncated")

    def test_oversized_huffman_table(self):
        table = segment(0xC4, b"\0" + b"\xff" * 16 + bytes(16 * 255))
        self.assert_refused(jpeg((1, 1), [[9]], table), "(damaged|Huffman)")

    def test_side_over_the_limit_is_not_wrapped(self):
        self.assertIn(b"655", self.convert(b"P5 65537 1 255\n" + bytes(65537), "wide.jpg", status=1).stderr)


class JpegWithStb(Jpeg):
    env = STB_ONLY


class JpegWithLibjpeg(FormatTest):
    def setUp(self):
        super().setUp()
        self.need("libjpeg")

    def test_tables_and_subsampling_are_kept_unless_quality_is_given(self):
        content = jpeg((8, 8), [[9, 128, 128]])
        kept = self.converted(content, "jpg")
        self.assertEqual({table[1:] for table in segments_of(kept, 0xDB)}, {TABLE})
        self.assertEqual(segments_of(kept, 0xC0)[0][7::3], b"\x11\x11\x11")
        changed = self.converted(content, "jpg", "--quality", 50)
        self.assertEqual(segments_of(changed, 0xDB)[0][1:4], bytes([16, 11, 12]))
        self.assertEqual(segments_of(self.converted(changed, "jpg"), 0xC0)[0][7::3], b"\x22\x11\x11")

    def test_scan_that_ends_early(self):
        self.assert_refused(jpeg((64, 64), [[9]] * 8), "premature end")

    def test_progressive_image_obeys_the_memory_limit(self):
        self.assert_refused(
            jpeg((60000, 60000), [[9]], progressive=True), "--max-memory", "--max-memory", "100M"
        )
