"""What a file says of itself, as the programs that people use read it in the result."""

import itertools
import json
import os
import shutil
import struct
import unittest
from pathlib import Path

from format_support import FormatTest, needs_module, profile
from small_files import DESCRIPTION, ORIENTATION, jpeg, page, segment, tiff
from support import needs_programs, needs_stb, noise, pam_bytes

VALID = "--blur", 2, "--border", "valid"


@needs_programs("exiftool", "pngcheck")
class Photos(FormatTest):
    TAGS = {
        "EXIF:Artist": "Ünal",
        "EXIF:ISO": 400,
        "EXIF:GPSLatitude": 48.5,
        "EXIF:InteropIndex": "R98",
        "XMP:Rights": "CC0 <&>",
        "IPTC:Keywords": "heron",
        "File:Comment": "at dawn",
    }

    def photo(self, *tags):
        self.need("libtiff")
        self.need("libwebp")
        Path("a.jpg").write_bytes(jpeg((16, 8), [[9, 128, 128], [200, 128, 128]]))
        self.command("exiftool", "-n", "-overwrite_original", *tags, "a.jpg")
        return Path("a.jpg").read_bytes()

    def test_between_all_formats_for_photos(self):
        content = self.photo(*(f"-{name.removeprefix('File:')}={value}" for name, value in self.TAGS.items()))
        names = []
        for first, second in itertools.product(["jpg", "png", "tif", "webp"], repeat=2):
            names.append(f"{first}.{second}")
            notes = self.notes(content, f"b.{first}") + self.notes(Path(f"b.{first}").read_bytes(), names[-1])
            self.assertEqual(bool(notes), "webp" in names[-1], notes)
        for tags in self.exiftool("-validate", "-warning", "-a", "-all", *names):
            name = tags["SourceFile"]
            tags.setdefault("File:Comment", tags.get("PNG:Comment", tags.get("EXIF:ImageDescription")))
            wanted = list(self.TAGS.items())[: 5 if "webp" in name else None]
            self.assertEqual([(key, tags.get(key)) for key, _ in wanted], wanted, name)
            self.assertNotRegex(tags.get("ExifTool:Warning", ""), "Bad|Invalid|Error|order|Odd", name)
        self.command("pngcheck", *(name for name in names if name.endswith("png")))

    def test_loss_is_named_once_and_not_with_strip(self):
        icc = segment(0xE2, b"ICC_PROFILE\0\1\1" + profile(b"RGB "))
        content = self.photo("-Artist=A", "-XMP:Rights=CC0")
        content = content[:2] + icc + content[2:]
        for name in "1.jpg", "2.jpg":
            Path(name).write_bytes(content)
        notes = self.imgconv("1.jpg", "2.jpg", "-b", 1, "-q", "--format", "ppm").stderr.decode()
        self.assertRegex(
            notes, r"\A[^\n]*\.ppm is written without this metadata: EXIF, XMP, colour profile[^\n]*\n\Z"
        )
        for name in "b.jpg", "b.png", "b.tif", "b.webp", "b.bmp":
            self.assertEqual(self.notes(content, name, "--strip"), "")
            self.assertNotIn(b"CC0", Path(name).read_bytes())
            again = self.converted(Path(name).read_bytes(), "jpg")
            self.assertEqual((profile(b"RGB ") in again, b"Exif" in again), (True, False))

    def test_sizes_and_places_follow_a_turn_and_a_border(self):
        sizes = "-ExifImageWidth=16", "-ExifImageHeight=8", "-XMP-exif:ExifImageWidth=16"
        turn = "-Orientation=6", "-XMP-tiff:Orientation=6", "-XResolution=300", "-YResolution=100"
        self.convert(self.photo(*sizes, *turn, "-SubjectArea=10 3 6 2"), "b.jpg", *VALID)
        (tags,) = self.exiftool("b.jpg")
        want = {
            "EXIF:ExifImageWidth": 4,
            "EXIF:ExifImageHeight": 12,
            "XMP:ExifImageWidth": 4,
            "EXIF:Orientation": 1,
            "XMP:Orientation": 1,
            "EXIF:XResolution": 100,
            "EXIF:SubjectArea": "2 8 2 6",  # (10, 3) turns to (7 - 3, 10)
        }
        self.assertEqual({name: tags.get(name) for name in want}, want)


class OtherFormats(FormatTest):
    @needs_stb
    def test_radiance_exposure(self):
        content = (
            b"#?RADIANCE\npfilt -e 100\nEXPOSURE=100\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 1\n\x80\x80\x80\x81"
        )
        self.assertEqual(self.converted(content, "hdr"), content)
        self.assertEqual(self.converted(content, "hdr", "--strip"), content.replace(b"pfilt -e 100\n", b""))
        self.assertIn("Radiance exposure", self.notes(content, "out.pfm"))

    @needs_stb
    def test_comments_of_netpbm_gif_and_tga(self):
        tga = bytes([5, 0, 3]) + bytes(9) + struct.pack("<HHBB", 1, 1, 8, 0) + b"words\x07"
        gif = b"GIF89a\1\0\1\0\x80\0\0abcdef!\xfe\2wo\3rds\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
        for content in b"P5\n# words\n1 1 255\na", tga, gif:
            self.assertIn(segment(0xFE, b"words"), self.converted(content, "jpg"))
            self.assertIn("comment", self.notes(content, "out.pam"))

    def test_xmp_too_large_for_jpeg(self):
        self.need("libtiff")
        self.assertIn(
            "XMP is left out", self.notes(tiff(page((1, 1), [b"a"], {700: b"x" * 70000})), "out.jpg")
        )

    @needs_programs("exiftool")
    def test_bmp_profile_and_resolution(self):
        extra = segment(0xE0, b"JFIF\0\1\1\2\0\x64\0\x32\0\0") + segment(
            0xE2, b"ICC_PROFILE\0\1\1" + profile(b"RGB ")
        )
        self.convert(jpeg((1, 1), [[9, 128, 128]], extra), "out.bmp")
        (tags,) = self.exiftool("out.bmp")
        self.assertEqual((tags["File:PixelsPerMeterX"], tags["File:PixelsPerMeterY"]), (10000, 5000))
        self.assertEqual(self.command("exiftool", "-b", "-ICC_Profile", "out.bmp").stdout, profile(b"RGB "))


@needs_programs("gdalinfo", "gdal_translate", "gdaladdo")
class Maps(FormatTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")

    def info(self, name):
        done = self.command("gdalinfo", "-json", name, env={"GDAL_PAM_ENABLED": "NO"})
        self.assertEqual(done.stderr, b"")
        return json.loads(done.stdout)

    def test_place_bands_and_no_data(self):
        Path("a.ppm").write_bytes(pam_bytes(noise(32, 16, 3)))
        options = "-a_srs EPSG:32633 -a_ullr 1000 9000 1960 8520 -a_nodata 0 -a_scale 0.5 -mo SENSOR=x -stats"
        options += (
            " -b 1 -b 2 -b 3 -b 1 -co PHOTOMETRIC=RGB -co ALPHA=NO -co ENDIANNESS=BIG -co COMPRESS=DEFLATE"
        )
        self.command("gdal_translate", *options.split(), "a.ppm", "a.tif")
        self.command("gdaladdo", "a.tif", "2")
        content = Path("a.tif").read_bytes()
        self.assertIn(b"STATISTICS_", content)
        self.assertRegex(
            self.notes(content, "b.tif", *VALID, "-k", "1 2 3", "--anchor", "0,0", "--border", "valid"),
            "overview",
        )
        before, after = self.info("a.tif"), self.info("b.tif")
        self.assertEqual((after["size"], after["geoTransform"]), ([26, 12], [1060, 30, 0, 8940, 0, -30]))
        self.assertEqual(
            (after["coordinateSystem"], after["metadata"][""]),
            (before["coordinateSystem"], before["metadata"][""]),
        )
        bands = [
            (b["colorInterpretation"], b["noDataValue"], b["scale"], b["metadata"]) for b in after["bands"]
        ]
        self.assertEqual(bands, [(colour, 0, 0.5, {}) for colour in ("Red", "Green", "Blue", "Undefined")])
        self.assertIn("place on the map", self.notes(content, "b.png"))
        self.convert(content, "b.tif", "--strip")
        after = self.info("b.tif")
        self.assertEqual(("geoTransform" in after, after["bands"][0]["noDataValue"]), (False, 0))

    def test_turned_grid_control_points_and_camera_model(self):
        def result(fields):
            self.convert(tiff(page((8, 8), [bytes(64)], fields), order=">"), "b.tif", *VALID)
            return self.info("b.tif")

        matrix = [3.0, 4.0, 0, 100, 4, -3, 0, 200, 0, 0, 0, 0, 0, 0, 0, 1]
        self.assertEqual(result({34264: matrix})["geoTransform"], [114, 3, 4, 202, 4, -3])
        points = result({33922: [0.0, 0, 0, 10, 20, 0, 8, 5, 0, 30, 40, 0]})["gcps"]["gcpList"]
        self.assertEqual([(p["pixel"], p["line"], p["x"]) for p in points], [(-2, -2, 10), (6, 3, 30)])
        model = result({50844: [1.0, 1, 50, 70] + [1] * 88})["metadata"]["RPC"]
        self.assertEqual((model["LINE_OFF"], model["SAMP_OFF"]), ("48", "68"))
        turned = tiff(page((8, 8), [bytes(64)], {34264: matrix, ORIENTATION: 3}))
        self.assertIn(b"off its place on the map", self.convert(turned, "c.tif", status=1).stderr)
        self.assertEqual(self.notes(turned, "c.tif", "--strip"), "")

    def test_predictors_in_both_byte_orders(self):
        Path("a.ppm").write_bytes(pam_bytes(noise(21, 18, 3)))
        want = self.converted(Path("a.ppm").read_bytes(), "txt")
        layouts = itertools.cycle(["TILED=YES", "INTERLEAVE=BAND", "BLOCKYSIZE=5"])
        kinds = ("Byte", 2), ("UInt16", 2), ("Int32", 2), ("Float32", 3), ("Float64", 3)
        for (kind, predictor), order in itertools.product(kinds, ["BIG", "LITTLE"]):
            options = "COMPRESS=DEFLATE", f"PREDICTOR={predictor}", f"ENDIANNESS={order}", next(layouts)
            if (predictor, order) == (3, "BIG"):  # GDAL cannot read back what it writes for these
                continue
            self.command(
                "gdal_translate", "-ot", kind, *(w for o in options for w in ("-co", o)), "a.ppm", "a.tif"
            )
            self.assertEqual(self.converted(Path("a.tif").read_bytes(), "txt"), want, options)


@needs_module("tifffile")
class Stacks(FormatTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")

    def filter_each(self, program, *options):
        """`program` writes files into in/, which are filtered into out/."""
        os.mkdir("in")
        self.python(
            "import numpy, tifffile\ndata = numpy.arange(480, dtype='u2').reshape(3, 2, 8, 10)\n" + program
        )
        return self.imgconv("in", "-q", *options, "-o", "out/").stderr.decode()

    def series(self, name, *expressions):
        program = f"import tifffile; f = tifffile.TiffFile('out/{name}'); s = f.series[0]; "
        return self.python(
            program + f"print(s.axes, s.shape, s.asarray().flat[-1], {', '.join(expressions)})"
        ).strip()

    def test_ome(self):
        program = "tifffile.imwrite('in/a.ome.tif', data, metadata={'axes': 'ZCYX', 'PhysicalSizeX': 0.25})"
        self.assertEqual(self.filter_each(program, *VALID, "--type", "f32"), "")
        shown = self.series(
            "a.ome.tif", "s.dtype", "'X=\"0.25\"' in f.ome_metadata", "'Type=\"float\"' in f.ome_metadata"
        )
        self.assertEqual(shown, "ZCYX (3, 2, 4, 6) 457.0 float32 True True")
        stack = Path("in/a.ome.tif").read_bytes()
        self.assertIn("OME description", self.notes(stack, "b.tif", "--type", "i64"))
        self.assertIn("OME description", self.notes(stack, "b.pgm"))

    def test_ome_does_not_point_back_at_the_input(self):
        xml = "<OME a='openmicroscopy.org/' UUID='urn:1'><UUID FileName='a.tif'>urn:%d</UUID></OME>"
        self.assertNotIn(b"a.tif", self.converted(tiff(page((1, 1), [b"a"], {DESCRIPTION: xml % 1})), "tif"))
        self.assertIn(
            "several files", self.notes(tiff(page((1, 1), [b"a"], {DESCRIPTION: xml % 2})), "b.tif")
        )

    def test_ome_regions_go_when_the_origin_moves(self):
        xml = "<OME a='openmicroscopy.org/'><ROIRef ID='1'/><ROI ID='1'><Point X='3' Y='3'/></ROI></OME>"
        content = tiff(page((5, 5), [bytes(25)], {DESCRIPTION: xml}))
        self.assertIn(xml.encode(), self.converted(content, "tif"))
        self.assertIn("OME's regions", self.notes(content, "b.tif", *VALID))
        self.assertNotIn(b"ROI", Path("b.tif").read_bytes())

    def test_imagej_with_calibration_and_labels(self):
        program = """
about = {'axes': 'TCYX', 'unit': 'um', 'min': 3, 'max': 9, 'xorigin': 5, 'Labels': list('abcdeµ'),
         'Ranges': (0., 1., 2., 3.), 'Info': 'notes'}
for name, order, short in ('a', '>', False), ('b', '<', True):
    tifffile.imwrite(f'in/{name}.tif', data, imagej=True, byteorder=order, truncate=short,
                     resolution=(2.5, 4), metadata=about)
"""
        self.assertEqual(self.filter_each(program, *VALID, "--compression", 0), "")
        for name in "a.tif", "b.tif":
            keys = "unit", "xorigin", "Info", "max", "Ranges"
            facts = [f"f.imagej_metadata.get('{key}')" for key in keys]
            shown = self.series(
                name,
                *facts,
                "ord(f.imagej_metadata['Labels'][5])",
                "f.pages[0].tags[282].value",
                "len(f.pages)",
            )
            self.assertEqual(shown, "TCYX (3, 2, 4, 6) 457 um 3 notes None None 181 (5, 2) 6")

    def test_shaped_arrays_planes_and_pyramids(self):
        program = """
tifffile.imwrite('in/a.tif', data, metadata={'axes': 'ZTYX'}, truncate=True, photometric='minisblack')
tifffile.imwrite('in/b.tif', data, metadata={'axes': 'ZSYX'}, planarconfig='separate', photometric=1)
with tifffile.TiffWriter('in/c.tif') as file:
    file.write(data[0, 0, :2, :2], subfiletype=1, subifds=1, metadata=None)
    file.write(data[2, 1], metadata=None)
with tifffile.TiffWriter('in/d.tif') as file:
    file.write(data, description='words', truncate=True, photometric=1)
    file.write(data[0, 0])
"""
        self.assertRegex(self.filter_each(program, *VALID), r"\A[^\n]*c.tif: a preview[^\n]*\n\Z")
        self.assertEqual(
            self.series("d.tif", "f.pages[0].description", "len(f.pages)"), "QQYX (3, 2, 4, 6) 457 words 7"
        )
        shown = [self.series(f"{name}.tif") for name in "abc"]
        self.assertEqual(shown, ["ZTYX (3, 2, 4, 6) 457", "ZYXS (3, 4, 6, 2) 457", "YX (4, 6) 457"])

    @unittest.skipUnless(os.environ.get("TEST_LARGE"), "it writes 4.3 GB; set TEST_LARGE=1")
    def test_output_past_4_gib_is_a_bigtiff(self):
        if shutil.disk_usage(".").free < 5e9:
            self.skipTest("the disk has no room for 4.3 GB")
        header = b"P5\n# words\n65536 65600 255\n"
        with open("a.pgm", "wb") as sparse:
            sparse.write(header)
            sparse.seek(len(header) + 65536 * 65600 - 3)
            sparse.write(b"\1\2\3")
        self.imgconv("a.pgm", "-b", 0, "--compression", 0, "-o", "b.tif")
        program = "import tifffile; f = tifffile.TiffFile('b.tif'); m = tifffile.memmap('b.tif', mode='r'); "
        shown = self.python(program + "print(f.is_bigtiff, m.shape, m[-1, -4:], f.pages[0].description)")
        self.assertEqual(shown, "True (65600, 65536) [0 1 2 3] words\n")
        self.assertEqual(self.imgconv("b.tif", "-b", 0, "--checksum").stdout, b"Checksum: 6\n")
