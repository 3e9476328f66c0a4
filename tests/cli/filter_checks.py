"""Comparing the command's results with the oracle's."""

import tempfile
from pathlib import Path

from oracle import Image, convolved, rounded
from support import read_npy, read_pam, write_npy, write_pam


class FilterChecks:
    """Each call filters all its images as one batch, because starting a GPU is slow."""

    backend = ()

    def filtered(self, images, *arguments, kind=None, output="pam"):
        folder = Path(tempfile.mkdtemp(dir="."))
        names = [folder / f"{i}.{'npy' if kind else 'pam'}" for i in range(len(images))]
        for name, image in zip(names, images):
            if kind:
                write_npy(name, (image.height, image.width, image.channels), image.samples, kind)
            else:
                write_pam(name, image)
        self.imgconv(*names, *arguments, *self.backend, "-o", folder / f"{{name}}-out.{output}")
        read = read_pam if output == "pam" else read_npy
        return [read(folder / f"{name.stem}-out.{output}") for name in names]

    def check_exact(self, images, arguments, answer):
        """`answer` is a Kernel, or a function of the image that gives the unrounded result."""
        with self.subTest(arguments=" ".join(map(str, arguments))[:200]):
            for image, got in zip(images, self.filtered(images, *arguments)):
                want = answer(image) if callable(answer) else convolved(image, answer)
                self.assert_same_image(got, rounded(want))

    def check_close(self, images, arguments, answer):
        """Within one level of the float64 answer, and at 8 bits 98% equal to it."""
        with self.subTest(arguments=" ".join(map(str, arguments))[:200]):
            for image, got in zip(images, self.filtered(images, *arguments)):
                want = answer(image) if callable(answer) else convolved(image, answer)
                self.assert_same_shape(got, want)
                clamped = [min(max(value, 0), image.maxval) for value in want.samples]
                self.assertLessEqual(max(abs(a - b) for a, b in zip(got.samples, clamped)), 1)
                equal = sum(a == b for a, b in zip(got.samples, rounded(want).samples))
                if image.maxval <= 255:
                    self.assertGreaterEqual(equal, 0.98 * len(clamped))

    def check_data(self, image, arguments, want, want_kind, tolerance=0, kind=None):
        """`tolerance` is one bound, or an image of them."""
        with self.subTest(arguments=" ".join(map(str, arguments))[:200], kind=kind):
            ((got, got_kind),) = self.filtered([image], *arguments, kind=kind, output="npy")
            self.assertEqual(got_kind, want_kind)
            self.assert_same_shape(got, want)
            bounds = tolerance.samples if isinstance(tolerance, Image) else [tolerance] * len(got.samples)
            for a, b, bound in zip(got.samples, want.samples, bounds):
                self.assertLessEqual(abs(a - (float(b) if want_kind[0] == "f" else b)), bound)
