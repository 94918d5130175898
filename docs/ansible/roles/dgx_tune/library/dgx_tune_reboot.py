"""An Ansible module that tells whether something of dgx-tune's awaits a reboot. It only reads."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule  # type: ignore[import-untyped]
from ansible.module_utils.dgx_tune_program import (  # type: ignore[import-untyped]
    PROGRAM_OPTIONS,
    Program,
    explain,
)


def main() -> None:
    module = AnsibleModule(argument_spec=PROGRAM_OPTIONS, supports_check_mode=True)
    program = Program(module)
    if not program.is_installed():
        why = f"there is no {program.path}"
    else:
        _, report = program.run(["verify"])
        if "settings" in report:
            # A program that lacks the field also lacks every setting that needs a reboot.
            module.exit_json(changed=False, required=report.get("reboot_required", False))
        why = explain(report["error"])
    module.warn(f"cannot tell whether a reboot is required: {why}")
    module.exit_json(changed=False, required=None)


if __name__ == "__main__":
    main()
