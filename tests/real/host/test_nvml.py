"""Our calls and our fake, against NVIDIA's libnvidia-ml and the headers of newer drivers."""

import ctypes
import json
import os
import shutil
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

from host_tree import CACHE, FAKE_NVML, TreeTest
from nvml_symbols import called_by_us, declared_in, exported_by

REAL = next((CACHE / "nvml-535").rglob("libnvidia-ml.so.1"))
BY_BRANCH = {535: exported_by(REAL)}
for newer in (550, 570, 615):
    BY_BRANCH[newer] = declared_in(next((CACHE / f"nvml-{newer}").rglob("nvml.h")))

# The calls that an older driver lacks, each with the first branch above that has it.
# A call that joins them needs a case in `OldDriver`.
NEWER_CALLS = {
    "nvmlDeviceGetC2cModeInfoV": 550,
    "nvmlDeviceGetGpuFabricInfoV": 550,
    "nvmlSystemGetConfComputeSettings": 550,
    "nvmlDeviceWorkloadPowerProfileClearRequestedProfiles": 570,
    "nvmlDeviceWorkloadPowerProfileGetCurrentProfiles": 570,
    "nvmlDeviceWorkloadPowerProfileGetProfilesInfo": 570,
    "nvmlDeviceWorkloadPowerProfileSetRequestedProfiles": 570,
}
FUNCTION_NOT_FOUND = 13
ADDRESS = "0000:41:00.0"
NO_DRIVER = "the NVIDIA driver is not loaded"


class Symbols(unittest.TestCase):
    def test_each_branch_has_our_calls_but_for_the_known_newer_ones(self) -> None:
        called = called_by_us()
        for branch, symbols in BY_BRANCH.items():
            with self.subTest(branch=branch):
                too_new = {name for name, first in NEWER_CALLS.items() if first > branch}
                self.assertEqual(called - symbols, too_new)

    def test_the_fake_has_our_calls_and_few_others(self) -> None:
        """This also shows that no call is overlooked, since the tests pass on this fake."""
        called = called_by_us()
        fake = exported_by(FAKE_NVML)
        self.assertEqual(called - fake, set())
        self.assertEqual(fake - called, {"nvmlDeviceGetHandleByUUID", "nvmlDeviceGetNumaNodeId"})

    def test_the_fake_invents_no_name(self) -> None:
        self.assertEqual(exported_by(FAKE_NVML) - BY_BRANCH[570], set())


class NvmlTest(TreeTest):
    def setUp(self) -> None:
        super().setUp()
        self.state = self.scratch / "nvml.json"
        self.variables["FAKE_NVML_STATE"] = str(self.state)

    def add_gpu_on_pci(self) -> None:
        folder = f"devices/pci0000:41/{ADDRESS}"
        device = {"class": "0x030200", "vendor": "0x10de", "device": "0x2330"}
        for name, value in {**device, "numa_node": "0", "local_cpulist": "0-1"}.items():
            self.put(f"sys/{folder}/{name}", value)
        (self.root / "sys/bus/pci/devices" / ADDRESS).symlink_to(f"../../../{folder}")

    def install(self, library: Path) -> str:
        """The option that loads a copy of it."""
        shutil.copy(library, self.scratch / "nvml.so")
        return "--nvml-library=./nvml.so"


class OldDriver(NvmlTest):
    def test_the_fake_refuses_what_each_branch_lacks(self) -> None:
        fake = ctypes.CDLL(str(FAKE_NVML))
        room = ctypes.create_string_buffer(1 << 16)
        for branch, symbols in BY_BRANCH.items():
            self.state.write_text(json.dumps({"version": f"{branch}.1"}))
            for name in exported_by(FAKE_NVML) - BY_BRANCH[535]:
                with self.subTest(name, branch=branch):
                    with mock.patch.dict(os.environ, FAKE_NVML_STATE=str(self.state)):
                        code = fake[name](room, room)
                    self.assertEqual(code == FUNCTION_NOT_FOUND, name not in symbols)

    def with_the_symbols_of(self, branch: int) -> str:
        """A fake of a new driver, in which the loader finds only that branch's functions."""
        gpu = {
            "uuid": "GPU-00000001-1111-2222-3333-444444444444",
            "name": "NVIDIA H100 80GB HBM3",
            "address": ADDRESS,
            "device_id": 0x2330,
            "c2c": True,
            "fabric": {"state": 3, "clique": 7, "degraded": True},
            "workload_profiles": {"offered": [0, 1]},
        }
        driver = {"version": "580.95.05", "confidential_computing": True, "gpus": [gpu]}
        self.state.write_text(json.dumps(driver))
        library = FAKE_NVML.read_bytes()
        for name in exported_by(FAKE_NVML) - BY_BRANCH[branch]:
            library = library.replace(f"\0{name}\0".encode(), f"\0{name.upper()}\0".encode())
        path = self.scratch / f"{branch}.so"
        path.write_bytes(library)
        self.assertLessEqual({n for n in exported_by(path) if not n.isupper()}, BY_BRANCH[branch])
        return self.install(path)

    def details(self, branch: int) -> Any:
        return self.report(self.with_the_symbols_of(branch), "inspect")["gpus"][0]

    def test_inspect_falls_back_on_older_calls_or_leaves_the_field_empty(self) -> None:
        self.add_gpu_on_pci()
        for branch, c2c, degraded in [(535, None, False), (550, True, True)]:
            with self.subTest(branch=branch):
                details = self.details(branch)
                self.assertEqual(details["errors"], [])
                self.assertIs(details["c2c"], c2c)
                self.assertIs(details["confidential_computing"], True)
                self.assertEqual(details["fabric"]["clique"], 7)
                self.assertIs(details["fabric"]["degraded"], degraded)

    def test_workload_profiles_are_unsupported_and_the_rest_is_applied(self) -> None:
        self.add_gpu_on_pci()
        self.profile('[gpu]\npersistence = true\nworkload_profiles = "max_q"')
        for branch, status in [(535, "unsupported"), (550, "unsupported"), (570, "changed")]:
            with self.subTest(branch=branch):
                library = self.with_the_symbols_of(branch)
                rows = self.report(library, "apply", "-p", "./p.toml")["settings"]
                statuses = {row["setting"]: row["status"] for row in rows}
                self.tune(library, "rollback")
                expected = {"gpu.persistence": "changed", "gpu.workload_profiles": status}
                self.assertEqual(statuses, expected)


@unittest.skipIf(
    Path("/dev/nvidiactl").exists() or Path("/usr/bin/nvidia-modprobe").exists(),
    "this host has NVIDIA's driver, which the library would find or load",
)
class NoDriver(NvmlTest):
    # Each with its exit code, and what it must say.
    COMMANDS = (
        ("plan -p ./p.toml", 2, NO_DRIVER),
        ("verify -p ./p.toml", 2, NO_DRIVER),
        ("verify -p ./p.toml --health", 1, NO_DRIVER),
        ("status", 0, ""),
        ("inspect", 0, NO_DRIVER),
        ("doctor", 1, "install or load the NVIDIA driver"),
        ("topo", 0, "GPU0"),
        ("topo --cpu-bind", 0, "mask_cpu:3"),
        ("env --for docker --gpu 0", 0, "--gpus=device=0"),
        ("env --for srun", 0, "--cpu-bind=mask_cpu:3"),
        ("run --gpu 0 -- echo started", 0, "started"),
        ("profile list", 0, "generic"),
        ("profile show", 0, ""),
        ("profile capture", 0, NO_DRIVER),
        ("bench --probe gpu", 0, "skipped"),
    )

    def test_each_command_that_reads_says_so_and_the_fake_is_no_different(self) -> None:
        self.add_gpu_on_pci()
        self.profile("gpu.persistence = true")
        fault = {"function": "nvmlInit", "gpu": None, "effect": "driver_not_loaded"}
        self.state.write_text(json.dumps({"faults": [fault]}))
        for command, code, words in self.COMMANDS:
            with self.subTest(command):
                real = self.tune(self.install(REAL), *command.split(), code=code)
                self.assertIn(words, real.stdout + real.stderr)
                fake = self.tune(self.install(FAKE_NVML), *command.split(), code=code)
                self.assertEqual(real.stdout + real.stderr, fake.stdout + fake.stderr)

    def test_the_library_without_a_gpu_is_no_fault(self) -> None:
        checks = self.report(self.install(REAL), "doctor", code=None)["checks"]
        statuses = {check["name"]: check["status"] for check in checks}
        self.assertEqual(statuses["gpu.visible"], "not_applicable")
