"""No input is replaced unasked, or by a result that lacks part of it."""

import json
import os
from pathlib import Path

from format_support import FormatTest, npy_file
from oracle import Image
from small_files import jpeg
from support import needs_programs, needs_stb, read_pam, write_pam

SPOT, BLURRED = Image(3, 1, 1, 255, (0, 90, 0)), Image(3, 1, 1, 255, (10, 10, 10))
NAMES = "in/a.pgm", "in/b.pgm", "in/sub/a.pgm"


class Originals(FormatTest):
    def setUp(self):
        super().setUp()
        os.makedirs("in/sub")
        for name in NAMES:
            write_pam(name, SPOT)

    def assert_blurred(self, *names):
        self.assertEqual([read_pam(n) for n in NAMES], [BLURRED if n in names else SPOT for n in NAMES])

    def test_an_output_that_is_its_own_input_is_refused(self):
        os.symlink("in", "link")
        for call in (
            "in -o in",
            "in -r -o in/",
            "in -o link",
            "in/a.pgm in/b.pgm -o in/sub/..",
            "in/a.pgm -o in/{name}.pgm",
            "in -o in --skip-existing",
        ):
            self.refused(*call.split(), "-b", 1, naming=["in/a.pgm", "--in-place"])
        self.assert_blurred()

    def test_a_subfolder_of_the_inputs_is_not_written_over(self):
        self.refused("in", "-r", "-b", 1, "-o", "in/sub", naming=["in/sub/a.pgm", "--skip-existing"])
        self.assert_blurred()

    def test_naming_the_very_file_replaces_it(self):
        self.imgconv("in/a.pgm", "-b", 1, "-o", "./in/a.pgm")
        self.assert_blurred("in/a.pgm")

    def test_a_hard_link_is_another_file(self):
        os.mkdir("copy")
        os.link("in/a.pgm", "copy/a.pgm")
        self.refused("in/a.pgm", "-b", 1, "-o", "in", naming=["--in-place"])
        self.imgconv("in/a.pgm", "-b", 1, "-o", "copy")
        self.assertEqual((read_pam("copy/a.pgm"), read_pam("in/a.pgm")), (BLURRED, SPOT))

    def test_in_place(self):
        self.assertIn(b"3 files done, 3 replaced", self.imgconv("in", "-r", "-b", 1, "--in-place").stderr)
        self.assert_blurred(*NAMES)
        for more in "-o x", "--format png", "--skip-existing", "-":
            self.refused("in", "-b", 1, "--in-place", *more.split(), naming=["--in-place"])
        self.refused("in/a.pgm", "in/sub/../a.pgm", "-b", 1, "--in-place", naming=["both"])

    def test_the_summary_counts_replaced_outputs(self):
        self.imgconv("in/a.pgm", "-b", 1, "-o", "out/")
        self.assertIn(b"2 files done, 1 replaced", self.imgconv("in", "-b", 1, "-o", "out/").stderr)

    @needs_stb
    def test_files_that_would_lose_a_part_stay_and_the_rest_go_on(self):
        kept = {
            "in/c.jpg": jpeg((1, 1), [[9]]) + b"\0\0\0\x18ftypmp42" + bytes(range(256)),
            "in/e.npy": 2 * npy_file("|u1", (1, 1), b"a"),
            "in/d.gif": b"GIF89a\1\0\1\0\x80\0\0abcdef,\0\0\0\0\1\0\1\0\0\2\2D\1\0;",
        }
        for name, content in kept.items():
            Path(name).write_bytes(content)
        message = self.imgconv("in", "-b", 1, "--in-place", status=1).stderr
        self.assertEqual(message.count(b"not replaced"), 3)
        with open("in/c.jpg", "rb") as photo:
            self.imgconv("-", "-b", 1, "-o", "in/c.jpg", stdin=photo, status=1)
        self.assertEqual({name: Path(name).read_bytes() for name in kept}, kept)
        self.assert_blurred("in/a.pgm", "in/b.pgm")

    @needs_programs("img2webp")
    def test_an_animation_is_not_replaced_by_its_first_frame(self):
        self.need("libwebp")
        for i in range(2):
            self.convert(b"P6 1 1 255\nab%d" % i, f"{i}.webp")
        self.command("img2webp", "0.webp", "1.webp", "-o", "a.webp")
        before = Path("a.webp").read_bytes()
        self.assertIn(b"not replaced", self.imgconv("a.webp", "-b", 1, "-o", "a.webp", status=1).stderr)
        self.assertEqual(Path("a.webp").read_bytes(), before)

    def test_a_pipe_in_a_folder_is_passed_over(self):
        os.mkfifo("in/c.png")
        os.symlink("c.png", "in/d.png")
        self.assertIn(b"2 special files", self.imgconv("in", "-b", 1, "-o", "out/").stderr)

    def test_each_record_has_the_notes_of_its_input(self):
        for name in "in/b.pam", "in/c.pam":
            write_pam(name, Image(1, 1, 2, 255, (9, 9)))
        names = "in/a.pgm", "in/b.pam", "in/c.pam"
        done = self.imgconv(*names, "-k", "edge", "--normalize", "-o", "out/{name}.pgm", "--timings", "-")
        notes = {record["input"]: record["notes"] for record in map(json.loads, done.stdout.splitlines())}
        self.assertEqual([len(notes[name]) for name in names], [1, 2, 2])
        self.assertRegex("\n".join(notes["in/c.pam"]), "sum to zero.*\n.*holds no alpha")
        self.assertEqual(done.stderr.count(b"holds no alpha"), 1)
