"""JPEG, from files of flat 8x8 blocks that are put together here."""

import struct
from pathlib import Path

from format_support import STB_ONLY, FormatTest, exif_block, profile
from small_files import TABLE, jpeg, segment, segments_of
from support import needs_stb

XMP = b"http://ns.adobe.com/xap/1.0/\0"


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

    def test_profile_for_inks_goes_with_them(self):
        extra = segment(0xE2, b"ICC_PROFILE\0\1\1" + profile(b"CMYK"))
        self.assertRegex(
            self.notes(jpeg((1, 1), [[1, 2, 3, 4]], extra), "out.png"), "(?s)CMYK.*colour profile"
        )
        self.assertNotIn(b"iCCP", Path("out.png").read_bytes())

    def test_no_kind_of_preview_survives(self):
        inner = jpeg((1, 1), [[9]], segment(0xFE, b"unblurred"))
        strips = (
            exif_block(1, b"unblurred")
            .replace(b"\2\1\0\4", b"\1\x11\0\4")
            .replace(b"\2\2\0\4", b"\1\x17\0\4")
        )
        for extra in [
            segment(0xE1, b"Exif\0\0" + strips),
            segment(0xE1, b"Exif\0\0" + exif_block(1) + b"maker's own" + inner),
            segment(0xE0, b"JFXX\0\x10" + inner),
            segment(0xED, b"Photoshop 3.0\0" + b"8BIM\4\x0c\0\0\0\0\0\x0aunblurred."),
            segment(0xE1, XMP + b"<a><xmp:Thumbnails><b>unblurred</b></xmp:Thumbnails></a>"),
            segment(0xE1, XMP + b"<a GImage:Data='unblurred'/>"),
            segment(0xED, b"Photoshop 3.0\0" + b"8BIM\4\4\0\0\0\0\0\x0e\x1c\2\xca\0\x09unblurred"),
            segment(0xE4, b"unblurred"),
        ]:
            with self.subTest(extra[:20]):
                self.assertNotIn(b"unblurred", self.converted(jpeg((1, 1), [[9]], extra), "jpg"))

    def test_attached_images_get_a_note_and_are_no_frames(self):
        index = segment(0xE2, b"MPF\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 0xB001, 4, 1, 2, 0))
        pair = jpeg((2, 1), [[9]], index) + jpeg((2, 1), [[200]])
        photo = jpeg((2, 1), [[9]], segment(0xE1, b"Exif\0\0" + exif_block(1)))
        for content in pair, photo + jpeg((1, 1), [[200]]):
            self.assertIn("attached image", self.notes(content, "out.pgm"))
            self.assertEqual(Path("out.pgm").read_bytes(), b"P5\n2 1\n255\n\t\t")
        piped = self.imgconv("-", "-b", 0, "--format", "pgm", input=pair * 2, env=self.env)
        self.assertEqual(piped.stdout, b"P5\n2 1\n255\n\t\t" * 2)
        self.assertEqual(self.converted(photo * 2, "pgm"), piped.stdout)
        self.assertIn("what follows the image", self.notes(photo + b"\0\0\0\x18ftypmp42\x99", "out.png"))

    def test_zero_padding_is_no_damage(self):
        content = jpeg((9, 1), [[10], [90]], segment(0xE5, bytes(4)) + bytes(3))
        for count in 1, 16, 70000:
            padded = content[:-2] + bytes(count) + content[-2:] + bytes(count)
            self.assert_pixels(padded, (9, 1, 1), [10] * 8 + [90])
            self.assertEqual(self.notes(padded, "out.pgm"), "")
        self.assert_refused(content[:-2] + bytes(16), "truncated")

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


@needs_stb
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

    def test_other_stray_bytes_get_a_note(self):
        content = jpeg((1, 1), [[9]])
        self.assertIn(
            "stray bytes", self.notes(content[:-2] + b"left in the camera's buffer" + content[-2:], "out.pgm")
        )
        self.assertEqual(Path("out.pgm").read_bytes()[-1], 9)

    def test_metadata_after_the_pixels_is_named(self):
        for progressive, marker in (False, 0xFE), (True, 0xE1):
            content = jpeg((1, 1), [[9]], progressive=progressive)
            late = content[:-2] + segment(marker, b"words") + content[-2:]
            self.assertIn("follows the pixels", self.notes(late, "out.jpg"))
            self.assertEqual(self.notes(content[:2] + segment(0xFE, b"words") + content[2:], "out.jpg"), "")

    def test_scan_that_ends_early(self):
        self.assert_refused(jpeg((64, 64), [[9]] * 8), "premature end")

    def test_progressive_image_obeys_the_memory_limit(self):
        self.assert_refused(
            jpeg((60000, 60000), [[9]], progressive=True), "--max-memory", "--max-memory", "100M"
        )
