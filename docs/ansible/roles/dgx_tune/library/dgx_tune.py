"""An Ansible module that runs dgx-tune, and takes `changed` and the diff from its JSON."""

from __future__ import annotations

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule  # type: ignore[import-untyped]

FINE = ("ok", "changed", "restored", "excluded", "kept")
WORRYING = ("warn", "fail", "unknown")


def command_line(params: dict[str, Any], check_mode: bool) -> list[str]:
    line = [params["program"], params["command"], "--format=json"]
    line += [f"--profile={profile}" for profile in params["profiles"]]
    line += [f"--{name}={item}" for name in ("only", "skip") for item in params[name]]
    line += [f"--{name}" for name in ("strict", "health", "force") if params[name]]
    if params["root"]:
        line.append(f"--root={params['root']}")
    if params["persist"] is not None:
        line.append("--persist" if params["persist"] else "--no-persist")
    if check_mode and params["command"] != "verify":
        line.append("--dry-run")
    return line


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
        return "; ".join(filter(None, map(report["error"].get, ("message", "hint"))))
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
            "program": {"type": "path", "default": "dgx-tune"},
            "root": {"type": "path"},
            "persist": {"type": "bool"},
            **{key: {"type": "list", "elements": "str", "default": []}
               for key in ("profiles", "only", "skip")},
            **{key: {"type": "bool", "default": False}
               for key in ("strict", "health", "force", "may_await_restart")},
        },
        supports_check_mode=True,
    )
    line = command_line(module.params, module.check_mode)
    code, stdout, stderr = module.run_command(line, expand_user_and_vars=False)
    try:
        report = json.loads(stdout)
    except ValueError:
        module.fail_json(msg=stderr.strip() or "dgx-tune printed no report", rc=code, cmd=line)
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
