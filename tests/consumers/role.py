"""docs/ansible, run by ansible-playbook on a --root tree."""

import json
import os
import re
import subprocess
import sys

from machine import BINARY, PROJECT, TARGET, MachineTest

UNIT = "etc/systemd/system/dgx-tune.service"
# Stands in for the first release, which neither lists nor takes the later options.
FIRST_RELEASE = f"""#!/bin/bash
set -o pipefail
later='--wait|--profile-folder|--with-leases'
[[ ! $* =~ $later ]] || set -- "$@" --unexpected
'{BINARY}' "$@" | grep -vE -- "$later|reboot_required"
"""


class RoleTest(MachineTest):
    playbook = PROJECT / "docs/ansible/site.yml"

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
            ["ansible-playbook", "-i", inventory, self.playbook, *flags],
            env=os.environ | {
                "ANSIBLE_GATHERING": "explicit",
                "ANSIBLE_HOME": str(self.scratch / "ansible"),
                "ANSIBLE_NOCOLOR": "1",
                "ANSIBLE_PIPELINING": "1",
                "ANSIBLE_REMOTE_TMP": str(self.scratch / "ansible/remote"),
                "ANSIBLE_ROLES_PATH": str(PROJECT / "docs/ansible/roles"),
                "LC_ALL": "C.UTF-8",
                # Without its bytecode, Ansible takes most of a play's time to start.
                "PYTHONDONTWRITEBYTECODE": "",
                "PYTHONPYCACHEPREFIX": str(TARGET / "pycache"),
            },
            umask=0o077,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        recap = re.search(r"changed=(\d+) +unreachable=0 +failed=(\d+)", done.stdout)
        self.assertEqual(recap and recap.groups(), (str(changed), str(failed)), done.stdout)
        return done.stdout

    def assert_diff(self, output, old, new):
        self.assertIn(f"\n-vm.swappiness = {old}\n", output)
        self.assertIn(f"\n+vm.swappiness = {new}\n", output)

    def first_release(self):
        program = self.scratch / "first-release"
        program.write_text(FIRST_RELEASE)
        program.chmod(0o755)
        return str(program)
