"""bench, model, selftest and the classic command lines, against sums worked out here."""

import csv
import io
import json
import os
import random
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from support import NO_GPU, ROOT, CliTest, has_gpu, read_npy, write_npy

SMALL_BENCH = (
    "bench --size 97x61 --image-sizes 40x30,80x60 --radii 0,4 --kernel-sizes 1,4,5 --repeat 3".split()
)


def random_rows(height, width, draw):
    return [[draw() for _ in range(width)] for _ in range(height)]


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


class StudyTest(CliTest):
    def setUp(self):
        super().setUp()
        self.random = random.Random(5)

    def assert_refused(self, done, words):
        self.assertIn(words, done.stderr)
        self.assertEqual(done.stderr.count("\n"), 1, done.stderr)


class BenchTest(StudyTest):
    def test_table_csv_json_and_plots_hold_the_same_measurements(self):
        outputs = ["--csv", "b.csv", "--json", "b.json", "--plots", "plots <&>"]
        table = self.imgconv(*SMALL_BENCH, "--backends", "cpu,reference", *outputs).stdout.decode()
        found = json.loads(Path("b.json").read_text())
        rows = list(csv.DictReader(io.StringIO(Path("b.csv").read_text())))
        steps = [("image", 40, 3), ("image", 80, 3), ("blur", 97, 1), ("blur", 97, 9)]
        steps += [("kernel", 97, side) for side in (1, 4, 5)]
        self.assertEqual(
            [(r["sweep"], r["width"], r["kernel_side"], r["ran_on"]) for r in found["results"]],
            [(*step, backend) for step in steps for backend in ("cpu", "reference")],
        )
        self.assertEqual(len(rows), len(found["results"]))
        self.assertEqual(len(re.findall(r"% +\w+ +reference ", table)), len(rows))
        for row, result in zip(rows, found["results"]):
            ms, pixels = result["median_ms"], result["width"] * result["height"]
            self.assertEqual((float(row["median_ms"]), row["algorithm"]), (ms, result["algorithm"]))
            self.assertEqual((row["upload_ms"], result["download_ms"]), ("0", 0))
            self.assertTrue(result["p25_ms"] <= ms <= result["p75_ms"])
            self.assertAlmostEqual(result["mpixel_per_s"] * ms * 1e3 / pixels, 1, places=4)
            self.assertAlmostEqual(result["roofline_percent"] * ms / result["roofline_ms"], 100, places=2)
            if result["roof"] == "memory":
                least = 2 * 3 * pixels / found["cpu"]["bytes_per_second"]
            else:
                operations = (2 * result["kernel_side"] ** 2 - 1) * 3 * pixels
                least = operations / found["cpu"]["operations_per_second"][result["roof"]]
            self.assertAlmostEqual(result["roofline_ms"] / (least * 1e3), 1, places=4)
        self.assertEqual(sorted(os.listdir("plots <&>")), ["blur.svg", "image.svg", "kernel.svg"])
        texts = set(svg_texts("plots <&>/blur.svg"))
        self.assertLessEqual(
            {"Blur radius (pixels)", "Filter time (ms, log scale)", "cpu", "reference", "4"}, texts
        )

    def test_counters_are_reported_or_their_absence_is_explained(self):
        done = self.imgconv(
            *SMALL_BENCH, "--sweeps", "dilated", "--backends", "cpu", "--counters", "--json", "-"
        )
        result = json.loads(done.stdout)["results"][0]
        for field, name in ("cpu_ms", b"CPU time"), ("instructions", b"instructions"):
            if name in done.stderr:
                self.assertIsNone(result[field])
                self.assertIn(b"perf_event_open", done.stderr)
            else:
                self.assertGreater(result[field], 0)

    def test_a_missing_gpu_is_named_and_never_replaced(self):
        done = self.imgconv(*SMALL_BENCH, "--type", "f32", "--json", "-", env=NO_GPU)
        self.assertEqual({result["backend"] for result in json.loads(done.stdout)["results"]}, {"cpu"})
        self.assertIn(b"GPU back ends and the block sweep are skipped", done.stderr)
        self.imgconv(*SMALL_BENCH, "--backends", "gpu-shared", status=3, env=NO_GPU)

    def test_block_sweep_on_the_gpu(self):
        self.need_gpu()
        results = json.loads(self.imgconv(*SMALL_BENCH, "--sweeps", "block", "--json", "-").stdout)["results"]
        self.assertEqual(
            [(result["block"], result["ran_on"]) for result in results],
            [
                (block, backend)
                for block in (4, 8, 16, 32)
                for backend in ("gpu-global", "gpu-tiled", "gpu-shared")
            ],
        )
        self.assertTrue(all(result["upload_ms"] > 0 and result["download_ms"] > 0 for result in results))

    def test_refusals(self):
        for arguments, status, words in [
            ("--sweeps image,size", 2, "'size'"),
            ("--blocks 4,,8", 2, "--blocks"),
            ("--radii " + "1," * 32 + "1", 2, "at most 32"),
            ("--type i64", 2, "u8, f32 or f64"),
            ("--csv - --json -", 2, "both"),
            ("--csv missing/b.csv", 1, "missing/b.csv"),
            ("--plots /dev/null", 1, "/dev/null"),
            ("--backends cpu --image-sizes 16777216x16777216", 1, "memory"),
        ]:
            self.refused("bench", *arguments.split(), status=status, naming=[words])


class ModelTest(StudyTest):
    def model(self, arguments):
        text = self.imgconv("model", *arguments.split()).stdout.decode()
        return " ".join(text.split())

    def test_the_textbook_figures(self):
        small = self.model("--size 1024x768 --kernel-size 3 --peak-gflops 1638.4")
        self.assertIn("flops 13,308,484", small)
        self.assertIn("compute bound 8.12 us", small)
        self.assertNotIn("memory bound", small)
        large = self.model("--size 1024x768 --kernel-size 11 --peak-gflops 1638.4")
        self.assertIn("flops 185,235,492", large)
        self.assertIn("6.798 Gpixel/s", large)

    def test_the_slower_bound_sets_the_expected_time(self):
        text = self.model("--size 12x7 --kernel-size 3 --peak-gflops 0.001 --bandwidth 0.001")
        self.assertIn("bytes, no reuse 3,600", text)  # 50 outputs x 18 floats
        self.assertIn("bytes, perfect reuse 572", text)  # 84 + 9 + 50 floats
        self.assertIn("expected, no reuse 3600.00 us 0.000 Gpixel/s set by memory", text)
        self.assertIn("expected, perfect reuse 850.00 us 0.000 Gpixel/s set by compute", text)

    def test_plot(self):
        self.assertIn("GFLOP/s", self.model("--size 64x10 --repeat 2 --plot m.svg"))
        texts = set(svg_texts("m.svg"))
        self.assertLessEqual({"CPU measured", "CPU roofline", "Speed (Gpixel/s, log scale)", "3", "9"}, texts)
        self.assertEqual("GPU measured" in texts, has_gpu())

    def test_refusals(self):
        for arguments, words in [
            ("--size 9x4 --kernel-size 5", "does not fit"),
            ("--bandwidth 0", "--bandwidth"),
            ("--size 16777216x16777216 --kernel-size 1023", "2^64"),
        ]:
            self.refused("model", *arguments.split(), naming=[words])


class SelftestTest(StudyTest):
    def test_names_what_ran_and_what_was_skipped(self):
        text = self.imgconv("selftest", env=NO_GPU).stdout.decode()
        self.assertRegex(text, r"(?m)^cpu +passed (\d+) of \1 ")
        for backend in "gpu-global", "gpu-tiled", "gpu-shared", "gpu-tensor", "cufft", "cudnn":
            self.assertRegex(text, rf"(?m)^{backend} +skipped: \w")
        self.assertTrue(text.endswith("\nTest PASSED\n"))

    def test_covers_the_gpu(self):
        self.need_gpu()
        self.assertRegex(self.script("classic/conv5x5").stdout, r"(?ms)^gpu-shared +passed .*^Test PASSED$")


class ImageBlurTest(StudyTest):
    def test_both_ways_give_the_box_mean(self):
        Path("-a $b.pgm").write_bytes(b"P5\n3 1\n255\n" + bytes([90, 9, 45]))
        for shared, backend in (0, "gpu-global"), (1, "gpu-shared"):
            done = self.script("classic/imageBlur", "-a $b.pgm", shared, "--timings", "-")
            self.assertEqual(Path("-a $b_out.pgm").read_bytes()[-3:], bytes([11, 16, 6]))
            self.assertEqual(json.loads(done.stdout)["backend"], backend if has_gpu() else "cpu")
            os.remove("-a $b_out.pgm")
        self.assert_refused(self.script("classic/imageBlur", "a.ppm", 2, status=2), "0|1")

    def write_images(self):
        for number in range(1, 11):
            Path(f"{number}.ppm").write_bytes(
                b"P6\n%d 5\n255\n" % (number + 4) + self.random.randbytes(15 * (number + 4))
            )

    def batch_rows(self, *arguments, env=None):
        self.write_images()
        text = self.script("batch.sh", "--images", ".", "--repeat", 2, *arguments, env=env).stdout
        return text, list(csv.DictReader(io.StringIO(Path("batch.csv").read_text())))

    def test_batch_passes_the_filter_on_and_calls_no_cpu_run_a_gpu_run(self):
        text, rows = self.batch_rows("-k", "1 2 3;4 5 6", "--border", "valid", env=NO_GPU)
        self.assertEqual(
            [(row["image"], row["width"], row["height"], row["backend"]) for row in rows],
            [(f"{number}.ppm", str(number + 2), "4", "cpu") for number in range(1, 11)],
        )
        self.assertIn("gpu-shared cannot run here", text)
        self.assertNotIn("agree", text)

    def test_batch_times_just_the_filter_that_it_is_given(self):
        filters = self.imgconv("--help", text=True).stdout.split("\nFilters")[1].split("\n\n")[0]
        values = {"sobel": "", "dog": " 1,2", "kernel": " sharpen"}
        calls = [f"--{name}{values.get(name, ' 2')}" for name in re.findall(r"(?m)^  .{4}--(\w+)", filters)]
        self.assertIn("--log 2", calls)
        for given, timed in [
            *((call, call) for call in [*calls, "--gauss=2 --type f32"]),
            ("--border replicate", "--blur 1 --border replicate"),
            ("--type f32", "--blur 1 --type f32"),
        ]:
            text, rows = self.batch_rows(*given.split(), env=NO_GPU)
            self.assertIn(f"Filter time of {timed}, ", text)
            self.assertEqual((len(rows), svg_texts("batch.svg")[0]), (10, f"Filter time of {timed}"))

    def test_batch_draws_a_line_and_keeps_text_as_text(self):
        self.write_images()
        name = os.fsdecode(b'<b>&"\1\xff.txt')
        Path(name).write_text("1 2 1\n")
        self.command(ROOT / "scripts/batch.sh", "--images", ".", "--csv", "-t.csv", "-k", name, env=NO_GPU)
        self.assertEqual(svg_texts("-t.svg")[0], 'Filter time of -k <b>&"  .txt')
        (line,) = ElementTree.parse("-t.svg").iter("{http://www.w3.org/2000/svg}polyline")
        across = [float(point.split(",")[0]) for point in line.get("points").split()]
        self.assertEqual((len(set(across)), across), (10, sorted(across)))

    def test_batch_says_what_its_images_take_and_how_to_remove_them(self):
        self.assertIn("--blurr", self.script("batch.sh", "--images", ".", "--blurr", 1, status=2).stderr)
        self.assertEqual(os.listdir(), [])
        self.write_images()
        os.mkdir("a $b")
        for number in range(3, 11):
            os.rename(f"{number}.ppm", f"a $b/{number}.ppm")
        before = set(os.listdir("a $b"))
        first = self.script("batch.sh", "--images", "a $b", "--repeat", 1, env=NO_GPU).stdout.splitlines()[0]
        self.assertIn(" 7 MB", first)
        self.command("bash", "-c", first.split(": ")[1])
        self.assertEqual(set(os.listdir("a $b")), before | {"batch.csv", "batch.svg"})

    def test_batch_lets_floats_differ_on_the_gpu(self):
        self.need_gpu()
        self.assertIn("agree", self.batch_rows("--log", 1.5, "--type", "f32")[0])

    def test_batch_on_the_gpu(self):
        self.need_gpu()
        text, rows = self.batch_rows()
        ladder = ["cpu", "gpu-global", "gpu-shared", "gpu-tiled"]
        ladder += ["gpu-tensor"] * ("gpu-tensor cannot run" not in text)
        self.assertEqual([row["backend"] for row in rows], ladder * 10)
        self.assertIn("agree byte for byte", text)
        self.assertLessEqual(set(ladder), set(svg_texts("batch.svg")))


class Conv5x5Test(StudyTest):
    HEIGHT, WIDTH = 6, 9

    def write_inputs(self):
        weights = random_rows(5, 5, lambda: self.random.uniform(0, 1))
        Path("size").write_text(f"{self.HEIGHT} {self.WIDTH}\n")
        Path("sharpen").write_text(" ".join(str(weight) for row in weights for weight in row))
        return weights

    def assert_convolved(self, path, image, weights):
        header, line = Path(path).read_text().splitlines()
        got = [float(word) for word in line.split()]
        self.assertEqual((header, len(got)), ("# 0.0001", len(image)))
        for index, value in enumerate(got):
            i, j = divmod(index, self.WIDTH)
            expected = sum(
                weights[a][b] * image[(i + a - 2) * self.WIDTH + j + b - 2]
                for a in range(5)
                for b in range(5)
                if 0 <= i + a - 2 < self.HEIGHT and 0 <= j + b - 2 < self.WIDTH
            )
            self.assertAlmostEqual(value, expected, delta=1e-5 * expected)
        return got

    def test_the_output_follows_the_formula_and_can_be_fed_back(self):
        weights = self.write_inputs()
        image = [self.random.uniform(0, 1) for _ in range(self.HEIGHT * self.WIDTH)]
        Path("-image").write_text(" ".join(map(str, image)))
        self.assertEqual(self.script("classic/conv5x5", "size", "sharpen", "-image").stdout, "Test PASSED\n")
        self.script("classic/conv5x5", "size", "sharpen", "-image", "once; twice")
        once = self.assert_convolved("once; twice", image, weights)
        self.script("classic/conv5x5", "size", "sharpen", "once; twice", "once; twice")
        self.assert_convolved("once; twice", once, weights)

    def test_one_argument_writes_a_random_result(self):
        self.assertEqual(self.script("classic/conv5x5", "out").stdout, "Test PASSED\n")
        header, line = Path("out").read_text().splitlines()
        self.assertEqual((header, line.count(" ") + 1), ("# 0.0001", 1024 * 1024))

    def test_refusals(self):
        self.write_inputs()
        Path("short").write_text("1 2 3")
        self.assert_refused(self.script("classic/conv5x5", "a", "b", status=2), "SIZE FILTER IMAGE")
        self.assert_refused(self.script("classic/conv5x5", "size", "edge", "short", status=1), "edge")
        self.assert_refused(self.script("classic/conv5x5", "short", "sharpen", "short", status=1), "height")
        self.assert_refused(self.script("classic/conv5x5", "size", "sharpen", "short", status=1), "short")


class BankTest(StudyTest):
    def test_convolve_prints_the_checksum_of_each_run(self):
        expected = sum(
            (c + k) * (2 - i + 2 - j) * c * (x + i - 1 + y + j - 1)
            for k in range(4)
            for c in range(3)
            for y in range(5)
            for x in range(7)
            for j in range(3)
            for i in range(3)
            if 0 <= x + i - 1 < 7 and 0 <= y + j - 1 < 5
        )
        text = self.script("classic/convolve", "-s", "7x5", "-f", 4, "-n", 1).stdout
        sums = re.findall(r"Checksum: (\S+)\n  Time: [0-9.]+ ms", text)
        self.assertEqual(sums, [f"{expected}.000000"] * (4 - text.count("cannot run here")))
        self.assertIn("CPU: cpu on", text)
        self.assertEqual("basic: gpu-global on" in text and "tiled: gpu-shared on" in text, has_gpu())

    def check_asymmetric_bank(self, backends):
        image, bank = random_rows(2, 96, lambda: self.random.randint(-50, 50) / 4)
        write_npy("in.npy", (6, 8, 2), image)
        write_npy("bank.npy", (3, 2, 3, 5), bank[:90])
        expected = [
            sum(
                bank[((k * 2 + c) * 3 + 2 - a) * 5 + 4 - b] * image[((y + a - 1) * 8 + x + b - 2) * 2 + c]
                for c in range(2)
                for a in range(3)
                for b in range(5)
                if 0 <= y + a - 1 < 6 and 0 <= x + b - 2 < 8
            )
            for y in range(6)
            for x in range(8)
            for k in range(3)
        ]
        for backend in backends:
            self.imgconv(
                "in.npy", "-k", "bank.npy", "--flip", "--backend", backend, "--no-fallback", "-o", "o.npy"
            )
            self.assertEqual(list(read_npy("o.npy")[0].samples), expected, backend)

    def test_asymmetric_bank(self):
        self.check_asymmetric_bank(["reference", "cpu"])

    def test_asymmetric_bank_on_the_gpu(self):
        self.need_gpu()
        self.check_asymmetric_bank(["gpu-global", "gpu-shared"])


class DilatedTest(StudyTest):
    def write_matrix(self, path, height, width, largest):
        rows = random_rows(height, width, lambda: self.random.randint(0, largest))
        Path(path).write_text(
            f"{height}\n{width}\n" + "".join(" ".join(map(str, row)) + " \n" for row in rows)
        )
        return rows

    def test_every_run_gives_the_wrapped_sums(self):
        for largest in 255, 10**7:
            image, kernel = (
                self.write_matrix("in put.in", 9, 14, largest),
                self.write_matrix("k.in", 6, 4, largest),
            )
            expected = [
                [
                    sum(
                        image[(i + 2 * a) % 9][(j + 2 * b) % 14] * kernel[a][b]
                        for a in range(6)
                        for b in range(4)
                    )
                    for j in range(11)
                ]
                for i in range(4)
            ]
            text = self.script(
                "classic/dilated_conv", "-i", "in put.in", "-k", "k.in", "-r", "-o", "o.txt"
            ).stdout
            lines = Path("o.txt").read_text().splitlines()
            self.assertEqual([[int(word) for word in line.split()] for line in lines], expected)
            self.assertEqual(
                re.findall(r"Checksum: (\d+)", text), [str(sum(map(sum, expected)))] * (3 + has_gpu())
            )

    def test_refusals(self):
        self.write_matrix("small.in", 2, 2, 9)
        self.write_matrix("large.in", 3, 3, 9)
        Path("bare.in").write_text("1 2\n3 4\n")
        Path("cut.in").write_text("3\n3\n1 2 3\n4 5\n")
        for image, kernel, words in [
            ("small.in", "large.in", "larger"),
            ("bare.in", "small.in", "bare.in: expected the row count"),
            ("cut.in", "small.in", "cut.in"),
            ("missing.in", "small.in", "missing.in"),
        ]:
            self.assert_refused(
                self.script("classic/dilated_conv", "-i", image, "-k", kernel, status=1), words
            )
        self.assert_refused(self.script("classic/dilated_conv", "-i", "small.in", status=2), "usage")
