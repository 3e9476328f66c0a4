"""A microscope's stacks under the default settings: tifffile writes each input, and reads each result."""

import os
from pathlib import Path

from science import ScienceTest, blurred, import_or_skip, np, texture

tifffile = import_or_skip("tifffile")


class Stacks(ScienceTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")

    def test_faint_signed_detail_is_kept_in_a_type_that_imagej_opens(self):
        for kind, flavour in ("u1", "imagej"), ("u2", "ome"), ("i2", "imagej"):
            with self.subTest(kind):
                stack = texture(2, 12, 14, kind=kind) // 40
                tifffile.imwrite("in.tif", stack, metadata={"axes": "ZYX"}, **{flavour: True})
                self.assertEqual(self.run_quietly("in.tif", "--dog", "1,2", "-o", "out.tif"), "")
                self.assertEqual(tifffile.imread("out.tif").dtype.name, "float32")
                self.assert_close(tifffile.imread("out.tif"), blurred(stack) - blurred(stack, 2), 1e-5)

    def test_a_colour_table_is_for_display(self):
        stack, red = texture(2, 12, 14, kind="u1"), np.outer([256, 0, 0], np.arange(256)).astype("u2")
        tifffile.imwrite("in.tif", stack, imagej=True, colormap=red, metadata={"axes": "CYX"})
        self.run_quietly("in.tif", "--gaussian", 1, "-o", "out.tif")
        with tifffile.TiffFile("out.tif") as result:
            self.assert_close(result.asarray(), blurred(stack), 1)
            self.assert_close(result.pages[0].colormap, red, 0)

    def test_a_calibration_offset_goes_with_the_sum_of_the_weights(self):
        about = {"cf": 0, "c0": -1000, "c1": 2, "vunit": "HU"}
        tifffile.imwrite("in.tif", texture(12, 14, kind="u2"), imagej=True, metadata=about)
        for words, offset in (("--gaussian", 1), -1000), (("-k", "1 2"), -3000), (("--log", 1), 0):
            self.run_quietly("in.tif", *words, "-o", "out.tif")
            with tifffile.TiffFile("out.tif") as result:
                self.assertEqual([result.imagej_metadata[key] for key in ("c0", "c1")], [offset, 2])

    def test_our_own_results_stay_measurements(self):
        for kind, words in ("u1", ("--type", "f32")), ("i2", ()), ("i2", ("--type", "u16")):
            samples = texture(12, 14, kind=kind)
            tifffile.imwrite("in.tif", samples)
            self.run_quietly("in.tif", "-k", 1, *words, "-o", "data.tif")
            self.run_quietly("data.tif", "-k", 1, "--type", "u8", "-o", "out.tif")
            self.assert_close(tifffile.imread("out.tif"), samples, 0)

    def test_a_plain_float_tiff_is_still_a_picture(self):
        tifffile.imwrite("in.tif", np.full((4, 4), 0.2, "f4"))
        self.run_quietly("in.tif", "-k", 1, "-o", "same.tif")
        self.run_quietly("same.tif", "-k", 1, "--type", "u8", "-o", "out.tif")
        self.assert_close(tifffile.imread("out.tif"), np.full((4, 4), 51), 0)

    def test_the_first_page_declares_what_is_missing_in_all(self):
        stack = texture(3, 12, 14, kind="f4")
        stack[:, 3, 3] = -9999
        for short in False, True:
            tags = [(42113, "s", 0, "-9999", True)]
            tifffile.imwrite("in.tif", stack, photometric="minisblack", extratags=tags, truncate=short)
            self.run_quietly("in.tif", "--gaussian", 1, "-o", "out.tif")
            want = np.nan_to_num(blurred(np.where(stack < 0, np.nan, stack)), nan=-9999)
            self.assert_close(tifffile.imread("out.tif"), want)

    def test_nan_in_a_float_page_after_others_on_a_pipe(self):
        floats = texture(12, 14, kind="f4")
        floats[5, 6] = np.nan
        tifffile.imwrite("in.tif", texture(12, 14, kind="u1"))
        tifffile.imwrite("in.tif", floats, append=True)
        Path("out.tif").write_bytes(self.imgconv("in.tif", "--gaussian", 1, "-o", "-").stdout)
        self.assert_close(tifffile.imread("out.tif", key=1), blurred(floats))

    def test_the_scale_is_judged_by_the_whole_stack(self):
        stack = texture(5, 12, 14, kind="f4") * 10
        stack[0] = 0.4
        tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "ZYX"})
        self.run_quietly("in.tif", "-k", 1, "--type", "u16", "-o", "out.tif")
        self.assert_close(tifffile.imread("out.tif"), stack, 0.5)
        self.refused(
            "in.tif", "-k", 1, "--type", "u8", "-o", "b.tif", status=1, naming=[f"0.4 to {stack.max():g}"]
        )

    def test_only_overviews_may_be_dropped_from_an_original(self):
        image = texture(12, 16, kind="u2")
        for below, other, status in (
            (1, image[::2, ::2], 0),
            (1, image, 1),
            (0, image[::2, ::2], 0),
            (0, image[:3], 1),
        ):
            with tifffile.TiffWriter("in.tif") as file:
                file.write(image, subifds=below, metadata=None)
                file.write(other, subfiletype=int(other is not image), metadata=None)
            before = Path("in.tif").read_bytes()
            self.imgconv("in.tif", "-b", 1, "--in-place", status=status)
            self.assertEqual(Path("in.tif").read_bytes() == before, status == 1)

    def test_a_stack_that_was_cut_short_is_refused(self):
        for options in {"photometric": "minisblack"}, {"imagej": True, "metadata": {"axes": "ZYX"}}:
            tifffile.imwrite("in.tif", texture(5, 12, 16, kind="u2"), truncate=True, **options)
            os.truncate("in.tif", os.path.getsize("in.tif") - 3 * 12 * 16 * 2)
            self.refused("in.tif", "--blur", 1, "-o", "out.tif", status=1, naming=["in.tif", "truncated"])
