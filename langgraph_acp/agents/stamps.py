"""Tells whether the files that an agent reads as it starts have changed since."""

import os
import re
import stat
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .own_folder import home_folder

COMMON_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "AGENTS.local.md", "CLAUDE.md")
MOST_FILES = 5000  # for more, looking would cost the time that a spare saves
_LONGEST_TEXT = 2**20
_NOT_LOADED = frozenset({".git", "node_modules", "__pycache__", ".venv"})
_IMPORT = re.compile(r"@((?:\\ |[^\s#\0])+)")
_CLOSING_MARK = re.compile(r"""[`*_)\]>"'.,;:!?]""")

Stamp = tuple[int, ...] | None


def stamp(path: str | Path) -> Stamp:
    """It changes with the file, or with the one that a link leads to. `None` if there is none."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISREG(found.st_mode):
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return (found.st_ino,)


def expanded(name: str, env: Mapping[str, str]) -> str:
    """With the agent's home, which need not be this process's."""
    return str(home_folder(env)) + name[1:] if name.startswith("~/") else name


def at_and_above(folders: Iterable[str], names: Iterable[str]) -> list[Path]:
    lineage = dict.fromkeys(each for f in folders for each in (Path(f), *Path(f).parents))
    return [folder / name for name in names for folder in lineage]


def stamps(paths: Iterable[Path], env: Mapping[str, str]) -> dict[str, Stamp] | None:
    """Of the files, of all that is in the folders, and of whatever their Markdown might import.

    `None` if that is too much to keep track of.
    """
    found = dict[str, Stamp]()
    given = dict.fromkeys(map(str, paths))
    waiting, opened = [(path, False) for path in given], set[tuple[str, bool]]()
    while waiting:
        path, is_imported = waiting.pop()
        found[path] = current = stamp(path)
        if len(found) > MOST_FILES:
            return None
        if current is None:
            continue
        is_text = (is_imported or _may_import(path, given)) and os.path.isfile(path)
        # As a folder, `.env` is a virtual environment, and no file of variables.
        is_folder = not is_imported and os.path.isdir(path) and os.path.basename(path) != ".env"
        if not (is_text or is_folder):
            continue
        real = os.path.realpath(path)
        if (visit := (real, is_text)) in opened:
            continue
        opened.add(visit)
        if not is_text:
            with suppress(OSError):
                names = sorted(set(os.listdir(path)) - _NOT_LOADED)
                waiting += ((os.path.join(path, name), False) for name in names)
        elif current[1] > _LONGEST_TEXT:
            return None
        elif current[1]:  # the kernel's files say that they are empty, and a read may block
            starts = dict.fromkeys(map(os.path.dirname, (path, real)))
            names = [expanded(name, env) for name in _imports(path)]
            waiting += ((os.path.join(start, name), True) for start in starts for name in names)
    return found


def _may_import(path: str, given: Container[str]) -> bool:
    """Of a skill, only the description is loaded at the start."""
    above, skills, _ = path.partition(f"{os.sep}skills{os.sep}")
    is_in_skill = bool(skills) and os.path.join(above, "skills") in given
    return path.casefold().endswith(".md") and not is_in_skill


def _imports(path: str) -> Iterator[str]:
    """More than any agent would follow. Each has its own idea of where a name ends."""
    with suppress(OSError):
        words = _IMPORT.findall(Path(path).read_text("utf-8", "replace"))
        for word in dict.fromkeys(w for whole in words for w in (whole, *whole.split("@")) if w):
            name = word.replace("\\ ", " ")[:4096]
            yield name
            yield from (name[: mark.start()] for mark in _CLOSING_MARK.finditer(name, 1))
