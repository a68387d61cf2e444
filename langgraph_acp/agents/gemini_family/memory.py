"""The instruction files that the agent loads in a folder that it trusts, with their imports."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...permissions.path_globs import suspicion
from ..instructions import instruction_file, read_files
from ..provider import SessionSetup
from ..reach import guarded_globs

_MOST_LEVELS = 5
_CODE_OR_IMPORT = re.compile(
    r"(?<!`)(`+)(?!`).*?\1|^~~~.*?^~~~|(?<!\S)@([A-Za-z./]\S*)", re.S | re.M
)
_TEXT = r'"(?:[^"\\\n]|\\["\\/])*"'


def setting(file: Path, name: str) -> list[str]:
    """The texts under that name, at any depth, in a settings file, which may have comments."""
    content = file.read_text(errors="replace") if file.is_file() else ""
    content = re.sub(rf"({_TEXT})|//[^\n]*|/\*.*?\*/", r"\1", content, flags=re.S)
    values = re.findall(rf'"{name}"\s*:\s*({_TEXT}|\[[^\]]*\])', content)
    return [json.loads(text, strict=False) for text in re.findall(_TEXT, " ".join(values))]


def named_in(folders: Iterable[Path], names: Sequence[str]) -> list[tuple[Path, str]]:
    return [(folder, name) for folder in folders for name in names]


def with_imports(files: Iterable[tuple[Path, str]], setup: SessionSetup) -> list[Path]:
    """The files, each a folder and a name, and what they import. A rule may leave one out."""
    is_guarded = suspicion(guarded_globs(setup), setup.cwd)
    found: dict[Path, None] = {}

    def add(folder: Path, name: str, levels: int) -> None:
        path = instruction_file(folder, name)
        if not path or path in found or is_guarded(path):
            return
        found[path] = None
        for imported in imports(path) if levels else ():
            add(folder, str(path.parent / imported), levels - 1)

    for folder, name in files:
        add(folder, name, _MOST_LEVELS)
    return list(found)


def imports(path: Path) -> list[str]:
    text = read_files([path]) or ""
    return [match[2] for match in _CODE_OR_IMPORT.finditer(text) if match[2]]
