"""What the command-line tests share. IMGCONV names the binary under test."""

import ast
import contextlib
import functools
import math
import os
import pty
import random
import re
import shutil
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from oracle import Image

ROOT = Path(__file__).resolve().parents[2]
IMGCONV = str(Path(os.environ.get("IMGCONV", ROOT / "imgconv")).resolve())
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
NPY_CODES = {"u1": "B", "u2": "H", "i2": "h", "i4": "i", "i8": "q", "f4": "f", "f8": "d"}
TUPLE_TYPES = {1: "GRAYSCALE", 2: "GRAYSCALE_ALPHA", 3: "RGB", 4: "RGB_ALPHA"}


@functools.cache
def build_info():
    return subprocess.run([IMGCONV, "info"], stdout=subprocess.PIPE, text=True, check=True).stdout


def has_gpu():
    return "\nGPU 0:" in build_info()


def has_stb():
    return "this build has no stb" not in build_info()


needs_stb = unittest.skipUnless(has_stb(), "this build has no stb")


def needs_programs(*names):
    missing = [name for name in names if not shutil.which(name)]
    return unittest.skipIf(missing, f"{', '.join(missing)} not found")


def noise(width, height, channels=1, maxval=255, seed=1):
    """A third of the samples are black or white, which provokes clamping and overflow."""
    draw, count = random.Random(seed).randint, width * height * channels
    samples = (min(max(draw(-maxval // 4, maxval + maxval // 4), 0), maxval) for _ in range(count))
    return Image(width, height, channels, maxval, tuple(samples))


def pam_bytes(image):
    """As P5 or P6 where those can hold it, else as P7."""
    if image.channels in (1, 3):
        head = f"P{5 if image.channels == 1 else 6}\n{image.width} {image.height}\n{image.maxval}\n"
    else:
        head = f"P7\nWIDTH {image.width}\nHEIGHT {image.height}\nDEPTH {image.channels}\n"
        head += f"MAXVAL {image.maxval}\nTUPLTYPE {TUPLE_TYPES[image.channels]}\nENDHDR\n"
    layout = f">{len(image.samples)}{'B' if image.maxval < 256 else 'H'}"
    return head.encode() + struct.pack(layout, *image.samples)


def pam_frames(data):
    frames = []
    while data:
        if plain := re.match(rb"P([56])\s(\d+)\s(\d+)\s(\d+)\s", data):
            head, (kind, width, height, maxval) = plain, map(int, plain.groups())
            channels = 1 if kind == 5 else 3
        else:
            head = re.match(rb"(?s)P7\nWIDTH (\d+)\nHEIGHT (\d+)\nDEPTH (\d+)\nMAXVAL (\d+).*?ENDHDR\n", data)
            width, height, channels, maxval = map(int, head.groups())
        layout = struct.Struct(f">{width * height * channels}{'B' if maxval < 256 else 'H'}")
        frames.append(Image(width, height, channels, maxval, layout.unpack_from(data, head.end())))
        data = data[head.end() + layout.size :]
    return frames


def write_pam(path, image):
    Path(path).write_bytes(pam_bytes(image))


def read_pam(path):
    (image,) = pam_frames(Path(path).read_bytes())
    return image


def write_npy(path, shape, values, kind="f8"):
    head = repr({"descr": "<" + kind, "fortran_order": False, "shape": tuple(shape)}).ljust(117) + "\n"
    body = struct.pack(f"<{len(values)}{NPY_CODES[kind]}", *values)
    Path(path).write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(head)) + head.encode() + body)


def read_array(path):
    """The shape and the values of a .npy file, and their type as numpy names it: "f8"."""
    data = Path(path).read_bytes()
    start = 10 + struct.unpack_from("<H", data, 8)[0]
    head = ast.literal_eval(data[10:start].decode())
    kind, shape = head["descr"][1:], head["shape"]
    return shape, struct.unpack(f"<{math.prod(shape)}{NPY_CODES[kind]}", data[start:]), kind


def read_npy(path):
    """The matrix, and its type."""
    shape, samples, kind = read_array(path)
    height, width, channels = shape if len(shape) > 2 else (*shape, 1)
    return Image(width, height, channels, 0, samples), kind


class CliTest(unittest.TestCase):
    """Runs each test in an empty folder of its own."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def command(self, *words, status=0, env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            list(map(str, words)),
            capture_output=True,
            timeout=300,
            env={**os.environ, "IMGCONV": IMGCONV, **(env or {})},
            check=False,
            **options,
        )
        message = done.stderr if options.get("text") else done.stderr.decode(errors="replace")
        self.assertEqual(done.returncode, status, message)
        return done

    def imgconv(self, *arguments, **options):
        return self.command(IMGCONV, *arguments, **options)

    def on_terminal(self, *arguments, parts=(), status=0, **streams):
        """What a terminal shows. The `parts` of standard input come over a second apart."""
        controller, terminal = pty.openpty()
        self.addCleanup(os.close, controller)
        streams = {"stdin": subprocess.PIPE, "stdout": terminal, "stderr": terminal} | streams
        with subprocess.Popen([IMGCONV, *map(str, arguments)], **streams) as child:
            os.close(terminal)
            for i, part in enumerate(parts):
                time.sleep(1.2 if i else 0)
                child.stdin.write(part)
                child.stdin.flush()
            child.stdin.close()
            shown = b""
            with contextlib.suppress(OSError):  # how Linux ends a terminal
                while part := os.read(controller, 65536):
                    shown += part
        self.assertEqual(child.returncode, status, shown)
        return shown.decode()

    def script(self, name, *arguments, **options):
        return self.command(ROOT / "scripts" / name, *arguments, text=True, **options)

    def need_gpu(self):
        if not has_gpu():
            self.skipTest("there is no GPU")

    def refused(self, *arguments, status=2, naming=(), **options):
        """The call ends with one line that holds every text in `naming`, and leaves no new file."""
        before = sorted(Path().rglob("*"))
        done = self.imgconv(*arguments, status=status, **options)
        message = done.stderr.decode(errors="replace")
        self.assertRegex(message, r"\Aimgconv: [^\n]+\n\Z")
        for text in naming:
            self.assertIn(text, message)
        self.assertEqual((done.stdout, sorted(Path().rglob("*"))), (b"", before))

    def assert_same_shape(self, got, want):
        self.assertEqual((got.width, got.height, got.channels), (want.width, want.height, want.channels))

    def assert_same_image(self, got, want):
        """Names the first difference, where assertEqual would take minutes to list them all."""
        self.assert_same_shape(got, want)
        self.assertEqual(got.maxval, want.maxval)
        for i, (a, b) in enumerate(zip(got.samples, want.samples)):
            if a != b:
                self.fail(f"sample {i} of {got.width}x{got.height}x{got.channels} is {a}, not {b}")
