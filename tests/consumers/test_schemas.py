"""docs/schemas, held by a JSON Schema validator against real output and real profiles."""

import json
import os
import shutil
from unittest import mock

import tomllib
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from machine import PROFILE, PROJECT, SWAPPINESS, TARGET, MachineTest

SCHEMAS = {path.stem: json.loads(path.read_text())
           for path in (PROJECT / "docs/schemas").glob("*.json")}
# In order: each schema, and a command that prints its report.
COMMANDS = [
    ("settings", "plan -p ./site.toml"),
    ("settings", "apply -p ./site.toml --persist"),
    ("settings", "verify --health"),
    ("settings", "boot"),
    ("status", "status"),
    ("profile-list", "profile list"),
    ("profile-show", "profile show max-performance"),
    ("profile-check", "profile check ./site.toml"),
    ("profile-check", "profile check ./site.toml generic"),
    ("profile-capture", "profile capture"),
    ("profile-import", "profile import tuned.conf"),
    ("inspect", "inspect"),
    ("doctor", "doctor"),
    ("compare", "compare a.json b.json"),
    ("reclaim", "reclaim"),
    ("topo", "topo"),
    ("topo-cpu-bind", "topo --cpu-bind --ranks 2"),
    ("env", "env"),
    ("settings", "rollback"),
    ("bench", "bench --probe bandwidth --buffer 4MiB"),
    ("bench-ab", "bench --ab -p ./site.toml --rounds 6 -- true"),
    ("optimize", "optimize --try env.A=1,2 --runs 8 -- true"),
    ("topo-netplan", "topo --netplan"),
]


def fault(schema, document):
    return best_match(Draft202012Validator(SCHEMAS[schema]).iter_errors(document))


class Schemas(MachineTest):
    def add_gpu(self):
        """Returns the option that loads the fake NVML."""
        address = "0000:18:00.0"
        device = f"devices/pci0000:00/{address}"
        for name, value in {"vendor": "0x10de", "device": "0x2330", "class": "0x030200",
                            "numa_node": "0", "local_cpulist": "0-1"}.items():
            self.put(f"sys/{device}/{name}", value)
        (self.root / "sys/bus/pci/devices").mkdir(parents=True)
        (self.root / "sys/bus/pci/devices" / address).symlink_to(f"../../../{device}")
        state = self.scratch / "driver.json"
        state.write_text(json.dumps({"version": "580.95.05", "cuda_version": 13000, "gpus": [{
            "uuid": "GPU-00000000-0000-0000-0000-000000000000", "name": "NVIDIA H100 80GB HBM3",
            "address": address, "device_id": 0x2330, "memory_mib": 81559,
            "power": {"limit_mw": 700000, "default_mw": 700000, "min_mw": 200000, "max_mw": 700000},
        }]}))
        self.enterContext(mock.patch.dict(os.environ, FAKE_NVML_STATE=str(state)))
        library = self.scratch / "libnvidia-ml.so.1"
        shutil.copyfile(TARGET / "debug/examples/libfake_nvml.so", library)
        library.chmod(0o755)
        self.profile.write_text(PROFILE + "[gpu]\npersistence = true\n")
        return f"--nvml-library={library}"

    def become_a_cabled_spark(self):
        self.put("sys/class/dmi/id/product_family", "DGX Spark")
        self.put("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")
        self.put("sys/devices/pci0000:00/0000:01:00.0/net/enp1s0f0np0/mtu", "1500")
        device = self.root / "sys/class/infiniband/mlx5_0/device"
        device.symlink_to("../../../devices/pci0000:00/0000:01:00.0")

    def test_each_schema_is_sound_and_tried_here(self):
        self.assertEqual(set(SCHEMAS), {schema for schema, _ in COMMANDS} | {"profile"})
        for schema in SCHEMAS.values():
            Draft202012Validator.check_schema(schema)

    def test_each_command_prints_what_its_schema_says(self):
        nvml = self.add_gpu()
        self.assertIn("580.95.05", self.tune(nvml, "inspect"))
        for name, kernel in [("a", "6.8.0"), ("b", "6.11.0")]:
            self.put("proc/sys/kernel/osrelease", kernel)
            (self.scratch / f"{name}.json").write_text(json.dumps(self.report("inspect")))
        (self.scratch / "tuned.conf").write_text("[cpu]\nboost=0\nboost=1\nmin_perf_pct=100\n")
        for schema, command in COMMANDS:
            if schema == "topo-netplan":
                self.become_a_cabled_spark()
            with self.subTest(command):
                report = self.report(nvml, *command.split(), code=None)
                self.assertIsNone(report.get("error"))
                self.assertIsNone(fault(schema, report))
                envelope = {key: report[key] for key in ("schema", "command", "warnings")}
                self.assertIsNotNone(fault(schema, envelope), "the schema demands nothing")

    def test_an_error_fits_too(self):
        self.profile.write_text("[cpu]\ngovenor = 1\n")
        report = self.report("plan", "-p", self.profile, code=2)
        self.assertIn("location", report["error"])
        self.assertIsNone(fault("settings", report))

    def test_the_projects_profiles_fit(self):
        paths = [*PROJECT.glob("profiles/*.toml"), *PROJECT.glob("tests/guest/profiles/*.toml")]
        self.assertIn("dgx-spark", [path.stem for path in paths])
        for path in paths:
            with self.subTest(path.name):
                self.assertIsNone(fault("profile", tomllib.loads(path.read_text())))

    def test_the_schema_refuses_what_the_program_refuses(self):
        for text in ['[cpus]\ngovernor = "x"', '[cpu]\ngovenor = "x"', "cpu = 3"]:
            with self.subTest(text):
                self.profile.write_text(text)
                self.tune("profile", "check", self.profile, code=2)
                self.assertIsNotNone(fault("profile", tomllib.loads(text)))

    def test_a_captured_profile_fits_and_catches_drift(self):
        self.tune("apply", "-p", self.profile)
        captured = self.tune("profile", "capture")
        self.assertIsNone(fault("profile", tomllib.loads(captured)))
        self.assertEqual(tomllib.loads(captured)["cpu"], tomllib.loads(PROFILE)["cpu"])
        self.profile.write_text(captured)
        self.tune("verify", "-p", self.profile)
        self.put(SWAPPINESS, "33")
        self.assertIn("vm.swappiness", self.tune("verify", "-q", "-p", self.profile, code=1))
