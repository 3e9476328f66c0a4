"""The job-array script on a real Slurm. Run it with `make slurm-test`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from support import IMGCONV, ROOT, CliTest, noise, write_pam

FILTER = "-k", "1 2 1;2 4 2;1 2 1", "--normalize", "--unsharp", "1.5"


def run(*command):
    environment = {**os.environ, "IMGCONV": IMGCONV}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class JobArray(CliTest):
    def wait_until(self, condition):
        for _ in range(1200):
            if condition():
                return
            time.sleep(0.1)
        self.fail("".join(path.read_text() for path in Path().glob("slurm-*.out")) + run("squeue"))

    def submit(self):
        script = ROOT / "scripts/cluster/slurm_array.sh"
        inputs = sorted(Path("in").iterdir())  # by name, since a folder's FIFOs are passed over
        return run("sbatch", "--parsable", "--array=1-3", script, *inputs, *FILTER, "-o", "out/").strip()

    def test_daemons_listen_on_loopback_only(self):
        addresses = [line.split()[3] for line in run("ss", "-Hltn").splitlines()]
        self.assertEqual(sorted(addresses), ["127.0.0.1:6817", "127.0.0.1:6818"])

    def test_cancelled_task_is_finished_by_resubmitting(self):
        os.mkdir("in")
        for i in range(60):
            write_pam(f"in/{i:02}.ppm", noise(40, 30, 3, seed=i))
        self.imgconv("in", *FILTER, "-o", "single/")
        self.imgconv("in", *FILTER, "--shard", "2/3", "-o", "second/")
        share = sorted(os.listdir("second"))
        done_first = len(share) // 2

        # Half of one file arrives through a FIFO, which holds task 2 in the middle of a write.
        stalled = Path("in", share[done_first])
        whole = stalled.read_bytes()
        stalled.unlink()
        os.mkfifo(stalled)
        with open(stalled, "r+b", buffering=0) as fifo:
            fifo.write(whole[: len(whole) // 2])
            job = self.submit()
            self.wait_until(lambda: run("squeue", "--noheader", "--array", "--format=%K").split() == ["2"])
            self.wait_until(
                lambda: Path("out", share[done_first - 1]).exists() and any(Path("out").glob(".*"))
            )
            run("scancel", f"{job}_2")
            self.wait_until(lambda: not run("squeue", "--noheader"))
        self.assertEqual(set(os.listdir("out")), set(os.listdir("single")) - set(share[done_first:]))

        stalled.unlink()
        stalled.write_bytes(whole)
        self.submit()
        self.wait_until(lambda: not run("squeue", "--noheader"))
        self.assertTrue(contents("out") == contents("single"))
        self.assertEqual(sum(len(text.splitlines()) for text in contents("timings").values()), 60)
        merged = run(ROOT / "scripts/cluster/merge_timings.py", "timings").splitlines()
        self.assertEqual(
            [json.loads(line)["input"] for line in merged], [f"in/{i:02}.ppm" for i in range(60)]
        )
