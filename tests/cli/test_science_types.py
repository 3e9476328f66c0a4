"""Files of int16 and float16. NumPy, tifffile and astropy write each input, and read each result."""

from pathlib import Path

from science import ScienceTest, blurred, import_or_skip, np, texture

tifffile, fits = import_or_skip("tifffile"), import_or_skip("astropy.io.fits")

WRITERS = {
    "npy": np.save,
    "tif": tifffile.imwrite,
    "fits": lambda path, samples: fits.writeto(path, samples, overwrite=True),
}
READERS = {"npy": np.load, "tif": tifffile.imread, "fits": fits.getdata}


class Types(ScienceTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")

    def filtered(self, samples, source, target, *words):
        WRITERS[source](f"in.{source}", samples)
        self.notes = self.run_quietly(f"in.{source}", *words, "-o", f"out.{target}")
        return READERS[target](f"out.{target}")

    def test_int16_is_the_same_from_every_format(self):
        heights = ((texture(30, 150) - 70) * 655).astype("i2")
        heights[:9, :9], heights[-9:, -9:] = -32768, 32767
        results = [self.filtered(heights, each, each, "--gaussian", 1, "--type", "i16") for each in READERS]
        for result in results:
            self.assertEqual(result.dtype.name, "int16")
            self.assert_close(result, blurred(heights), 0.6)
            self.assert_close(result, results[0], 0)

    def test_a_clamped_int16_gets_a_note_wherever_it_lies(self):
        for x in 0, 255, 256, 700, 999:
            samples = np.zeros((2, 1000), "i2")
            self.filtered(samples, "npy", "npy", "-k", 3, "--type", "i16")
            self.assertEqual(self.notes, "")
            samples[1, x] = -20000
            self.assertEqual(self.filtered(samples, "npy", "npy", "-k", 3, "--type", "i16")[1, x], -32768)
            self.assertIn("--type i32", self.notes)

    def test_the_type_of_a_result_from_float16(self):
        halves = (texture(12, 90) / 128).astype("f2")
        for source, target, words, want in (
            ("tif", "tif", (), "float16"),  # a picture keeps its type
            ("tif", "tif", ("--type", "f32"), "float32"),
            ("tif", "npy", (), "float32"),
            ("tif", "fits", (), "float32"),
            ("npy", "npy", (), "float32"),
            ("npy", "npy", ("--type", "f16"), "float16"),
            ("npy", "tif", ("--type", "f16", "--compression", 6), "float16"),
        ):
            with self.subTest(source=source, target=target, words=words):
                result = self.filtered(halves, source, target, "--gaussian", 1, "--verify", *words)
                self.assertEqual(result.dtype.name, want)
                self.assertNotIn("cannot hold", self.notes)
                self.assert_close(result, blurred(halves), 2**-12 + 1e-6 if want == "float16" else 1e-6)

    def test_a_format_that_lacks_a_16_bit_float_gets_float32(self):
        samples = np.float32([[1 + 2**-9, -3]])
        for target, name, first in ("fits", "f16", 1 + 2**-9), ("npy", "bf16", 1), ("tif", "bf16", 1):
            result = self.filtered(samples, "npy", target, "-k", 1, "--type", name)
            self.assertEqual((result.dtype.name, result.tolist()), ("float32", [[first, -3]]))
            self.assertIn(f"cannot hold {name} values, so they are stored as f32", self.notes)

    def test_a_float16_picture_is_rounded_once_into_16_bits(self):
        tifffile.imwrite("in.tif", np.float16([[0.5, 0.5 + 2**-11]]))
        self.run_quietly("in.tif", "-k", "1 1", "--normalize", "--border", "wrap", "-o", "out.pgm")
        self.assertEqual(np.frombuffer(Path("out.pgm").read_bytes()[-4:], ">u2").tolist(), [32783] * 2)

    def test_holes_in_float16(self):
        for mark, tags in (np.nan, []), (-9999, [(42113, "s", 0, "-9999", True)]):
            samples, holes = texture(12, 91, kind="f2"), np.zeros((12, 91), bool)
            holes[3, 90] = holes[7, 8:20] = True
            tifffile.imwrite("in.tif", np.where(holes, np.float16(mark), samples), extratags=tags)
            self.run_quietly("in.tif", "--gaussian", 1, "--type", "f16", "-o", "out.tif")
            want = np.where(holes, np.float16(mark), blurred(np.where(holes, np.nan, samples)))
            self.assert_close(tifffile.imread("out.tif"), want, 2**-5 + 1e-4)

    def test_float16_does_not_overflow_unnoticed(self):
        bright = np.full((4, 300), 40000, "f2")
        self.assert_close(self.filtered(bright, "tif", "tif", "-k", 2), np.full(bright.shape, 80000), 0)
        self.assertEqual(self.filtered(bright, "tif", "tif", "-k", 2, "--type", "f16").min(), np.inf)
        self.assertIn("f16 ends at 65504", self.notes)
        near_the_end = (65519 + texture(20, 90) / 10 - 7).astype("f4")
        self.filtered(near_the_end, "npy", "npy", "--gaussian", 2, "--type", "f16", "--verify", "--cpu")

    def test_a_mark_that_float16_would_round_to_0_marks_nothing(self):
        tifffile.imwrite("in.tif", np.float16([[0, 9, 0, 0]]), extratags=[(42113, "s", 0, "1.2e-38", True)])
        self.run_quietly("in.tif", "--blur", 1, "-o", "out.tif")
        self.assert_close(tifffile.imread("out.tif"), [[1, 1, 1, 0]], 1e-6)

    def test_the_note_on_clipping_tells_white_from_beyond_it(self):
        for kind, level, factor, is_clipped in (
            ("u1", 200, 2, True),
            ("u2", 255, 1, False),
            ("i2", 300, 1, True),
        ):
            samples = np.full((40, 40), level, kind)
            self.filtered(samples, "npy", "npy", "-k", factor, "--type", "u8", "--no-rescale")
            self.assertEqual("clipped to white" in self.notes, is_clipped)

    def test_a_clamped_alpha_gets_a_note(self):
        tifffile.imwrite("in.tif", np.full((9, 9, 4), 65535, "u2"), extrasamples=["unassalpha"])
        self.assertIn("--type i32", self.run_quietly("in.tif", "-k", 0.25, "--type", "i16", "-o", "out.tif"))

    def test_a_chain_of_exact_filters_is_rounded_only_to_its_float32_result(self):
        samples, chain = texture(20, 90, kind="u1"), ("--blur", 1, "--blur", 1)
        wide = self.filtered(samples, "npy", "npy", *chain, "--type", "f64")
        self.assert_close(self.filtered(samples, "npy", "npy", *chain, "--type", "f32"), wide.astype("f4"), 0)

    def test_small_int16_values_around_holes(self):
        samples = texture(12, 14, kind="i2")
        samples[5, 5] = 0
        result = self.filtered(samples, "npy", "npy", "--nodata", 0, "--gaussian", 1, "--type", "i16")
        self.assert_close(result, np.nan_to_num(blurred(np.where(samples, samples, np.nan))), 0.6)
