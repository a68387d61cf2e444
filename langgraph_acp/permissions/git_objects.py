"""Keeps git from writing to a repository that is only being read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def new_objects_aside(git: Path) -> Iterator[dict[str, str]]:
    """Variables for a command that reads the index: expanding a sparse one writes trees.

    Args:
        git: A git folder, or the `.git` file that names one.
    """
    objects = objects_folder(git)
    with tempfile.TemporaryDirectory() as aside:
        Path(aside, "info").mkdir()
        Path(aside, "info", "alternates").write_bytes(os.fsencode(objects) + b"\n")
        yield {"GIT_OBJECT_DIRECTORY": aside}


def objects_folder(git: Path) -> Path:
    own = git.parent / _line(git).removeprefix("gitdir: ") if git.is_file() else git
    return own / _line(own / "commondir") / "objects"


def _line(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as opened:
        return os.fsdecode(opened.readline(2**16)).rstrip("\r\n")
