"""What a path holds, and reading that from a folder without following a link."""

import hashlib
import os
import shutil
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_NAMES_SHOWN = 10
UNREAD = "unread"  # stands for the blob of a file that is too large, or of a socket or the like


class Entry(NamedTuple):
    """A file, a link or a folder. `None` stands for a path that holds nothing."""

    mode: int  # the type and the permissions, as `stat` gives them
    blob: str = ""

    @property
    def git_mode(self) -> str:
        return "120000" if stat.S_ISLNK(self.mode) else "100755" if self.mode & 0o100 else "100644"


Change = tuple[Entry | None, Entry | None]  # before and after
Changes = dict[str, Change]  # by path, relative to the folder

LINK = stat.S_IFLNK | 0o777


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def is_file(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode)


def is_same(one: Entry | None, other: Entry | None) -> bool:
    return one == other or (is_folder(one) and is_folder(other))


def loaded(stored: dict[str, Any]) -> Changes:
    return {
        path: (before and Entry(*before), after and Entry(*after))
        for path, (before, after) in stored.items()
    }


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, the nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: str, places: Container[str]) -> bool:
    return path in places or any(parent in places for parent in parents(path))


def printable(path: str) -> str:
    """A name that is not valid UTF-8, in a form that any saver and any log takes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def named(paths: Iterable[str]) -> str:
    """Paths for an error's message."""
    listed = sorted(paths)
    more = f" and {len(listed) - _NAMES_SHOWN:,} more" if len(listed) > _NAMES_SHOWN else ""
    return ", ".join(repr(printable(path)) for path in listed[:_NAMES_SHOWN]) + more


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def remove_tree(path: Path) -> None:
    """Delete a folder of our own, with any read-only folder that a package manager left in it."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
        shutil.rmtree(path)


class Disk:
    """One look at a folder. A path is there only under its exact name, and behind no link."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._names: dict[str, frozenset[str]] = {}
        self._stats: dict[str, os.stat_result | None] = {}

    def place(self, path: str) -> str:
        return f"{self.root}/{path}"

    def names(self, folder: str) -> frozenset[str]:
        if folder not in self._names:
            self._names[folder] = frozenset()
            if not folder or self.is_folder(folder):
                with suppress(FileNotFoundError):
                    self._names[folder] = frozenset(os.listdir(self.place(folder)))
        return self._names[folder]

    def children(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" if folder else name for name in self.names(folder)]

    def stat(self, path: str) -> os.stat_result | None:
        if path not in self._stats:
            folder, _, name = path.rpartition("/")
            self._stats[path] = self.stat_now(path) if name in self.names(folder) else None
        return self._stats[path]

    def stat_now(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(self.place(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_folder(self, path: str) -> bool:
        return (found := self.stat(path)) is not None and stat.S_ISDIR(found.st_mode)

    def is_link(self, path: str) -> bool:
        return (found := self.stat(path)) is not None and stat.S_ISLNK(found.st_mode)

    def content(self, path: str) -> bytes:
        if self.is_link(path):
            return os.fsencode(os.readlink(self.place(path)))
        with open(os.open(self.place(path), os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            return file.read()

    def entry(self, path: str, max_size: int) -> Entry | None:
        if (found := self.stat(path)) is None:
            return None
        if stat.S_ISDIR(found.st_mode):
            return Entry(found.st_mode)
        if stat.S_ISLNK(found.st_mode):
            return Entry(LINK, blob_id(self.content(path)))
        if not stat.S_ISREG(found.st_mode) or found.st_size > max_size:
            return Entry(found.st_mode, UNREAD)
        return Entry(found.st_mode, blob_id(self.content(path)))
