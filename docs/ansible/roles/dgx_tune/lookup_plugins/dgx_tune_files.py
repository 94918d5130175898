"""A lookup that reads profile files, or folders of them, on the controller."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError  # type: ignore[import-untyped]
from ansible.plugins.lookup import LookupBase  # type: ignore[import-untyped]


def is_profile(path: Path) -> bool:
    return path.suffix == ".toml" and not path.name.startswith(".")


def profiles_at(path: Path) -> list[Path]:
    if not path.is_dir():
        if not is_profile(path):
            raise AnsibleError(f"dgx-tune would not find {path.name}; call it NAME.toml")
        return [path]
    profiles = sorted(file for file in path.iterdir() if is_profile(file))
    if not profiles:
        raise AnsibleError(f"{path} holds no *.toml file; name the folder of the profiles")
    return profiles


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: Any = None, **_: Any) -> list[dict[str, str]]:
        """Gives each file's name, and its bytes in base64, since a profile can be UTF-16."""
        files: dict[str, str] = {}
        for term in terms:
            found = self.find_file_in_search_path(variables, "files", term, ignore_missing=True)
            if not found:
                raise AnsibleError(f"there is no {term} on the controller; check its path")
            for path in profiles_at(Path(found)):
                text = base64.b64encode(self.read(path)).decode()
                if files.setdefault(path.name, text) != text:
                    raise AnsibleError(f"two different files are called {path.name}; keep one")
        return [files]

    def read(self, path: Path) -> bytes:
        decrypted = self._loader.get_real_file(str(path))
        try:
            return Path(decrypted).read_bytes()
        finally:
            self._loader.cleanup_tmp_file(decrypted)
