"""An Ansible module that installs profile files, once the node's program has passed them all."""

from __future__ import annotations

import codecs
import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule  # type: ignore[import-untyped]
from ansible.module_utils.dgx_tune_program import (  # type: ignore[import-untyped]
    FILES_OPTION,
    PROGRAM_OPTIONS,
    Program,
    explain,
    replace_file,
    shipped,
    site_folder,
    trial_folder,
)


def readable(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8", errors="replace")


def diff(path: Path, content: bytes) -> dict[str, str]:
    return {
        "before_header": str(path),
        "before": readable(path.read_bytes()) if path.exists() else "",
        "after_header": str(path),
        "after": readable(content),
    }


def valid_names(program: Any, folder: Path) -> set[str]:
    _, report = program.run(["profile", "check", f"{folder}/"])
    return {Path(file["file"]).name for file in report.get("files", []) if file["valid"]}


def require_valid(module: Any, program: Any) -> None:
    """A profile of the node's own counts only if the shipped files would break it."""
    trial = f"{trial_folder(module)}/"
    _, report = program.run(["profile", "check", trial])
    if "files" not in report:
        module.fail_json(msg=explain(report["error"]))
    for warning in report["warnings"]:
        module.warn(warning.replace(trial, ""))
    if report["valid"]:
        return
    must_load = valid_names(program, site_folder(module)) | set(module.params["files"])
    faults = []
    for file in report["files"]:
        name = Path(file["file"]).name
        if name in must_load and not file["valid"]:
            faults.append(f"{name}: {explain(file['error'])}".replace(trial, ""))
    if faults:
        module.fail_json(msg="no profile file was installed. " + ". ".join(faults))


def check(module: Any) -> None:
    program = Program(module)
    # That option came with the checking of folders.
    if program.is_installed() and program.takes("apply", "--profile-folder"):
        require_valid(module, program)
    elif module.check_mode and module.params["awaits_install"]:
        module.warn("the profile files are not checked before the new dgx-tune is installed")
    else:
        module.fail_json(msg=f"{program.path} is missing, or too old to check profile files; "
                         "install it with dgx_tune_deb or dgx_tune_binary")


def install(module: Any, files: dict[Path, bytes]) -> None:
    # Every user's verify reads the folder, and root refuses one that others can write.
    os.umask(0o022)
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
        module.set_default_selinux_context(str(path), False)


def ship(module: Any) -> None:
    folder = site_folder(module)
    outdated = {}
    for name, content in shipped(module).items():
        path = folder / name
        if not path.exists() or path.read_bytes() != content:
            outdated[path] = content
    if not outdated:
        module.exit_json(changed=False)
    if module.params["only_compare"]:
        names = ", ".join(path.name for path in outdated)
        module.fail_json(msg=f"the node lacks this version of {names}; the state applied ships it")
    check(module)
    result: dict[str, Any] = {"changed": True}
    if module._diff:
        result["diff"] = [diff(path, content) for path, content in outdated.items()]
    if not module.check_mode:
        install(module, outdated)
    module.exit_json(**result)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **PROGRAM_OPTIONS,
            "files": FILES_OPTION,
            "only_compare": {"type": "bool", "default": False},
            "awaits_install": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    try:
        ship(module)
    except OSError as error:
        module.fail_json(msg=f"cannot ship the profile files: {error}")


if __name__ == "__main__":
    main()
