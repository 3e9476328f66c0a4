"""Standard input and output, streams of frames, and pipelines with ffmpeg and netpbm."""

import itertools
import json
import os
import re
import subprocess
from pathlib import Path

from oracle import box, convolved, rounded
from support import (
    IMGCONV,
    ROOT,
    CliTest,
    build_info,
    needs_programs,
    needs_stb,
    noise,
    pam_bytes,
    pam_frames,
    read_array,
    write_npy,
    write_pam,
)

FRAMES = noise(9, 7, 3), noise(9, 7, 3, seed=2), noise(4, 11, 3, 1023), noise(1, 1, 3)


def blurred(frames, border="zero"):
    return [rounded(convolved(frame, box(1, border))) for frame in frames]


class Pipes(CliTest):
    def shell(self, pipeline):
        return self.command("bash", "-o", "pipefail", "-c", pipeline, IMGCONV).stdout

    def test_frames_of_changing_size_and_depth(self):
        for border in "zero", "wrap":
            done = self.imgconv("-", "-b", 1, "--border", border, input=b"".join(map(pam_bytes, FRAMES)))
            self.assertEqual(pam_frames(done.stdout), blurred(FRAMES, border))
            self.assertIn(b"4 frames", done.stderr)

    @needs_stb
    def test_every_frame_of_a_stream_of_whole_files(self):
        kinds = ["png", "jpg"] + ["webp"] * ("write  libwebp" in build_info())
        for kind, env in itertools.product(kinds, [{}, {"IMGCONV_WITHOUT": "isal,zlib,libpng,libjpeg"}]):
            files = [
                self.imgconv("-", "-b", 0, "--format", kind, input=pam_bytes(f)).stdout for f in FRAMES[:2]
            ]
            singles = [self.imgconv("-", "-b", 1, input=file, env=env).stdout for file in files]
            for gap in b"", bytes(9), b"\r\n--frame\r\nContent-Type: image\r\n\r\n":
                stream = gap.join(files * 2)
                done = self.imgconv("-", "-b", 1, "-q", input=stream, env=env)
                self.assertEqual((done.stdout, done.stderr), (b"".join(singles * 2), b""))
            Path("film").write_bytes(stream)
            self.imgconv("film", "-b", 1, "--format", kind, "-o", "out.stream", env=env)
            self.assertEqual(Path("out.stream").read_bytes(), done.stdout)
            self.assertIn(
                b"truncated", self.imgconv("-", "-b", 1, input=stream[:-9], env=env, status=1).stderr
            )

    def test_y4m_is_named(self):
        self.refused(
            "-", "-b", 1, input=b"YUV4MPEG2 W2 H2 F25:1\nFRAME\nabcdef", status=1, naming=["y4m", "ppm"]
        )

    def test_frames_keep_their_own_channels(self):
        frames = noise(3, 3, 3), noise(3, 3, 1), noise(3, 3, 4)
        stream = b"".join(map(pam_bytes, frames))
        done = self.imgconv("-", "-b", 0, "--alpha", "keep", "--format", "pam", input=stream)
        self.assertEqual(pam_frames(done.stdout), list(frames))

    def test_each_frame_leaves_before_the_next_arrives(self):
        command = [IMGCONV, "-", "-b", "1", "-q", "-o", "-"]
        with subprocess.Popen(
            ["timeout", "300", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as child:
            for frame, want in zip(FRAMES, map(pam_bytes, blurred(FRAMES))):
                child.stdin.write(pam_bytes(frame))
                child.stdin.flush()
                self.assertEqual(child.stdout.read(len(want)), want)
        self.assertEqual(child.returncode, 0)

    def test_stream_has_one_record_and_one_checksum(self):
        Path("film.ppm").write_bytes(b"".join(map(pam_bytes, FRAMES)))
        self.imgconv("film.ppm", "-b", 1, "--checksum", "--timings", "t.jsonl", "-o", "out.ppm")
        record = json.loads(Path("t.jsonl").read_text())
        total = sum(sum(frame.samples) for frame in blurred(FRAMES))
        self.assertEqual((record["frames"], record["checksum"]), (4, str(total)))
        self.assertEqual(pam_frames(Path("out.ppm").read_bytes()), blurred(FRAMES))

    def test_cut_stream_fails_after_its_whole_frames(self):
        stream = pam_bytes(FRAMES[0]) + pam_bytes(FRAMES[1])[:-9]
        done = self.imgconv("-", "-b", 1, input=stream, status=1)
        self.assertTrue(done.stdout.startswith(pam_bytes(blurred(FRAMES)[0])))
        self.assertRegex(done.stderr, rb"\Aimgconv: standard input: [^\n]*\n\Z")
        self.refused("-", "-b", 1, "-o", "out.ppm", input=stream, status=1)

    @needs_stb
    def test_frames_are_not_dropped_for_a_single_image_format(self):
        stream = b"".join(map(pam_bytes, FRAMES[:2]))
        kinds = ["ppm", "png", "jpg", "fits"] + ["tif"] * ("write  libtiff" in build_info())
        for kind in kinds:
            self.imgconv("-", "-b", 0, "--format", kind, "-o", "film", input=stream)
            for output in "out.png", "out.jpg", "out.bmp", "out.txt":
                with self.subTest(kind=kind, output=output):
                    for name, content in ("film", b""), ("-", Path("film").read_bytes()):
                        done = self.imgconv(name, "-b", 1, "-o", output, input=content, status=1)
                        self.assertRegex(done.stderr.decode(), f"{output}: .* holds one image")
                        self.assertEqual(os.listdir(), ["film"])

    @needs_stb
    def test_a_stream_of_whole_files_makes_an_array(self):
        stream = self.imgconv(
            "-", "-b", 0, "--format", "png", input=b"".join(map(pam_bytes, FRAMES[:2]))
        ).stdout
        self.imgconv("-", "-k", 1, "-o", "out.npy", input=stream)
        self.assertEqual(read_array("out.npy")[:2], ((2, 7, 9, 3), FRAMES[0].samples + FRAMES[1].samples))

    def test_standard_input_gets_its_extension_in_a_folder(self):
        for name, content in [
            ("stdin.pgm", pam_bytes(noise(3, 2))),
            ("stdin.ppm", pam_bytes(noise(300, 200, 3))),
            ("stdin.pam", pam_bytes(noise(3, 2, 4))),
            ("stdin.txt", b"1 2\n3 4\n"),
        ]:
            self.imgconv("-", "-k", 1, "--alpha", "keep", "-o", "out/", input=content)
            self.assertEqual(Path("out", name).read_bytes(), content)
        self.imgconv("-", "-k", 2, "-o", "out/", "--skip-existing", input=b"5\n")
        self.assertEqual(Path("out/stdin.txt").read_bytes(), b"1 2\n3 4\n")
        self.assertEqual(len(os.listdir("out")), 4)

    def test_empty_input(self):
        self.refused("-", "-b", 1, input=b"", status=1, naming=["standard input", "empty"])

    def test_small_whole_numbers_stay_exact_though_their_type_is_wide(self):
        write_npy("in.npy", (1, 1), [999], "i4")
        chain = ["-k", "30001"] * 3
        done = self.imgconv("-", *chain, "--format", "txt", "-o", "-", input=Path("in.npy").read_bytes())
        self.assertEqual(int(done.stdout), 999 * 30001**3)

    def test_closed_pipe_is_one_line(self):
        write_pam("a.ppm", FRAMES[0])
        for arguments in ["-o", "-"], ["--checksum"]:
            reading, writing = os.pipe()
            os.close(reading)
            command = [IMGCONV, "a.ppm", "-b", "1", "-q", *arguments]
            done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
            os.close(writing)
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, rb"\Aimgconv: standard output: [^\n]*Broken pipe\n\Z")

    def test_formats_through_pipes_and_process_substitution(self):
        write_pam("a.ppm", FRAMES[0])
        output = self.shell(
            '"$0" <(cat a.ppm) -b 0 --format png -o - | "$0" - -b 1 | "$0" - -b 0 --format ppm'
        )
        self.assertEqual(pam_frames(output), blurred(FRAMES[:1]))

    @needs_programs("ffmpeg")
    def test_between_two_ffmpegs(self):
        output = self.shell(
            "ffmpeg -v error -f lavfi -i testsrc=size=32x18 -frames:v 5 -f image2pipe -c:v ppm - |"
            'tee in.ppm | "$0" - --blur 1 -o - |'
            "ffmpeg -v error -f image2pipe -c:v ppm -i - -f rawvideo -pix_fmt rgb24 -"
        )
        frames = blurred(pam_frames(Path("in.ppm").read_bytes()))
        self.assertEqual((len(frames), output), (5, b"".join(bytes(frame.samples) for frame in frames)))

    @needs_programs("ffmpeg", "ffprobe")
    def test_the_documented_video_recipe_keeps_colours_rate_format_and_sound(self):
        recipe = re.search(r"(?s)```bash\n(.*?)```", (ROOT / "docs/guide/batches.md").read_text())[1]
        facts = "codec_type,r_frame_rate,nb_frames,pix_fmt,color_space,color_range,sample_aspect_ratio"
        for matrix, rate, options in [
            (
                "bt709",
                "30000/1001",
                "-pix_fmt yuv420p -colorspace bt709 -color_primaries bt709 -color_trc bt709",
            ),
            ("bt601", "12", "-pix_fmt yuv422p10le -aspect 2"),
            ("bt601:out_range=pc", "50", "-pix_fmt yuvj420p -colorspace smpte170m"),
        ]:
            self.shell(
                f"rm -f out.mp4; ffmpeg -y -f lavfi -i color=0x20bd30:32x16:{rate}:d=0.25,format=rgb24 "
                f"-f lavfi -i sine=d=0.25 -vf scale=out_color_matrix={matrix} {options} -crf 1 in.mp4"
            )
            self.shell('imgconv() { "$0" "$@"; }\n' + recipe)
            probe = f"ffprobe -v error -show_entries stream={facts} -of flat "
            self.assertEqual(self.shell(probe + "out.mp4"), self.shell(probe + "in.mp4"))
            first = " -frames:v 1 -f rawvideo -pix_fmt rgb24 -"
            before, after = (self.shell(f"ffmpeg -i {name}.mp4" + first) for name in ("in", "out"))
            self.assertLessEqual(max(abs(a - b) for a, b in zip(before, after)), 2)

    @needs_programs("pnmtoplainpnm", "pamflip", "pamsplit")
    def test_between_netpbm_programs(self):
        write_pam("a.ppm", FRAMES[2])
        output = self.shell('pamflip -lr a.ppm | pnmtoplainpnm | "$0" - -b 1 -o - | pamflip -lr')
        self.assertEqual(pam_frames(output), blurred(FRAMES[2:3]))
        output = self.shell(
            'cat a.ppm a.ppm | "$0" - -b 1 | pamsplit - part%d.ppm && cat part0.ppm part1.ppm'
        )
        self.assertEqual(pam_frames(output), blurred(FRAMES[2:3]) * 2)
