"""What the tests of file formats share."""

import functools
import json
import os
import re
import struct
import subprocess
import textwrap
import unittest
from pathlib import Path

from support import CliTest, build_info

STB_ONLY = {"IMGCONV_WITHOUT": "isal,zlib,libpng,libjpeg,libtiff,libwebp,cfitsio"}
SYSTEM_PYTHON = "/usr/bin/python3"  # the one that Debian's packages are for


def npy_file(dtype, shape, elements, fortran=False):
    header = repr({"descr": dtype, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + elements


def exif_block(orientation, thumbnail=b""):
    first = struct.pack(">HHHIHHI", 1, 0x112, 3, 1, orientation, 0, 26 if thumbnail else 0)
    second = struct.pack(">HHHIIHHIII", 2, 0x201, 4, 1, 56, 0x202, 4, 1, len(thumbnail), 0)
    return b"MM\0*\0\0\0\x08" + first + (second + thumbnail if thumbnail else b"")


def profile(space, size=200):
    """Enough of an ICC profile to be carried."""
    return (struct.pack(">I12x4s", size, space) + bytes(range(251)) * (size // 251 + 1))[:size]


@functools.cache
def has_module(name):
    probe = [SYSTEM_PYTHON, "-c", f"import importlib.util as u; exit(not u.find_spec('{name}'))"]
    return Path(SYSTEM_PYTHON).exists() and subprocess.run(probe, check=False).returncode == 0


def needs_module(name):
    return unittest.skipUnless(has_module(name), f"{name} not found")


class FormatTest(CliTest):
    env = {}

    def need(self, library):
        if not re.search(rf"write +{library}\b", build_info()):
            self.skipTest(f"{library} is missing")

    def need_cfitsio(self):
        if "with cfitsio" not in build_info():
            self.skipTest("cfitsio is missing")

    def convert(self, content, output, *options, status=0):
        """The input has no extension, since its content must tell the format."""
        Path("input").write_bytes(content)
        return self.imgconv("input", "--blur", 0, "-q", "-o", output, *options, status=status, env=self.env)

    def converted(self, content, extension, *options):
        self.convert(content, f"out.{extension}", *options)
        return Path(f"out.{extension}").read_bytes()

    def notes(self, content, output, *options):
        return self.convert(content, output, *options).stderr.decode()

    def python(self, program):
        """Runs a program that imports one of Debian's modules. Warnings fail it."""
        done = self.command(SYSTEM_PYTHON, "-c", textwrap.dedent(program), text=True)
        self.assertEqual(done.stderr, "")
        return done.stdout

    def exiftool(self, *arguments):
        """The tags of each file."""
        return json.loads(self.command("exiftool", "-json", "-n", "-G", *arguments).stdout)

    def assert_pixels(self, content, size, samples, maxval=255, tolerance=0):
        """`size` is (width, height, channels). The file is read from disk and from a pipe."""
        image = self.converted(content, "pam")
        piped = self.imgconv("-", "--blur", 0, "--format", "pam", "-o", "-", input=content, env=self.env)
        self.assertEqual(piped.stdout, image)
        header, _, raster = image.partition(b"ENDHDR\n")
        self.assertEqual([int(value) for value in header.split()[2:9:2]], [*size, maxval])
        got = list(raster if maxval < 256 else struct.unpack(f">{len(raster) // 2}H", raster))
        near = [want if abs(value - want) <= tolerance else value for value, want in zip(got, samples)]
        self.assertEqual(near + got[len(samples) :], list(samples))

    def assert_numbers(self, content, text):
        self.assertEqual(self.converted(content, "txt").decode(), text)

    def assert_refused(self, content, cause, *options):
        message = self.convert(content, "refused.pam", *options, status=1).stderr.decode()
        self.assertRegex(message, rf"\A[^\n]*input: [^\n]*{cause}[^\n]*\n\Z")
        self.assertEqual([name for name in os.listdir() if name.startswith((".", "refused"))], [])

    def assert_truncations_refused(self, content, shortest=20):
        for size in sorted({*range(shortest, len(content), 7), len(content) - 1}):
            with self.subTest(size=size):
                self.assert_refused(content[:size], "truncated")
