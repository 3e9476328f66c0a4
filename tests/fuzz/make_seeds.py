#!/usr/bin/env python3
"""Writes small valid files for a fuzz target to start from.

usage: make_seeds.py netpbm|text|npy|exif FOLDER
"""

from __future__ import annotations

import itertools
import math
import struct
import sys
from collections.abc import Iterator
from pathlib import Path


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


def main(target: str, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    seeds = {"netpbm": netpbm, "text": text, "npy": npy, "exif": exif}[target]
    for index, seed in enumerate(seeds()):
        Path(folder, f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
