"""Every way to install gives a product that works with the checkout gone. Run it with `make install-test`."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from support import ROOT, CliTest, needs_programs

BUILD = os.environ.get("BUILD", "build")
BLURRED = "40 60 40\n60 90 60\n40 60 40\n"
FUNCTIONS = (
    "new free set set_kernel prepare halo depth filter_file result_shape filter_buffer "
    "plan_new plan_new_adjoint plan_run plan_run_sigmas plan_free"
)
API = {f"imgconv_{name}" for name in FUNCTIONS.split()}


class Installed(CliTest):
    def sh(self, *command, **options):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
        self.assertEqual(done.returncode, 0, done.stdout[-2000:] + done.stderr[-2000:])
        return done.stdout

    def copy_checkout(self):
        """With its finished build."""
        os.mkdir("checkout")
        tracked = self.sh("git", "-C", ROOT, "ls-files", "-z").split("\0")[:-1]
        self.sh("cp", "-a", "--parents", *tracked, BUILD, Path("checkout").resolve(), cwd=ROOT)

    def make_in_copy(self, *goals):
        self.copy_checkout()
        self.sh("make", "-C", "checkout", *goals)
        shutil.rmtree("checkout")

    def build_from_source(self, folder):
        """Without CUDA, which takes most of a build's time and is built elsewhere."""
        self.sh("make", "-C", folder, "setup", "install", "CUDA=0", f"PREFIX={Path.cwd()}/prefix")
        shutil.rmtree(folder)
        self.assert_main_job_runs("prefix/bin/imgconv")

    def assert_main_job_runs(self, binary):
        Path("1.ppm").write_bytes(b"P6\n3 3\n255\n" + bytes([90] * 27))
        self.sh(binary, "1.ppm", "--blur", 1, "--shared")
        self.assertEqual(list(Path("1_out.ppm").read_bytes()[-27::3]), list(map(int, BLURRED.split())))
        self.sh(binary, "1.ppm", "--blur", 0, "-o", "in.png")
        self.sh(binary, "in.png", "-k", "sharpen.txt", "-o", "out.png")
        self.sh(binary, "out.png", "--blur", 0, "-o", "out.pgm")
        self.assertEqual(
            list(Path("out.pgm").read_bytes()[-9:]), [255, 180, 255, 180, 90, 180, 255, 180, 255]
        )

    def assert_serves_every_gpu(self, binary):
        info = self.sh(binary, "info")
        self.assertRegex(info, r"built without CUDA|GPU code: .*7\.5, 8\.0, 9\.0")

    def install(self):
        prefix = Path("a prefix").resolve()
        self.make_in_copy("install", f"PREFIX={prefix}")
        return prefix

    def test_install(self):
        prefix = self.install()
        self.assert_main_job_runs(prefix / "bin/imgconv")
        self.sh(prefix / "bin/imgconv", "1.ppm", "-k", prefix / "share/imgconv/filters/emboss.txt")

    def test_uninstall_removes_its_own_files_only(self):
        stage = Path("stage").resolve()
        self.make_in_copy("install", f"DESTDIR={stage}", "PREFIX=/opt/x")
        self.assertIn("libdir=/opt/x/lib\n", (stage / "opt/x/lib/pkgconfig/imgconv.pc").read_text())
        (stage / "opt/x/share/imgconv/filters/mine.txt").write_text("1\n")
        self.make_in_copy("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/x")
        self.assertEqual([path.name for path in stage.rglob("*") if not path.is_dir()], ["mine.txt"])

    def test_libraries_export_the_api_alone(self):
        libraries = self.install() / "lib"
        for option, name in ("--extern-only", "libimgconv.a"), ("--dynamic", "libimgconv.so"):
            names = self.sh("nm", option, "--defined-only", "--just-symbols", libraries / name).split()
            self.assertEqual(set(names), API)
        self.assertNotRegex(self.sh("objdump", "-p", libraries / "libimgconv.so"), r"NEEDED +lib(cuda|stdc)")

    def test_the_soname_stands_for_one_layout_of_the_public_types(self):
        """If a number here must change, programs that were linked earlier break, and the soname must too."""
        prefix = self.install()
        self.assertRegex(self.sh("objdump", "-p", prefix / "lib/libimgconv.so"), r"SONAME +libimgconv.so.1\n")
        facts = {
            "sizeof(imgconv_error)": 1024,
            "sizeof(imgconv_image)": 48,
            "offsetof(imgconv_image, on_device)": 40,
            "sizeof(imgconv_report)": 1176,
            "offsetof(imgconv_report, stand_in)": 920,
            "sizeof(imgconv_steps)": 32,
            "IMGCONV_F32": 4,
            "IMGCONV_I16": 6,
            "IMGCONV_BF16": 8,
            "IMGCONV_UNAVAILABLE": 3,
        }
        checks = "".join(f'_Static_assert({fact} == {value}, "{fact}");\n' for fact, value in facts.items())
        Path("layout.c").write_text("#include <imgconv.h>\n" + checks)
        self.sh("cc", "-fsyntax-only", "-I", prefix / "include", "layout.c")

    @needs_programs("pkg-config")
    def test_example_links_shared_and_static(self):
        libraries = self.install() / "lib"
        environment = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
        flags = shlex.split(
            self.sh("pkg-config", "--cflags", "--libs", "--static", "imgconv", env=environment)
        )
        static = [flag.replace("-limgconv", "-l:libimgconv.a") for flag in flags]
        shared = shlex.split(self.sh("pkg-config", "--cflags", "--libs", "imgconv", env=environment))
        example = "-Wall", "-Wextra", "-Werror", ROOT / "examples/blur.c"
        Path("in.txt").write_text("90 90 90\n" * 3)

        self.sh("cc", *example, *shared, f"-Wl,-rpath,{libraries}", "-o", "shared")
        self.sh("cc", *example, *static, "-o", "static")
        self.assertEqual(self.sh("./shared"), BLURRED)

        # A C++ caller brings a runtime of its own, which must not meet the one inside the archive.
        Path("caller.cc").write_text(
            "#include <imgconv.h>\n#include <stdexcept>\n"
            'int main() { imgconv_free(imgconv_new(0, 0)); try { throw std::runtime_error("x"); }'
            " catch (const std::exception &e) { return e.what()[0] != 'x'; } }\n"
        )
        self.sh("c++", "caller.cc", *static, "-o", "caller")
        shutil.rmtree(libraries)
        self.sh("./caller")
        self.assertEqual(self.sh("./static", "in.txt", "out.txt"), BLURRED)
        self.assertEqual(
            list(map(float, Path("out.txt").read_text().split())), list(map(float, BLURRED.split()))
        )

    @needs_programs("dpkg-deb")
    def test_deb(self):
        self.make_in_copy("deb", f"DIST={Path.cwd()}", "MAINTAINER_EMAIL=test@example.org")
        (package,) = Path().glob("imgconv_*.deb")
        maintainer = self.sh("dpkg-deb", "--field", package, "Maintainer")
        self.assertEqual(maintainer, "imgconv maintainers <test@example.org>\n")
        self.sh(
            "dpkg-checkbuilddeps",
            "-I",
            "-d",
            self.sh("dpkg-deb", "-f", package, "Depends").strip(),
            "/dev/null",
        )
        self.sh("dpkg-deb", "--extract", package, "root")
        self.assert_main_job_runs("root/usr/bin/imgconv")
        self.assert_serves_every_gpu("root/usr/bin/imgconv")
        self.assertTrue(Path("root/usr/share/man/man1/imgconv.1.gz").exists())

    def test_tarball(self):
        self.sh("make", "-C", ROOT, "dist", f"DIST={Path.cwd()}")
        (tarball,) = Path().glob("imgconv-*.tar.gz")
        self.sh("tar", "-xf", tarball)
        self.build_from_source(tarball.name.removesuffix(".tar.gz"))

    def test_clone(self):
        self.sh("git", "clone", "--quiet", ROOT.as_uri(), "clone")
        self.build_from_source("clone")

    def pip_install(self, source, **variables):
        self.sh(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--target",
            "site",
            source,
            env={**os.environ, **variables},
        )
        shutil.rmtree("checkout", ignore_errors=True)
        self.assert_main_job_runs("site/bin/imgconv")
        script = "import imgconv, numpy; print(*imgconv.blur(numpy.full((3, 3), 90, 'u1'), 1).flat)"
        self.assertEqual(self.sh(sys.executable, "-c", script, cwd="site").split(), BLURRED.split())

    def test_pip_from_a_folder(self):
        self.copy_checkout()
        self.pip_install("./checkout")

    def test_pip_from_git(self):
        self.pip_install(f"git+{ROOT.as_uri()}", CUDA="0")
        self.assertIn("built without CUDA", self.sh("site/bin/imgconv", "info"))
