"""Runs the shell blocks of the guide on sample files, and reads the results with their users' tools."""

import os
import re
from pathlib import Path

from science import ScienceTest, blurred, import_or_skip, np, texture
from support import IMGCONV, ROOT, needs_programs

gdal, tifffile, fits = map(import_or_skip, ("osgeo.gdal", "tifffile", "astropy.io.fits"))
convolution = import_or_skip("astropy.convolution")
gdal.UseExceptions()

GUIDE = ROOT / "docs/guide"
PSF = np.outer([1, 4, 2], [1, 3, 5, 2, 1]).astype("f4")


def blurred_in_depth(stack, sigma, sigma_z):
    """The depth is the first axis."""
    radius = int(np.ceil(3 * sigma_z))
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_z) ** 2)

    def along_depth(line):
        return np.convolve(np.pad(line, radius, mode="edge"), bell / bell.sum(), "valid")

    return np.apply_along_axis(along_depth, 0, blurred(stack, sigma))


def read_picture(name):
    return gdal.Open(name).ReadAsArray()


def read_map(name):
    band = (dataset := gdal.Open(name)).GetRasterBand(1)
    return np.where(band.GetMaskBand().ReadAsArray(), dataset.ReadAsArray(), np.nan)


class Recipes(ScienceTest):
    def follow(self, page):
        blocks = re.findall(r"(?s)```sh\n(.*?)```", (GUIDE / page).read_text())
        Path("bin").mkdir()
        Path("bin/imgconv").symlink_to(IMGCONV)
        path = f"{Path('bin').resolve()}:{os.environ['PATH']}"
        self.command("bash", "-euo", "pipefail", "-c", "".join(blocks), env={"PATH": path})

    def make_photographs(self):
        Path("holiday/day2").mkdir(parents=True)
        for name in "photo.jpg", "holiday/a.jpg", "holiday/day2/b.jpg":
            self.imgconv("generate", "card", "--size", "96x64", "--quality", 100, "-o", name)

    def test_every_page_is_followed(self):
        here = Path(__file__).read_text() + (ROOT / ".ci/recipes.sh").read_text()
        pages = [page.name for page in GUIDE.iterdir() if "```sh\n" in page.read_text()]
        self.assertEqual([page for page in pages if page not in here], [])

    def test_first_steps(self):
        self.need("libjpeg")
        self.follow("start.md")
        self.assert_close(read_picture("card_out.png"), blurred(read_picture("card.png"), 2), 1)
        self.assertEqual(read_picture("edges.jpg").shape, (3, 600, 800))

    @needs_programs("exiftool")
    def test_photographs(self):
        self.need("libjpeg")
        self.make_photographs()
        self.command("exiftool", "-overwrite_original", "-GPSLatitude=48.2", "photo.jpg")
        self.follow("photos.md")
        photo = read_picture("photo.jpg").astype(float)
        self.assertLess(np.abs(read_picture("soft.jpg") - blurred(photo, 2)).mean(), 1)
        crisp = (photo + 0.8 * (photo - blurred(photo, 1.5))).clip(0, 255)
        self.assertLess(np.abs(read_picture("crisp.jpg") - crisp).mean(), 1)
        self.assert_close(read_picture("previews/a.png"), blurred(read_picture("holiday/a.jpg"), 2), 1)
        self.assertIn(b"48", self.command("exiftool", "-GPSLatitude", "soft.jpg").stdout)
        self.assertEqual(self.command("exiftool", "-GPSLatitude", "web.jpg").stdout, b"")
        for name in "glow.png", "edges.png", "relief.png", "smooth.png", "sharp/day2/b.jpg":
            self.assertEqual(read_picture(name).shape, photo.shape)

    def test_many_files(self):
        self.need("libjpeg")
        self.make_photographs()
        self.follow("batches.md")
        self.assertEqual((os.listdir("out"), sorted(os.listdir("edges"))), (["a.jpg"], ["a.jpg", "b.jpg"]))

    def test_maps(self):
        """The terrain rises by 0.2 to the east and by 0.1 to the north, and has one hole."""
        self.need("libtiff")
        rows, columns = np.mgrid[:80, :90]
        heights = 500 + 6.0 * columns - 3.0 * rows
        dataset = gdal.GetDriverByName("GTiff").Create("dem.tif", 90, 80, 1, gdal.GDT_Int16)
        dataset.SetGeoTransform(place := (4e5, 30, 0, 5e6, 0, -30))
        dataset.GetRasterBand(1).SetNoDataValue(-9999)
        dataset.GetRasterBand(1).WriteArray(np.where(hole := (rows == 12) & (columns == 14), -9999, heights))
        del dataset
        self.follow("maps.md")
        inside, far = np.s_[8:-8, 8:-8], np.s_[44:48, 46:56]
        self.assert_close(read_map("smooth.tif")[inside], blurred(np.where(hole, np.nan, heights), 2)[inside])
        self.assert_close(read_map("filled.tif")[hole], heights[hole])
        for name, value in ("east.tif", 0.2), ("north.tif", 0.1), ("relief.tif", 0):
            self.assert_close(read_map(name)[far], np.full_like(heights[far], value))
            self.assertEqual(gdal.Open(name).GetGeoTransform(), place)
        self.assertTrue(np.isnan(read_map("east.tif")[12, 15]))
        self.assert_close(read_map("east_filled.tif")[inside], np.full_like(heights[inside], 0.2), 0.02)

    def test_fits(self):
        sky = texture(40, 44, kind="f4")
        sky[20, 20], sky[9, 30] = 5000, np.nan
        fits.writeto("sky.fits", sky, fits.Header({"CRPIX1": 7.5}))
        fits.writeto("psf.fits", PSF)
        chips = [fits.ImageHDU(np.nan_to_num(sky), name=name) for name in ("ERR", "SCI")]
        fits.HDUList([fits.PrimaryHDU(), *chips]).writeto("exposure.fits")
        self.follow("fits.md")
        seen = convolution.convolve(sky, PSF, boundary="extend")
        self.assert_close(fits.getdata("filled.fits"), seen, 0.01)
        self.assert_close(fits.getdata("seen.fits"), np.where(np.isnan(sky), np.nan, seen), 0.01)
        self.assertEqual(fits.getval("seen.fits", "CRPIX1"), 7.5)
        self.assert_close(fits.getdata("stars.fits"), blurred(sky, 1.5) - blurred(sky, 6), 0.01)
        self.assert_close(fits.getdata("smooth.fits", "SCI"), blurred(chips[1].data, 2), 0.01)
        self.assert_close(fits.getdata("smooth.fits", "ERR"), chips[0].data, 0)

    def test_stacks(self):
        self.need("libtiff")
        cells, psf = texture(7, 2, 20, 24, kind="u2"), np.zeros((3, 3, 5), "f4")
        psf[2, 1, 2] = 4  # A convolution with this moves each plane one further.
        tifffile.imwrite("cells.ome.tif", cells, photometric="minisblack", metadata={"axes": "ZCYX"})
        tifffile.imwrite("psf.tif", psf, photometric="minisblack")
        self.follow("stacks.md")
        self.assert_close(tifffile.imread("smooth.ome.tif"), blurred_in_depth(cells, 3, 1), 0.6)
        spots = blurred_in_depth(cells, 2, 0.67) - blurred_in_depth(cells, 4, 1.34)
        self.assert_close(tifffile.imread("spots.ome.tif"), spots)
        self.assert_close(tifffile.imread("blurred.ome.tif")[1:], cells[:-1], 0)
        self.assert_close(np.load("cells.npy"), cells, 0)
        self.assert_close(np.load("round.npy"), blurred_in_depth(cells, 2, 2), 0.6)
