"""Formats that are not read are named, with a command that converts them."""

import os
import struct
from pathlib import Path

from format_support import FormatTest
from small_files import MODEL, SUBFILE, page, tiff
from support import needs_programs

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"
SUBDIRECTORIES, SENSOR, LINEAR_RAW = 330, 32803, 34892


def raw_below_thumbnail(model, thumbnail_kind):
    """The first page lists the second as lying below it, and the main chain ends there."""

    def build(below):
        first = page((1, 1), [b"t"], {SUBFILE: thumbnail_kind, SUBDIRECTORIES: below})
        return tiff(first, page((2, 1), [b"ab"], {MODEL: model}))

    draft = build(0)
    (first,) = struct.unpack_from("<I", draft, 4)
    link = first + 2 + 12 * draft[first]
    content = build(struct.unpack_from("<I", draft, link)[0])
    return content[:link] + bytes(4) + content[link + 4 :]


class Foreign(FormatTest):
    def test_each_is_named_by_its_content(self):
        for head, name, program in [
            (HEIC, "HEIC", "heif-convert"),
            (b"\0\0\0\x1cftypavif", "AVIF", "avifdec"),
            (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL", "djxl"),
            (b"\xff\x0a\xfa\x7f", "JPEG XL", "djxl"),
            (b"\0\0\0\x0cjP  \r\n\x87\n", "JPEG 2000", "opj_decompress"),
            (b"\0\0\0\x18ftypcrx ", "camera raw", "darktable-cli"),
            (b"FUJIFILMCCD-RAW 0201", "camera raw", "darktable-cli"),
            (b"IIRO\x08\0\0\0", "camera raw", "darktable-cli"),
            (b"IIU\0\x18\0\0\0", "camera raw", "darktable-cli"),
            (b"v/1\1\2\0\0\0", "OpenEXR", "oiiotool"),
            (b"8BPS\0\1", "Photoshop", "oiiotool"),
            (b"%PDF-1.7\n", "PDF", "pdftoppm"),
            (b'<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG", "rsvg-convert"),
            (bytes(128) + b"DICM", "DICOM", "dcm2pnm"),
            (b"\x5c\1" + bytes(342) + b"n+1\0", "NIfTI", "nibabel"),
            (b"\x89HDF\r\n\x1a\n", "HDF5", "gdal_translate"),
            (b"CDF\1\0\0\0\0", "netCDF", "gdal_translate"),
            (b"\0\0\0\x20ftypisom", "video", "ffmpeg"),
            (b"\x1a\x45\xdf\xa3", "video", "ffmpeg"),
            (b"MATLAB 5.0 MAT-file", "MATLAB", ".npy"),
        ]:
            with self.subTest(name):
                self.assert_refused(head, f"{name}.*not supported.*{program}")
                self.refused("-", "-b", 1, input=head, status=1, naming=[name, program])

    def test_the_thumbnail_of_a_raw_file_is_not_taken_for_the_photograph(self):
        self.need("libtiff")
        plain = tiff(page((1, 1), [b"t"]))
        canon = tiff(page((8, 1), [b"CR\2\0\0\0\0\0"]))
        for content in (
            canon,
            tiff(page((1, 1), [b"t"], {MODEL: SENSOR})),
            *(raw_below_thumbnail(model, kind) for model in (SENSOR, LINEAR_RAW) for kind in (0, 1)),
        ):
            self.assert_refused(content, "camera raw.*darktable-cli input ")
        self.convert(raw_below_thumbnail(1, 1), "out.pgm")
        Path("a.NEF").write_bytes(plain)
        self.refused("a.NEF", "-b", 1, status=1, naming=["camera raw"])
        Path("a.heic").write_bytes(plain)
        self.imgconv("a.heic", "-b", 1, "-o", "out.pgm")

    def test_a_compressed_nifti_is_known_by_its_name(self):
        Path("a.nii.gz").write_bytes(b"\x1f\x8b\x08" + bytes(20))
        self.refused("a.nii.gz", "-b", 1, status=1, naming=["NIfTI"])

    def test_the_shell_reads_the_name_as_it_is(self):
        for name, word in [
            *((name, name) for name in ("a.heic", "it's a $(b) `c`;é*.heic", "%s%n")),
            ("-a.heic", "./-a.heic"),
            ("a:b.heic", "./a:b.heic"),
            ("a\nb.heic", "FILE"),
            ("'" * 200, "FILE"),
        ]:
            Path(name).write_bytes(HEIC)
            message = self.imgconv("-b", 1, "--", name, status=1).stderr.decode()
            words = self.command("sh", "-c", "printf '%s\\n' " + message.split("with: ")[1], text=True).stdout
            self.assertEqual(words.splitlines(), ["heif-convert", word, word + ".png"])

    @needs_programs("ffmpeg")
    def test_the_command_for_video_works(self):
        for name in "a b.avi", "a.y4m":
            self.command(
                "ffmpeg", *"-f lavfi -i testsrc=size=32x18 -frames:v 2 -pix_fmt yuv420p".split(), name
            )
            self.command("sh", "-c", self.imgconv(name, "-b", 1, status=1).stderr.decode().split("with: ")[1])
        self.imgconv("frame00002.png", "a.y4m.ppm", "-b", 1)

    def test_a_folders_unread_pictures_are_named_even_when_quiet(self):
        os.mkdir("in")
        for name in "a.pgm", "b.HEIC", "c.avif", "d.cr2", "notes.pdf":
            Path("in", name).write_bytes(b"P5 1 1 255\na")
        arguments = "in", "-b", 1, "-q", "-o", "out/"
        notes = self.imgconv(*arguments).stderr.decode().splitlines()
        self.assertEqual([note.split()[2] for note in notes], ["in/b.HEIC", "in/c.avif", "in/d.cr2"])
        self.assertIn("heif-convert in/b.HEIC ", notes[0])
        for number in range(30):
            Path(f"in/{number}.nef").touch()
        notes = self.imgconv(*arguments).stderr.decode().splitlines()
        self.assertEqual(len(notes), 11)
        self.assertIn("33 pictures are not filtered", notes[-1])
