"""Volumes in science files: tifffile and astropy write each input, and read each result."""

import itertools

from science import ScienceTest, blurred, import_or_skip, np, texture

tifffile, fits = import_or_skip("tifffile"), import_or_skip("astropy.io.fits")
DEEP = "--gaussian", 1, "--sigma-z", 1


def blurred_in_depth(samples, axis):
    """The Gaussian of sigma 1 along `axis` and the last two."""
    bell = np.exp(-0.5 * np.arange(-3, 4) ** 2)
    return np.apply_along_axis(
        lambda line: np.convolve(np.pad(line, 3, mode="edge"), bell / bell.sum(), "valid"),
        axis,
        blurred(samples),
    )


class Stacks(ScienceTest):
    def setUp(self):
        super().setUp()
        self.need("libtiff")

    def test_depth_runs_along_z_in_any_order_of_axes(self):
        orders = [("imagej", "TZC")] + [("ome", "".join(order)) for order in itertools.permutations("TZC")]
        for flavour, order in orders:
            with self.subTest(flavour, order=order):
                stack = texture(*({"T": 2, "Z": 5, "C": 3}[axis] for axis in order), 8, 9, kind="u2")
                about = {"axes": order + "YX"}
                tifffile.imwrite("in.tif", stack, photometric="minisblack", metadata=about, **{flavour: True})
                self.assertEqual(self.run_quietly("in.tif", *DEEP, "-o", "out.tif"), "")
                with tifffile.TiffFile("out.tif") as result:
                    self.assertEqual(
                        (result.series[0].axes, result.series[0].dtype.name), (order + "YX", "uint16")
                    )
                    self.assert_close(result.asarray(), blurred_in_depth(stack, order.index("Z")), 0.6)

    def test_plain_pages_keep_their_own_tags(self):
        stack = texture(6, 8, 9, kind="f4")
        with tifffile.TiffWriter("in.tif") as file:
            for z, plane in enumerate(stack):
                file.write(plane, description=f"slice {z}", metadata=None)
        self.run_quietly("in.tif", *DEEP, "-o", "out.tif")
        with tifffile.TiffFile("out.tif") as result:
            self.assertEqual([page.description for page in result.pages], [f"slice {z}" for z in range(6)])
            self.assert_close([page.asarray() for page in result.pages], blurred_in_depth(stack, 0))
        self.run_quietly("in.tif", "--blur", 0, "--radius-z", 2, "--border", "valid", "-o", "out.tif")
        with tifffile.TiffFile("out.tif") as result:
            self.assertEqual([page.description for page in result.pages], ["slice 2", "slice 3"])

    def test_the_valid_border_shortens_an_imagej_stack(self):
        stack = texture(9, 2, 8, 9, kind="f4")
        labels = [f"z{z} c{c}" for z in range(9) for c in range(2)]
        tifffile.imwrite(
            "in.tif", stack, imagej=True, metadata={"axes": "ZCYX", "spacing": 0.25, "Labels": labels}
        )
        self.run_quietly("in.tif", *DEEP, "--border", "valid", "-o", "out.tif")
        with tifffile.TiffFile("out.tif") as result:
            self.assertEqual([result.imagej_metadata[key] for key in ("slices", "spacing")], [3, 0.25])
            self.assertEqual(result.imagej_metadata["Labels"], labels[6:-6])
            self.assert_close(result.asarray(), blurred_in_depth(stack, 0)[3:-3, :, 3:-3, 3:-3])

    def test_time_is_no_depth_unless_the_layout_says_so(self):
        movie = texture(5, 8, 9, kind="f4")
        tifffile.imwrite("in.tif", movie, imagej=True, metadata={"axes": "TYX"})
        self.refused("in.tif", *DEEP, "-o", "out.tif", status=1, naming=["5 time points", "--layout dhw"])
        self.run_quietly("in.tif", *DEEP, "--layout", "dhw", "-o", "out.tif")
        self.assert_close(tifffile.imread("out.tif"), blurred_in_depth(movie, 0))

    def test_a_hyperstack_goes_to_npy_and_back(self):
        stack = texture(2, 4, 3, 8, 9, kind="u2")
        tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
        self.run_quietly("in.tif", "-k", 1, "--type", "u16", "-o", "out.npy")
        self.assert_close(np.load("out.npy"), stack, 0)
        np.save("in.npy", stack[0, :, 0])
        self.run_quietly("in.npy", "--layout", "dhw", "-k", 1, "-o", "back.tif")
        self.assert_close([page.asarray() for page in tifffile.TiffFile("back.tif").pages], stack[0, :, 0], 0)

    def test_a_psf_may_be_a_stack_or_a_cube(self):
        bead, psf = np.zeros((7, 9, 11), "f4"), texture(3, 5, 7, kind="f4")
        bead[3, 4, 5] = 1
        np.save("in.npy", bead)
        tifffile.imwrite("psf.tif", psf, photometric="minisblack")
        fits.writeto("psf.fits", psf)
        for name in "psf.tif", "psf.fits":
            self.run_quietly("in.npy", "-k", name, "--flip", "-o", "out.npy")
            self.assert_close(np.load("out.npy"), np.pad(psf, 2))


class Arrays(ScienceTest):
    def test_every_layout_comes_back_as_it_went_in(self):
        sides = {"n": 2, "c": 3, "d": 5, "h": 8, "w": 9}
        for layout in "dhwc", "dchw", "cdhw", "ndhw", "ndhwc", "ndchw", "ncdhw":
            with self.subTest(layout):
                plain = layout.replace("hwc", "chw")
                samples = texture(*map(sides.get, plain))
                order = list(map(plain.index, layout))
                np.save("in.npy", samples.transpose(order))
                self.run_quietly("in.npy", "--layout", layout, "--gaussian", 1, "-o", "out.npy")
                self.assert_close(
                    np.load("out.npy"), blurred_in_depth(samples, plain.index("d")).transpose(order)
                )

    def test_a_cube_keeps_its_place_on_the_third_axis(self):
        cube = texture(2, 9, 8, 9, kind="f4")
        fits.writeto("in.fits", cube, fits.Header({f"CRPIX{axis}": 5.0 for axis in (1, 2, 3, 4)}))
        self.run_quietly("in.fits", *DEEP, "--border", "valid", "-o", "out.fits")
        self.assert_close(fits.getdata("out.fits"), blurred_in_depth(cube, 1)[:, 3:-3, 3:-3, 3:-3])
        self.assertEqual([fits.getval("out.fits", f"CRPIX{axis}") for axis in (1, 2, 3, 4)], [2, 2, 2, 5])
        fits.writeto("bare.fits", cube[0], fits.Header({"CRVAL3": 100.0, "CDELT3": 2.0}))
        self.run_quietly("bare.fits", *DEEP, "--border", "valid", "-o", "out.fits")
        self.assertEqual(fits.getval("out.fits", "CRPIX3"), -3)
