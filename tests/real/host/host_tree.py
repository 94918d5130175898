"""A small machine as a --root tree, and dgx-tune run on it by an ordinary user."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

CACHE = Path(os.environ["DGX_TUNE_NVIDIA"])
BINARY = Path(os.environ["DGX_TUNE"])
FAKE_NVML = Path(os.environ["FAKE_NVML"])
NOBODY = 65534

FILES = {
    "etc/machine-id": "1" * 32,
    "etc/os-release": 'ID=ubuntu\nVERSION_ID="24.04"',
    "proc/cmdline": "ro",
    "proc/meminfo": "MemTotal: 16777216 kB\nMemFree: 8388608 kB\nMemAvailable: 8388608 kB",
    "proc/sys/kernel/osrelease": "6.8.0",
    "proc/sys/kernel/random/boot_id": "00000001-0000-4000-8000-000000000000",
    "sys/devices/system/cpu/online": "0-1",
    "sys/devices/system/cpu/possible": "0-1",
    "sys/devices/system/cpu/present": "0-1",
    "sys/devices/system/node/node0/cpulist": "0-1",
    "sys/devices/system/node/online": "0",
}
FOLDERS = ["etc/profile.d", "run", "sys/bus/pci/devices", "var/lib"]

Finished = subprocess.CompletedProcess[str]


class TreeTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name).resolve()
        self.root = self.scratch / "root"
        self.variables = {"PATH": "/usr/bin:/bin", "HOME": str(self.scratch)}
        for folder in FOLDERS:
            (self.root / folder).mkdir(parents=True)
        for path, text in FILES.items():
            self.put(path, text)
        # The build folder may be closed to other users.
        shutil.copy(BINARY, self.scratch / "dgx-tune")

    def put(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text + "\n")

    def profile(self, text: str) -> None:
        (self.scratch / "p.toml").write_text(text)

    def as_user(self, *command: str) -> Finished:
        """Never as root, for whom NVIDIA's library would load modules and make device files."""
        if os.geteuid() == 0:
            for path in [self.scratch, *self.scratch.rglob("*")]:
                os.lchown(path, NOBODY, NOBODY)
            user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            command = ("setpriv", *user, *command)
        return subprocess.run(
            command, cwd=self.scratch, env=self.variables, capture_output=True, text=True
        )

    def tune(self, *arguments: str, code: int | None = 0) -> Finished:
        done = self.as_user("./dgx-tune", "--root", str(self.root), *arguments)
        if code is not None:
            self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return done

    def report(self, *arguments: str, code: int | None = 0) -> Any:
        return json.loads(self.tune("--format=json", *arguments, code=code).stdout)
