"""Every spelling of a kernel, seen through its response to one bright pixel."""

import re
import struct
import subprocess
from pathlib import Path

from format_support import npy_file
from support import CliTest, build_info, needs_programs

KERNEL = [[0.0625, 0.125, -0.0625], [0.125, 1.5, 0], [0, 0.0625, 2]]
PLAIN = "0.0625 0.125 -0.0625\n0.125 1.5 0\n0 0.0625 2\n"
ROWS = PLAIN.splitlines()
COMMAS = PLAIN.replace(" ", ",")
UNMARKED = PLAIN.encode("utf-16-le")
HALF_A_CHARACTER = ("# \ud83d\n" + PLAIN).encode("utf-16", "surrogatepass")

SPELLINGS = {
    "plain.txt": PLAIN.rstrip(),
    "savetxt.txt": "# psf\n" + "".join(" ".join(f"{v:.18e}" for v in row) + "\n" for row in KERNEL),
    "fortran.txt": "".join("".join(f"{v:14.6E}" for v in row) + "\n" for row in KERNEL).replace("E", "D"),
    "excel.csv": "\ufeff" + COMMAS.replace("\n", "\r\n"),
    "excel-margins.csv": ",,,,\n" + "".join(f",{row},\n" for row in COMMAS.split()),
    "excel-europe.csv": "sep=;\n" + PLAIN.replace(" ", ";").replace(".", ","),
    "quoted.csv": "".join('"' + row.replace(".", ",").replace(" ", '","') + '"\n' for row in ROWS),
    "some-quoted.csv": '"0,0625","0,125","-0,0625"\n"0,125","1,5",0\n0,"0,0625",2\n',
    "rows-quoted.csv": "".join(f'"{row}"\n' for row in COMMAS.split()),
    "banners.txt": "########\n#KERNEL\n## 3 by 3\n" + PLAIN.replace("\n", " % row 1\n") + "#1 2 3\n####\n",
    "tabs-europe.txt": PLAIN.replace(" ", "\t").replace(".", ","),
    "semicolons.txt": PLAIN.replace(" ", "; "),
    "columns.csv": "a,b,c\n" + COMMAS,
    "old-mac.txt": PLAIN.replace("\n", "\r"),
    "utf16.txt": PLAIN.replace(" ", "\t").encode("utf-16"),
    "utf16-big.txt": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "emoji.txt": ("# \U0001f600\n" * 9000 + PLAIN).encode("utf-16"),
    "utf32-big.txt": ("\ufeff" + PLAIN).encode("utf-32-be"),
    "utf32.txt": PLAIN.encode("utf-32"),
    "latin1.txt": ("Fl\xe4che\n" + PLAIN.replace(" ", "\xa0")).encode("latin-1"),
    "typeset.txt": PLAIN.replace("-", "\u2212").replace(" ", "\xa0"),
    "titled.txt": "3x3 blur, version 2\n\n" + PLAIN + "\n\n",
    "dated.txt": "Blur made on 25/12/2026\n" + PLAIN,
    "titled-margins.csv": ",a,b,c\n" + "".join(f",{row}\n" for row in COMMAS.split()),
    "shell-quoted.txt": "'[" + "; ".join(ROWS) + "]'",
    "commented.txt": "% a\n// b\n" + PLAIN.replace("\n", " # 1, 2\n"),
    "markdown.txt": "```text\n" + PLAIN + "```\n",
    "matlab.txt": "K = [" + "; ".join(ROWS) + "];",
    "matlab-rows.txt": "[" + COMMAS.replace("\n", ";\n") + "]",
    "printed.txt": "[[" + "]\n [".join(ROWS).replace(" 1.5", "\n  1.5") + "]]\n",
    "repr.txt": f"array({KERNEL}, dtype=float32)".replace("], [", "],\n       ["),
    "source.txt": "float k[3][3] = {{" + "f},\n{".join(COMMAS.split()) + "f}};",
    "one-line.txt": PLAIN.replace("\n", " "),
    "inline.txt": ";".join(COMMAS.split()),
    "fractions.txt": "1/16 1/8 -1/16\n1/8 3/2 0\n0 1/16 +2.\n",
    "vips.txt": "3 3 16 0\n1 2 -1\n2 24 0\n0 1 32\n",
    "vips.con": "3 3 16\n1 2 -1\n2 24 0\n0 1 32\n",
    "magick.txt": "3x3+1+1: " + " ".join(COMMAS.split()),
    "counted.in": "3\n3\n" + PLAIN.replace("\n", " \n"),
    "array.npy": npy_file("<f4", (3, 3), struct.pack("<9f", *sum(KERNEL, []))),
    "fortran.npy": npy_file(">f8", (3, 3), struct.pack(">9d", *sum(zip(*KERNEL), ())), fortran=True),
}

FAULTS = [
    ("1 1 1\n1 1\n1 1 1\n", "line 2, column 4: this row has 2 numbers, but the first has 3"),
    ("1 1\n1 1\n1 1\n\n1 1\n1 1 1\n", "line 6, column 6"),
    ("1 1;3", "line 1, column 6"),
    ("2\n3\n1 2 3\n4 5\n", "line 4, column 4: this row has 2 numbers, but the header says 3"),
    ("3 3 9 0\n1 1 1\n1 1 1\n", "line 3: the last row is row 2, but the header says 3"),
    ("1 1 0\n5\n", "scale is 0"),
    ("3x3: 1 2 3", "do not fit the 3x3"),
    ("1x1+1+0: 1", "anchor"),
    ("1 2\n3 4x\n", 'line 2, column 3: "4x" is not a number'),
    ("l 2 1\n2 4 2\n1 2 1\n", 'line 1, column 1: "l" is not a number'),
    ("about 1,2,1\n2,4,2\n1,2,1\n", '"about" is not a number'),
    ("NA NA\n1 2\n", '"NA" is not a number'),
    ("1,2\n#N/A,4\n", '"#N/A" is not a number'),
    ("1 2\n3 50%\n", '"50%" is not a number'),
    ("1 (2) 1", "not a number"),
    ("1 nan 1", "cannot be a weight"),
    ("1 1/0 1", "not a number"),
    ("1,,3\n4,,6\n", "empty"),
    (",1,2\n3,4,\n", "empty"),
    ("[[1 2]\n[3 4]", "brackets"),
    ("[1 2; 3 4] / 10", "not a number"),
    ("0,25;0,5;0,25", "decimal comma or a separator"),
    ("0,25\n0,5\n0,25\n", "line 1, column 2: this may be a decimal comma"),
    ("1,0625\n2,5\n", "decimal comma or a separator"),
    ("[1 2 1]'", "transposition"),
    ('"","V1","V2"\n"1",1,2\n"2",3,4\n', "name the rows"),
    ('"V1" "V2"\n"1" 1 2\n"2" 3 4\n', "name the rows"),
    (",a,b\n0,1,2\n1,3,4\n", "name the rows"),
    ("scale: 1/16\n1 2 1\n2 4 2\n1 2 1\n", "line 1, column 9: this fraction"),
    ("K = 1/16 * ...\n[1 2 1; 2 4 2; 1 2 1]\n", "line 1"),
    ("1,200\t3\n4\t5,000\n", "decimals or thousands"),
    ("1.200;3\n4;15.000\n", "decimals or thousands"),
    ("2.000\t3\n4\t8,5\n", "decimal comma"),
    ("1 200;3\n4;5 000\n", "thousands"),
    ("1 200\t3\n4\t5 000\n", "thousands"),
    ("1;2\n#NV;3\n4;5\n", "line 2, column 1: this is a spreadsheet's error"),
    ("1;2;3\n#NV;NA;6\n7;8;9\n", "line 2, column 1: this is a spreadsheet's error"),
    ("1;2\n####;5 EUR\n", "line 2, column 1: this is a spreadsheet's error"),
    ("1\n#NV\n3\n", "line 2, column 1: this is a spreadsheet's error"),
    ("1; #NV\n2; #NV\n", "line 1, column 4: this is a spreadsheet's error"),
    ("#NV;3\n4;5\n", "line 1, column 1: this is a spreadsheet's error"),
    ("1;#NV\n2;#NV\n", "line 1, column 3: this is a spreadsheet's error"),
    ("1,2\n####,3\n4,5\n", "line 2, column 1: this is a spreadsheet's error"),
    ("1\t2\n#WERT!\t#ZAHL!\n", "line 2, column 1: this is a spreadsheet's error"),
    ('"1","2"\n"#N/D","3"\n', "line 2, column 2: this is a spreadsheet's error"),
    ("1,5;2\n#\u041d/\u0414;3,5\n", "line 2, column 1: this is a spreadsheet's error"),
    ("10 %;20 %\n30 %;40 %\n", "line 1, column 4: a percentage"),
    ("10 % 20 %\n30 % 40 %\n", "line 1, column 4: a percentage"),
    ("10\xa0%\n30\xa0%\n", "line 1, column 4: a percentage"),
    ("1;10 %\n2;30 %\n", "line 1, column 6: a percentage"),
    ('"1,234.5","2"\n', "line 1, column 2: this quoted cell"),
    ('"1,234,567"\n"2,345,678"\n', "line 1, column 2: this quoted cell"),
    ('7,"1,234"\n8,"5,678"\n', "line 1, column 5: this comma may mark decimals or thousands"),
    ("\uff11\n2\n3\n", "line 1, column 1"),
    ("- 1 -\n1 1 1\n", '"-" is not a number'),
    (b"P5 1 1 255\n\1P5 1 1 255\n\2", "this file has several"),
    ("Only words\n", "no numbers"),
    (UNMARKED, "UTF-16 text needs a byte order mark"),
    (PLAIN.encode("utf-16-be"), "UTF-16 text needs a byte order mark"),
    (HALF_A_CHARACTER, "UTF-16LE text has a damaged or incomplete character after 6 bytes"),
    ("1 2".encode("utf-16")[:-1], "UTF-16LE text has a damaged or incomplete character after 6 bytes"),
    (("1 " * 1024 + "\n") * 2, "over the limit of 1023x1023"),
    (npy_file("<f4", (1, 1), struct.pack("<f", float("inf"))), "not a finite number"),
    (npy_file("|u1", (1, 1, 1, 1, 3), b"abc"), "5 axes"),
    (b"P6 1 1 255\nabc", "must be grey"),
]


class KernelFiles(CliTest):
    def apply(self, name, content, *options, status=0):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        Path("impulse.txt").write_text("0 0 0\n0 1 0\n0 0 0\n")
        return self.imgconv("impulse.txt", "-k", name, *options, "--format", "txt", "-o", "-", status=status)

    def response(self, name, content, *options):
        lines = self.apply(name, content, *options).stdout.splitlines()
        return [[float(value) for value in line.split()] for line in lines]

    def test_spellings(self):
        for name, content in SPELLINGS.items():
            with self.subTest(name):
                self.assertEqual(self.response(name, content, "--flip"), KERNEL)

    def test_plain_spellings_get_no_note(self):
        for name in SPELLINGS.keys() - {"excel-margins.csv"}:
            with self.subTest(name):
                self.assertEqual(self.apply(name, SPELLINGS[name], "-q").stderr, b"")

    @needs_programs("iconv")
    def test_the_changelogs_conversions_give_the_kernel(self):
        for content, options in (UNMARKED, ["-f", "UTF-16LE"]), (HALF_A_CHARACTER, ["-c", "-f", "UTF-16"]):
            command = ["iconv", *options, "-t", "UTF-8"]
            converted = subprocess.run(command, input=content, capture_output=True, check=False).stdout
            self.assertEqual(self.response("k.txt", converted, "--flip"), KERNEL)

    def test_a_guess_gets_a_note(self):
        self.assertIn(
            b"note: k.csv: line 2: a row of empty", self.apply("k.csv", "1,2,1\n,,\n2,4,2\n").stderr
        )

    def test_unlike_pages_are_refused(self):
        self.imgconv("-", "-b", 0, "-o", "psf.tif", input=b"P5 1 1 255\n\1P5 2 1 255\n\1\1")
        if not re.search(r"write +libtiff\b", build_info()):
            self.skipTest("libtiff is missing")
        self.refused("psf.tif", "-k", "psf.tif", status=1, naming=["psf.tif", "page 2 differs"])

    def test_faults(self):
        for content, cause in FAULTS:
            with self.subTest(content[:40]):
                message = self.apply("k.txt", content, status=1).stderr.decode()
                self.assertRegex(message, r"\A[^\n]*k\.txt: [^\n]*\n\Z")
                self.assertIn(cause, message)

    def test_shapes_and_headers(self):
        row, column = [[0, 0, 0], [3, 2, 1], [0, 0, 0]], [[0, 3, 0], [0, 2, 0], [0, 1, 0]]
        for name, content, options, expected in [
            ("k.txt", "1 2 3", [], row),
            ("k.csv", "1,2\n3,4\n", ["--anchor", "0,0"], [[4, 3, 0], [2, 1, 0], [0, 0, 0]]),
            ("k.txt", "1;2;3", [], column),
            ("k.txt", "1 2 3", ["--kernel-size", "1x3"], column),
            ("k.txt", "1\n1\n5\n", [], [[0, 5, 0], [0, 1, 0], [0, 1, 0]]),
            ("k.in", "1\n1\n5\n", [], [[0, 0, 0], [0, 5, 0], [0, 0, 0]]),
            ("k.txt", "3 1 1\n1 2 3\n", [], [[0, 0, 0], [3, 2, 1], [1, 1, 3]]),
            ("k.mat", "3 1 1\n1 2 3\n", [], row),
            ("k.mat", "1 1 2 10\n4\n", [], [[10, 10, 10], [10, 12, 10], [10, 10, 10]]),
            ("k.txt", "2x1+0+0: 1,2", [], [[0, 0, 0], [2, 1, 0], [0, 0, 0]]),
            ("k.txt", "3x3:\n- 1 -\n- 2 nan\n- 3 -\n", [], column),
            ("k.txt", "3x1: -,2,-1", [], [[0, 0, 0], [-1, 2, 0], [0, 0, 0]]),
            ("k.pgm", b"P5 3 1 255\n\1\2\3", [], row),
            ("k.ppm", b"P6 1 3 255\n\1\1\1\2\2\2\3\3\3", [], column),
        ]:
            with self.subTest(name=name, content=content):
                self.assertEqual(self.response(name, content, *options), expected)
