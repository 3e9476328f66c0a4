"""The command that comes with the package."""

import importlib.metadata
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import imgconv

FILES = {file.name: Path(file.locate()).resolve() for file in importlib.metadata.files("imgconv")}
CODECS = r"lib(jpeg|png|tiff|isal|z|zstd|webp|lzma|jbig|Lerc|deflate)\d*\.so"


def run(*words, **variables):
    command, environment = [FILES["imgconv"], *words], {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


class Command(unittest.TestCase):
    def test_versions_agree(self):
        self.assertEqual(run("--version").stdout.split()[1], imgconv.__version__)
        self.assertEqual(importlib.metadata.version("imgconv"), imgconv.__version__)

    def test_the_wheel_serves_every_gpu(self):
        if "libisal.so.2" not in FILES:
            self.skipTest("only `make wheel` builds for other machines")
        self.assertRegex(run("info").stdout, r"built without CUDA|GPU code: .*7\.5, 8\.0, 9\.0")

    def test_it_loads_the_wheels_codecs_and_no_others(self):
        if "libisal.so.2" not in FILES:
            self.skipTest("only `make wheel` bundles codecs")
        with tempfile.TemporaryDirectory() as folder:
            loaded = set()
            for name in f"{folder}/a.jpg", f"{folder}/a.png", f"{folder}/a.tif", f"{folder}/a.webp":
                run("generate", "card", "-o", name)
                said = run(
                    name, "--blur", "1", "-o", f"{folder}/out{Path(name).suffix}", LD_DEBUG="libs"
                ).stderr
                self.assertNotIn("stand-in", said)
                loaded.update(
                    Path(found[0]).resolve() for found in re.findall(rf"calling init: (.*/{CODECS}.*)", said)
                )
        self.assertLessEqual(loaded, set(FILES.values()))
        self.assertLessEqual({"libjpeg", "libtiff", "libisal"}, {path.name.split(".")[0] for path in loaded})

    def test_a_target_folder_gets_the_codecs_too(self):
        if "libisal.so.2" not in FILES:
            self.skipTest("only `make wheel` bundles codecs")
        wheel = json.loads(FILES["direct_url.json"].read_text())["url"]
        with tempfile.TemporaryDirectory() as folder:
            pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"
            subprocess.run([*pip, "--target", folder, wheel], check=True)
            command = f"{folder}/bin/imgconv", "generate", "card", "-o", f"{folder}/a.jpg"
            said = subprocess.run(
                command, env={"LD_DEBUG": "libs"}, capture_output=True, text=True, check=True
            )
            self.assertRegex(said.stderr, rf"calling init: {re.escape(folder)}/.*libjpeg")
