"""Runs both sides of each row in the manual's table of equivalents."""

import re
import warnings
from pathlib import Path

import numpy as np
from common import KERNEL, ArrayTest, library, noise

import imgconv

MANUAL = (Path(__file__).parents[2] / "docs/reference/python.md").read_text(encoding="utf-8")
TABLE = MANUAL.split("| There | Here |\n|---|---|\n")[1].split("\n\n")[0]
ROWS = [re.fullmatch(r"\| `(.+)` \| `(.+)` \|", line).groups() for line in TABLE.splitlines()]


class Equivalents(ArrayTest):
    def check_rows(self, package, **more):
        rows = [row for row in ROWS if row[0].startswith(package + ".")]
        self.assertTrue(rows)
        names = {**vars(imgconv), "numpy": np, package: library(package), "a": noise(40, 50, dtype=float)}
        for there, here in rows:
            library(there.partition("(")[0].rpartition(".")[0])
            # SciPy rounds 4 sigma to the nearest radius, where imgconv rounds it up.
            for s, n in (0.8, 2), (1.3, 5), (2.5, 9):
                with self.subTest(there, s=s), warnings.catch_warnings(action="ignore"):
                    values = {**names, "s": s, "sx": s, "sy": 1.1, "n": n, "k": KERNEL - 1.5, **more}
                    got, want = np.asarray(eval(here, values)), np.asarray(eval(there, values))
                    self.assertEqual((got.dtype.name, got.shape), (want.dtype.name, want.shape))
                    np.testing.assert_allclose(got, want, atol=200 * np.finfo(want.dtype).eps, rtol=0)

    def test_no_row_is_left_out(self):
        packages = {there.partition(".")[0] for there, _ in ROWS}
        self.assertEqual(packages, {"scipy", "astropy", "cv2", "torch", "torchvision"})

    def test_scipy(self):
        self.check_rows("scipy")

    def test_astropy(self):
        holed = np.where(noise(40, 50, seed=2) < 60, np.nan, noise(40, 50, dtype=float))
        holed[5:30, 5:30] = np.nan  # wider than the kernel
        self.check_rows("astropy", a=holed, psf=abs(KERNEL) + 0.5)
        self.check_rows(
            "astropy", a=holed.astype(">f8"), psf=library("astropy.convolution").Gaussian2DKernel(1.5)
        )

    def test_opencv(self):
        self.check_rows("cv2")

    def test_torch(self):
        torch = library("torch")
        batch, bank = (
            torch.from_numpy(noise(*shape, dtype=np.float32)) for shape in ((2, 3, 40, 50), (4, 3, 3, 5))
        )
        self.check_rows("torch", t=batch, bank=bank - 0.5)
        self.check_rows("torchvision", t=batch)
