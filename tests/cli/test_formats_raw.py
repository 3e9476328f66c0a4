"""Netpbm, PFM, .npy and text matrices."""

import struct
from pathlib import Path

from format_support import FormatTest, npy_file
from support import read_npy, write_npy


def pam(depth, kind, raster):
    return b"P7\n# note\nWIDTH 1\nHEIGHT 1\nDEPTH %d\nMAXVAL 255\nTUPLTYPE %s\nENDHDR\n%s" % (
        depth,
        kind,
        raster,
    )


class Netpbm(FormatTest):
    def test_every_kind(self):
        for content, size, samples, maxval in [
            (b"P1\n# c\n3 2\n01 0\n1#c\n10", (3, 2, 1), [1, 0, 1, 0, 0, 1], 1),
            (b"P2 2 1 300 007\n300\n", (2, 1, 1), [7, 300], 300),
            (b"P3#c\n1 1 9\n1 2#c\n3\n", (1, 1, 3), [1, 2, 3], 9),
            (b"P4 9 2\n\x80\x7f\x01\x80", (9, 2, 1), [0] + [1] * 15 + [0, 0], 1),
            (b"P5 2 1 255\n\n#", (2, 1, 1), [10, 35], 255),
            (b"P5 2 1 256\n\1\0\0\2", (2, 1, 1), [256, 2], 256),
            (b"P6 1 1 100#c\n\1\2\x64", (1, 1, 3), [1, 2, 100], 100),
            (pam(2, b"GRAYSCALE_ALPHA", b"\1\2"), (1, 1, 2), [1, 2], 255),
            (pam(4, b"CMYK", bytes([0, 255, 55, 51])), (1, 1, 3), [204, 0, 160], 255),
        ]:
            with self.subTest(content):
                self.assert_pixels(content, size, samples, maxval)

    def test_header_written_in_text_mode(self):
        self.assert_pixels(b"P5\r\n2 1\r\n255\r\nAB", (2, 1, 1), b"AB")
        self.assert_pixels(b"P5\r\n2 1\r\n255\r\nA", (2, 1, 1), b"\nA")

    def test_float_map_is_scaled_and_starts_at_the_bottom(self):
        self.assert_numbers(b"Pf\n1 2\n-1.0\n" + struct.pack("<2f", 0.25, -3), "-3\n0.25\n")
        self.assert_numbers(b"PF\n1 1\n2\n" + struct.pack(">3f", 1, 2, 3), "0.5 1 1.5\n")
        image = b"Pf\n1 2\n-1.0\n" + struct.pack("<2f", 0.25, 0.5)
        self.assertEqual(self.converted(image, "pfm"), image)
        self.assertEqual(self.imgconv("-", "--blur", 0, "-o", "-", input=image).stdout, image)

    def test_extension_picks_the_kind(self):
        for extension, expected in [
            ("ppm", b"P6\n2 1\n255\n\0\0\0\xff\xff\xff"),
            ("pnm", b"P5\n2 1\n255\n\0\xff"),
            ("PBM", b"P4\n2 1\n\x80"),
        ]:
            self.assertEqual(self.converted(b"P2 2 1 255 0 255\n", extension), expected)

    def test_frames(self):
        frames = b"P5\n1 1\n255\nA" + b"P5\n2 1\n99\nBC"
        self.assertEqual(self.converted(frames + b"\n", "pgm"), frames)
        self.assertIn(b".tif", self.convert(frames, "one.npy", status=1).stderr)
        self.assert_refused(frames[:-1], "truncated")
        self.assertIn(b"ignoring 3 bytes", self.convert(frames + b"\0\0\0", "out.pgm").stderr)

    def test_faults(self):
        for content, cause in [
            (b"P5 4294967298 2 255\nABCD", "over the limit"),
            (b"P5 99999999999999999999999 2 255\nABCD", "over the limit"),
            (b"P5 900000 900000 255\nABCD", "truncated"),
            (b"P2 900000 900000 255\n1 2", "truncated"),
            (b"P5 0 2 255\nABCD", "no pixels"),
            (b"P5 -2 2 255\nABCD", "width"),
            (b"P5 2 2 0\nABCD", "maxval"),
            (b"P5 2 1 65536\nABCD", "maxval"),
            (b"P5 2 2 67\nABCD", "row 2 .* above the maxval"),
            (b"P5 1 1 300\n\1\x2d", "above the maxval"),
            (b"P2 2 1 9\n1 10\n", "above the maxval"),
            (b"P2 2 1 255\n1 25", "truncated"),
            (b"P2 2 1 255\n1 2.5\n", "whole numbers"),
            (b"P7\nWIDTH 1\nHEIGHT 1\nMAXVAL 1\nENDHDR\n\0", "no DEPTH"),
            (b"Pf\n1 1\n0\nABCD", "scale"),
            (b"", "empty"),
            (b"RIFF\0\0\0\0WEBPVP8 ", "WebP"),
            (bytes(range(40)), "neither text nor an image"),
        ]:
            with self.subTest(content):
                self.assert_refused(content, cause)

    def test_damage_beyond_a_crop_is_found(self):
        self.assert_refused(b"P5 1 900 99\n" + b"A" * 899 + b"z", "maxval", "--crop", "1x1")


class Npy(FormatTest):
    def test_every_type_in_both_byte_orders(self):
        for dtype, code, values in [
            ("b1", "?", [0, 1]),
            ("u1", "B", [1, 255]),
            ("i1", "b", [-128, 127]),
            ("u2", "H", [1, 65535]),
            ("i2", "h", [-32768, 258]),
            ("u4", "I", [1, 2**32 - 1]),
            ("i4", "i", [-(2**31), 3]),
            ("u8", "Q", [1, 2**53 + 1]),
            ("i8", "q", [-(2**53) - 1, 200]),
            ("f2", "e", [-0.375, 2**-10]),
            ("f4", "f", [-1.5, 1024.25]),
            ("f8", "d", [0.1, -1e-300]),
        ]:
            for order in "<>":
                with self.subTest(order + dtype):
                    content = npy_file(order + dtype, (1, 2), struct.pack(f"{order}2{code}", *values))
                    self.assert_numbers(content, f"{values[0]} {values[1]}\n")

    def test_fortran_order(self):
        content = npy_file("|u1", (2, 2, 3), bytes(range(12)), fortran=True)
        self.assert_pixels(content, (2, 2, 3), [0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11])

    def test_planes_first(self):
        planes = npy_file("|u1", (3, 1, 2), b"abcdef")
        for content in planes, npy_file("|u1", (3, 1, 2), b"acebdf", fortran=True):
            self.assertEqual(self.converted(content, "ppm", "--layout", "chw")[-6:], b"acebdf")
        for channels, height, width in (1, 2, 3), (5, 300, 70):
            values = [i * 7 % 1000 for i in range(channels * height * width)]
            write_npy("in.npy", (channels, height, width), values, "f8")
            want = [v + (values[i + width] if (i // width + 1) % height else 0) for i, v in enumerate(values)]
            write_npy("want.npy", (channels, height, width), want, "f8")
            options = "-k", "0;1;1", "--layout", "chw", "-q"
            self.imgconv("in.npy", *options, "-o", "out.npy")
            self.assertEqual(read_npy("out.npy"), read_npy("want.npy"))
            piped = self.imgconv("-", *options, input=Path("in.npy").read_bytes())
            self.assertEqual((piped.stdout, piped.stderr), (Path("out.npy").read_bytes(), b""))
        self.assert_refused(Path("in.npy").read_bytes(), "--layout chw")
        self.assertEqual(self.notes(Path("in.npy").read_bytes(), "out.npy", "--layout", "hwc"), "")
        self.assert_refused(npy_file("|u1", (6, 1, 5), bytes(30)), "--layout hwc")
        self.assertEqual(self.notes(npy_file("|u1", (6, 5, 4), bytes(120)), "out.npy"), "")

    def test_written_header(self):
        written = self.converted(b"P3 1 2 300 1 2 3 4 5 300\n", "npy", "--type", "u16")
        fields = b"{'descr': '<u2', 'fortran_order': False, 'shape': (2, 1, 3), }"
        self.assertEqual(written[:128], b"\x93NUMPY\1\0\x76\0" + fields.ljust(117) + b"\n")
        self.assertEqual(written[128:], struct.pack("<6H", 1, 2, 3, 4, 5, 300))

    def test_faults(self):
        for content, cause in [
            (npy_file("<c8", (1, 1), bytes(8)), "dtype '<c8'"),
            (npy_file("|O", (1, 1), bytes(8)), "dtype"),
            (npy_file([("a", "<i4")], (1, 1), bytes(4)), "structured"),
            (npy_file("<u8", (1, 1), b"\xff" * 8), "uint64"),
            (npy_file("|u1", (0, 3), b""), "empty"),
            (npy_file("|u1", (1, 1, 1, 1), b"A"), "4 axes"),
            (npy_file("|u1", (2**24 + 1, 1), b"A"), "limit"),
            (npy_file("<f8", (90000, 90000), b"A"), "truncated"),
        ]:
            with self.subTest(cause):
                self.assert_refused(content, cause)


class TextMatrices(FormatTest):
    def test_written_forms(self):
        for extension, expected in [
            ("txt", b"1 -2 3\n4 5 0.1\n"),
            ("csv", b"1,-2,3\n4,5,0.1\n"),
            ("tsv", b"1\t-2\t3\n4\t5\t0.1\n"),
            ("in", b"2\n3\n1 -2 3\n4 5 0.1\n"),
            ("mat", b"3 2\n1 -2 3\n4 5 0.1\n"),
        ]:
            self.assertEqual(self.converted(b"[1 -2 3; 4 5 1/10]", extension), expected)

    def test_one_line_is_a_row_unless_given_a_size(self):
        self.assert_numbers(b"1 2 3 4 5 6 7 8 9", "1 2 3 4 5 6 7 8 9\n")
        self.assertEqual(self.converted(b"1 2 3 4 5 6", "txt", "--size", "2x3"), b"1 2\n3 4\n5 6\n")
        self.assert_refused(b"1 2 3 4 5", "--size 2x3", "--size", "2x3")

    def test_quotation_marks_make_one_cell(self):
        self.assert_numbers(b'"1,5"\n2\n"2,5"\n', "1.5\n2\n2.5\n")
        self.assert_numbers(b'1,2,3\n"1,5",2,3\n', "1 2 3\n1.5 2 3\n")
        self.assert_numbers(b'"1,250";"2,5"\n1;2\n', "1.25 2.5\n1 2\n")

    def test_a_guess_keeps_its_reading_and_gets_a_note(self):
        for content, numbers, remark in [
            (b"1,2\n,\n3,4\n", "1 2\n3 4\n", "line 2: a row of empty cells"),
            (b"1\t2\n\t\n3\t4\n", "1 2\n3 4\n", "line 2: a row of empty cells"),
            (b'1.5\n""\n2.5\n', "1.5\n2.5\n", "line 2: a row of empty cells"),
            (b"a,b,c\n1,2,\n3,4,\n", "1 2\n3 4\n", "line 2: a column with a heading"),
            (b"a;b;c\n;1,5;2\n;3;4\n", "1.5 2\n3 4\n", "line 2: a column with a heading"),
            (b"1\t\t2\n3\t4\t\n", "1 2\n3 4\n", "line 1: two tabs"),
            (b"0,1,2\n1.5,2.5,3.5\n", "1.5 2.5 3.5\n", "line 1: this row is read as pandas' header"),
            (b"sep=,\n0, 1,\n1.5, 2.5,\n", "1.5 2.5\n", "line 2: this row is read as pandas' header"),
            (b"1\n\n2\n", "1\n2\n", "line 2: a row of empty cells"),
            (b"about 1\n2\n3\n", "2\n3\n", "line 1: this line is read as a title"),
            (b"1,5\n2,5\n", "1 5\n2 5\n", "line 1: the comma is read as separating"),
            (b"1\n####\n2\n", "1\n2\n", "line 2: what follows # or %"),
            (b"#YOK 3\n1 2\n", "1 2\n", "line 1: what follows # or %"),
            (b"1;2\n#;3\n4;5\n", "1 2\n4 5\n", "line 2: what follows # or %"),
            (b"10 % 20\n30 % 40\n", "10\n30\n", "line 1: what follows # or %"),
            (b'"0","1"\n"5","6"\n', "0 1\n5 6\n", "line 1: this row is read as numbers"),
            (b"1,2\n#YOK,3\n", "1 2\n", "line 2: what follows # or %"),
        ]:
            with self.subTest(content):
                self.assertIn(f"note: input: {remark}", self.convert(content, "out.txt").stderr.decode())
                self.assertEqual(Path("out.txt").read_text(), numbers)

    def test_nan_and_infinity_are_values(self):
        self.assert_numbers(b"NaN -Infinity\ninf 1\n", "nan -inf\ninf 1\n")

    def test_memory_limit(self):
        Path("big.txt").write_text("0.5 " * 300000)
        done = self.imgconv("big.txt", "--blur", 0, "--checksum", "--max-memory", "1M", status=1)
        self.assertIn(b"--max-memory", done.stderr)
