"""Many files in one call: folders, lists, collisions, bad files, resuming, shards and progress."""

import csv
import json
import os
from pathlib import Path

from oracle import box, convolved, rounded
from support import NO_GPU, CliTest, needs_programs, needs_stb, noise, read_pam, write_pam

IMAGES = {f"{i:02}.pgm": noise(3 + i % 5, 2 + i % 3, seed=i) for i in range(24)}


class WithFolder(CliTest):
    def setUp(self):
        super().setUp()
        os.mkdir("in")
        for name, image in IMAGES.items():
            write_pam(f"in/{name}", image)

    def assert_blurred(self, folder, names):
        self.assertEqual(sorted(os.listdir(folder)), sorted(names))
        for name in names:
            self.assert_same_image(read_pam(Path(folder, name)), rounded(convolved(IMAGES[name], box(1))))


class Trees(CliTest):
    NAMES = sorted(["1.pgm", "a/1.pgm", "a/b c/d/2.pgm", *(f"e{i}/1.pgm" for i in range(9))])

    def setUp(self):
        super().setUp()
        for name in [*self.NAMES, ".git/3.pgm", "a/4.XCF", "a/b c/5.xcf"]:
            Path("in", name).parent.mkdir(parents=True, exist_ok=True)
            Path("in", name).write_bytes(b"P5 1 1 255\n%c" % len(name))
        os.symlink("..", "in/a/circle")

    def assert_mirrored(self, folder, rename=str):
        found = {str(path.relative_to(folder)): path.read_bytes()[-1] for path in Path(folder).rglob("*.p?m")}
        self.assertEqual(found, {rename(name): 2 * len(name) for name in self.NAMES})

    def test_folders_are_mirrored_and_the_rest_is_counted(self):
        summary = self.imgconv("in", "-r", "-k", 2, "-o", "out/").stderr
        self.assertRegex(summary, b"12 files done.*passed over: 1 hidden, 2 .xcf, 1 linked folder\n")
        self.assert_mirrored("out")
        self.imgconv("in/", "-r", "-k", 2, "-o", "named/x-{name}.pam")
        self.assert_mirrored("named", lambda name: name[:-5] + f"x-{name[-5]}.pam")
        os.mkdir("here")
        self.imgconv("../in", "-r", "-k", 2, cwd="here")
        self.assert_mirrored("here", lambda name: name.replace(".", "_out."))

    def test_output_folder_is_not_searched(self):
        call = "-r", "-k", 2, "-o", "in/a/out/"
        self.imgconv("in", *call)
        self.assert_mirrored("in/a/out")
        self.assertIn(b"1 output folder", self.imgconv("in", *call, "--skip-existing").stderr)
        self.assert_mirrored("in/a/out")
        self.assertIn(b"1 output folder", self.imgconv("in/e0", "in/a/out", *call, "--skip-existing").stderr)

    def test_shards_divide_files_of_one_name_and_resume(self):
        counts = []
        for shard in "1/2", "2/2":
            summary = self.imgconv("in", "-r", "-k", 2, "-o", "out/", "--shard", shard).stderr
            counts.append(int(summary.split()[1]))
        self.assertEqual((sum(counts), min(counts) > 1), (12, True))
        os.remove("out/a/1.pgm")
        summary = self.imgconv("in", "-r", "-k", 2, "-o", "out", "--skip-existing").stderr
        self.assertIn(b"1 file done, 11 already there", summary)
        self.assert_mirrored("out")

    def test_two_trees_that_collide_and_one_file_for_all(self):
        self.refused("in/e0", "in/e1", "-r", "-k", 2, "-o", "out/", naming=["out/1.pgm"])
        self.refused("in", "-r", "-k", 2, "-o", "all.pgm", naming=["all.pgm"])

    def test_hint_where_all_images_lie_deeper(self):
        self.refused("in/a/b c", "-k", 2, status=1, naming=["no image", "--recursive"])


class Batches(WithFolder):
    def test_folder_gives_its_images_only(self):
        os.mkdir("in/nested.pgm")
        for name in "notes.txt", "timings.csv", ".hidden.pgm", "README":
            Path("in", name).write_text("not an image")
        for threads in 1, 5:
            summary = self.imgconv("in", "-b", 1, "--threads", threads, "-o", f"{threads}/").stderr
            self.assertRegex(summary, rb"\Aimgconv: 24 files done in [\d.]+ s \(.*files/s.*\); [^\n]*\n\Z")
            passed = b"1 hidden, 1 without extension, 1 folder (see --recursive), 1 .txt, 1 .csv"
            self.assertEqual(summary.split(b"passed over: ")[1].strip(), passed)
            self.assert_blurred(str(threads), IMAGES)

    @needs_stb
    def test_every_extension_of_jpeg(self):
        names = ["a.JFIF", "b.jpe", "c.jpeg"]
        os.mkdir("photos")
        for name in names:
            self.imgconv("in/00.pgm", "-b", 0, "-o", f"photos/{name}")
        self.imgconv("photos", "-b", 1, "-o", "out/")
        self.assertEqual([Path("out", name).read_bytes()[:2] for name in names], [b"\xff\xd8"] * 3)

    def test_empty_folder(self):
        os.mkdir("empty")
        self.refused("empty", "-b", 1, status=1, naming=["empty", "no image"])

    def test_in_place(self):
        self.imgconv("in", "-b", 1, "--in-place")
        self.assert_blurred("in", IMAGES)

    def test_bad_files_do_not_stop_the_rest(self):
        Path("in/05.pgm").write_text("P5 9 9 255\n")
        os.symlink("gone", "in/dangling.pgm")
        done = self.imgconv("in", "-b", 1, "-o", "out/", "--timings", "-", status=1)
        records = [json.loads(line) for line in done.stdout.splitlines()]
        self.assertEqual(
            sorted(r["input"] for r in records if "error" in r), ["in/05.pgm", "in/dangling.pgm"]
        )
        self.assertEqual((len(records), len(done.stderr.splitlines())), (25, 3))
        self.assertIn(b"23 files done, 2 failed", done.stderr)
        self.assert_blurred("out", IMAGES.keys() - {"05.pgm"})

    def test_collisions_are_refused_before_any_work(self):
        os.mkdir("other")
        os.symlink("in", "link")
        for name in "other/07.pgm", "other/03.pnm", "00.pgm", "00_out.pgm":
            write_pam(name, IMAGES["00.pgm"])
        for arguments, texts in [
            ("in -o one.pgm", ["in/00.pgm", "in/01.pgm", "one.pgm"]),
            ("in -o -", ["standard output"]),
            ("in other/07.pgm -o out/", ["in/07.pgm", "other/07.pgm"]),
            ("in other/07.pgm -o out/ --shard 1/50", ["in/07.pgm", "other/07.pgm"]),
            ("in other/03.pnm -o out/{name}.png", ["out/03.png"]),
            ("in other/03.pnm -o link/{name}.pgm", ["03.pgm"]),
            ("in -o {name}/../same.pgm", ["same.pgm"]),
            ("00.pgm 00_out.pgm", ["replace the input 00_out.pgm"]),
        ]:
            with self.subTest(arguments):
                self.refused(*arguments.split(), "-b", 1, naming=texts)

    def test_what_concerns_every_file_is_said_once(self):
        self.refused("in", "-b", 1, "-o", "{name}.heic", "--threads", 4, naming=[".heic"])
        self.refused("in", "-b", 1, "--gpu", "--no-fallback", "--threads", 4, status=3, env=NO_GPU)
        notes = self.imgconv("in", "-b", 1, "--gpu", "-q", "-o", "out/", env=NO_GPU).stderr
        self.assertEqual(len(notes.splitlines()), 1, notes)

    def test_lists(self):
        Path("list").write_bytes(b"\xef\xbb\xbfin/00.pgm\r\n\r\n\n \t\r\n \nin/01.pgm")
        self.imgconv("--files-from", "list", "in/02.pgm", "-b", 1, "-o", "lines/")
        self.assert_blurred("lines", ["00.pgm", "01.pgm", "02.pgm"])

        os.rename("in/03.pgm", "in/a\nb.pgm")
        names = b"in/a\nb.pgm\0in/04.pgm\0"
        self.imgconv("--files-from", "-", "-0", "-b", 1, "-o", "nul/", input=names)
        self.assertEqual(sorted(os.listdir("nul")), ["04.pgm", "a\nb.pgm"])
        self.refused("--files-from", "-", "-b", 1, input=names, naming=["standard input", "line 2", "-0"])
        self.assertIn(b"0 files done", self.imgconv("--files-from", "-", "-b", 1, input=b"").stderr)

    def test_skip_existing_resumes_and_adds_to_the_timings(self):
        arguments = "-b", 1, "-o", "out/", "--skip-existing", "--timings", "t.csv"
        self.imgconv("in/00.pgm", "in/01.pgm", *arguments)
        before = os.stat("out/00.pgm")
        self.assertIn(b"22 files done, 2 already there", self.imgconv("in", *arguments).stderr)
        self.assertEqual(os.stat("out/00.pgm").st_ino, before.st_ino)
        self.assert_blurred("out", IMAGES)
        rows = csv.DictReader(Path("t.csv").read_text().splitlines())
        self.assertEqual(sorted(row["input"] for row in rows), [f"in/{name}" for name in IMAGES])

    def test_shards_part_the_inputs_by_name_alone(self):
        for shard in "123":
            self.imgconv("in", "-b", 1, "--shard", f"{shard}/3", "-o", f"{shard}/")
        shares = [os.listdir(shard) for shard in "123"]
        self.assertEqual(sorted(sum(shares, [])), list(IMAGES))
        some = list(IMAGES)[:4:-1]
        self.imgconv(
            *(Path("in", name).resolve() for name in some), "-b", 1, "--shard", "2/3", "-o", "again/"
        )
        self.assert_blurred("again", set(shares[1]) & set(some))

    def test_checksums_name_their_files(self):
        lines = self.imgconv("in", "-b", 0, "--checksum").stdout.decode().splitlines()
        self.assertEqual(set(lines), {f"Checksum: {sum(i.samples)}  in/{name}" for name, i in IMAGES.items()})

    def test_a_large_file_gets_all_the_memory(self):
        self.imgconv("generate", "noise", "--size", "600x500", "-o", "in/large.ppm")
        self.imgconv("in", "-b", 0, "--verify", "--threads", 8, "--max-memory", "6M", "-o", "out/")
        self.assertEqual(Path("out/large.ppm").read_bytes(), Path("in/large.ppm").read_bytes())

    def test_a_large_pipe_is_read_only_once(self):
        image = self.imgconv("generate", "noise", "--size", "600x500", "-o", "-").stdout
        options = "-b", 0, "--verify", "--threads", 8, "--max-memory", "6M"
        self.imgconv("/dev/stdin", "in", *options, "-o", "out/{name}.pnm", input=image)
        self.assertEqual(Path("out/stdin.pnm").read_bytes(), image)

    def test_progress_bar_on_a_terminal(self):
        shown = self.on_terminal("in", "-b", "1", "-o", "out/")
        self.assertRegex(shown, r"\r\[\.{24}\] 0/24 files")
        self.assertRegex(shown, r"\r\[#{24}\] 24/24 files, [\d.]+/s, 0:00 left")
        self.assertRegex(shown, r"\r\x1b\[Kimgconv: 24 files done[^\r]*\r\n\Z")
        self.assertEqual(self.on_terminal("in", "-b", "1", "-o", "out/", "-q"), "")

    def test_results_do_not_run_into_the_bar(self):
        shown = self.on_terminal("in", "-b", "1", "--checksum", "--timings", "-")
        lines = [line.rsplit("\r", 1)[-1].replace("\x1b[K", "") for line in shown.split("\r\n")]
        self.assertEqual(sorted(line[:9] for line in lines[:48]), ["Checksum:"] * 24 + ['{"input":'] * 24)


class ClusterScripts(WithFolder):
    @needs_programs("parallel")
    def test_parallel_keeps_arguments_as_they_are(self):
        folder = "it's {} $HOME {.} :::"
        arguments = "in", "-k", "1 1 1;1 1 1;1 1 1", "--normalize", "-o", f"{folder}/{{name}}.pgm"
        self.script("cluster/parallel.sh", "3", *arguments)
        self.assert_blurred(folder, IMAGES)
        merged = self.script("cluster/merge_timings.py", "timings").stdout.splitlines()
        self.assertEqual([json.loads(line)["input"] for line in merged], [f"in/{name}" for name in IMAGES])

    def test_array_tasks_are_counted_from_the_first(self):
        array = {"SLURM_ARRAY_TASK_MIN": "0", "SLURM_ARRAY_TASK_MAX": "1", "SLURM_ARRAY_TASK_COUNT": "2"}
        for task in "01":
            array["SLURM_ARRAY_TASK_ID"] = task
            self.script("cluster/slurm_array.sh", "in", "-b", "1", "-o", "out/", env=array)
        self.assert_blurred("out", IMAGES)
        array |= {"SLURM_ARRAY_TASK_MAX": "7", "SLURM_ARRAY_TASK_ID": "7"}
        done = self.script("cluster/slurm_array.sh", "in", "-b", "1", status=2, env=array)
        self.assertIn("SHARDS", done.stderr)

    def test_merge_prefers_a_later_success_and_survives_a_cut_line(self):
        good = {"input": "a", "width": 2, "height": 3, "frames": 1, "backend": "cpu", "ms": {"total": 4}}
        lines = [
            json.dumps(record)
            for record in ({"input": "a", "error": "x"}, good, {"input": "b", "error": "y"})
        ]
        Path("1.jsonl").write_text("\n".join(lines) + '\n{"input":"c","wid')
        done = self.script("cluster/merge_timings.py", "1.jsonl", status=1)
        self.assertEqual(
            [json.loads(line) for line in done.stdout.splitlines()], [good, json.loads(lines[2])]
        )
        self.assertRegex(done.stderr, r"(?s)1.jsonl: line 4 .*1 done, 1 failed")
