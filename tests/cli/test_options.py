"""Wrong calls, output names and conversions, and the options that check, time and explain."""

import csv
import json
import os
import re
from pathlib import Path

from oracle import Image, box, convolved, rounded
from support import (
    NO_GPU,
    CliTest,
    build_info,
    has_gpu,
    needs_stb,
    noise,
    read_npy,
    read_pam,
    write_npy,
    write_pam,
)

STAGES = "read", "gpu_init", "upload", "filter", "download", "write", "total"
PICTURE = noise(9, 7, 3)

# The arguments after "a.ppm", and what the message must name.
WRONG_CALLS = [
    ("", "no filter|--blur 1"),
    ("--blurr 1", "--blurr|did you mean --blur?"),
    ("-blur 1", "-blur|did you mean --blur?"),
    ("--gausian=2", "--gausian;|--gaussian"),
    ("-b 1 --xyzzy", "--xyzzy|--help"),
    ("-b 1 -z", "-z|--help"),
    ("-b 1 --no", "--no"),
    ("--un 1", "--un;|did you mean --unsharp or --unrounded?"),
    ("--gaussian 1 --normalize", "--normalize has no meaning for --gaussian 1|--blur, --kernel"),
    ("--unsharp 1 --normalize", "--normalize has no meaning for --unsharp 1"),
    ("--sobel --normalize", "--normalize has no meaning for --sobel"),
    ("--normalize --gaussian 1 --sobel", "--normalize has no meaning for any of these filters"),
    ("-b 1 --kernel-size 3x3", "--kernel-size has no meaning for --blur 1|goes after --kernel"),
    ("--gaussian 1 --kernel-size 3x3", "--kernel-size has no meaning for --gaussian 1"),
    ("--blur", "--blur needs a value"),
    ("--blur --shared", "--blur needs a value"),
    ("--sobel=3", "--sobel takes no value"),
    ("--blur -1", "--blur|'-1'"),
    ("--blur 1.5", "whole number|'1.5'"),
    ("--blur 4097", "4096"),
    ("--blur 99999999999999999999", "4096"),
    ("--gaussian 0", "--gaussian|positive"),
    ("--gaussian nan", "--gaussian|'nan'"),
    ("--gaussian 1,2.5", "RADIUS"),
    ("--gaussian 1366", "limit of 4096"),
    ("--gaussian 1e300", "limit of 4096"),
    ("--unsharp 1,1,-1", "THRESHOLD"),
    ("--unsharp 1,2,3,4", "--unsharp"),
    ("-k 1,2;3", "-k '1,2;3'"),
    ("-b 1 --border mirror", "symmetric|reflect101"),
    ("-b 1 --border reflect", "symmetric|reflect101"),
    ("-b 1 --border clamp", "'clamp'|replicate"),
    ("-b 1 --divisor 0", "--divisor"),
    ("-b 1 --divisor 1/0", "--divisor"),
    ("-b 1 --bias inf", "--bias"),
    ("-b 1 --dilation 0", "--dilation"),
    ("-b 9 --dilation 60000", "--dilation|limit"),
    ("-b 1 --anchor 1", "X,Y"),
    ("-b 1 --anchor 3,0", "outside the 3x3"),
    ("-k 1,2,3,4 --kernel-size 3x3", "3x3"),
    ("-k sharpen --kernel-size 8194x1", "8193"),
    ("-b 1 --crop 5", "--crop|WIDTHxHEIGHT"),
    ("-b 1 --size 0x4", "--size"),
    ("-b 1 --type u32", "'u32'|f64"),
    ("-b 1 --format heic", "heic|imgconv info"),
    ("-b 1 -o b.heic", "b.heic|.png"),
    ("-b 1 -o b.gif", "b.gif|.png"),
    ("-b 1 --output=", "empty"),
    ("-b 1 --quality 101", "1 to 100"),
    ("-b 1 --compression 10", "0 to 9"),
    ("-b 1 --alpha none", "independent"),
    ("-b 1 --backend opencl", "'opencl'|gpu-shared"),
    ("-b 1 --threads 0", "--threads"),
    ("-b 1 --block 33", "4 to 32"),
    ("-b 1 --device -1", "--device"),
    ("-b 1 --repeat 0", "--repeat"),
    ("-b 1 --max-memory lots", "500M"),
    ("-b 1 --shard 0/4", "from 1"),
    ("-b 1 --shard 5/4", "--shard"),
    ("-b 1 --shard 2", "I/N"),
    ("- - -b 1", "standard input"),
    ("-b 1 --checksum -o -", "standard output"),
    ("-b 1 --checksum -o /dev/stdout", "standard output"),
    ("-b 1 --timings photo.PNG", "--timings|photo.PNG"),
    ("--sharpen", "-k sharpen"),
    ("sharpen", "did you mean -k sharpen?"),
    ("blur 3", "did you mean --blur?"),
    ("help", "did you mean --help?"),
    ("selftest", "imgconv selftest"),
    ("\u2014blur 1", "long dash"),
    ("--blur 5x5", "say --blur 2"),
    ("-b 1 --border", "--border needs a value|replicate"),
    ("--sobel 3", "no input 3|no option takes"),
    ("--unsharp 1.5 0.8", "no input 0.8|commas"),
    ("-k 1 2 1", "no input 2|quote"),
    ("-b 1 --timings - -o -", "--timings|standard output"),
    ("-b 1 --timings a.ppm", "--timings|a.ppm"),
    ("-b 1 " * 65, "64 filters"),
]

FAILURES = [
    ("missing.ppm -b 1", "missing.ppm|No such file"),
    ("a.ppm -k sharpn", "sharpn|imgconv info"),
    ("a.ppm -k missing.txt", "missing.txt"),
    ("a.ppm -b 4 --border valid", "a.ppm|valid|9x7"),
    ("a.ppm -b 1 --crop 10x1", "a.ppm|--crop 10x1|9x7"),
    ("a.ppm -b 1 -o nowhere/b.ppm", "nowhere/b.ppm|folder does not exist"),
    ("a.ppm -b 1 -o a.ppm/b/", "a.ppm/b"),
    ("a.ppm -b 1 --timings nowhere/t.json", "nowhere/t.json"),
    ("a.ppm -b 1 --max-memory 10", "a.ppm|--max-memory"),
    ("a.ppm -k 1e300,1", "a.ppm|64 bits"),
    ("a.ppm -k 1e307,0.123456789 --type f64 -o b.npy", "a.ppm|64 bits"),
    ("--files-from missing.txt -b 1", "missing.txt"),
]


class WithPicture(CliTest):
    def setUp(self):
        super().setUp()
        write_pam("a.ppm", PICTURE)


class WrongCalls(WithPicture):
    def test_each_gets_one_line_and_status_2(self):
        self.refused(naming=["no input", "--help"])
        for arguments, texts in WRONG_CALLS:
            with self.subTest(arguments):
                self.refused("a.ppm", *arguments.split(), naming=texts.split("|"))

    def test_failures_name_file_and_cause(self):
        for arguments, texts in FAILURES:
            with self.subTest(arguments):
                self.refused(*arguments.split(), status=1, naming=texts.split("|"))

    def test_only_what_is_close_is_suggested(self):
        for call, meant in [
            ("a.ppm --guassian 1", "--gaussian"),
            ("a.ppm --gaussian-blur 1", "--gaussian"),
            ("a.ppm --BLUR 1", "--blur"),
            ("a.ppm --normalise", "--normalize"),
            ("a.ppm --sigma 1", "--sigma-y or --sigma-z"),
            ("--hlep", "--help"),
            ("a.ppm -b 1 --border replicte", "replicate"),
            ("a.ppm -b 1 --alpha weight", "weighted"),
            ("a.ppm -b 1 --backend gpu_shared", "gpu-shared"),
            ("a.ppm -k sharpn", "sharpen"),
            ("a.ppm -k motion", "motion5"),
            ("a.ppm -k blur", "the filter --blur"),
            ("benhc", "'imgconv bench'"),
            ("generate chekerboard", "checkerboard"),
            *((f"a.ppm --{word} 1", None) for word in "roi rot box mask median resize rotate scale".split()),
            ("a.ppm -b 1 --border clamp", None),
            ("a.ppm -b 1 --type u32", None),
            ("a.ppm -k median", None),
            ("photos", None),
            ("bench.png", None),
            ("generate plaid", None),
        ]:
            message = self.imgconv(*call.split(), status=1 if "-k" in call else 2).stderr.decode()
            self.assertEqual(re.findall(r"did you mean (.*)\?", message), [meant] if meant else [], call)
        os.rename("a.ppm", "benhc")
        self.imgconv("benhc", "-b", 1)

    def test_numbers_are_decimal(self):
        for option in "--divisor", "--bias", "--max-memory":
            self.refused("a.ppm", "-b", 1, option, "0x10", naming=[option])
        self.refused("a.ppm", "-b", 1, "--divisor", "1/0x10", naming=["--divisor"])
        self.refused("a.ppm", "--unsharp", "1,0x2", naming=["--unsharp"])

    def test_radius_x_sigma_is_given_our_spelling(self):
        for option, value, ours in [
            ("--gaussian", "0x10", "--gaussian 10\n"),
            ("--gaussian", "5x1.5", "--gaussian 1.5,5\n"),
            ("--blur", "0x8", "--gaussian 8,"),
            ("--unsharp", "0x1+1+0.05", "--unsharp 1["),
        ]:
            self.refused("a.ppm", option, value, naming=[f"say {ours}"])

    def test_subcommands(self):
        self.refused("info", "a.ppm", naming=["--explain"])
        self.refused("generate", "card", naming=["-o"])
        self.refused("generate", "plaid", "-o", "b.ppm", naming=["plaid"])
        self.refused("generate", "card", "b.ppm", naming=["b.ppm", "-o"])

    def test_a_second_picture_is_an_input_not_the_output(self):
        self.refused("a.ppm", "b.ppm", "-b", 1, naming=["b.ppm", "-o b.ppm"])

    def test_a_failed_download_is_no_picture(self):
        Path("a.jpg").write_text("<html>\n404 Not Found\n</html>\n")
        self.refused("a.jpg", "-b", 1, status=1, naming=["a.jpg: its content is not what its extension says"])

    def test_bank_for_other_channels(self):
        write_npy("bank.npy", (1, 2, 1, 1), [1, 1])
        self.refused("a.ppm", "-k", "bank.npy", status=1, naming=["a.ppm", "2 channels", "has 3"])

    def test_whole_sums_that_overflow_are_not_rounded(self):
        write_npy("wide.npy", (1, 2), [2**61, 2**61], "i8")
        self.refused("wide.npy", "-k", "3 5", status=1, naming=["wide.npy", "64 bits", "f64"])
        Path("cell.txt").write_text(f"{2**40}")
        chain = "-k", 2**15, "-k", 2**15, "-k", 3
        self.assertEqual(
            float(self.imgconv("cell.txt", *chain, "--type", "f64", "-o", "-").stdout), 3 * 2**70
        )

    def test_control_characters_in_a_name_stay_on_one_line(self):
        self.refused("no\nsuch\033[2J.ppm", "-b", 1, status=1, naming=["no?such?[2J.ppm"])

    def test_timings_never_replace_a_kernel_or_a_list(self):
        Path("k.csv").write_text("1,2,1\n")
        Path("list.csv").write_text("a.ppm\n")
        self.refused("a.ppm", "-k", "k.csv", "--timings", "k.csv", naming=["k.csv"])
        self.refused("a.ppm", "-k", "k.csv", "-o", "./k.csv", naming=["k.csv"])
        self.refused("--files-from", "list.csv", "-b", 1, "--timings", "list.csv", naming=["list.csv"])
        self.assertEqual((Path("k.csv").read_text(), Path("list.csv").read_text()), ("1,2,1\n", "a.ppm\n"))


class Outputs(WithPicture):
    def test_names(self):
        os.mkdir("there")
        for arguments, name in [
            ("a.ppm", "a_out.ppm"),
            ("-i a.ppm --format pam", "a_out.pam"),
            ("a.ppm -o B.PPM", "B.PPM"),
            ("a.ppm -o there", "there/a.ppm"),
            ("a.ppm -o new/deep/", "new/deep/a.ppm"),
            ("a.ppm -o {name}/{name}-soft.pam", "a/a-soft.pam"),
            ("a.ppm -o plain", "plain"),
            ("a.ppm -o odd.png --format ppm", "odd.png"),
        ]:
            with self.subTest(arguments):
                self.assertEqual(self.imgconv("-b", 0, *arguments.split()).stdout, b"")
                self.assert_same_image(read_pam(name), PICTURE)

    def test_double_extensions_stay_together(self):
        for name, arguments, want in [
            ("a.ome.tif", "", "a_out.ome.tif"),
            ("a.b.OME.TIFF", "", "a.b_out.OME.TIFF"),
            ("a.fits.gz", "", "a_out.fits.gz"),
            ("a.fits.fz", "", "a_out.fits.fz"),
            ("a.home.tif", "", "a.home_out.tif"),
            (".ome.tif", "", ".ome_out.tif"),
            ("a.ome.tif", "--format tiff", "a_out.ome.tiff"),
            ("a.ome.tif", "--format npy", "a_out.npy"),
            ("a.ome.tif", "-o out/", "out/a.ome.tif"),
            ("a.ome.tif", "-o soft-{name}.tif", "soft-a.ome.tif"),
            ("a.fits.gz", "-o {name}-soft.fits", "a-soft.fits"),
        ]:
            write_pam(name, PICTURE)
            text = self.imgconv(name, "-b", 0, "--explain", *arguments.split()).stdout.decode()
            self.assertEqual(re.search(r"(?m)^output +(\S+):", text)[1], want)

    def test_default_output_is_in_the_current_folder(self):
        os.mkdir("in")
        os.rename("a.ppm", "in/-x.y.ppm")
        self.imgconv("-b", 0, "--", "in/-x.y.ppm")
        self.assertEqual(sorted(os.listdir()), ["-x.y_out.ppm", "in"])

    def converted(self, image, name, *arguments, saying=""):
        write_pam("in.pam", image)
        notes = self.imgconv(
            "in.pam", "-b", 0, "--alpha", "keep", "-q", "-o", name, *arguments
        ).stderr.decode()
        self.assertEqual(len(notes.splitlines()), bool(saying), notes)
        self.assertIn(saying, notes)
        self.imgconv(name, "-b", 0, "-o", "back.pam")
        return read_pam("back.pam").samples

    def test_colour_to_grey_and_back(self):
        primaries = Image(3, 1, 3, 255, (255, 0, 0, 0, 255, 0, 0, 0, 255))
        self.assertEqual(self.converted(primaries, "b.pgm", saying="grey"), (76, 150, 29))
        self.assertEqual(self.converted(Image(1, 1, 1, 255, (7,)), "b.ppm"), (7, 7, 7))

    def test_alpha_is_laid_over_white(self):
        image = Image(3, 1, 4, 255, (9, 9, 9, 0, 0, 100, 255, 51, 1, 2, 3, 255))
        want = 255, 255, 255, 204, 224, 255, 1, 2, 3
        self.assertEqual(self.converted(image, "b.ppm", saying="over white"), want)

    @needs_stb
    def test_depth_is_rescaled(self):
        deep = Image(1, 1, 3, 65535, (128, 129, 65535))
        self.assertEqual(self.converted(deep, "b.bmp", saying="rescaled"), (0, 1, 255))
        self.assertEqual(self.converted(deep, "b.ppm", "--type", "u8"), (0, 1, 255))
        self.assertEqual(
            self.converted(Image(2, 1, 1, 255, (1, 255)), "b.pgm", "--type", "u16"), (257, 65535)
        )

    def test_no_rescale_keeps_the_values(self):
        write_pam("a.pam", Image(2, 1, 1, 255, (1, 255)))
        self.imgconv("a.pam", "-k", "2.5", "--type", "u16", "--no-rescale", "-o", "b.pgm")
        self.assertEqual(read_pam("b.pgm"), Image(2, 1, 1, 65535, (3, 638)))
        self.imgconv("b.pgm", "-b", 0, "--type", "u8", "--no-rescale", "-o", "c.pgm")
        self.assertEqual(read_pam("c.pgm"), Image(2, 1, 1, 255, (3, 255)))
        self.refused("a.pam", "-b", 0, "--no-rescale", naming=["--type"])

    def test_a_matrix_becomes_a_picture_by_clamping(self):
        Path("m.txt").write_text("-5 2.5 0 1\n300 7 254.6 9\n")
        self.assertIn(b"clamped", self.imgconv("m.txt", "-b", 0, "-o", "m.pgm").stderr)
        self.assertEqual(read_pam("m.pgm").samples, (0, 3, 0, 1, 255, 7, 255, 9))

    def test_a_matrix_of_small_numbers_is_no_picture(self):
        write_npy("m.npy", (1, 3), [0, 100, 201], "i4")
        self.imgconv("m.npy", "-k", "1/2", "-o", "m.fits")
        self.assertEqual(
            self.imgconv("m.fits", "-k", 1, "--format", "txt", "-o", "-").stdout, b"0 50 100.5\n"
        )
        self.imgconv("m.npy", "-k", 1, "--type", "u16", "-o", "m.pgm")
        self.assertEqual(read_pam("m.pgm").samples, (0, 100, 201))

    def test_text_is_whole_or_reads_back_exactly(self):
        Path("m.txt").write_text("1 2 3 4 5 6\n")
        arguments = "m.txt", "--size", "3x2", "-k", "-1 1", "--kernel-size", "2x1", "--border", "valid"
        self.assertEqual(self.imgconv(*arguments, "--format", "csv", "-o", "-").stdout, b"1,1\n1,1\n")
        thirds = self.imgconv(*arguments, "--divisor", 3, "-o", "-").stdout
        self.assertEqual([float(word) for word in thirds.split()], [1 / 3] * 4)

    def test_a_float_matrix_can_be_rounded_to_integers(self):
        write_npy("m.npy", (1, 3), [-1.5, 0.5, 1e6 + 0.25])
        self.imgconv("m.npy", "-b", 0, "--type", "i32", "-o", "whole.npy")
        self.assertEqual(read_npy("whole.npy"), (Image(3, 1, 1, 0, (-1, 1, 10**6)), "i4"))

    def test_a_type_that_may_be_too_narrow_is_said(self):
        write_npy("m.npy", (1, 2), [2**30, 5], "i4")
        notes = self.imgconv("m.npy", "-k", "4", "--type", "i32", "-q", "-o", "o.npy").stderr
        self.assertRegex(notes, rb"limit of i32.*i64")
        self.assertEqual(read_npy("o.npy")[0].samples, (2**31 - 1, 20))
        self.assertEqual(self.imgconv("m.npy", "-k", "1", "--type", "i32", "-q", "-o", "o.npy").stderr, b"")

    def test_values_beyond_white_get_a_note(self):
        self.imgconv("a.ppm", "-b", 0, "--type", "f32", "-o", "levels.pfm")
        self.assertIn(b"-k 1/255", self.imgconv("levels.pfm", "-b", 0, "--type", "u8", "-o", "b.ppm").stderr)
        done = self.imgconv("levels.pfm", "-k", "1/255", "--type", "u8", "-q", "-o", "b.ppm")
        self.assertEqual((done.stderr, read_pam("b.ppm")), (b"", PICTURE))

    def test_hints(self):
        for arguments, hint in [
            (["-k", "1 2 1;2 4 2;1 2 1"], rb"\Aimgconv: note: .*clipped.*--normalize.*\n\Z"),
            (["-b", 1, "--size", "4x4"], rb"\Aimgconv: note: --size .*does not resize.*\n\Z"),
            (["-k", "edge", "--normalize"], rb"\Aimgconv: note: .*sum to zero.*\n\Z"),
            (["-k", "1 2 1;2 4 2;1 2 1", "--normalize"], rb"\A\Z"),
        ]:
            self.assertRegex(self.imgconv("a.ppm", "-q", *arguments).stderr, hint)


class Reports(WithPicture):
    def test_version_and_help(self):
        self.assertRegex(self.imgconv("--version").stdout, rb"\Aimgconv \d+\.\d+\.\d+\n\Z")
        self.assertTrue(self.imgconv("--help").stdout.startswith(b"Examples:\n"))

    def test_table(self):
        table = self.imgconv("a.ppm", "-b", 1, "--cpu").stderr.decode()
        self.assertRegex(table, r"(?s)a.ppm -> a_out.ppm, 9x7x3 u8.*back end +cpu.*border +zero")
        self.assertEqual(
            re.findall(r"(\w+) +[\d.]+ ms", table), ["read", "filter", "write", "other", "total"]
        )
        self.assertEqual(self.imgconv("a.ppm", "-b", 1, "-q").stderr, b"")

    def test_table_adds_up(self):
        self.imgconv("generate", "noise", "--size", "300x200", "-o", "one.ppm")
        Path("four.ppm").write_bytes(Path("one.ppm").read_bytes() * 4)
        for call in ["one.ppm", "four.ppm", "four.ppm --radius-z 1"] + ["one.ppm --gpu"] * has_gpu():
            done = self.imgconv(*call.split(), "-b", 4, "--verify", "--repeat", 9, "--timings", "-")
            table, record = done.stderr.decode(), json.loads(done.stdout.splitlines()[-1])
            ms = {name: float(time) for name, time in re.findall(r"(\w+) +(-?[\d.]+) ms", table)}
            total = ms.pop("total")
            self.assertAlmostEqual(sum(ms.values()), total, delta=0.01)
            self.assertRegex(table, r"filter .* the median of 9 runs\n +repeats .* the other 8 and a warm-up")
            # Of nine runs, four besides the median take at least as long.
            self.assertGreater(ms["repeats"], 3.9 * ms["filter"])
            self.assertGreater(ms["verify"], 0)
            self.assertEqual(tuple(record["ms"]), STAGES)
            for name in "verify", "repeats":
                self.assertAlmostEqual(record[f"{name}_ms"], ms[name], delta=0.001)

    def test_table_names_each_filter_and_warns_of_the_default_border(self):
        arguments = "-b", 2, "-k", "1 2", "--border", "zero", "--gaussian", 1, "--dilation", 2, "-b", 0
        lines = self.imgconv("a.ppm", *arguments).stderr.decode().splitlines()
        self.assertEqual(
            [line.split(None, 1)[1] for line in lines if line.startswith(("  kernel", "  border"))],
            [
                "--blur 2 (5x5)",
                "zero by default, so edges darken; --border replicate avoids that",
                "1 2 (2x1)",
                "zero",
                "--gaussian 1 (7x7, dilation 2)",
                "replicate",
                "--blur 0 (1x1)",
                "zero",
            ],
        )

    def test_a_block_without_effect_gets_a_note(self):
        for backend in [], ["--cpu"], ["--no-shared"]:
            notes = self.imgconv("a.ppm", "-b", 1, "--block", 16, "-q", *backend, env=NO_GPU).stderr
            self.assertIn(b"--block had no effect, as the filter ran on the CPU", notes)

    def test_a_gpu_kernel_that_ignores_the_block_gets_a_note(self):
        self.need_gpu()
        write_pam("b.ppm", noise(200, 100, 3))
        for backend, algorithm, ignores in [
            ("gpu-global", "global", False),
            ("gpu-tiled", "tiled", False),
            ("gpu-shared", "shared_tile", False),
            ("gpu-shared", "shared_dot", False),
            ("gpu-shared", "shared_separable", True),
        ]:
            arguments = "b.ppm", "-b", 1, "--block", 8, "-q", "--backend", backend
            notes = self.imgconv(*arguments, env={"IMGCONV_ALGORITHM": algorithm}).stderr
            self.assertEqual(b"GPU kernel sets its own" in notes, ignores, algorithm)

    def test_a_gaussian_cut_to_a_box_gets_a_note(self):
        self.assertIn(b"nearly a box", self.imgconv("a.ppm", "--gaussian", "5,2", "-q").stderr)
        self.assertEqual(self.imgconv("a.ppm", "--gaussian", "2,5", "-q").stderr, b"")

    def test_an_algorithm_can_be_forced_where_it_accepts(self):
        for name, algorithm in ("direct", "direct"), ("running_box", "running"), ("bank", ""):
            done = self.imgconv("a.ppm", "-b", 1, "--cpu", "--timings", "-", env={"IMGCONV_ALGORITHM": name})
            self.assertIn(algorithm, json.loads(done.stdout)["algorithm"])
            self.assert_same_image(read_pam("a_out.ppm"), rounded(convolved(PICTURE, box(1))))
        self.refused("a.ppm", "-b", 1, env={"IMGCONV_ALGORITHM": "magic"}, naming=["magic", "fourier"])

    def test_a_missing_driver_leaves_the_cpu_all_its_threads(self):
        if has_gpu():
            self.skipTest("there is a driver")
        self.imgconv("generate", "noise", "--size", "2000x1500", "-o", "large.ppm")
        # imgconv waits only a moment to learn that there is no driver, and a busy machine may miss that.
        runs = (
            self.imgconv("large.ppm", "-b", 1, "--gpu", "--threads", 6, "--timings", "-") for _ in range(5)
        )
        self.assertIn(6, (json.loads(done.stdout)["threads"] for done in runs))

    def test_auto_takes_the_gpu_for_heavy_work_only(self):
        self.need_gpu()
        with open("large.ppm", "wb") as file:
            file.truncate(file.write(b"P6 8000 6000 255\n") + 8000 * 6000 * 3)
        for filter, backend in (["--blur", 1], "cpu"), (["--gaussian", 100], "gpu"):
            text = self.imgconv("large.ppm", *filter, "--threads", 2, "--explain").stdout.decode()
            self.assertRegex(text, f"back end +{backend}")

    def test_missing_gpu_warns_once_or_exits_3(self):
        for backend in (
            ["--gpu"],
            ["--shared"],
            ["--no-shared"],
            ["--backend", "gpu-tensor"],
            ["--backend", "gpu-tiled"],
        ):
            done = self.imgconv("a.ppm", "-b", 1, *backend, "-q", "--timings", "-", env=NO_GPU)
            self.assertRegex(done.stderr, rb"\Aimgconv: .*cannot run: .+; using the CPU\n\Z")
            self.assertEqual(json.loads(done.stdout)["backend"], "cpu")
            self.assert_same_image(read_pam("a_out.ppm"), rounded(convolved(PICTURE, box(1))))
            self.refused("a.ppm", "-b", 1, *backend, "--no-fallback", "-o", "b.ppm", status=3, env=NO_GPU)

    def test_a_gpu_that_the_build_cannot_serve_gets_the_cpu_and_a_way_to_rebuild(self):
        self.need_gpu()
        major, minor = re.search(r"GPU 0: .*compute capability (\d+)\.(\d)", build_info()).groups()
        advice = f"rebuild with CUDA_ARCHS={major}{minor}"
        # The driver then passes over the machine code, and may not compile the PTX either.
        no_code = {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
        write_pam("b.pgm", noise(400, 300))
        long_enough_for_auto = "--threads", 1, "--repeat", 10000
        for options in ["--shared"], ["--gpu"], long_enough_for_auto:
            done = self.imgconv("b.pgm", "-k", "disc11", *options, "-q", "--timings", "-", env=no_code)
            self.assertRegex(done.stderr.decode(), rf"\Aimgconv: note: .*{advice}; using the CPU\n\Z")
            self.assertEqual(json.loads(done.stdout)["backend"], "cpu")
        self.imgconv("a.ppm", "-b", 1, "--shared", env=no_code)
        self.assert_same_image(read_pam("a_out.ppm"), rounded(convolved(PICTURE, box(1))))
        self.refused("a.ppm", "-b", 1, "--gpu", "--no-fallback", status=3, naming=[advice], env=no_code)

    def test_checksum(self):
        want = sum(rounded(convolved(PICTURE, box(2))).samples)
        self.assertEqual(self.imgconv("a.ppm", "-b", 2, "--checksum").stdout, b"Checksum: %d\n" % want)
        self.assertEqual(os.listdir(), ["a.ppm"])

    def test_checksum_beyond_64_bits(self):
        for value in 2**60 + 1, -(2**60) - 1:
            write_npy("m.npy", (5, 8), [value] * 40, "i8")
            self.assertEqual(
                self.imgconv("m.npy", "-k", "1", "--checksum").stdout, b"Checksum: %d\n" % (40 * value)
            )

    def test_checksum_of_small_floats_keeps_its_digits(self):
        write_npy("m.npy", (1, 2), [1e-9, 2.5e-9])
        self.assertEqual(float(self.imgconv("m.npy", "-b", 0, "--checksum").stdout.split()[1]), 1e-9 + 2.5e-9)

    def test_verify(self):
        self.assertEqual(self.imgconv("a.ppm", "--unsharp", 1, "--verify").stdout, b"Test PASSED\n")
        done = self.imgconv("a.ppm", "-b", 0, "--verify", "-o", "-")
        self.assertEqual(done.stdout, Path("a.ppm").read_bytes())
        self.assertIn(b"Test PASSED", done.stderr)

    def test_repeat_filters_the_input_not_its_own_result(self):
        record = json.loads(self.imgconv("a.ppm", "-b", 1, "--repeat", 5, "--timings", "-").stdout)
        low, high = record["filter_quartiles_ms"]
        self.assertTrue(0 < low <= record["ms"]["filter"] <= high, record)
        self.assert_same_image(read_pam("a_out.ppm"), rounded(convolved(PICTURE, box(1))))

    def test_json_record(self):
        self.imgconv("a.ppm", "-b", 1, "--border", "valid", "--sobel", "--cpu", "--timings", "t.jsonl")
        record = json.loads(Path("t.jsonl").read_text())
        want = {"input": "a.ppm", "output": "a_out.ppm", "width": 7, "height": 5, "channels": 3}
        want |= {"type": "u8", "backend": "cpu", "border": "valid,replicate", "frames": 1}
        self.assertEqual({key: record[key] for key in want}, want)
        self.assertEqual(tuple(record["ms"]), STAGES)
        self.assertEqual(
            [stage for stage in STAGES if record["ms"][stage] == 0], ["gpu_init", "upload", "download"]
        )

    def test_hostile_names_stay_text(self):
        names = ['q"u,o;te\\.ppm', "new\nline\t.ppm", "=1+1.ppm", "é😀.ppm", os.fsdecode(b"bad\xff\xc3.ppm")]
        for name in names:
            write_pam(name, PICTURE)
        arguments = *names, 'gone",.ppm', "-b", 0, "-o", "out/", "--timings"
        lines = self.imgconv(*arguments, "-", status=1).stdout.decode("utf-8").splitlines()
        outputs = {record["input"]: record.get("output") for record in map(json.loads, lines)}
        self.assertEqual(outputs, {'gone",.ppm': None} | {name: f"out/{name}" for name in names})

        self.imgconv(*arguments, "t.CSV", status=1)
        with open("t.CSV", newline="", encoding="utf-8", errors="surrogateescape") as file:
            rows = list(csv.DictReader(file))
        self.assertFalse([row for row in rows if None in row or None in row.values()])
        want = {"'" + name if name[0] == "=" else name: "9" for name in names} | {'gone",.ppm': ""}
        self.assertEqual({row["input"]: row["width"] for row in rows}, want)
        self.assertEqual([row["input"] for row in rows if "No such file" in row["error"]], ['gone",.ppm'])

    def test_timings_that_cannot_be_written(self):
        self.assertIn(b"/dev/full", self.imgconv("a.ppm", "-b", 0, "--timings", "/dev/full", status=1).stderr)

    def test_explain_writes_nothing(self):
        arguments = (
            "a.ppm",
            "-k",
            "0.25 0.5;0.125 0.125",
            "--flip",
            "--gaussian",
            1,
            "--explain",
            "-o",
            "new/",
        )
        text = self.imgconv(*arguments).stdout.decode()
        self.assertRegex(
            text, r"(?s)weights +1 +1\n +4 +2\n +over 8,.*exact.*7x7.*quantised.*back end +cpu.*auto"
        )
        self.assertEqual(os.listdir(), ["a.ppm"])
