"""Ways into a folder that a confined agent can write to. None follows a link that it has made."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

_FOLDER = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)


def make_way(root: Path, name: PurePath, kind: int | None) -> None:
    """Leave a folder, a file or nothing at the name, as `kind` is `S_IFDIR`, `S_IFREG` or None."""
    with _parent(root, name, makes=True) as parent:
        _make(parent, name.name, kind)


def copy_file(source: Path, target: Path, name: PurePath) -> None:
    """Copy a plain file, with its time, from one folder to the same name in the other."""
    with _parent(source, name, makes=False) as theirs:
        opened = os.open(name.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=theirs)
    with open(opened, "rb") as original, _parent(target, name, makes=True) as ours:
        if not stat.S_ISREG((found := os.fstat(opened)).st_mode):
            return
        _make(ours, draft := f".{name.name}.draft", None)
        made = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=ours)
        with open(made, "wb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.utime(made, ns=(found.st_atime_ns, found.st_mtime_ns))
        os.replace(draft, name.name, src_dir_fd=ours, dst_dir_fd=ours)


def plain_files(root: Path, paths: list[Path]) -> dict[PurePath, int]:
    """The files at and under the paths, by their names in `root`, with when each was written."""
    real = root.resolve()
    found = (each for path in paths for each in (path, *path.rglob("*")) if each.is_file())
    names = (each.relative_to(root) for each in found)
    direct = (name for name in names if (real / name).resolve() == real / name)
    return {name: (real / name).stat().st_mtime_ns for name in direct}


def remove_ways_out(root: Path, spared: str) -> None:
    """Before a program that follows links works there. Pipes go too, since it would hang on them.

    Args:
        spared: The name of a folder right in `root`, which the agent cannot write to.
    """
    real = os.path.realpath(root)
    for folder, folders, files, opened in os.fwalk(real):
        if folder == real and spared in folders:
            folders.remove(spared)
        for name in (*folders, *files):
            with suppress(FileNotFoundError):  # the agent is still running
                kind = stat.S_IFMT(os.lstat(name, dir_fd=opened).st_mode)
                if kind == stat.S_IFLNK:
                    is_safe = Path(os.path.realpath(Path(folder, name))).is_relative_to(real)
                else:
                    is_safe = kind != stat.S_IFIFO
                if not is_safe:
                    os.unlink(name, dir_fd=opened)


@contextmanager
def _parent(root: Path, name: PurePath, *, makes: bool) -> Iterator[int]:
    folder = os.open(root.resolve(), _FOLDER)
    try:
        for part in name.parts[:-1]:
            if makes:
                _make(folder, part, stat.S_IFDIR)
            outer, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def _make(parent: int, name: str, kind: int | None) -> None:
    with suppress(FileNotFoundError):
        found = stat.S_IFMT(os.lstat(name, dir_fd=parent).st_mode)
        if found == kind:
            return
        (shutil.rmtree if found == stat.S_IFDIR else os.unlink)(name, dir_fd=parent)
    if kind == stat.S_IFDIR:
        os.mkdir(name, 0o700, dir_fd=parent)
    elif kind:
        os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent))
