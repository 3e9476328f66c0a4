"""Whatever happens, the output is the old file or the whole new one."""

import os
import random
import resource
import signal
import stat
import struct
import subprocess
import time
import unittest
from pathlib import Path

from support import IMGCONV, CliTest, has_stb

HEADER = b"P5\n3 3\n255\n"
BLURRED = HEADER + bytes([40, 60, 40, 60, 90, 60, 40, 60, 40])
EXTENSIONS = ["pgm", "pfm", "png", "jpg", "tif", "bmp", "npy", "txt"] + ["tga", "hdr"] * has_stb()


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))


def access_list(user):
    """Linux's form of: the owner and `user` may write, the group and others nothing."""
    anybody = 2**32 - 1
    entries = (1, 6, anybody), (2, 6, user), (4, 0, anybody), (16, 6, anybody), (32, 0, anybody)
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


class Safety(CliTest):
    def setUp(self):
        super().setUp()
        Path("in.pgm").write_bytes(HEADER + bytes([90] * 9))

    def blur(self, output, *options, **more):
        return self.imgconv("in.pgm", "--blur", 1, "-q", "-o", output, *options, **more)

    def use_large_input(self):
        generator = random.Random(1)
        Path("in.pgm").write_bytes(
            b"P5 400 400 255\n" + bytes(generator.getrandbits(8) for _ in range(160000))
        )

    def assert_files(self, *names):
        self.assertEqual(sorted(os.listdir()), sorted(["in.pgm", *names]))

    def test_failed_write_keeps_the_old_file(self):
        self.use_large_input()
        for name in (f"out.{extension}" for extension in EXTENSIONS):
            with self.subTest(name):
                Path(name).write_text("old")
                done = self.blur(name, status=1, preexec_fn=limit_file_size)
                self.assertIn(f"{name}: cannot write: File too large".encode(), done.stderr)
                self.assertEqual(Path(name).read_text(), "old")
                os.remove(name)
                self.assert_files()

    @unittest.skipUnless(os.path.exists("/dev/full"), "there is no /dev/full")
    def test_full_disk(self):
        for extension in EXTENSIONS:
            with self.subTest(extension):
                self.assertIn(
                    b"No space left", self.blur("/dev/full", "--format", extension, status=1).stderr
                )

    def test_signal_in_mid_write(self):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            Path("out.pgm").write_text("old")
            with (
                self.subTest(number),
                subprocess.Popen(
                    [IMGCONV, "-", "--blur", "1", "-o", "out.pgm"],
                    stdin=subprocess.PIPE,
                    bufsize=0,
                    preexec_fn=lambda number=number: signal.signal(number, signal.SIG_DFL),
                ) as child,
            ):
                child.stdin.write(b"P5 2000 4000 255\n" + bytes(2000 * 3000))
                while len(os.listdir()) < 3 and child.poll() is None:
                    time.sleep(0.01)
                child.send_signal(number)
                self.assertEqual(child.wait(60), -number)
                self.assertEqual(Path("out.pgm").read_text(), "old")
                self.assert_files("out.pgm")

    def test_damaged_input_keeps_the_old_file(self):
        Path("out.pgm").write_text("old")
        self.imgconv(
            "-", "--blur", 1, "-o", "out.pgm", input=b"P5 2000 4000 255\n" + bytes(6000000), status=1
        )
        self.assertEqual(Path("out.pgm").read_text(), "old")
        self.assert_files("out.pgm")

    def test_output_may_be_the_input(self):
        self.blur("in.pgm")
        self.assertEqual(Path("in.pgm").read_bytes(), BLURRED)
        self.assert_files()

    def test_permissions_are_kept_and_new_files_follow_the_umask(self):
        self.blur("out.pgm", preexec_fn=lambda: os.umask(0o027))
        self.assertEqual(stat.S_IMODE(os.stat("out.pgm").st_mode), 0o640)
        os.chmod("out.pgm", 0o664)
        self.blur("out.pgm", preexec_fn=lambda: os.umask(0o077))
        self.assertEqual(stat.S_IMODE(os.stat("out.pgm").st_mode), 0o664)

    def test_access_control_lists_are_neither_lost_nor_gained(self):
        name = "system.posix_acl_access"
        Path("listed.pgm").touch()
        Path("plain.pgm").touch(0o640)
        try:
            os.setxattr("listed.pgm", name, access_list(1234))
            os.setxattr(".", "system.posix_acl_default", access_list(4321))
        except OSError as error:
            self.skipTest(f"no access control lists here: {error}")
        self.blur("listed.pgm")
        self.blur("plain.pgm")
        self.assertEqual(os.getxattr("listed.pgm", name), access_list(1234))
        self.assertNotIn(name, os.listxattr("plain.pgm"))
        self.assertEqual(stat.S_IMODE(os.stat("plain.pgm").st_mode), 0o640)

    def test_closed_standard_streams_do_not_become_the_output(self):
        def close_both():
            os.close(1)
            os.close(2)

        self.imgconv("in.pgm", "-k", 3, "-o", "out.pgm", preexec_fn=close_both)
        self.assertEqual(Path("out.pgm").read_bytes(), HEADER + bytes([255] * 9))
        self.imgconv("in.pgm", "-k", 3, "--timings", "t.json", "-o", "out.pgm", preexec_fn=close_both)
        self.assertRegex(Path("t.json").read_text(), r"\A\{[^\n]*\}\n\Z")
        for output in "-", "/dev/stdout":
            self.blur(output, status=1, preexec_fn=close_both)

    def test_a_header_on_a_pipe_reserves_no_disk(self):
        command = [IMGCONV, "-", "-b", "1", "--cpu", "-o", "out.pgm"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as child:
            # More than a pipe holds, so the output has been begun when this returns.
            child.stdin.write(b"P5 10000 50000 255\n" + bytes(3_000_000))
            (temporary,) = Path().glob(".imgconv-*")
            self.assertLess(temporary.stat().st_blocks * 512, 50_000_000)
        self.assertEqual(child.returncode, 1)

    @unittest.skipIf(os.geteuid() == 0, "root may write any file")
    def test_read_only_file_is_not_replaced(self):
        Path("out.pgm").touch(0o444)
        self.assertIn(b"Permission denied", self.blur("out.pgm", status=1).stderr)

    def test_symlinks_are_written_through(self):
        os.mkdir("folder")
        os.symlink("folder/link.pgm", "out.pgm")
        os.symlink("real.pgm", "folder/link.pgm")
        for _ in "missing", "present":
            self.blur("out.pgm")
            self.assertEqual(Path("folder/real.pgm").read_bytes(), BLURRED)
            self.assertTrue(os.path.islink("out.pgm") and os.path.islink("folder/link.pgm"))
        os.symlink("loop.pgm", "loop.pgm")
        self.assertIn(b"symbolic links", self.blur("loop.pgm", status=1).stderr)

    def test_fifo_is_written_directly(self):
        os.mkfifo("out.pgm")
        with open(os.open("out.pgm", os.O_RDONLY | os.O_NONBLOCK), "rb") as fifo:
            self.blur("out.pgm")
            self.assertEqual(fifo.read(), BLURRED)
        self.assertTrue(Path("out.pgm").is_fifo())

    def test_null_device_stays_a_device(self):
        self.blur("/dev/null", "--format", "png")
        self.assertTrue(Path("/dev/null").is_char_device())

    def run_into(self, stream, output):
        command = [IMGCONV, "in.pgm", "--blur", "1", "-q", "--format", "pgm", "-o", output]
        return subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, timeout=60, check=False)

    def test_redirected_output_is_appended_to(self):
        for output in "-", "/dev/stdout":
            Path("log").write_bytes(b"before")
            with open("log", "ab") as log:
                self.assertEqual(self.run_into(log, output).returncode, 0)
            self.assertEqual(Path("log").read_bytes(), b"before" + BLURRED)

    def test_closed_pipe(self):
        reading, writing = os.pipe()
        os.close(reading)
        done = self.run_into(writing, "-")
        os.close(writing)
        self.assertEqual(done.returncode, 1)
        self.assertIn(b"standard output: cannot write: Broken pipe", done.stderr)

    def test_missing_folder(self):
        self.assertIn(b"nowhere/out.pgm: cannot create", self.blur("nowhere/out.pgm", status=1).stderr)
