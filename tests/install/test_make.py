"""What `make` installs, chooses and rebuilds, with stand-ins for apt, the compilers and the cards."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from support import ROOT, CliTest

SETTINGS = "CUDA", "CUDA_ARCHS", "IMGCONV_PACKAGE", "NVCC", "NVCCFLAGS", "WERROR", "MAKEFLAGS"
# Its PATH leaves out the stand-ins, which a wrapper such as ccache would take for the compiler.
REAL_CC = f'PATH={shlex.quote(os.environ["PATH"])} exec cc "$@"'


class MakeTest(CliTest):
    def setUp(self):
        super().setUp()
        os.mkdir("bin")

    def stand_in(self, name, script):
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)

    def make(self, *words, status=0):
        """Builds into this test's folder, where a goal that is a Path lies too."""
        environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}
        environment["PATH"] = f"{Path.cwd()}/bin:{os.environ['PATH']}"
        words = [word.resolve() if isinstance(word, Path) else word for word in words]
        command = ["make", "-s", "-j4", "-C", ROOT, f"BUILD={Path.cwd()}/build", *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return done


class Setup(MakeTest):
    """With a stand-in for apt-get, and a compiler that lacks tiffio.h until that has run."""

    def setUp(self):
        super().setUp()
        probe = f'case "$*" in *tiffio*|*codec_probe*) [ -e {Path.cwd()}/installed ] || exit 1;; esac'
        self.stand_in("cc", f"{probe}\n{REAL_CC}")
        self.stand_in("sudo", 'exec "$@"')
        self.stand_in("apt-get", f'case "$*" in *install*) echo "$@" >>{Path.cwd()}/installed;; esac')

    def test_installs_what_is_missing_once(self):
        self.make("setup", Path("build/configuration"))
        self.assertRegex(Path("installed").read_text(), r"\A[^\n]*recommends libtiff-dev\n\Z")
        self.assertIn("-DHAVE_libtiff", Path("build/configuration").read_text())
        again = self.make("setup")
        self.assertEqual((again.stdout, again.stderr, Path("installed").read_text().count("\n")), ("", "", 1))

    def test_plain_make_only_says_so(self):
        self.assertRegex(self.make(Path("build/configuration")).stderr, r"(?s)libtiff-dev.*make setup")
        self.assertFalse(Path("installed").exists())

    def test_says_what_to_install_where_it_cannot(self):
        self.stand_in("apt-get", "exit 100")
        self.assertIn("apt-get install libtiff-dev", self.make("setup").stderr)

    def test_an_old_nvcc_gives_the_cpu_build_and_says_why(self):
        self.stand_in("nvcc", "echo 'Cuda compilation tools, release 11.5, V11.5.119'")
        done = self.make("CUDA=1", Path("build/parts"))
        self.assertRegex(done.stdout, r"\ABuilding for the CPU only: .*11\.5.*12\.0 or later\.\n\Z")
        self.assertIn("backend/no_gpu.o", Path("build/parts").read_text())


class Generations(MakeTest):
    """With an nvcc that knows CUDA 13.0's generations, and writes its arguments in place of an object."""

    def setUp(self):
        super().setUp()
        self.stand_in(
            "nvcc",
            """case $1 in
            --version) echo 'Cuda compilation tools, release 13.0, V13.0.88';;
            --list-gpu-arch) printf 'compute_%s\\n' 75 80 86 87 88 89 90 100 110 103 120 121;;
            *) for object; do :; done; echo "$@" >"$object";;
            esac""",
        )
        self.put_in_cards()

    def put_in_cards(self, *capabilities):
        self.stand_in("nvidia-smi", f"printf '%s\\n' {' '.join(capabilities)}" if capabilities else "exit 9")

    def code_in(self, commands):
        """The generations that get machine code, and those that get PTX."""
        return [
            sorted({int(n) for n in re.findall(rf"code={kind}_(\d+)", commands)})
            for kind in ("sm", "compute")
        ]

    def code_for(self, *words):
        return self.code_in(self.make("-n", *words).stdout)

    def test_the_cards_that_are_present(self):
        for cards, machine_code, ptx in (
            (["9.0"], [90], [90]),
            (["12.0", "8.6", "8.6", "10.3"], [86, 103, 120], [86, 120]),
            (["13.5"], [121], [121]),
            (["6.1", "7.5"], [75], [75]),
        ):
            self.put_in_cards(*cards)
            self.assertEqual(self.code_for("cuda-objects"), [machine_code, ptx], cards)
        self.assertNotIn("No usable GPU", self.make("cuda-objects").stdout)

    def test_without_a_usable_card_one_generation_and_one_line(self):
        for cards in [], ["6.1"], ["[N/A]"]:
            self.put_in_cards(*cards)
            self.assertEqual(self.code_for("cuda-objects"), [[80], [80]])
        lines = [line for line in self.make("cuda-objects").stdout.splitlines() if "NVCC" not in line]
        self.assertRegex("\n".join(lines), r"\ANo usable GPU.*8\.0.*PTX.*CUDA_ARCHS=all.*\Z")
        self.assertEqual(self.make("cuda-objects").stdout, "")

    def test_a_choice_overrides_the_cards(self):
        self.put_in_cards("8.6")
        self.assertEqual(self.code_for("cuda-objects", "CUDA_ARCHS=100 75"), [[75, 100], [75, 100]])
        self.assertEqual(
            self.code_for("cuda-objects", "CUDA_ARCHS=all"), [[75, 80, 90, 100, 120], [75, 80, 120]]
        )

    def test_the_wheel_and_the_deb_always_get_every_generation(self):
        self.put_in_cards("8.6")
        self.assertEqual(self.code_for("wheel", "CUDA_ARCHS=90")[0], [75, 80, 90, 100, 120])
        # A dry run of `deb` would start a make of its own.
        self.assertEqual(self.code_for("deb", "CUDA_ARCHS=90", "MAKE=true")[0], [75, 80, 90, 100, 120])

    def test_going_back_to_a_choice_compiles_nothing(self):
        for choice in "90", "all":
            self.assertIn("NVCC", self.make("cuda-objects", f"CUDA_ARCHS={choice}").stdout)
        self.assertEqual(self.make("cuda-objects", "CUDA_ARCHS=90", "WERROR=1").stdout, "")


class Warnings(MakeTest):
    def test_werror_rebuilds_only_what_had_warnings(self):
        clean, warned = Path("build/src/core/error.o"), Path("build/src/core/dynlib.o")
        warns = 'case "$*" in *dynlib.c*) set -- -DTWICE=1 -DTWICE=2 "$@";; esac'
        self.stand_in("cc", f"{warns}\n{REAL_CC}")
        self.assertIn("TWICE", self.make(clean, warned).stderr)
        self.assertEqual(self.make(clean, "WERROR=1").stdout, "")
        self.assertIn("TWICE", self.make(warned, "WERROR=1", status=2).stderr)

        Path("bin/cc").unlink()
        self.assertIn("dynlib.o", self.make(clean, warned, "WERROR=1").stdout)
        for words in [], ["WERROR=1"]:
            self.assertEqual(self.make(clean, warned, *words).stdout, "")
