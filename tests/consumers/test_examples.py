"""Each file of docs/examples passes its consumer's schema, and its commands do what it says."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import jsonschema
import yaml
from junitparser import JUnitXml

from machine import BINARY, PROJECT, SWAPPINESS, MachineTest

EXAMPLES = PROJECT / "docs/examples"
RUN_NO_COMMAND = ["dgx-tune-alerts.yml", "dgx-tune-metrics.timer", "gitlab-runner.toml"]
# These fail on a host without an active profile.
CHECK_THE_ACTIVE_PROFILE = ["github-container-job.yml", "gitlab-ci.yml"]
FOR_A_JOB = ["slurm-prolog", "slurm-epilog"]


class Examples(MachineTest):
    def drift(self):
        self.put("etc/dgx-tune/profiles/site.toml", self.profile.read_text())
        self.tune("apply", "-p", "site")
        self.put(SWAPPINESS, "33")

    def test_github_actions(self):
        workflow = EXAMPLES / "github-actions.yml"
        subprocess.run(
            ["check-jsonschema", "--quiet", "--builtin-schema=github-workflows", workflow],
            check=True)
        check, explain, upload = yaml.safe_load(workflow.read_text())["jobs"]["verify"]["steps"]
        self.drift()
        self.tune(*shlex.split(check["run"])[1:], code=1)
        (suite,) = JUnitXml.fromfile(str(self.scratch / upload["with"]["path"]))
        self.assertIn("vm.swappiness", [case.name for case in suite if case.is_failure])
        self.assertIn("vm.swappiness", self.tune(*shlex.split(explain["run"])[1:], code=1))

    def nhc(self, *arguments):
        """Stands in for NHC, which gives its checks `die`."""
        script = 'die() { echo "drain $2"; }; . "$0"; check_dgx_tune "$@"'
        done = subprocess.run(
            ["bash", "-c", script, EXAMPLES / "dgx-tune.nhc", "--root", self.root, *arguments],
            env={"PATH": f"{self.scratch}:{os.defpath}"}, capture_output=True, text=True)
        return done.returncode, done.stdout.strip()

    def test_nhc(self):
        (self.scratch / "dgx-tune").symlink_to(BINARY)
        self.drift()
        self.assertEqual(self.nhc(), (1, "drain dgx-tune: FAIL: vm.swappiness drift"))
        self.assertEqual(self.nhc("--skip=sysctl"), (0, ""))
        code, said = self.nhc("--profile=nonesuch")
        self.assertEqual(code, 1)
        self.assertRegex(said, "^drain dgx-tune: UNKNOWN")

    def test_nhc_looks_in_usr_local_bin(self):
        script = 'die() { echo "$2"; }; dgx-tune() { echo "$PATH"; false; }; . "$0"; check_dgx_tune'
        done = subprocess.run(["/bin/bash", "-c", script, EXAMPLES / "dgx-tune.nhc"],
                              env={"PATH": "/usr/bin"}, capture_output=True, text=True)
        self.assertEqual(done.stdout, "dgx-tune: /usr/bin:/usr/local/bin\n")

    def test_each_names_its_profile(self):
        for example in EXAMPLES.iterdir():
            if example.name not in RUN_NO_COMMAND + CHECK_THE_ACTIVE_PROFILE + FOR_A_JOB:
                self.assertRegex(example.read_text(), r"--profile\W+site", example.name)
                if example.name != "cloud-init.yml":
                    self.assertIn("--with-leases", example.read_text(), example.name)

    def test_node_problem_detector(self):
        monitor = json.loads((EXAMPLES / "node-problem-detector.json").read_text())
        (rule,) = monitor["rules"]
        self.assertIn(rule["condition"], [condition["type"] for condition in monitor["conditions"]])
        self.drift()
        path, program, *arguments = rule["args"]
        self.assertEqual((rule["path"], program), ("/usr/bin/env", "dgx-tune"))
        self.assertEqual(path, "PATH=/usr/local/bin:/usr/bin")
        self.assertEqual(self.tune(*arguments, code=1), "FAIL: vm.swappiness drift\n")

    def test_cloud_init(self):
        text = (EXAMPLES / "cloud-init.yml").read_text()
        self.assertTrue(text.startswith("#cloud-config\n"))
        config = yaml.safe_load(text)
        schema = Path(os.environ["DGX_TUNE_TOOLS"], "share/schema-cloud-config-v1.json")
        jsonschema.Draft4Validator(json.loads(schema.read_text())).validate(config)
        for file in config["write_files"]:
            self.put(file["path"].lstrip("/"), file["content"])
        for command in config["runcmd"]:
            self.tune(*command[1:])
        self.assertEqual(self.get(SWAPPINESS), "1")
        self.assertTrue(self.report("status")["persist"])
