"""The fact `dgx_tune_reboot_required`, as a play sees it."""

import re
import shutil

from role import RoleTest

DEPTH = "sys/module/demo/parameters/depth"
PLAY = """
- hosts: gpu_nodes
  tasks:
    - block:
        - include_role: {name: dgx_tune}
      rescue:
        - debug: {msg: the role failed}
    - debug:
        msg: "reboot: {{ dgx_tune_reboot_required | to_json }}"
"""


class Reboot(RoleTest):
    def setUp(self):
        super().setUp()
        self.playbook = self.scratch / "play.yml"
        self.playbook.write_text(PLAY)
        self.put("lib/modules/6.8.0/modules.dep", "kernel/demo.ko:")
        self.put("proc/modules", "demo 1 0 - Live 0x0")
        self.put("proc/stat", "btime 1")
        self.put("sys/module/demo/initstate", "live")
        self.put(DEPTH, "1")
        self.profile.write_text("modprobe.demo.depth = 8\nsysctl.vm.swappiness = 7\n")

    def fact(self, *flags, **variables):
        self.output = self.play(*flags, **variables)
        return re.search(r'"msg": "reboot: (.*)"', self.output)[1]

    def reboot(self):
        self.put("proc/sys/kernel/random/boot_id", "00000002-0000-4000-8000-000000000000")
        shutil.rmtree(self.root / "run/dgx-tune")
        self.put(DEPTH, "8")

    def test_it_is_true_in_each_state_until_the_reboot(self):
        self.assertEqual(self.fact("--check", changed=1), "true")
        self.tune("apply", "-p", self.profile, "--persist")
        self.assertEqual(self.fact(changed=0, only=["sysctl"], profiles=None), "true")
        self.assertEqual(self.fact(changed=0, state="installed"), "true")
        self.assertEqual(self.fact(changed=0, state="verified"), "true")
        self.assertIn("the role failed", self.output)
        self.assertEqual(self.fact("--check", changed=1, state="rolled_back"), "false")
        self.reboot()
        self.assertEqual(self.fact(changed=0), "false")

    def test_it_is_true_after_a_rollback_of_what_is_in_force(self):
        self.tune("apply", "-p", self.profile)
        self.reboot()
        self.assertEqual(self.fact(changed=1, state="rolled_back"), "true")
        self.assertEqual(self.fact(changed=0, state="installed"), "true")

    def test_it_is_null_if_it_cannot_be_told(self):
        self.put("var/lib/dgx-tune/journal.json", "{")
        self.assertEqual(self.fact(changed=0, state="installed"), "null")
        self.assertIn("cannot tell whether a reboot is required", self.output)
