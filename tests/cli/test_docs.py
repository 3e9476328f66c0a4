"""--help, the manual, the completions and the docs say the same, and the docs' links lead somewhere."""

import functools
import re
import subprocess
import sys
from pathlib import Path

from support import IMGCONV, ROOT, CliTest, build_info, needs_programs

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL]
SUBCOMMANDS = "selftest", "bench", "model", "generate", "info"
OPTION = r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9]"


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@functools.cache
def options_of(*subcommand):
    return set(re.findall(rf"(?m)^  (?:-\w, |    )({OPTION})", output_of(IMGCONV, *subcommand, "--help")))


def all_options():
    return options_of().union(*map(options_of, SUBCOMMANDS))


@functools.cache
def generated(template):
    return output_of(sys.executable, ROOT / "packaging/from_help.py", IMGCONV, ROOT / template)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Docs(CliTest):
    def test_page_of_options_is_current(self):
        page = (ROOT / "docs/reference/options.md").read_text()
        self.assertTrue(generated("docs/reference/options.md") == page, "--help has changed; run `make docs`")
        self.assertEqual(set(re.findall(OPTION, page)), all_options())

    def test_help_is_short_and_fits_a_terminal(self):
        text = "".join(output_of(IMGCONV, *name.split(), "--help") for name in ("", *SUBCOMMANDS))
        self.assertLessEqual(len(text.split()), 1500)
        self.assertEqual([line for line in text.splitlines() if len(line) > 80], [])

    def test_help_lists_the_formats(self):
        listed = re.search(r"(?s)Images:(.*?)\n\n", output_of(IMGCONV, "-h"))[1]
        other_names = "jpeg jpe jfif tiff fit fts fits.gz fit.gz fts.gz".split()
        for extension, writes in re.findall(r"(?m)^  (\S+) +read(, write)? ", build_info()):
            self.assertIn(extension, re.findall(r"\.(\w+)", listed) + other_names)
            self.assertEqual(f".{extension} as input only" in listed, not writes, extension)

    def test_help_explains_every_mode(self):
        text = " ".join(output_of(IMGCONV, "--help").split())
        for option in "--border", "--alpha":
            refusal = self.imgconv(option, "?", status=2, text=True).stderr
            modes = re.split(", | or ", re.search("takes (.*), not", refusal)[1])
            self.assertEqual(self.bash_offers(option, ""), set(modes))
            self.assertEqual([mode for mode in modes if f" {mode} (" not in text], [])

    def test_commands_in_the_docs_use_real_options(self):
        for page in PAGES:
            for word, rest in re.findall(r"(?m)(?:^|[`|/] ?)imgconv (\S+)([^|`\n]*)", page.read_text()):
                known = options_of(word) if word in SUBCOMMANDS else options_of()
                self.assertEqual(set(re.findall(OPTION, f"{word} {rest}")) - known, set(), page.name)

    def test_links_lead_to_files_and_headings(self):
        for page in PAGES:
            for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / name if name else page
                with self.subTest(page.name, link=f"{name}#{anchor}"):
                    self.assertTrue(target.exists() and (not anchor or anchor in anchors_of(target)))

    def test_manual_is_short_and_lists_its_pages(self):
        self.assertLessEqual(sum(len(page.read_text().split()) for page in MANUAL), 24000)
        listed = re.findall(r"\]\((.*?)\)", (ROOT / "docs/README.md").read_text())
        self.assertEqual({ROOT / "docs" / name for name in ["README.md", *listed]}, set(MANUAL))

    @needs_programs("groff")
    def test_manual_renders_with_every_option(self):
        command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"]
        done = subprocess.run(
            command, input=generated("packaging/imgconv.1.in"), capture_output=True, text=True, check=True
        )
        self.assertEqual(done.stderr, "")
        self.assertEqual(set(re.findall(OPTION, done.stdout)), all_options())

    def bash_offers(self, *words):
        script = generated("packaging/imgconv.bash.in")
        script += 'COMP_WORDS=(imgconv "$@") COMP_CWORD=$#; _imgconv; echo "${COMPREPLY[@]}"'
        return set(output_of("bash", "-c", script, "bash", *words).split())

    def test_bash_completion(self):
        Path("sharp.png").touch()
        self.assertEqual(self.bash_offers("a.png", "--"), options_of())
        for name in SUBCOMMANDS:
            self.assertEqual(self.bash_offers(name, "--"), options_of(name))
        self.assertEqual(self.bash_offers("s"), {"selftest", "sharp.png"})
        self.assertEqual(self.bash_offers("a.png", "--border", "=", "re"), {"replicate", "reflect101"})
        self.assertEqual(self.bash_offers("a.png", "--backend", "gpu-s"), {"gpu-shared"})
        self.assertEqual(self.bash_offers("-k", "sharp"), {"sharpen", "sharpen5", "sharpen11", "sharp.png"})
        self.assertEqual(self.bash_offers("generate", "--type", "f"), {"f16", "f32", "f64"})

    @needs_programs("zsh")
    def test_zsh_completion(self):
        Path("_imgconv").write_text(generated("packaging/imgconv.zsh.in"))
        script = """
            zmodload zsh/zpty
            zpty shell TERM=dumb zsh -f -i
            zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D'
            zpty -w shell 'imgconv() { print -r "ran:$*" }'
            for line; do zpty -w shell "imgconv $line"; done
            zpty -w shell exit
            zpty -r shell
        """
        typed = "a.png --bor\tsym\t", "gener\t--see\t3", "a.png -k embo\t--no-f\t"
        shown = output_of("timeout", "120", "zsh", "-fc", script, "zsh", *typed)
        want = ["a.png --border=symmetric", "generate --seed=3", "a.png -k emboss --no-fallback"]
        self.assertEqual(re.findall(r"ran:(\w[^\r\n]*)", shown), want)
