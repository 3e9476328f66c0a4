"""WebP, against libwebp's own programs."""

from pathlib import Path

from format_support import STB_ONLY, FormatTest
from small_files import jpeg
from support import needs_programs, noise, pam_bytes, read_pam, write_pam


class Webp(FormatTest):
    def setUp(self):
        super().setUp()
        self.need("libwebp")

    def test_lossless_unless_the_input_was_lossy_or_quality_is_given(self):
        picture, photo = pam_bytes(noise(9, 7, 3)), jpeg((1, 1), [[9, 128, 128]])
        lossless, lossy = self.converted(picture, "webp"), self.converted(picture, "webp", "--quality", 50)
        kinds = [self.converted(content, "webp")[12:16] for content in (lossless, lossy, photo)]
        self.assertEqual(kinds, [b"VP8L", b"VP8 ", b"VP8 "])

    @needs_programs("cwebp", "dwebp")
    def test_both_ways_with_colours_under_clear_pixels(self):
        image = noise(33, 17, 4)
        write_pam("a.pam", image)
        self.command("cwebp", "-lossless", "-exact", "a.pam", "-o", "a.webp")
        self.assert_pixels(Path("a.webp").read_bytes(), (33, 17, 4), image.samples)
        self.convert(pam_bytes(image), "b.webp")
        self.command("cwebp", "a.pam", "-o", "c.webp")
        for name in "b", "c":
            self.command("dwebp", "-pam", f"{name}.webp", "-o", f"{name}.pam")
        self.assert_same_image(read_pam("b.pam"), image)
        self.assert_pixels(Path("c.webp").read_bytes(), (33, 17, 4), read_pam("c.pam").samples)

    @needs_programs("webpmux", "webpinfo")
    def test_first_frame_on_its_canvas_and_metadata_beside_lossy_alpha(self):
        self.convert(b"P6 1 1 255\nabc", "a.webp")
        self.command("webpmux", "-frame", "a.webp", "+9+2+0", "-frame", "a.webp", "+9", "-o", "b.webp")
        Path("xmp").write_text("<odd>")
        self.command("webpmux", "-set", "xmp", "xmp", "b.webp", "-o", "c.webp")
        film = Path("c.webp").read_bytes()
        self.assert_pixels(film, (3, 1, 4), bytes(8) + b"abc\xff")
        self.assertIn(b"holds one image", self.convert(film, "d.webp", status=1).stderr)
        self.assertIn("first of 2 frames", self.notes(film, "d.tif"))
        self.imgconv("d.tif", "-b", 0, "--quality", 80, "-o", "d.webp")
        self.assertRegex(self.command("webpinfo", "d.webp").stdout, b"(?s)ALPH.*Chunk XMP.*No error")

    def test_faults_and_limits(self):
        content = self.converted(pam_bytes(noise(9, 7, 3)), "webp")
        self.assert_truncations_refused(content)
        self.assert_refused(content[:20] + bytes(len(content) - 20), "damaged")
        self.assertIn(b"16383", self.convert(b"P5 16384 1 255\n" + bytes(16384), "b.webp", status=1).stderr)
        self.convert(b"P5 1000 1000 255\n" + bytes(10**6), "b.webp", "--max-memory", "10M", status=1)


class WebpWithoutLibwebp(FormatTest):
    env = STB_ONLY

    def test_names_the_library(self):
        self.assert_refused(b"RIFF\4\0\0\0WEBP", "needs libwebp")
        self.assertIn(b"needs libwebp", self.convert(b"P5 1 1 255\na", "b.webp", status=1).stderr)
