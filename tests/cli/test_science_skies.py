"""FITS under the default settings: astropy writes each input, and reads each result."""

import gzip
from pathlib import Path

from science import ScienceTest, blurred, import_or_skip, np, texture
from support import build_info, needs_programs

fits, wcs = import_or_skip("astropy.io.fits"), import_or_skip("astropy.wcs")
convolution = import_or_skip("astropy.convolution")

CHIPS = texture(2, 12, 14, kind="f4")


def save(*units, name="in.fits"):
    fits.HDUList(list(units)).writeto(name, overwrite=True)


def load(name, unit=None):
    return fits.getdata(name, *([] if unit is None else [unit]), memmap=False)


def save_two_chips():
    table = fits.BinTableHDU.from_columns([fits.Column("X", "PE()", array=[[1, 2], [3]])], name="CAT")
    first, second = (fits.ImageHDU(chip, name="SCI", ver=i) for i, chip in enumerate(CHIPS, 1))
    save(fits.PrimaryHDU(), first, fits.ImageHDU(np.eye(12, dtype="i2"), name="DQ"), second, table)


class Samples(ScienceTest):
    def test_nan_in_a_late_plane(self):
        cube = texture(3, 12, 14, kind="f4")
        cube[2, 5, 6] = np.nan
        save(fits.PrimaryHDU(cube))
        self.assertEqual(self.run_quietly("in.fits", "--gaussian", 1, "-o", "out.fits"), "")
        self.assert_close(load("out.fits"), blurred(cube))
        self.assertEqual(
            self.imgconv("in.fits", "--gaussian", 1, "-o", "-").stdout, Path("out.fits").read_bytes()
        )
        self.assertIn(b"valid samples alone", self.imgconv("in.fits", "--gaussian", 1, "--explain").stdout)
        self.run_quietly("in.fits", "--gaussian", 1, "--nodata", "none", "-o", "out.fits")
        self.assertEqual(np.isnan(load("out.fits")).sum(), 49)

    def test_blank_in_every_plane_of_any_type(self):
        for kind, cards in (
            ("i2", {}),
            ("i4", {}),
            ("i2", {"BSCALE": 0.5, "BZERO": 7}),
            ("i8", {"BSCALE": 0.25}),
        ):
            with self.subTest(kind=kind, cards=cards):
                stored = texture(3, 12, 14, kind=kind)
                stored[:, 5, 6] = -32768
                unit = fits.PrimaryHDU(stored)
                unit.header.update(BLANK=-32768, **cards)
                save(unit)
                self.run_quietly("in.fits", "--gaussian", 1, "-o", "out.fits")
                self.assert_close(load("out.fits"), blurred(load("in.fits")))

    def test_counts_keep_their_sign_and_fractions(self):
        counts = texture(16, 16, kind="u2")
        save(fits.PrimaryHDU(counts))
        self.run_quietly("in.fits", "--gaussian", 1, "-o", "a.fits")
        self.run_quietly("in.fits", "--gaussian", 1, "--highpass", 2, "-o", "b.fits")
        self.assertEqual([load(name).dtype.name for name in ("a.fits", "b.fits")], ["uint16", "float32"])
        self.assert_close(load("b.fits"), blurred(counts) - blurred(blurred(counts), 2))

    def test_a_spectrum_keeps_its_one_axis(self):
        save(fits.PrimaryHDU(texture(30)))
        self.run_quietly("in.fits", "--gaussian", 1, "-o", "out.fits")
        self.assert_close(load("out.fits"), blurred(texture(1, 30))[0])

    def test_compressed_tiles_of_each_type(self):
        self.need_cfitsio()
        for kind, shift, method in [
            ("u1", 0, "RICE_1"),
            ("i2", -70, "HCOMPRESS_1"),
            ("u2", 60000, "RICE_1"),
            ("i4", 0, "PLIO_1"),
            ("u4", 2**32 - 200, "RICE_1"),
            ("u4", 0, "GZIP_2"),
        ]:
            with self.subTest(kind=kind, method=method):
                values = (texture(40, 30) + shift).astype(kind)
                save(fits.PrimaryHDU(), fits.CompImageHDU(values, compression_type=method))
                self.run_quietly("in.fits", "-k", 1, "-o", "out.npy")
                self.assert_close(np.load("out.npy"), values, 0)

    def test_a_measured_psf_fills_holes(self):
        image, psf = texture(12, 14), np.array([[1, 2, 1], [2, 6, 2], [-0.3, 2, -0.01]])
        image[5, 6] = np.nan
        save(fits.PrimaryHDU(image))
        save(fits.PrimaryHDU(psf), name="psf.fits")
        words = "-k", "psf.fits", "--flip", "--normalize", "--border", "replicate", "--fill"
        self.run_quietly("in.fits", *words, "-o", "out.fits")
        self.assert_close(load("out.fits"), convolution.convolve(image, psf, boundary="extend"), 1e-9)


class Units(ScienceTest):
    @needs_programs("fitsverify")
    def test_namesakes_are_filtered_and_the_rest_is_copied(self):
        save_two_chips()
        self.run_quietly("in.fits", "--gaussian", 1, "--in-place")
        with fits.open("in.fits") as units:
            self.assertEqual([unit.name for unit in units], ["PRIMARY", "SCI", "DQ", "SCI", "CAT"])
            self.assert_close([units[1].data, units[3].data], blurred(CHIPS))
            self.assert_close(units[2].data, np.eye(12), 0)
            self.assertEqual([list(row) for row in units[4].data["X"]], [[1, 2], [3]])
        self.command("fitsverify", "-q", "in.fits")

    def test_one_unit_by_number_or_name(self):
        save_two_chips()
        self.run_quietly("in.fits", "--hdu", 3, "-k", 2, "-o", "out.fits")
        self.assert_close([load("out.fits", 1), load("out.fits", 3)], [CHIPS[0], 2 * CHIPS[1]])
        self.run_quietly("in.fits", "--hdu", "dq", "-k", 2, "-o", "out.npy")
        self.assert_close(np.load("out.npy"), 2 * np.eye(12))
        for unit in 0, 4, 9, "ERR":
            self.refused(
                "in.fits", "--hdu", unit, "-k", 1, "-o", "b.fits", status=1, naming=[f"--hdu {unit}"]
            )
        self.refused("out.npy", "--hdu", 0, "-k", 1, "-o", "b.npy", status=1, naming=["--hdu", "FITS"])
        self.refused("out.npy", "-k", "in.fits", "-o", "b.npy", status=1, naming=["in.fits", "several"])

    def test_an_output_of_one_image_needs_a_choice(self):
        save_two_chips()
        self.assertIn(b"--hdu", self.imgconv("in.fits", "-k", 1, "-o", "out.npy", status=1).stderr)
        self.run_quietly("in.fits", "--hdu", 1, "-k", 1, "-o", "out.npy")
        self.assert_close(np.load("out.npy"), CHIPS[0])

    def test_units_are_not_stripped_from_an_original(self):
        save_two_chips()
        before = Path("in.fits").read_bytes()
        done = self.imgconv("in.fits", "-k", 1, "--strip", "-o", "in.fits", status=1)
        self.assertEqual((b"not replaced" in done.stderr, Path("in.fits").read_bytes()), (True, before))

    def test_gzip_in_and_out(self):
        if "zlib" not in build_info() and "ISA-L" not in build_info():
            self.skipTest("there is no library for gzip")
        save_two_chips()
        self.run_quietly("in.fits", "--gaussian", 1, "-o", "want.fits")
        packed = gzip.compress(Path("in.fits").read_bytes())
        Path("in.fits.gz").write_bytes(packed)
        self.run_quietly("in.fits.gz", "--gaussian", 1)
        self.assertEqual(gzip.decompress(Path("in_out.fits.gz").read_bytes()), Path("want.fits").read_bytes())
        for damaged in packed[:-20], packed[:-6] + bytes(6):
            Path("bad.fits.gz").write_bytes(damaged)
            self.refused("bad.fits.gz", "-k", 1, "-o", "b.fits", status=1, naming=["bad.fits.gz"])


class Places(ScienceTest):
    def test_each_pixel_keeps_its_place_on_the_sky(self):
        unit = fits.PrimaryHDU(CHIPS[0])
        unit.header.update(
            CTYPE1="RA---TAN", CTYPE2="DEC--TAN", CRVAL1=10, CRVAL2=41, CDELT1=-0.01, CDELT2=0.01
        )
        for cards in {}, {"CRPIX1": 6.5, "CRPIX2": 4}:
            unit.header.update(cards)
            save(unit)
            self.run_quietly("in.fits", "--blur", 2, "--radius-y", 1, "--border", "valid", "-o", "out.fits")
            before, after = (wcs.WCS(fits.getheader(name), fix=False) for name in ("in.fits", "out.fits"))
            self.assert_close(after.all_pix2world([[0, 0]], 0), before.all_pix2world([[2, 1]], 0), 1e-9)

    def test_a_plate_corner_moves_and_a_distortion_table_cannot(self):
        unit = fits.PrimaryHDU(CHIPS[0])
        unit.header.update(CNPIX1=100, CNPIX2=200)
        save(unit)
        self.run_quietly("in.fits", "--blur", 2, "--radius-y", 1, "--border", "valid", "-o", "out.fits")
        self.assertEqual([fits.getval("out.fits", key) for key in ("CNPIX1", "CNPIX2")], [102, 201])
        unit.header.update(CPDIS1="Lookup")
        save(unit)
        self.refused("in.fits", "-b", 1, "--border", "valid", "-o", "b.fits", status=1, naming=["distortion"])

    def test_an_inherited_place_cannot_move(self):
        save(
            fits.PrimaryHDU(header=fits.Header({"CRPIX1": 5})),
            fits.ImageHDU(CHIPS[0], fits.Header({"INHERIT": True})),
        )
        self.refused("in.fits", "-b", 1, "--border", "valid", "-o", "b.fits", status=1, naming=["inherit"])
