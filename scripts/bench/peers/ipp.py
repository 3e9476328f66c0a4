"""Intel IPP as a peer, called through ctypes. It has no threads of its own, so each core gets a band."""

import ctypes
import importlib.metadata
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from case import Array, Case
from harness import SCRATCH, BenchError, settings
from race import Variant, Work
from workspace import Workspace, aligned, workspace_for

from peers.opencv import sharpen

# These constants are from ipptypes.h.
TYPES = {"8u": 1, "16u": 5, "16s": 7, "32f": 13}
REPLICATE, IN_MEMORY_ABOVE, IN_MEMORY_BELOW, IN_MEMORY = 0x01, 0x10, 0x20, 0xF0
ROUND_NEAREST, MASK_3X3, NORM_L2, BY_FFT, VALID = 1, 33, 4, 2, 0x10000
FEATURES_UP_TO_AVX2 = 0x1_000F_FFFF

BORDER_VALUE = np.zeros(4)  # IPP never uses this, but it may not be null.
STRIP_WIDTH = 500
SOBEL_ROWS = 50
LARGEST_DIRECT_SIDE = 51  # With a larger kernel a run takes seconds and cannot win.

libraries: list[ctypes.CDLL] = []


class Size(ctypes.Structure):
    _fields_ = [("width", ctypes.c_int), ("height", ctypes.c_int)]


class Version(ctypes.Structure):
    _fields_ = [("unused", ctypes.c_int * 5), ("name", ctypes.c_char_p), ("version", ctypes.c_char_p)]


def function(name: str) -> Any:
    return next(getattr(library, name) for library in libraries if hasattr(library, name))


def bind(name: str, *arguments: object) -> Work:
    """Returns the call, ready to be made. An array stands for its address, and is kept alive."""
    target = function(name)
    values = [a.ctypes.data_as(ctypes.c_void_p) if isinstance(a, np.ndarray) else a for a in arguments]

    def work() -> None:
        if (status := target(*values)) < 0:
            raise BenchError(f"{name} failed with status {status}")

    return work


def buffers(count: int, name: str, *arguments: object) -> list[Array]:
    """Allocates the sizes that a function writes to its last `count` arguments."""
    sizes = np.zeros((count, 1), np.intc)
    bind(name, *arguments, *sizes)()
    return [aligned([size + 64]) for size in sizes.ravel().tolist()]


def start() -> str:
    # IPP looks beside itself for the processor's code, by a longer version than the wheel's files have.
    package = importlib.metadata.distribution("ipp")
    links = SCRATCH / "ipp"
    links.mkdir()
    for file in package.files or []:
        if file.match("libipp*.so.*"):
            for name in [file.name, *(f"{file.name}.{minor}" for minor in range(10))]:
                if not (links / name).exists():
                    (links / name).symlink_to(Path(str(package.locate_file(file))).resolve())
    for domain in ("core", "vm", "s", "i", "cv"):
        libraries.append(ctypes.CDLL(str(min(links.glob(f"libipp{domain}.so.*"))), ctypes.RTLD_GLOBAL))
    bind("ippInit")()
    if settings.isa:
        features = np.zeros(1, np.uint64)
        bind("ippGetCpuFeatures", features, None)()
        bind("ippSetCpuFeatures", ctypes.c_uint64(int(features[0]) & FEATURES_UP_TO_AVX2))()
    describe = function("ippiGetLibVersion")
    describe.restype = ctypes.POINTER(Version)
    found = describe().contents
    return f"{found.version.decode().split()[0]} with {found.name.decode().split()[1]}"


VERSION = start()


def plane(array: Array) -> tuple[Array, int]:
    return array, array.strides[0]


def one_by_one(*works: Work) -> Work:
    return lambda: [work() for work in works]


class Band:
    """Each filter prepares its specification and scratch, and returns the work that is timed."""

    def __init__(self, job: Workspace, rows: range) -> None:
        self.job, self.filter, self.rows = job, job.filter, rows
        depth = f"{8 * job.image.itemsize}{job.image.dtype.kind}"
        self.flavour, self.format = f"{depth}_C{job.channels}R", (TYPES[depth], job.channels)
        self.size, self.mask = Size(job.width, len(rows)), Size(job.filter.side, job.filter.side)
        self.source, self.out = job.at(rows.start), job.out[rows.start : rows.stop]

    def box(self) -> Work:
        scratch = buffers(1, "ippiFilterBoxBorderGetBufferSize", self.size, self.mask, *self.format)
        where = *plane(self.source), *plane(self.out), self.size
        return bind(
            f"ippiFilterBoxBorder_{self.flavour}", *where, self.mask, IN_MEMORY, BORDER_VALUE, *scratch
        )

    def direct(self, depth: str, own_border: bool = False) -> Work:
        sample, channels = self.format
        spec, scratch = buffers(
            2, "ippiFilterBorderGetSize", self.mask, self.size, sample, TYPES[depth], channels
        )
        kernel: list[object] = [self.filter.window(), self.mask]
        if depth == "16s":
            kernel = [self.filter.weights.astype(np.int16), self.mask, int(self.filter.weights.sum())]
        bind(f"ippiFilterBorderInit_{depth}", *kernel, *self.format, ROUND_NEAREST, spec)()
        source, border = self.source, IN_MEMORY
        if own_border:
            source, border = self.job.image[self.rows.start :], REPLICATE
            border |= IN_MEMORY_ABOVE * (self.rows.start > 0) | IN_MEMORY_BELOW * (
                self.rows.stop < self.job.height
            )
        where = *plane(source), *plane(self.out), self.size
        return bind(f"ippiFilterBorder_{self.flavour}", *where, border, BORDER_VALUE, spec, scratch)

    def fourier(self) -> Work:
        radius, turned = self.filter.radius, np.flip(self.filter.window()).copy()
        outer = Size(self.job.width + 2 * radius, len(self.rows) + 2 * radius)
        scratch = buffers(1, "ippiConvGetBufferSize", outer, self.mask, *self.format, BY_FFT | VALID)
        inputs = *plane(self.job.at(self.rows.start - radius, -radius)), outer, *plane(turned), self.mask
        return bind(f"ippiConv_{self.flavour}", *inputs, *plane(self.out), BY_FFT | VALID, *scratch)

    def gaussian(self, strips: int = 1) -> Work:
        width, side = -(-self.job.width // strips), self.filter.side
        size, sigma = Size(width, len(self.rows)), ctypes.c_float(self.filter.size)
        state = buffers(2, "ippiFilterGaussianGetBufferSize", size, side, *self.format)
        bind("ippiFilterGaussianInit", size, side, sigma, IN_MEMORY, *self.format, *state)()
        # With one channel the border's value is passed as a sample, not by address.
        value = {"32f_C1R": ctypes.c_float(), "16u_C1R": 0, "8u_C1R": 0}.get(self.flavour, BORDER_VALUE)
        works = []
        for x in (min(i * width, self.job.width - width) for i in range(strips)):
            where = *plane(self.source[:, x:]), *plane(self.out[:, x:]), size
            works.append(bind(f"ippiFilterGaussianBorder_{self.flavour}", *where, value, *state))
        return one_by_one(*works)

    def unsharp(self) -> Work:
        """OpenCV does the subtraction."""
        return one_by_one(
            self.gaussian(), partial(sharpen, self.job.image[self.rows.start : self.rows.stop], self.out)
        )

    def sobel(self) -> Work:
        """IPP's Sobel takes one channel and gives 16 bits, so rows are split and joined in the cache."""
        width, count = self.job.width, min(SOBEL_ROWS, len(self.rows))
        size, outer = Size(width, count), Size(width + 2, count + 2)
        scratch = buffers(
            1, "ippiFilterSobelGetBufferSize", size, MASK_3X3, NORM_L2, TYPES["8u"], TYPES["16s"], 1
        )
        inputs, outputs = aligned((3, count + 2, width + 32)), aligned((3, count, width))
        magnitude = plane(aligned((count, width), np.int16))
        channels = []
        for source, out in zip(inputs, outputs):
            where = *plane(source[1:, 1:]), *magnitude, size
            channels.append(
                bind("ippiFilterSobel_8u16s_C1R", *where, MASK_3X3, NORM_L2, IN_MEMORY, 0, *scratch)
            )
            channels.append(bind("ippiConvert_16s8u_C1R", *magnitude, *plane(out), size))
        split, joined = (
            (np.array([channel.ctypes.data for channel in planes], np.uintp), planes.strides[1])
            for planes in (inputs, outputs)
        )
        works = []
        for row in (min(row, self.rows.stop - count) for row in self.rows[::count]):
            works += [bind("ippiCopy_8u_C3P3R", *plane(self.job.at(row - 1, -1)), *split, outer), *channels]
            works.append(bind("ippiCopy_8u_P3C3R", *joined, *plane(self.job.out[row:]), size))
        return one_by_one(*works)


def methods(job: Workspace) -> dict[str, Callable[[Band], Work]]:
    kind, is_float = job.filter.kind, job.image.dtype.kind == "f"
    if kind == "gaussian":
        strips = max(job.width // STRIP_WIDTH, 1)
        return {"whole rows": Band.gaussian, "strips": partial(Band.gaussian, strips=strips)}
    if not job.filter.weights.size:
        return {kind: getattr(Band, kind)}
    found: dict[str, Callable[[Band], Work]] = {}
    if job.filter.side <= LARGEST_DIRECT_SIDE:
        found["float weights"] = partial(Band.direct, depth="32f")
        if kind == "dense" and not is_float:
            found["whole weights"] = partial(Band.direct, depth="16s")
            found["whole weights, own border"] = partial(Band.direct, depth="16s", own_border=True)
    if is_float and job.channels == 1:
        found["FFT"] = Band.fourier
    return found


def variants(case: Case) -> dict[str, Variant]:
    job = workspace_for(case)
    return {
        name: job.in_parallel([method(Band(job, rows)) for rows in job.bands])
        for name, method in methods(job).items()
    }
