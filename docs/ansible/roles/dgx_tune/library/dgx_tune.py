"""An Ansible module that runs dgx-tune, and takes `changed` and the diff from its JSON."""

from __future__ import annotations

import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule  # type: ignore[import-untyped]
from ansible.module_utils.dgx_tune_program import (  # type: ignore[import-untyped]
    FILES_OPTION,
    PROGRAM_OPTIONS,
    Program,
    explain,
    trial_folder,
)

FINE = ("ok", "changed", "restored", "excluded", "kept")
WORRYING = ("warn", "fail", "unknown")


def checks_by_name(module: Any, program: Any) -> list[str]:
    """Spells out each family, because verify's `--skip gpu` leaves out the GPUs' settings too."""
    asked = module.params["skip_checks"]
    # On an empty tree, doctor lists its checks at once, and refuses any other name.
    empty = tempfile.mkdtemp(dir=module.tmpdir)
    _, report = program.run(["doctor", *(f"--skip={it}" for it in asked)], root=empty)
    if report.get("error"):
        module.fail_json(msg=explain(report["error"]))
    names = [check["name"] for check in report["checks"] if check["status"] == "skipped"]
    families = {name.split(".")[0] for name in names}
    return names + [it for it in ",".join(asked).split(",") if it not in {*names, *families}]


def command_words(module: Any, program: Any) -> list[str]:
    params = module.params
    command = params["command"]
    words = [command]
    words += [f"--profile={profile}" for profile in params["profiles"]]
    words += [f"--{name}={item}" for name in ("only", "skip") for item in params[name]]
    words += [f"--{name}" for name in ("strict", "health", "force") if params[name]]
    if params["health"] and params["skip_checks"]:
        words += [f"--skip={check}" for check in checks_by_name(module, program)]
    if params["persist"] is not None:
        words.append("--persist" if params["persist"] else "--no-persist")
    # What a running job's lease has set is no drift.
    if command == "verify" and program.takes(command, "--with-leases"):
        words.append("--with-leases")
    if module.check_mode and command != "verify":
        words.append("--dry-run")
    elif params["wait"] and program.takes(command, "--wait"):
        words.append(f"--wait={params['wait']}")
    if params["files"]:
        words.append(f"--profile-folder={trial_folder(module)}")
    return words


def name(row: dict[str, Any]) -> str:
    return " ".join(filter(None, [row["knob"], row.get("instance")]))


def diff(rows: list[dict[str, Any]], preview: bool) -> dict[str, str]:
    old, new = ("actual", "wanted") if preview else ("previous", "actual")
    moved = [row for row in rows if (row["status"] == "drift" if preview else row.get(old))]

    def side(field: str) -> str:
        return "".join(f"{name(row)} = {row.get(field) or '(none)'}\n" for row in moved)

    return {"before": side(old), "after": side(new)}


def complaint(report: dict[str, Any]) -> str:
    if report.get("error"):
        return str(explain(report["error"]))
    settings = [f"{name(row)}: {row['status']}"
                for row in report["settings"] if row["status"] not in FINE]
    checks = [f"{check['name']}: {check['status']}"
              for check in report.get("checks", []) if check["status"] in WORRYING]
    return ", ".join(settings + checks)


def only_awaits_a_restart(report: dict[str, Any], strict: bool) -> bool:
    """Whether a verify would pass but for its rows of `awaits_restart`."""
    passing = FINE if strict else (*FINE, "unsupported", "unverifiable")
    faults = set()
    for row in report.get("settings", []):
        is_missed = row["status"] == "unsupported" and row.get("required")
        if row["status"] not in passing or is_missed:
            faults.add(row["status"])
    failing = (*WORRYING, "not_checked") if strict else ("fail", "unknown")
    for check in report.get("checks", []):
        if check["status"] in failing:
            faults.add(check["status"])
    return faults == {"awaits_restart"} and not report.get("error")


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "command": {"choices": ["apply", "verify", "rollback"], "required": True},
            **PROGRAM_OPTIONS,
            # Only for a preview: the profile files that check mode has not installed.
            "files": FILES_OPTION,
            "persist": {"type": "bool"},
            "wait": {"type": "int", "default": 0},
            **{key: {"type": "list", "elements": "str", "default": []}
               for key in ("profiles", "only", "skip", "skip_checks")},
            **{key: {"type": "bool", "default": False}
               for key in ("strict", "health", "force", "may_await_restart")},
        },
        supports_check_mode=True,
    )
    program = Program(module)
    if module.params["files"] and not program.takes("apply", "--profile-folder"):
        module.warn("this dgx-tune is too old to preview profile files that are not installed")
        module.exit_json(changed=False)
    code, report = program.run(command_words(module, program))
    for warning in report.get("warnings", []):
        module.warn(warning)
    preview = module.check_mode or module.params["command"] == "verify"
    result = {
        "changed": report.get("changed", False),
        "diff": diff(report.get("settings", []), preview),
        "rc": code,
        "report": report,
    }
    if module.params["may_await_restart"] and only_awaits_a_restart(
            report, module.params["strict"]):
        module.warn(f"not in force until a restart: {complaint(report)}")
    elif code:
        module.fail_json(msg=complaint(report), **result)
    # Ansible would otherwise take any rc but 0 for a failure.
    module.exit_json(failed=False, **result)


if __name__ == "__main__":
    main()
