"""docs/ansible, run by ansible-playbook on a --root tree."""

import json
import os
import re
import subprocess
import sys

from machine import BINARY, GOVERNORS, PROJECT, SWAPPINESS, MachineTest

UNIT = "etc/systemd/system/dgx-tune.service"


class Role(MachineTest):
    def play(self, *flags, changed, failed=0, **variables):
        variables = {
            "program": str(BINARY), "root": str(self.root), "profiles": [str(self.profile)],
        } | variables
        host = {f"dgx_tune_{name}": it for name, it in variables.items() if it is not None} | {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
        }
        inventory = self.scratch / "inventory.json"
        inventory.write_text(json.dumps({"gpu_nodes": {"hosts": {"node": host}}}))
        done = subprocess.run(
            ["ansible-playbook", "-i", inventory, PROJECT / "docs/ansible/site.yml", *flags],
            env=os.environ | {
                "ANSIBLE_GATHERING": "explicit",
                "ANSIBLE_HOME": str(self.scratch / "ansible"),
                "ANSIBLE_NOCOLOR": "1",
                "ANSIBLE_PIPELINING": "1",
                "ANSIBLE_REMOTE_TMP": str(self.scratch / "ansible/remote"),
                "LC_ALL": "C.UTF-8",
            },
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        recap = re.search(r"changed=(\d+) +unreachable=0 +failed=(\d+)", done.stdout)
        self.assertEqual(recap and recap.groups(), (str(changed), str(failed)), done.stdout)
        return done.stdout

    def assert_diff(self, output, old, new):
        self.assertIn(f"\n-vm.swappiness = {old}\n", output)
        self.assertIn(f"\n+vm.swappiness = {new}\n", output)

    def test_the_second_run_reports_no_change(self):
        program = self.scratch / "dgx-tune"
        install = {"binary": str(BINARY), "program": str(program)}
        self.assertIn("not installed yet", self.play("--check", changed=1, **install))
        self.assertFalse(program.exists())

        self.assert_diff(self.play("--diff", changed=2, **install), 60, 7)
        self.assertEqual([self.get(path) for path in GOVERNORS], ["performance"] * 2)
        self.assertIn("ExecStart=", self.get(UNIT))
        tuned = self.snapshot()
        self.assertNotIn("--- before", self.play("--diff", changed=0, **install))
        self.assertEqual(self.snapshot(), tuned)

    def test_check_mode_shows_the_diff_and_writes_nothing(self):
        before = self.snapshot()
        output = self.play("--check", "--diff", changed=1, skip=["cpu"], persist=False)
        self.assert_diff(output, 60, 7)
        self.assertNotRegex(output, "governor|dgx-tune.service")
        self.assertEqual(self.snapshot(), before)

    def test_with_no_variables_it_applies_the_matching_profile_at_each_boot(self):
        self.play(changed=1, profiles=None)
        status = self.report("status")
        self.assertEqual(status["profile"], self.report("plan", "-p", "auto")["profile"])
        self.assertTrue(status["persist"])

    def test_verify_fails_on_drift_and_corrects_nothing(self):
        self.tune("apply", "-p", self.profile)
        self.put(SWAPPINESS, "33")
        self.assertIn("vm.swappiness: drift", self.play(changed=0, failed=1, state="verified"))
        self.assertEqual(self.get(SWAPPINESS), "33")

    def test_what_awaits_a_restart_passes_an_apply_and_hides_no_fault(self):
        self.put("lib/systemd/systemd", "")
        self.put("proc/stat", "btime 1")
        self.put("run/systemd/system/running", "")
        self.profile.write_text("numa.balancing = false\nsystemd.limits.memlock = 'unlimited'\n")
        self.assertIn("not in force until a restart", self.play(changed=1))
        self.assertIn("awaits_restart", self.play(changed=0, failed=1, state="verified"))
        self.assertIn("unsupported", self.play(changed=0, failed=1, strict=True))

    def test_a_bad_profile_fails_with_the_programs_message(self):
        self.profile.write_text("[cpu]\ngovenor = 1\n")
        self.assertRegex(self.play(changed=0, failed=1), r'"msg": "([^"\\]|\\.)*govenor')

    def test_rollback_is_previewed_then_done_once(self):
        before = self.snapshot()
        self.tune("apply", "-p", self.profile, "--persist")
        self.assert_diff(self.play("--check", "--diff", changed=1, state="rolled_back"), 7, 60)
        self.assertEqual(self.get(SWAPPINESS), "7")
        self.assert_diff(self.play("--diff", changed=1, state="rolled_back"), 7, 60)
        self.assertEqual(self.snapshot(), before)
        self.play(changed=0, state="rolled_back")
