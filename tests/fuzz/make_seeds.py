#!/usr/bin/env python3
"""Writes small valid files for a fuzz target to start from.

usage: make_seeds.py netpbm|text|npy|exif|pictures FOLDER
"""

from __future__ import annotations

import gzip
import itertools
import math
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "cli"))
from small_files import chunk, fits, jpeg, page, png, segment, tiff


def netpbm() -> Iterator[bytes]:
    yield b"P1\n# comment\n3 2\n010\n1 0 1\n"
    yield b"P2 2 2 300\n0 1 299 300\n"
    yield b"P3 1 2 7\n1 2 3 4 5 6\n"
    yield b"P4 9 2\n\xaa\x80\x55\x00"
    yield b"P5\r\n2 2\r\n255\r\nabcd"
    yield b"P5 2 1 1023\n\x03\xff\x00\x01"
    yield b"P6 1 1 255\nabc" * 2
    for kind in b"RGB_ALPHA", b"CMYK":
        yield b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 4\nMAXVAL 200\nTUPLTYPE %s\nENDHDR\nabcdefgh" % kind
    yield b"Pf\n1 2\n-1.0\n" + struct.pack("<2f", 0.5, 1)
    yield b"PF\n1 1\n2.5\n" + struct.pack(">3f", 0.5, 1, 2)


def text() -> Iterator[bytes]:
    spellings = [
        "Title 2\n# comment\n1 2 1\n2 -4 2\n1 2 70000\n",
        "\ufeff0.5,1e-3,\u22122\r\n1/16,.5,3.\r\n",
        "0,25;0,5\n1;1,5\n",
        '"0,25","1,234"\n"1","2"\n',
        "k = [1 2; 3 4];",
        "array([[1., 2.],\n       [nan, -inf]], dtype=float32)",
        "2 2 16 128\n1 2\n3 4\n",
        "3x1+1+0: 1,2,1",
        "2\n3\n1 2 3 \n4 5 9223372036854775807 \n",
        "1 2 3 4 5 6 7 8 9",
    ]
    for spelling, encoding in itertools.product(spellings, ["utf-8", "utf-16"]):
        yield spelling.encode(encoding)


def npy() -> Iterator[bytes]:
    types = ["|b1", "|u1", "|i1", ">u2", "<i2", "<u4", ">i4", "<i8", "<u8", "<f2", ">f4", "<f8"]
    shapes = [(4,), (2, 3), (2, 1, 3), (2, 1, 2, 2)]
    for dtype, shape, fortran in itertools.product(types, shapes, [False, True]):
        header = repr({"descr": dtype, "fortran_order": fortran, "shape": shape}).encode()
        elements = bytes(i % 64 for i in range(math.prod(shape) * int(dtype[2])))
        yield b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + elements


def exif() -> Iterator[bytes]:
    for order, magic in ("<", b"II*\0"), (">", b"MM\0*"):
        block = magic + struct.pack(order + "IH", 8, 3)
        block += struct.pack(order + "HHIHH", 0x112, 3, 1, 6, 0)
        block += struct.pack(order + "HHII", 0x11A, 5, 1, 50)
        block += struct.pack(order + "HHIHH", 0x128, 3, 1, 3, 0)
        block += struct.pack(order + "IIIH", 58, 300, 1, 2)
        block += struct.pack(order + "HHIIHHIII", 0x201, 4, 1, 88, 0x202, 4, 1, 5, 0)
        yield block + b"thumb"


XMP = b"<a tiff:Orientation='6' GPano:CroppedAreaTopPixels=\"1\"><xmp:Thumbnails>b</xmp:Thumbnails></a>"
RESOURCES = b"8BIM\4\4\0\0\0\0\0\3abc\0" + b"8BIM\7\xd0\1p\0\0\0\2ab"
PROFILE = bytes(16) + b"GRAY"


def photos() -> Iterator[bytes]:
    block = next(exif())
    segments = [
        (0xE1, b"Exif\0\0" + block),
        (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP),
        (0xE2, b"ICC_PROFILE\0\1\1" + PROFILE),
        (0xE2, b"MPF\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 0xB001, 4, 1, 2, 0)),
        (0xED, b"Photoshop 3.0\0" + RESOURCES),
        (0xFE, b"words"),
    ]
    for marker, data in segments:
        yield jpeg((2, 1), [[9]], segment(marker, data)) * 2
    chunks = [
        (b"eXIf", block),
        (b"iCCP", b"a\0\0" + zlib.compress(PROFILE)),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
        (b"zTXt", b"Comment\0\0" + zlib.compress(b"words")),
        (b"tEXt", b"Raw profile type 8bim\0\n8bim\n9\n" + RESOURCES.hex().encode()),
        (b"bKGD", b"\0\1"),
        (b"oFFs", bytes(9)),
    ]
    for (name, data), depth in zip(chunks, itertools.cycle([8, 4])):
        yield png((1, 1), depth, 0, b"\0a", chunk(name, data), late=chunk(name, data)) * 2
    pixel = b"VP8L\x08\0\0\0\x2f\0\0\0\0\x88\x88\x08"
    for body in pixel + b"XMP \2\0\0\0<>", b"ANMF\x20\0\0\0" + bytes(16) + pixel:
        body = b"WEBPVP8X\x0a\0\0\0" + bytes(10) + body
        yield b"RIFF" + struct.pack("<I", len(body)) + body


def tiffs() -> Iterator[bytes]:
    ome = "<OME a='openmicroscopy.org/' UUID='1'><Pixels Type='uint8' SizeX='2'><UUID>1</UUID></Pixels></OME>"
    labels = b"IJIJlabl\0\0\0\1rang\0\0\0\1roi \0\0\0\1\0a12345678xy"
    for fields in [
        {270: ome, 700: XMP, 34377: RESOURCES, 34675: PROFILE},
        {
            270: "ImageJ=1\nimages=2\nmin=1\nxorigin=2\n",
            50838: [28, 2, 8, 2, 65536],
            50839: labels + bytes(9),
        },
        {270: '{"shape": [2, 2, 2], "axes": "ZYX", "truncated": true}', 315: "name", 34665: 8},
        {
            33550: [1.0, 1, 0],
            33922: [0.0] * 6,
            42112: '<Item name="STATISTICS_" sample="0">1</Item>',
            42113: "0",
        },
        {34264: [1.0] * 16, 50844: [1.0] * 4, 274: 6, 254: 1, 330: 8},
        {262: 8, 277: 5, 338: [1, 0]},
        {262: 5, 277: 5, 338: 1, 284: 2},
        {262: 3, 258: 1, 320: [1, 2, 3, 4, 5, 6]},
    ]:
        yield tiff(page((2, 2), [bytes(20)], fields), order=">", big=len(fields) == 3)
    for fields in {317: 2, 258: 16}, {317: 3, 258: 32, 339: 3}, {322: 16, 323: 16}:
        yield tiff(*[page((2, 2), [zlib.compress(bytes(256))], {259: 8, **fields})] * 2)
    yield tiff(page((2, 2), [bytes(4)], {42113: "7"}), page((2, 2), [b"@@"], {254: 4, 258: 1, 262: 4}))


def pictures() -> Iterator[bytes]:
    yield from photos()
    yield from tiffs()
    cards = [("CRPIX1", "1.5D0"), ("BLANK", 1), ("BZERO", 32768), "DATASEC = '[1:2]'"]
    yield fits((2, 1, 2), "h", [1, 2, 3, 4], cards)
    yield gzip.compress(fits((2,), "q", [1, 2], cards))
    yield fits((), "B", []) + fits((1, 1), "f", [1], cards[:1], "XTENSION= 'IMAGE   '")
    yield b"#?RADIANCE\nEXPOSURE=2\nVIEW=a\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 1\nabcd"
    yield b"GIF89a\1\0\1\0\x80\0\0abcdef!\xfe\2wo\3rds\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
    yield (
        b"\1\0\2"
        + bytes(9)
        + b"\1\0\1\0\x20\0wabcd"
        + bytes(495)
        + b"\x17"
        + bytes(7)
        + b"TRUEVISION-XFILE.\0"
    )
    header = struct.pack("<IiiHH", 124, 1, 1, 1, 24).ljust(56, b"\0") + b"DEBM".ljust(56, b"\0")
    yield (
        b"BM" + struct.pack("<3I", 162, 0, 138) + header + struct.pack("<3I", 128, 20, 0) + b"abc\0" + PROFILE
    )


def main(target: str, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    seeds = {"netpbm": netpbm, "text": text, "npy": npy, "exif": exif, "pictures": pictures}[target]
    for index, seed in enumerate(seeds()):
        Path(folder, f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
