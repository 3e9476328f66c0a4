"""PNG, JPEG, TIFF and FITS files, put together byte by byte."""

import struct
import zlib

SUBFILE, WIDTH, HEIGHT, BITS, COMPRESSION, MODEL = 254, 256, 257, 258, 259, 262
DESCRIPTION, ORIENTATION, CHANNELS, STRIP_ROWS, PLANAR = 270, 274, 277, 278, 284
PALETTE, TILE_WIDTH, TILE_HEIGHT, EXTRA, SAMPLE_FORMAT, PROFILE = 320, 322, 323, 338, 339, 34675
TABLE = bytes(range(8, 72))  # a first step of 8 makes a block's DC value its level less 128


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def scan(components, first, last, bits):
    bits += "1" * (-len(bits) % 8)
    data = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    selectors = b"".join(bytes([component + 1, 0]) for component in components)
    return segment(0xDA, bytes([len(components)]) + selectors + bytes([first, last, 0])) + data


def jpeg(size, blocks, extra=b"", progressive=False):
    """A block is its level in each component. DC codes are the length in 4 bits, and 0 ends a block."""
    count = len(blocks[0])
    frame = struct.pack(">BHHB", 8, size[1], size[0], count) + b"".join(
        bytes([c + 1, 0x11, 0]) for c in range(count)
    )
    content = (
        b"\xff\xd8" + extra + segment(0xDB, b"\0" + TABLE) + segment(0xC2 if progressive else 0xC0, frame)
    )
    content += segment(0xC4, b"\0\0\0\0\x0c" + bytes(12) + bytes(range(12)) + b"\x10\1" + bytes(16))
    bits = ""
    for block, before in zip(blocks, [[128] * count, *blocks]):
        for step in (level - earlier for level, earlier in zip(block, before)):
            length = abs(step).bit_length()
            bits += f"{length:04b}" + (f"{(step - (step < 0)) % 2**length:0{length}b}" if length else "")
            bits += "" if progressive else "0"
    content += scan(range(count), 0, 0 if progressive else 63, bits)
    for component in range(count if progressive else 0):
        content += scan([component], 1, 63, "0" * len(blocks))
    return content + b"\xff\xd9"


def segments_of(content, marker):
    found, at = [], 2
    while content[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(content[at + 2 : at + 4], "big")
        found += [content[at + 4 : end]] * (content[at + 1] == marker)
        at = end
    return found


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(size, depth, colour_type, rows, extra=b"", interlace=0, stream=None, late=b""):
    stream = stream or zlib.compress(rows)
    header = chunk(b"IHDR", struct.pack(">IIBBxxB", *size, depth, colour_type, interlace))
    pixels = b"".join(chunk(b"IDAT", part) for part in (stream[:1], b"", stream[1:-2], stream[-2:]))
    return b"\x89PNG\r\n\x1a\n" + header + extra + pixels + late + chunk(b"IEND")


def chunks_of(content):
    found, at = {}, 8
    while at < len(content):
        size, name = struct.unpack_from(">I4s", content, at)
        data = content[at + 8 : at + 8 + size]
        assert content[at : at + size + 12] == chunk(name, data)
        found[name] = found.get(name, b"") + data
        at += size + 12
    return found


def page(size, blocks, fields=None):
    return {WIDTH: size[0], HEIGHT: size[1], BITS: 8, MODEL: 1, **(fields or {})}, blocks


def typed(values):
    """The TIFF type that suits the values, its code in `struct`, and the values as a sequence."""
    if isinstance(values, (str, bytes)):
        return (2, "B", values.encode() + b"\0") if isinstance(values, str) else (7, "B", values)
    values = [values] if isinstance(values, int) else values
    return (
        *((12, "d") if isinstance(values[0], float) else (3, "H") if max(values) < 65536 else (4, "I")),
        values,
    )


def tiff(*pages, order="<", big=False):
    word, number = ("Q", "Q") if big else ("I", "H")
    width = struct.calcsize(word)
    content = bytearray(b"II" if order == "<" else b"MM")
    content += struct.pack(order + "HHH", 43, 8, 0) if big else struct.pack(order + "H", 42)
    link = len(content)
    content += bytes(width)
    for fields, blocks in pages:
        offsets, sizes = (324, 325) if TILE_WIDTH in fields else (273, 279)
        starts = [len(content) + sum(map(len, blocks[:i])) for i in range(len(blocks))]
        content += b"".join(blocks)
        entries = []
        for tag, values in sorted({**fields, offsets: starts, sizes: list(map(len, blocks))}.items()):
            kind, code, values = typed(values)
            data = struct.pack(f"{order}{len(values)}{code}", *values)
            if len(data) > width:
                content += data
                data = struct.pack(order + word, len(content) - len(data))
            entries.append(
                struct.pack(order + "HH" + word, tag, kind, len(values)) + data.ljust(width, b"\0")
            )
        struct.pack_into(order + word, content, link, len(content))
        content += struct.pack(order + number, len(entries)) + b"".join(entries)
        link = len(content)
        content += bytes(width)
    return bytes(content)


def fits(shape, code, values, cards=(), first="SIMPLE  =                    T"):
    """One header and its data. `shape` has the width first, and `cards` are lines or pairs."""
    bits = 8 * struct.calcsize(code) * (-1 if code in "fd" else 1)
    pairs = [("BITPIX", bits), ("NAXIS", len(shape)), *((f"NAXIS{i + 1}", n) for i, n in enumerate(shape))]
    pairs += [("PCOUNT", 0), ("GCOUNT", 1)] * first.startswith("X")
    lines = [card if isinstance(card, str) else f"{card[0]:8}= {card[1]:>20}" for card in [*pairs, *cards]]
    header = "".join(line.ljust(80) for line in [first, *lines, "END"]).encode()
    data = struct.pack(f">{len(values)}{code}", *values)
    return header + b" " * (-len(header) % 2880) + data + bytes(-len(data) % 2880)
