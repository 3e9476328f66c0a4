"""Has make build the extension and the command, and puts them into the wheel that hatchling writes."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MOST_JOBS = 8


def platform_tag(binaries: list[Path]) -> str:
    """The oldest glibc that has all the symbols which they use."""
    minors = [int(minor) for path in binaries for minor in re.findall(rb"GLIBC_2\.(\d+)", path.read_bytes())]
    return f"manylinux_2_{max(minors)}_{platform.machine()}" if minors else f"linux_{platform.machine()}"


class MakeHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("imgconv cannot be installed as editable; leave out -e")
        jobs = min(len(os.sched_getaffinity(0)), MOST_JOBS)
        make = ["make", "--no-print-directory", "-C", self.root, f"PYTHON={sys.executable}"]
        subprocess.run([*make, f"-j{jobs}", "wheel-parts"], check=True)
        parts = Path(subprocess.check_output([*make, "-s", "wheel-parts-folder"], text=True).strip())
        extension, command, codecs = parts / "_core.abi3.so", parts / "imgconv", parts / "codecs"
        build_data["force_include"][str(extension)] = f"imgconv/{extension.name}"
        build_data["shared_scripts"][str(command)] = command.name
        if codecs.exists():
            # `pip install --target` would drop a folder named lib.
            build_data["shared_data"][str(codecs)] = "libexec/imgconv"
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + platform_tag([extension, command, *codecs.glob("*.so*")])
