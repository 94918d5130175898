"""What the role's modules share: running dgx-tune, and a trial folder of profiles."""

from __future__ import annotations

import base64
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

PROGRAM_OPTIONS = {
    "program": {"type": "path", "default": "dgx-tune"},
    "root": {"type": "path"},
}
# Each file's name, and its bytes in base64.
FILES_OPTION = {"type": "dict", "default": {}, "no_log": True}
READABLE_BY_ALL = 0o644


class Program:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.path = module.params["program"]
        self.root = module.params["root"]

    def is_installed(self) -> bool:
        return shutil.which(self.path) is not None

    def takes(self, command: str, option: str) -> bool:
        """A node may have an older program than the role, with the same version number."""
        _, text, _ = self.module.run_command(
            [self.path, command, "--help", "--color=never"], expand_user_and_vars=False)
        return option in text.split()

    def run(self, words: list[str], root: str | None = None) -> tuple[int, dict[str, Any]]:
        """Its exit code and its report."""
        line = [self.path, "--format=json"]
        root = root or self.root
        if root:
            line.append(f"--root={root}")
        line += words
        code, stdout, stderr = self.module.run_command(line, expand_user_and_vars=False)
        try:
            report = json.loads(stdout)
        except ValueError:
            message = stderr.strip() or "dgx-tune printed no report"
            self.module.fail_json(msg=message, rc=code, cmd=line)
        return code, report


def explain(error: dict[str, Any]) -> str:
    message = error["message"]
    if error.get("location"):
        message += " at {file}:{line}:{column}".format(**error["location"])
    return f"{message}; {error['hint']}"


def site_folder(module: Any) -> Path:
    root = Path(module.params["root"] or "/").resolve()
    folder = root / "etc/dgx-tune/profiles"
    if root not in folder.resolve().parents:
        module.fail_json(msg=f"a link leads {folder} out of {root}; make that link relative")
    return folder


def shipped(module: Any) -> dict[str, bytes]:
    return {name: base64.b64decode(text) for name, text in module.params["files"].items()}


def trial_folder(module: Any) -> Path:
    """A private copy of the node's profiles, as they will be with the shipped ones."""
    trial = Path(tempfile.mkdtemp(dir=module.tmpdir))
    for path in site_folder(module).glob("*.toml"):
        if path.is_file():
            shutil.copy(path, trial)
    for name, content in shipped(module).items():
        replace_file(trial / name, content)
    return trial


def replace_file(path: Path, content: bytes) -> None:
    """The mode stays: a site may have made its profile private, so that no secret is set."""
    mode = path.stat().st_mode & 0o777 if path.exists() else READABLE_BY_ALL
    # No reader takes a name with a leading dot for a profile.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".dgx-tune-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
