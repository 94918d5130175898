"""The names of NVML's functions: those that we call, and those that a library or header has."""

import json
import re
import subprocess
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]
# A field of the table that nvml-wrapper-sys fills from the library.
SYMBOL = re.compile(r"\.\s*(nvml[A-Z]\w+)\s*\.as_ref\(")
METHOD_CALL = re.compile(r"(?:\.|::)(\w+)\(")
# A method of an `impl` block, as rustfmt lays it out.
METHOD = re.compile(r"^    (?:pub )?(?:unsafe )?fn (\w+).*?^    }$", re.MULTILINE | re.DOTALL)
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=PROJECT, check=True, stdout=subprocess.PIPE).stdout.decode()


def exported_by(library: Path) -> set[str]:
    return set(output("nm", "--dynamic", "--defined-only", "--just-symbols", library).split())


def declared_in(header: Path) -> set[str]:
    code = COMMENT.sub("", header.read_text(errors="replace"))
    return set(re.findall(r"DECLDIR\s+(nvml\w+)\s*\(", code))


def wrapper_methods() -> dict[str, str]:
    """The code of each method of nvml-wrapper, by its name."""
    metadata = output("cargo", "metadata", "--format-version=1", "--filter-platform=host-tuple")
    packages = {package["name"]: package for package in json.loads(metadata)["packages"]}
    source = Path(packages["nvml-wrapper"]["manifest_path"]).with_name("src")
    methods: dict[str, str] = {}
    for file in ["lib.rs", "device.rs", "nv_link.rs"]:
        code = (source / file).read_text().split("\nmod test {")[0]
        for method in METHOD.finditer(COMMENT.sub("", code)):
            methods[method[1]] = methods.get(method[1], "") + method[0]
    return methods


def called_by_us() -> set[str]:
    """Directly, or through any chain of the wrapper's methods."""
    methods = wrapper_methods()
    unread = [path.read_text() for path in (PROJECT / "src/host/nvml").rglob("*.rs")]
    # The builder takes this way only with flags, and we give none.
    del methods["init_with_flags_internal"]
    # No line calls this one.
    unread.append(methods.pop("drop"))
    symbols = set()
    while unread:
        code = COMMENT.sub("", unread.pop())
        symbols.update(SYMBOL.findall(code))
        for name in METHOD_CALL.findall(code):
            if name in methods:
                unread.append(methods.pop(name))
    return symbols
