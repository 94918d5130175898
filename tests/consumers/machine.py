"""A small machine as a --root tree, and dgx-tune run on it."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
TARGET = PROJECT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = Path(os.environ.get("DGX_TUNE", TARGET / "debug/dgx-tune")).resolve()

CPU = "sys/devices/system/cpu"
SWAPPINESS = "proc/sys/vm/swappiness"
GOVERNORS = [f"{CPU}/cpufreq/policy{cpu}/scaling_governor" for cpu in (0, 1)]
FILES = {
    "etc/machine-id": "1" * 32,
    "etc/os-release": 'ID=ubuntu\nVERSION_ID="24.04"',
    "proc/cmdline": "ro",
    "proc/meminfo": "MemTotal: 16777216 kB\nMemFree: 8388608 kB\nMemAvailable: 8388608 kB",
    "proc/sys/kernel/osrelease": "6.8.0",
    "proc/sys/kernel/random/boot_id": "00000001-0000-4000-8000-000000000000",
    "proc/sys/vm/compact_memory": "",
    "proc/sys/vm/drop_caches": "",
    SWAPPINESS: "60",
    "sys/devices/system/node/node0/cpulist": "0-1",
    "sys/devices/system/node/online": "0",
    **{f"{CPU}/{name}": "0-1" for name in ("online", "present", "possible")},
    **dict.fromkeys(GOVERNORS, "powersave"),
    **{f"{CPU}/cpufreq/policy{cpu}/{name}": value for cpu in (0, 1) for name, value in {
        "affected_cpus": str(cpu),
        "related_cpus": str(cpu),
        "scaling_available_governors": "performance powersave",
    }.items()},
}
FOLDERS = ["etc/profile.d", "etc/systemd/system/multi-user.target.wants", "run", "var/lib"]
# The tree lacks kernel.numa_balancing, so that one is unsupported.
PROFILE = """
[cpu]
governor = "performance"
[numa]
balancing = false
[sysctl]
vm.swappiness = 7
[env]
NCCL_DEBUG = "WARN"
"""


class MachineTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.root = self.scratch / "root"
        for folder in FOLDERS:
            (self.root / folder).mkdir(parents=True)
        for path, text in FILES.items():
            self.put(path, text)
        self.profile = self.scratch / "site.toml"
        self.profile.write_text(PROFILE)

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text + "\n")

    def get(self, path):
        return (self.root / path).read_text().strip()

    def snapshot(self):
        """Everything but the lock, which is under /run."""
        return {path: path.read_bytes() if path.is_file() else None
                for path in self.root.rglob("*") if not path.is_relative_to(self.root / "run")}

    def tune(self, *arguments, code=0):
        """Its stdout. With code=None, the exit code is not the test's concern."""
        done = subprocess.run([BINARY, "--root", self.root, *arguments],
                              cwd=self.scratch, capture_output=True, text=True)
        self.assertIn(done.returncode, [0, 1, 2] if code is None else [code],
                      done.stdout + done.stderr)
        return done.stdout

    def report(self, *arguments, code=0):
        return json.loads(self.tune("--format=json", *arguments, code=code))
