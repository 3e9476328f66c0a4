"""The bytes depend on neither threads, nor the height of the bands, nor how the input arrives."""

import json
import random
import subprocess
from pathlib import Path

from oracle import BORDERS, Kernel, convolved, rounded
from support import IMGCONV, CliTest, noise, pam_bytes, pam_frames, read_pam, write_pam

CHAINS = [
    "--blur 2",
    "--gaussian 1.2 --border reflect101 --sobel",
    "-k disc5 --anchor 0,4 --border symmetric -k emboss --anchor 2,0 --dilation 3 --border reflect101",
    "--border wrap -k motion5 --anchor 4,0 --unsharp 0.6 --blur 1 --dilation 7",
    "-k sharpen --border valid -b 1 --border wrap --anchor 0,0 -k gaussian3 --border symmetric --crop 90x333",
    "--unsharp 1 --border valid --crop 50x40",
]


def random_filter(draw):
    width, height = draw.randint(1, 3), draw.randint(2, 5)
    rows = tuple(tuple(draw.randint(0, 9) + 1 for _ in range(width)) for _ in range(height))
    anchor = draw.randrange(width), draw.choice([0, height - 1, draw.randrange(height)])
    kernel = Kernel(rows, draw.choice(BORDERS), anchor, draw.choice([1, 1, 2]), sum(map(sum, rows)))
    text = ";".join(" ".join(map(str, row)) for row in rows)
    arguments = ["-k", text, "--kernel-size", f"{width}x{height}", "--normalize", "--border", kernel.border]
    return kernel, [*arguments, "--anchor", "{},{}".format(*anchor), "--dilation", kernel.dilation]


class Streaming(CliTest):
    def tightest(self, arguments, start, data=b""):
        """The output under the least memory, of a rising series, that is not refused; and that amount."""
        limit = start
        while True:
            command = [IMGCONV, *map(str, arguments), "--max-memory", str(limit), "-q", "-o", "-"]
            done = subprocess.run(command, input=data, capture_output=True, timeout=300, check=False)
            if done.returncode == 0:
                return done.stdout, limit
            self.assertIn(b"--max-memory", done.stderr)
            limit += limit // 2

    def generate(self, name, size, channels=3):
        self.imgconv("generate", "noise", "--size", size, "--channels", channels, "-o", name)

    def test_shortest_bands_match_the_oracle(self):
        for seed in range(24):
            draw = random.Random(seed)
            want = image = noise(14, draw.choice([27, 61]), seed=seed)
            arguments = ["--backend", "reference", "--threads", 3]
            for _ in range(draw.randint(1, 3)):
                kernel, words = random_filter(draw)
                want, arguments = rounded(convolved(want, kernel)), arguments + words
            if seed % 3 == 0:
                want = want.part(0, 0, want.width, want.height // 2 + 1)
                arguments += ["--crop", f"{want.width}x{want.height}"]
            write_pam("in.pgm", image)
            with self.subTest(seed=seed, arguments=arguments):
                output, _ = self.tightest(["-" if seed % 2 else "in.pgm", *arguments], 200, pam_bytes(image))
                self.assert_same_image(pam_frames(output)[0], want)

    def test_threads_bands_and_sources_agree(self):
        for name in "in.pam", "in.png":
            self.generate(name, "101x700", 4)
        data = Path("in.pam").read_bytes()
        for chain in map(str.split, CHAINS):
            want = self.imgconv("in.pam", *chain, "--backend", "reference", "--threads", 1, "-o", "-").stdout
            for source, threads in ("in.pam", 1), ("in.pam", 7), ("-", 3), ("in.png", 4):
                arguments = [source, *chain, "--cpu", "--threads", threads, "--format", "pam"]
                with self.subTest(arguments=" ".join(map(str, arguments))):
                    self.assertTrue(self.imgconv(*arguments, "-o", "-", input=data).stdout == want)
                    self.assertTrue(self.tightest(arguments, 60_000, data)[0] == want)

    def test_gpu_bands_agree(self):
        self.need_gpu()
        self.generate("in.pam", "301x2500", 4)
        for chain in map(str.split, CHAINS[2:5]):
            want = self.imgconv("in.pam", *chain, "--cpu", "-o", "-").stdout
            got = self.imgconv("in.pam", *chain, "--gpu", "--no-fallback", "--max-memory", "2M", "-o", "-")
            self.assertTrue(got.stdout == want, chain)

    def test_gpu_bands_are_encoded_in_pieces(self):
        """Without a GPU the same bands fall back to the CPU."""
        self.generate("in.ppm", "3000x2000")
        for name in "out.png", "out.tif", "out.jpg", "out.ppm":
            results = set()
            for backend in "--cpu", "--gpu":
                done = self.imgconv("in.ppm", "-b", 1, backend, "--threads", 7, "--checksum", "-o", name)
                results.add((done.stdout, Path(name).read_bytes()))
            self.assertEqual(len(results), 1, name)

    def test_an_image_need_not_fit_in_memory(self):
        self.generate("in.ppm", "500x4000")
        data = Path("in.ppm").read_bytes()
        want = self.imgconv("in.ppm", "--gaussian", 2, "--cpu", "-o", "-").stdout
        for source, border in ("in.ppm", "replicate"), ("-", "replicate"), ("in.ppm", "wrap"):
            arguments = [source, "--gaussian", 2, "--cpu", "--border", border]
            output, limit = self.tightest(arguments, 200_000, data)
            self.assertLess(limit, len(data) / 4)
            self.assertEqual(output == want, border == "replicate")

    def test_what_must_be_whole_is_refused_by_name(self):
        self.generate("in.ppm", "500x2000")
        for arguments in ["in.ppm", "--verify"], ["in.ppm", "--repeat", 2], ["-", "--border", "wrap"]:
            self.refused(
                *arguments,
                *("-b", 1, "--max-memory", "2M", "-o", "out.ppm"),
                input=Path("in.ppm").read_bytes(),
                status=1,
                naming=["--max-memory"],
            )

    def test_encoded_files_do_not_depend_on_threads(self):
        self.generate("in.ppm", "300x900")
        for name in "out.png", "out.jpg", "out.bmp", "out.pfm", "out.npy":
            results = set()
            for threads in 1, 2, 5:
                self.imgconv("in.ppm", "-b", 1, "--cpu", "--threads", threads, "-o", name)
                results.add(Path(name).read_bytes())
            self.assertEqual(len(results), 1, name)

    def test_float_checksums_do_not_depend_on_threads(self):
        self.generate("in.ppm", "300x900")
        arguments = "in.ppm", "--gaussian", 1, "--cpu", "--type", "f64", "--checksum", "--threads"
        self.assertEqual(self.imgconv(*arguments, 1).stdout, self.imgconv(*arguments, 5).stdout)

    def test_threads_are_used_and_reported(self):
        self.generate("in.ppm", "600x900")
        done = self.imgconv("in.ppm", "-b", 0, "--cpu", "--threads", 3, "--timings", "-")
        self.assertEqual(json.loads(done.stdout)["threads"], 3)
        self.assert_same_image(read_pam("in_out.ppm"), read_pam("in.ppm"))

    def test_truncation_in_a_late_band_leaves_nothing(self):
        self.generate("in.ppm", "600x900")
        arguments = "-", "-b", 1, "--threads", 4, "-o", "out.ppm"
        data = Path("in.ppm").read_bytes()[:-5000]
        self.refused(*arguments, input=data, status=1, naming=["standard input"])
        self.refused(*arguments, "--crop", "9x9", input=data, status=1, naming=["standard input"])
