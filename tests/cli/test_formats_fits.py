"""FITS, from files that are put together here."""

import math
import os
import random
import struct
from pathlib import Path

from format_support import STB_ONLY, FormatTest
from small_files import fits
from support import needs_programs

EXTENSION = "XTENSION= 'IMAGE   '"
UNSIGNED = [("BSCALE", 1), ("BZERO", 32768)]


def unpadded(content):
    """A header may end in blank cards."""
    return [card for i in range(0, len(content), 80) if (card := content[i : i + 80]).strip()]


class Fits(FormatTest):
    def assert_written(self, content, want, *options):
        self.assertEqual(unpadded(self.converted(content, "fits", *options)), unpadded(want))
        piped = self.imgconv("-", "-b", 0, *options, input=content)
        self.assertEqual(piped.stdout, Path("out.fits").read_bytes())

    def test_sample_types_and_row_order(self):
        for code, stored, cards, text in [
            ("B", [1, 255], [], "1\n255\n"),
            ("h", [-32768, 32767], UNSIGNED, "0\n65535\n"),
            ("h", [-32768, 7], [], "-32768\n7\n"),
            ("i", [-1, 2**31 - 1], [("BZERO", 2**31)], f"{2**31 - 1}\n{2**32 - 1}\n"),
            ("q", [2**53 + 1, -3], [], f"{2**53 + 1}\n-3\n"),
            ("h", [3, -1], [("BSCALE", 0.5), ("BZERO", 10), ("BLANK", -1)], "11.5\nnan\n"),
            ("f", [0.25, 900], [], "0.25\n900\n"),
            ("d", [0.1, -1e300], [], "0.1\n-1e+300\n"),
        ]:
            with self.subTest(text):
                content = fits((1, 2), code, stored, cards)
                self.assert_numbers(content, text)
                self.assert_numbers(self.converted(content, "fits"), text)

    def test_header_is_kept_and_corrected(self):
        kept = [
            "OBJECT  = 'M31 &'",
            "CONTINUE  'field'",
            "HISTORY flat / dark",
            "HIERARCH ESO DET = 1",
            ("CRPIX3", 1),
        ]
        stale = [("DATAMAX", 9), "CHECKSUM= 'hcHjjc9ghcEghc9g'"]
        content = fits((3, 3), "f", [9] * 9, [*kept, *stale, "CRPIX1  = 2.5D1/ centre", ("CRPIX2A", 2.5)])
        want = fits((1, 1), "f", [81], [*kept, f"CRPIX1  = {24:20}/ centre", ("CRPIX2A", 1.5)])
        self.assert_written(content, want, "-k", "1 1 1;1 1 1;1 1 1", "--border", "valid")
        self.assert_written(content, fits((3, 3), "f", [9] * 9), "--strip")
        self.assertIn("FITS header", self.notes(content, "out.tif"))

    def test_cube_is_filtered_plane_by_plane(self):
        cube = fits((2, 1, 2, 1), "h", [-32767, -32766, -32765, -32764], [*UNSIGNED, ("BLANK", 5)])
        want = fits((2, 1, 2, 1), "h", [-32765, -32765, -32761, -32761], [*UNSIGNED, ("BLANK", 5)])
        self.assert_written(cube, want, "-k", "1 1 1", "--type", "u16")

    def test_channels_and_frames_become_axes(self):
        frames = b"P6 2 1 255\nabcdef" + b"P6 2 1 255\nghijkl"
        self.assertEqual(self.converted(frames, "fits"), fits((2, 1, 3, 2), "B", b"adbecfgjhkil"))
        piped = self.imgconv("-", "-b", 0, "--format", "fits", input=frames[:17])
        self.assertEqual(unpadded(piped.stdout), unpadded(fits((2, 1, 3), "B", b"adbecf")))
        self.assertIn(
            b"needs a file", self.imgconv("-", "-b", 0, "--format", "fits", input=frames, status=1).stderr
        )
        self.assertIn(b"differs", self.convert(frames + b"P6 1 1 255\nabc", "b.fits", status=1).stderr)

    def test_first_image_stays_in_its_extension(self):
        first = fits((), "B", [], [("EXTEND", "T"), "TELESCOP= 'HST'"])
        science, errors = (fits((1, 1), "f", [n], [f"EXTNAME = 'E{n}'"], EXTENSION) for n in (1, 2))
        self.assert_written(first + science + errors, first + science + errors)
        self.assert_refused(first, "no image")

    @needs_programs("fpack", "fitsverify")
    def test_compressed_tiles_and_valid_output(self):
        self.need_cfitsio()
        values = random.Random(1).choices(range(-999, 999), k=1200)
        content = fits((40, 10, 3), "i", values, ["OBJECT  = 'M31     '"])
        Path("a.fits").write_bytes(content)
        self.command("fpack", "a.fits")
        written = self.converted(Path("a.fits.fz").read_bytes(), "fits", "--type", "i32")
        self.assertEqual(
            (written[-5760:], b"'M31 " in written, b"XTENSION" in written), (content[-5760:], True, False)
        )
        self.command("fitsverify", "-q", "out.fits")

    @needs_programs("fpack")
    def test_tiles_that_span_rows_and_planes(self):
        self.need_cfitsio()
        content = fits((8, 6, 5, 3), "i", random.Random(1).choices(range(-999, 999), k=720))
        Path("a.fits").write_bytes(content)
        for tile in "8,6,1,1", "3,4,1,1", "8,1,2,1", "5,4,3,2", "8,1,1,2", "8,6,5,3":
            self.command("fpack", "-t", tile, "-O", f"{tile}.fz", "a.fits")
            written = self.converted(Path(f"{tile}.fz").read_bytes(), "fits", "--type", "i32")
            self.assertEqual(written[-2880:], content[-2880:], tile)

    @needs_programs("fpack", "funpack")
    def test_quantised_tiles_with_holes_on_four_axes(self):
        self.need_cfitsio()
        generator = random.Random(1)
        values = [math.nan if i % 97 == 0 else generator.gauss(1000, 5) for i in range(40 * 9 * 4)]
        Path("a.fits").write_bytes(fits((40, 9, 2, 2), "f", values))
        self.command("fpack", "a.fits")
        self.command("funpack", "-O", "b.fits", "a.fits.fz")
        got, want = (
            self.converted(Path(name).read_bytes(), "fits")[-5760:] for name in ("a.fits.fz", "b.fits")
        )
        got, want = (list(map(str, struct.unpack(">1440f", data))) for data in (got, want))
        self.assertEqual((got, got.count("nan")), (want, 15))

    def test_a_name_is_only_a_name(self):
        os.mkdir("file:")
        Path("a.fits").write_bytes(fits((1, 1), "B", [1]))
        for name in "a.fits[0]", "!a.fits", "a.fits+1", "file://a.fits", "a.fits(b.fits)", " a.fits", "stdin":
            content = fits((1, 1), "B", [7])
            Path(name).write_bytes(content)
            self.imgconv(name, "-k", 2, "--type", "u8", "--format", "fits", "-o", name)
            self.assertEqual(Path(name).read_bytes()[2880], 14, name)
        self.assertEqual((Path("a.fits").read_bytes()[2880], len(os.listdir())), (1, 8))

    def test_truncation(self):
        content = fits((40, 40), "f", [1] * 1600)
        for size in 100, 2880, 5760, 2880 + 6399:
            self.assert_refused(content[:size], "truncated")
            self.imgconv("-", "-b", 0, input=content[:size], status=1)
        self.assert_refused(fits((60000, 60000), "f", [1]), "truncated")

    def test_last_block_without_its_padding(self):
        self.assert_numbers(fits((2, 1), "f", [1, 2])[:2888], "1 2\n")

    def test_as_a_kernel(self):
        Path("psf.fits").write_bytes(fits((3, 1), "f", [1, 0, 0.5]))
        self.assertEqual(self.converted(b"2 4 8\n", "txt", "-k", "psf.fits"), b"2 6 4\n")


class FitsWithoutCfitsio(FormatTest):
    env = STB_ONLY

    @needs_programs("fpack")
    def test_only_compressed_tiles_need_it(self):
        content = fits((2, 1), "h", [3, -4])
        self.assert_numbers(content, "3 -4\n")
        Path("a.fits").write_bytes(content)
        self.command("fpack", "a.fits")
        self.assert_refused(Path("a.fits.fz").read_bytes(), "CFITSIO")
