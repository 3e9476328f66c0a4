"""Maps under the default settings: GDAL writes each input, and says what the input and the result hold."""

import os
from pathlib import Path

from science import ScienceTest, blurred, import_or_skip, np, texture
from support import needs_stb

gdal, gdal_array = import_or_skip("osgeo.gdal"), import_or_skip("osgeo.gdal_array")
gdal.UseExceptions()

PLACE = (4e5, 30, 0, 5e6, 0, -30)
LEAST_FLOAT = float(np.finfo("f4").min)
VALID = "--blur", 2, "--radius-y", 1, "--border", "valid"
MOVED = (4e5 + 60, 30, 0, 5e6 - 30, 0, -30)


def new_map(bands, *options, name="in.tif", no_data=None):
    """The file is complete once the dataset is dropped."""
    count, height, width = bands.shape
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(bands.dtype)
    dataset = gdal.GetDriverByName("GTiff").Create(name, width, height, count, kind, list(options))
    dataset.SetGeoTransform(PLACE)
    for i, band in enumerate(bands):
        if no_data is not None:
            dataset.GetRasterBand(i + 1).SetNoDataValue(no_data)
        dataset.GetRasterBand(i + 1).WriteArray(band)
    return dataset


def read_map(name):
    """With NaN in the holes."""
    dataset = gdal.Open(name)
    bands = [dataset.GetRasterBand(i + 1) for i in range(dataset.RasterCount)]
    return np.array([np.where(b.GetMaskBand().ReadAsArray(), b.ReadAsArray(), np.nan) for b in bands], float)


def kind_of(name):
    return gdal.Open(name).ReadAsArray().dtype.name


def holed(kind, value, count=1):
    bands = texture(count, 12, 14, kind=kind)
    for i in range(count):
        bands[i, 5, 6 + i] = value
    return bands


class MapTest(ScienceTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")


class Holes(MapTest):
    def assert_blurs_around_holes(self, *options, tolerance=1e-3):
        before = read_map("in.tif")
        self.assertTrue(np.isnan(before).any())
        self.run_quietly("in.tif", "--gaussian", 1, *options, "-o", "out.tif")
        self.assert_close(read_map("out.tif"), blurred(before), tolerance)
        self.run_quietly("in.tif", "--gaussian", 1, *options, "--verify", "-o", "whole.tif")
        self.assertEqual(Path("whole.tif").read_bytes(), Path("out.tif").read_bytes())

    def test_declared_values_and_nan(self):
        for kind, value, declared in [
            ("f4", np.nan, None),
            ("f8", np.nan, np.nan),
            ("f4", -np.inf, -np.inf),
            ("f8", np.inf, np.inf),
            ("f4", LEAST_FLOAT, LEAST_FLOAT),
            ("f4", -3.40282306073709653e38, -3.40282306073709653e38),
            ("f4", -9999.9, -9999.9),
            ("f8", np.finfo("f8").min, np.finfo("f8").min),
            ("i2", -32768, -32768),
            ("u4", 2**32 - 1, 2**32 - 1),
        ]:
            with self.subTest(kind=kind, value=value):
                new_map(holed(kind, value, 2), no_data=declared)
                self.assert_blurs_around_holes()

    def test_nan_beside_a_declared_value(self):
        bands = holed("f4", -9999)
        bands[0, 9, 2] = np.nan
        new_map(bands, no_data=-9999)
        self.assert_blurs_around_holes()

    def test_a_late_nan_in_a_file_and_on_pipes(self):
        bands = texture(1, 900, 300, kind="f4")
        bands[0, -2, 7] = np.nan
        new_map(bands)
        self.assert_blurs_around_holes("--threads", 2)
        piped = self.imgconv("-", "--gaussian", 1, input=Path("in.tif").read_bytes()).stdout
        Path("piped.tif").write_bytes(piped)
        self.assert_close(read_map("piped.tif"), read_map("out.tif"), 0)
        self.run_quietly("in.tif", "--gaussian", 1, "-o", "want.npy")
        with open("got.npy", "wb") as file:
            direct = "--format", "npy", "-o", f"/dev/fd/{file.fileno()}"
            self.run_quietly("in.tif", "--gaussian", 1, *direct, pass_fds=[file.fileno()])
        self.assertTrue(Path("got.npy").read_bytes() == Path("want.npy").read_bytes())

    def test_a_map_without_nan_keeps_every_value(self):
        new_map(np.zeros((1, 4, 4), "f4"))
        self.assertEqual(
            self.run_quietly("in.tif", "--blur", 1, "--fill", "--type", "u8", "-o", "out.tif"), ""
        )
        self.assert_close(read_map("out.tif"), np.zeros((1, 4, 4)), 0)

    def test_other_spellings(self):
        new_map(holed("f4", -np.inf), no_data=-123456789)
        original = Path("in.tif").read_bytes()
        for text in b"-1.#INF", b"-Infinity", b" -inf":
            Path("in.tif").write_bytes(original.replace(b"-123456789", text.ljust(10, b"\0")))
            self.run_quietly("in.tif", "--gaussian", 1, "-o", "out.tif")
            self.assert_close(read_map("out.tif"), blurred(holed("f4", np.nan)))
        Path("in.tif").write_bytes(original.replace(b"-123456789", b"no number!"))
        self.refused("in.tif", "-b", 1, "-o", "never.tif", status=1, naming=["in.tif", "--nodata"])

    def masked_map(self, kind, count, inside):
        """Every value of the type's two ends is valid somewhere, so that none can stand for the holes."""
        bands = texture(count, 24, 40, kind=kind)
        if kind[0] == "u":
            bands[:, :, 20:30], bands[:, :, 30:] = 0, np.iinfo(kind).max
        gdal.SetConfigOption("GDAL_TIFF_INTERNAL_MASK", "YES" if inside else "NO")
        self.addCleanup(gdal.SetConfigOption, "GDAL_TIFF_INTERNAL_MASK", None)
        dataset = new_map(bands)
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(255 * (texture(24, 40) > 35))

    def test_masks_inside_and_beside(self):
        for kind, count, inside in (
            ("u1", 3, True),
            ("u1", 1, False),
            ("u2", 2, True),
            ("i2", 1, True),
            ("f4", 1, False),
        ):
            with self.subTest(kind=kind, inside=inside):
                self.masked_map(kind, count, inside)
                self.assert_blurs_around_holes(tolerance=1 if kind[0] == "u" else 1e-3)

    def test_a_mask_with_other_filters(self):
        self.masked_map("u2", 1, True)
        before = read_map("in.tif")
        self.run_quietly("in.tif", "-k", "-1 1", "--border", "valid", "--verify", "-o", "out.tif")
        self.assert_close(read_map("out.tif"), np.diff(before), 0)
        self.run_quietly("in.tif", "--gaussian", 1, "--fill", "--verify", "-o", "out.tif")
        self.assertFalse(np.isnan(read_map("out.tif")).any())

    def test_a_mask_that_cannot_follow_is_named_and_keeps_its_file(self):
        self.masked_map("u1", 3, True)
        self.assertIn("cannot mark holes", self.run_quietly("in.tif", "-k", 1, "-o", "out.ppm"))
        self.assert_close(read_map("out.ppm"), np.nan_to_num(read_map("in.tif")), 0)
        before = Path("in.tif").read_bytes()
        done = self.imgconv("in.tif", "-b", 1, "--nodata", "none", "--in-place", status=1)
        self.assertEqual((b"not replaced" in done.stderr, Path("in.tif").read_bytes()), (True, before))

    def test_an_alpha_band(self):
        for kind in "u1", "u2", "i2", "f4":
            with self.subTest(kind):
                bands = texture(2, 12, 14, kind=kind)
                bands[:, :, :3] = 0
                new_map(bands, "ALPHA=YES")
                heights = np.where(bands[1], bands[0], np.nan)
                for name, want in (
                    ("--gaussian", blurred(heights)),
                    ("--highpass", heights - blurred(heights)),
                ):
                    self.run_quietly("in.tif", name, 1, "--verify", "-o", "out.tif")
                    self.assert_close(read_map("out.tif")[0], want, 1)
                    self.assert_close(gdal.Open("out.tif").ReadAsArray()[1], bands[1], 0)

    def test_valid_zeros_stay_where_no_mark_is_stored(self):
        new_map(np.array([[[np.nan, 0, 9]]], "f4"))
        self.assertIn("cannot mark holes", self.run_quietly("in.tif", "-k", 1, "-o", "out.png"))
        self.assert_close(read_map("out.png"), [[[0, 0, 9]]], 0)

    def test_values_in_a_side_file_differ_by_band(self):
        band = '<PAMRasterBand band="%d"><NoDataValue>%.14E</NoDataValue></PAMRasterBand>'
        for kind, marks in ("f4", (-9999, -9999)), ("f4", (-1, -2)), ("u1", (1, 2)), ("i2", (-1, -2)):
            with self.subTest(kind=kind, marks=marks):
                bands = holed(kind, marks[0], 2)
                bands[1, 5, 7] = marks[1]
                new_map(bands)
                text = "".join(band % pair for pair in enumerate(marks, 1))
                Path("in.tif.aux.xml").write_text(f"<PAMDataset>{text}</PAMDataset>")
                self.assert_blurs_around_holes(tolerance=1 if kind == "u1" else 1e-3)

    def test_a_colour_for_all_bands(self):
        bands = texture(3, 12, 12, kind="u1")
        bands[:, 5, 6], bands[0, 2, 2] = (1, 2, 3), 1
        new_map(bands).SetMetadataItem("NODATA_VALUES", "1 2 3")
        self.assert_blurs_around_holes(tolerance=1)

    def test_blocks_that_are_not_stored(self):
        bands = np.full((2, 70, 80), -9999, "f4")
        bands[:, 32:64, 40:] = texture(2, 32, 40)
        tiles = "TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=16"
        for options in (
            tiles,
            (*tiles, "COMPRESS=DEFLATE"),
            ("BLOCKYSIZE=8",),
            ("BLOCKYSIZE=8", "COMPRESS=LZW", "INTERLEAVE=BAND"),
        ):
            with self.subTest(options):
                new_map(bands, "SPARSE_OK=TRUE", *options, no_data=-9999)
                sparse = gdal.Open("in.tif")
                self.assertIsNone(sparse.GetRasterBand(1).GetMetadataItem("BLOCK_SIZE_0_0", "TIFF"))
                self.assert_blurs_around_holes()

    def test_a_palette_is_expanded_and_keeps_its_holes(self):
        classes, colours = holed("u1", 0) // 40, np.array([[9, 9, 9], [200, 0, 0], [0, 100, 0], [9, 9, 9]])
        classes[0, :2] = 3
        dataset, table = new_map(classes, no_data=0), gdal.ColorTable()
        for i, colour in enumerate(colours.tolist()):
            table.SetColorEntry(i, tuple(colour))
        dataset.GetRasterBand(1).SetColorTable(table)
        del dataset
        self.run_quietly("in.tif", "--gaussian", 1, "-o", "out.tif")
        shown = np.where(classes == 0, np.nan, colours[classes[0]].transpose(2, 0, 1))
        self.assert_close(read_map("out.tif"), blurred(shown), 1)
        said_grey = Path("in.tif").read_bytes().replace(b"\6\1\3\0\1\0\0\0\3", b"\6\1\3\0\1\0\0\0\1")
        self.assertNotEqual(said_grey, Path("in.tif").read_bytes())
        self.convert(said_grey, "out.tif", "--gaussian", 1)
        self.assert_close(read_map("out.tif"), blurred(shown), 1)


class Values(MapTest):
    def test_the_type_of_the_result(self):
        for kind, average, other in [
            ("u1", "uint8", "float32"),
            ("u2", "uint16", "float32"),
            ("i2", "float32", "float32"),
            ("i4", "float64", "float64"),
            ("f4", "float32", "float32"),
            ("f8", "float64", "float64"),
        ]:
            with self.subTest(kind):
                bands = texture(1, 12, 14, kind=kind)
                new_map(bands)
                self.run_quietly("in.tif", "--gaussian", 1, "-o", "a.tif")
                self.run_quietly("in.tif", "--highpass", 1, "-k", 3, "-o", "b.tif")
                self.assertEqual((kind_of("a.tif"), kind_of("b.tif")), (average, other))
                self.assert_close(read_map("a.tif"), blurred(bands), 1 if kind[0] == "u" else 1e-3)
                self.assert_close(read_map("b.tif"), 3 * (bands - blurred(bands)))

    def test_numbers_are_never_rescaled(self):
        for kind, options, value in (
            ("u2", ["NBITS=12"], 3000),
            ("u1", ["NBITS=3"], 5),
            ("u1", [], 200),
            ("f4", [], 754),
        ):
            new_map(np.full((1, 5, 5), value, kind), *options)
            for more in (
                ("-o", "out.tif"),
                ("--type", "u16", "-o", "out.tif"),
                ("--type", "u16", "-o", "out.png"),
            ):
                with self.subTest(kind=kind, more=more):
                    self.run_quietly("in.tif", "--gaussian", 1, *more)
                    self.assert_close(read_map(more[-1]), read_map("in.tif"))

    def test_unsigned_samples_are_shown_as_a_picture(self):
        new_map(np.full((1, 5, 5), 4095, "u2"), "NBITS=12")
        self.run_quietly("in.tif", "-k", 1, "--type", "u8", "-o", "out.png")
        self.assert_close(read_map("out.png"), np.full((1, 5, 5), 255), 0)

    def test_heights_take_16_bits_where_8_are_too_few(self):
        heights = texture(1, 9, 9, kind="f4") * 10
        new_map(heights)
        self.assertNotIn("0..255", self.run_quietly("in.tif", "-k", 1, "-o", "out.png"))
        self.assert_close(read_map("out.png"), heights, 0.5)

    def test_a_few_values_that_do_not_fit(self):
        values = texture(1, 9, 9, kind="f4")
        values[0, 0, :2] = 3000
        new_map(values)
        self.assertNotIn("outside", self.run_quietly("in.tif", "-k", 1, "-o", "out.png"))
        self.assert_close(read_map("out.png"), values, 0.5)
        self.assertIn("outside 0..255", self.run_quietly("in.tif", "-k", 1, "--type", "u8", "-o", "out.tif"))

    def test_a_wrong_scale_is_refused_with_the_right_one(self):
        for factor, offset in (10, 0), (0.001, 0), (1, -100):
            values = texture(1, 9, 9, kind="f4") * factor + offset
            new_map(values)
            call = "in.tif", "-k", 1, "--type", "u8", "-o", f"{factor}.tif"
            self.refused(*call, status=1, naming=["in.tif", f"{values.min():g} to {values.max():g}"])
            advice = self.imgconv(*call, status=1).stderr.decode().split("add ")[1].split(";")[0]
            self.run_quietly(*call, *advice.split())
            self.assert_close(read_map(call[-1]), 255 * (values - values.min()) / np.ptp(values), 0.51)
            self.run_quietly(*call, "--no-rescale")
            self.assert_close(read_map(call[-1]), values.clip(0, 255), 0.5)

    def test_an_offset_goes_with_the_sum_of_the_weights(self):
        stored = texture(1, 9, 9, kind="u2")
        for options in (), ("PROFILE=GeoTIFF",):  # in a tag, and in an .aux.xml
            dataset = new_map(stored, *options)
            dataset.GetRasterBand(1).SetScale(0.5)
            dataset.GetRasterBand(1).SetOffset(-273)
            del dataset
            physical = stored * 0.5 - 273
            for words, want in (("--highpass", 1), physical - blurred(physical)), (("-k", 3), 3 * physical):
                self.run_quietly("in.tif", *words, "-o", "out.tif")
                result = gdal.Open("out.tif")
                band = result.GetRasterBand(1)
                self.assert_close(read_map("out.tif") * band.GetScale() + band.GetOffset(), want)


class SideFiles(MapTest):
    @needs_stb
    def test_a_world_file_follows_in_every_format(self):
        new_map(texture(3, 9, 12, kind="u1"), "PROFILE=BASELINE", "TFW=YES")
        os.rename("in.tfw", "in.wld")
        Path("in.tif.aux.xml").unlink(missing_ok=True)
        Path("in.prj").write_text("words")
        for name in "a.tif", "b.png", "c.jpg", "d.bmp":
            self.assertEqual(self.run_quietly("in.tif", *VALID, "-o", name), "")
            self.assertEqual(
                (gdal.Open(name).GetGeoTransform(), Path(name[0] + ".prj").read_text()), (MOVED, "words")
            )
        self.assertIn("world file", self.run_quietly("in.tif", *VALID, "-o", "e.npy"))

    def test_in_a_batch(self):
        for name in "a", "b", "out":
            os.mkdir(name)
        for name in "a/1.pgm", "a/2.pgm", "b/3.pgm":
            Path(name).write_bytes(b"P5 1 1 255\na")
        Path("out/2.pgm.ovr").touch()
        self.run_quietly("a", "b", "-b", 1, "-o", "out")
        Path("b/3.PMW").write_text("words")
        self.run_quietly("a", "b", "-b", 1, "-o", "out")
        self.assertEqual(sorted(os.listdir("out")), ["1.pgm", "2.pgm", "3.pgm", "3.pmw"])

    def test_a_shared_world_file_is_not_moved_under_its_original(self):
        new_map(texture(1, 9, 12, kind="u1"))
        Path("in.wld").write_text("30\n0\n0\n-30\n400015\n4999985\n")
        self.run_quietly("in.tif", *VALID, "-o", "in.png")
        self.assertEqual(Path("in.wld").read_text().split()[4], "400015")
        self.assertEqual(gdal.Open("in.png").GetGeoTransform(), MOVED)

    def test_an_aux_xml_follows_without_its_statistics(self):
        new_map(texture(1, 9, 12, kind="u1"))
        gdal.Translate("in.png", "in.tif", stats=True)
        self.assertIn("STATISTICS_", Path("in.png.aux.xml").read_text())
        self.run_quietly("in.png", *VALID, "--in-place")
        self.assertEqual(gdal.Open("in.png").GetGeoTransform(), MOVED)
        self.assertNotIn("STATISTICS_", Path("in.png.aux.xml").read_text())

    def test_what_described_a_replaced_output_goes(self):
        new_map(texture(1, 32, 32, kind="u2"))
        self.run_quietly("in.tif", "-k", 1, "-o", "out.tif")
        old = gdal.Open("out.tif")
        old.BuildOverviews("AVERAGE", [2])
        old.GetRasterBand(1).ComputeStatistics(False)
        del old
        self.assertEqual(len(os.listdir()), 4)
        self.run_quietly("in.tif", "-b", 1, "-o", "out.tif")
        self.assertEqual(sorted(os.listdir()), ["in.tif", "out.tif"])
        for name in "out.tfw", "new.tif.aux.xml":
            Path(name).touch()
            self.run_quietly("in.tif", "-b", 1, "-o", name[:3] + ".tif")
            self.assertFalse(Path(name).exists())

    def test_the_projection_of_another_file_is_not_replaced(self):
        new_map(texture(1, 9, 9, kind="u2"))
        Path("in.prj").write_text("ours")
        Path("roads.prj").write_text("theirs")
        self.refused("in.tif", "-b", 1, "-o", "roads.tif", status=1, naming=["roads.prj"])

    def test_origins_that_cannot_be_moved_are_refused(self):
        new_map(texture(1, 9, 9, kind="u2"))
        os.symlink("in.tif", "link.tif")
        self.refused("link.tif", *VALID, "--in-place", status=1, naming=["link"])
        Path("in.RPB").write_text("lineOffset = 6;")
        self.refused("in.tif", *VALID, "-o", "out.tif", status=1, naming=["camera model"])
        self.run_quietly("in.tif", "-b", 1, "-o", "out.tif")
        self.assertEqual(Path("out.RPB").read_text(), "lineOffset = 6;")


class Inks(MapTest):
    def test_cmyk_stays_cmyk(self):
        gdal.SetConfigOption("GDAL_JPEG_TO_RGB", "NO")
        self.need("libjpeg")
        inks = np.ones((4, 16, 16), "u1") * np.array([10, 90, 160, 40], "u1")[:, None, None]
        dataset = new_map(inks, "PHOTOMETRIC=CMYK", "PROFILE=BASELINE")
        del dataset
        os.remove("in.tif.aux.xml")
        self.run_quietly("in.tif", "--gaussian", 1, "-o", "a.jpg")
        self.assert_close(255 - read_map("a.jpg"), inks, 1)  # a JPEG stores inks inverted
        self.run_quietly("a.jpg", "--gaussian", 1, "-o", "b.tif")
        self.assertEqual(gdal.Open("b.tif").GetMetadataItem("SOURCE_COLOR_SPACE", "IMAGE_STRUCTURE"), "CMYK")
        self.assert_close(read_map("GTIFF_RAW:b.tif"), inks, 1)
