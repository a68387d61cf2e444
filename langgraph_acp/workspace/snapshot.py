"""Takes a snapshot of a folder: a git tree, and what a tree cannot say.

A git index of our own finds what changed since the last one, as fast as `git status` does. It is
only a cache: one that the last snapshot does not vouch for is thrown away.
"""

import os
import stat
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import psutil

from ..errors import ACPWorkspaceError
from ..permissions.special_files import SERVER_STATE
from .disk import LINK, Disk, Entry, is_within, parents
from .git import Git, GitFailed, joined, split
from .ignoring import Ignoring
from .kinds import Limits
from .objects import Objects

# `special` is a socket or the like, and `host` is what the host writes, such as its database.
Reason = Literal["ignored", "large", "special", "repository", "brought", "host"]

_SECOND = 10**9
TICK = _SECOND // 100  # by which a file's times may trail the clock


@dataclass(kw_only=True)
class Snapshot:
    """`docs/stored-formats.md` describes each field."""

    tree: str = ""
    at: int = 0
    limits: dict[str, int] = field(default_factory=dict)
    umask: int = 0o022
    modes: dict[str, int] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    seen_folders: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, Reason] = field(default_factory=dict)
    recent: dict[str, int] = field(default_factory=dict)
    index: list[int] = field(default_factory=list)

    def entry(self, path: str, git_mode: int, blob: str = "") -> Entry:
        if stat.S_ISLNK(git_mode):
            return Entry(LINK, blob)
        mode = self.modes.get(path, self.usual_mode(git_mode))
        return Entry(stat.S_IFMT(git_mode) | mode, "" if stat.S_ISDIR(git_mode) else blob)

    def usual_mode(self, mode: int) -> int:
        return (0o777 if stat.S_ISDIR(mode) or mode & 0o100 else 0o666) & ~self.umask


class Index:
    """A folder's index. Git must not see when it was written, and the snapshot must."""

    def __init__(self, path: Path, git: Git) -> None:
        self.path = path
        self.git = git

    def write(self, *words: str, input: bytes = b"", umask: int = -1) -> str:
        output = self.git.run(*words, input=input, umask=umask)
        # Git would read every file of that same second again each time. `recent` does that job.
        with suppress(FileNotFoundError):
            os.utime(self.path, (0, 0))
        return output.decode().strip()

    def signature(self) -> list[int]:
        """Another after any write, and after a restart, which may have lost what was written."""
        with suppress(FileNotFoundError):
            found = self.path.stat()
            return [found.st_ino, found.st_ctime_ns, found.st_size, int(psutil.boot_time()) // 60]
        return []

    def count(self) -> int:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            return int.from_bytes(file.read(12)[8:])
        return 0

    def discard(self) -> None:
        for file in (self.path, self.path.with_suffix(".lock")):
            file.unlink(missing_ok=True)


def take(
    index: Index, objects: Objects, last: Snapshot | None, limits: Limits, brought: Collection[str]
) -> Snapshot:
    """Save what has changed since the last snapshot.

    Raises:
        ACPWorkspaceError: The folder holds too many files, or one that cannot be read.
    """
    if last and last.index == index.signature():
        with suppress(GitFailed):  # once more, from nothing
            return _Scan(index, last, limits, brought, is_cached=True).run()
    try:
        if last or os.path.exists(index.path.with_suffix(".lock")):
            objects.mend()
        index.discard()
        return _Scan(index, last or Snapshot(), limits, brought, is_cached=False).run()
    except GitFailed:
        index.discard()
        objects.mend()
        raise


def recent_among(
    paths: Iterable[str], stat_of: Callable[[str], os.stat_result | None]
) -> dict[str, int]:
    """The files that may change again within the second, which git would miss, with their times.

    It waits until a further change would give each of them another time.
    """
    second = _second_of(time.time_ns())
    times = {path: found.st_ctime_ns for path in paths if (found := stat_of(path))}
    recent = {path: at for path, at in times.items() if at >= second}
    if (wait := max(recent.values(), default=0) + TICK - time.time_ns()) > 0:
        time.sleep(min(wait, TICK) / _SECOND)
    return recent


class _Scan:
    def __init__(
        self,
        index: Index,
        last: Snapshot,
        limits: Limits,
        brought: Collection[str],
        *,
        is_cached: bool,
    ) -> None:
        self._index, self._git = index, index.git
        self._last, self._limits, self._brought = last, limits, brought
        self._is_cached = is_cached
        self._disk = Disk(index.git.cwd)
        self._ignoring = Ignoring(self._disk, index.git)
        self._new = Snapshot(at=time.time_ns(), limits=limits.limits(), umask=last.umask)
        self._files: dict[str, os.stat_result] = {}  # to be saved
        self._folders: dict[str, os.stat_result] = {}  # that the index lacks
        self._has_written = not is_cached

    def run(self) -> Snapshot:
        last, new, disk = self._last, self._new, self._disk
        if self._is_cached:
            new.modes = dict(last.modes)
            self._revisit_known_files()
        others = self._git.names("ls-files", "-z", "--others", "--directory")
        others = [path.removesuffix("/") for path in others]
        self._drop(self._former_spellings(others))
        self._walk(others)
        self._keep_to_the_total()
        for path, reason in last.skipped.items():
            if path.endswith("/.git") and disk.stat(path):  # git never lists these
                new.skipped[path] = reason
        self._note_modes()
        new.recent |= recent_among(self._files, self._files.get)
        if self._files:
            words = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            self._write(*words, input=joined(sorted(self._files)))
        new.tree = self._index.write("write-tree") if self._has_written else last.tree
        in_tree = {parent for path in self._files for parent in parents(path)}
        new.folders = sorted(self._folders.keys() - in_tree)
        new.index = self._index.signature()
        return new

    def _revisit_known_files(self) -> None:
        """Take from the index what is gone or no longer covered, and note what has changed."""
        last, disk = self._last, self._disk
        changed = set(self._git.names("diff-files", "-z", "--name-only"))
        dropped = set()
        for path, at in last.recent.items():
            if path in changed:
                continue
            found = disk.stat_now(path)
            # On some file systems, a time has no fraction to tell two changes apart.
            if not found or found.st_ctime_ns != at or not at % _SECOND:
                dropped.add(path)  # so that it is read anew
            elif at >= _second_of(self._new.at):
                self._new.recent[path] = at
        for path in changed:
            found = disk.stat(path)
            if found and not stat.S_ISDIR(found.st_mode) and not self._reason(path, found):
                self._files[path] = found
            else:
                dropped.add(path)
        if newly_brought := set(self._brought) - last.skipped.keys():
            dropped.update(path for path in self._known if is_within(path, newly_brought))
        if any(map(_is_ignore_file, changed | dropped)):
            dropped |= self._newly_ignored()
        self._drop(dropped)

    def _walk(self, roots: list[str]) -> None:
        """Sort out what the index lacks, a level at a time, since each takes a run of git."""
        disk, skipped = self._disk, self._new.skipped
        level, counts = {path: path for path in roots}, Counter[str]()
        has_new_rules = False
        while level:
            is_ignored, below = self._ignoring.among(level), dict[str, str]()
            for path, root in level.items():
                if (found := disk.stat(path)) is None:
                    continue
                has_new_rules |= _is_ignore_file(path) and path == root and path not in is_ignored
                if reason := self._reason(path, found, is_ignored=path in is_ignored):
                    skipped[path] = reason
                elif stat.S_ISDIR(found.st_mode):
                    self._folders[path] = found
                    below |= dict.fromkeys(disk.children(path), root)
                else:
                    self._files[path] = found
                    counts[root] += 1
            level = self._within_the_count(below, counts)
        if has_new_rules and self._is_cached:
            newly_ignored = self._newly_ignored()
            skipped |= dict.fromkeys(newly_ignored, "ignored")
            self._drop(newly_ignored)

    def _within_the_count(self, below: dict[str, str], counts: Counter[str]) -> dict[str, str]:
        """A folder that starts too full is refused. What fills one up later is left out."""
        most = self._limits.max_files
        if not counts or (count := self._index.count() + counts.total()) <= most:
            return below
        if not self._last.tree:
            raise ACPWorkspaceError(
                f"{self._disk.root} holds {'at least ' if below else ''}{count:,} files that are "
                f"not ignored, and `max_files` is {most:,}. Choose a smaller `cwd`, ignore more in "
                "`.gitignore`, or raise the limit."
            )
        left_out = _largest(counts, count - most)
        for root in left_out:
            del counts[root]
            self._new.skipped[root] = "large"
        for found in (self._files, self._folders):
            for path in [path for path in found if is_within(path, left_out)]:
                del found[path]
        return {path: root for path, root in below.items() if root not in left_out}

    def _keep_to_the_total(self) -> None:
        last, most = self._last, self._limits.max_total_size
        sizes = Counter({path: found.st_size for path, found in self._files.items()})
        if sizes.total() > most and last.tree and not self._is_cached:
            # A scan from nothing meets files that were saved before, and those add nothing.
            saved = self._git.attempt("ls-tree", "-z", "-r", "--name-only", last.tree)[1]
            for path in split(saved):
                if path in sizes and self._files[path].st_ctime_ns < last.at:
                    del sizes[path]
        left_out = _largest(sizes, sizes.total() - most)
        self._new.skipped |= dict.fromkeys(left_out, "large")
        self._drop(left_out)

    def _reason(
        self, path: str, found: os.stat_result, *, is_ignored: bool = False
    ) -> Reason | None:
        name, mode, last = path.rpartition("/")[2], found.st_mode, self._last
        if path in self._brought:
            return "brought"
        if name == SERVER_STATE or (stat.S_ISREG(mode) and self._is_the_hosts(path)):
            return "host"
        if is_ignored:
            return "ignored"
        if name.lower() == ".git":
            return "repository"
        if stat.S_ISLNK(mode):
            return "special" if name.lower() == ".gitmodules" else None  # which git refuses
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return "special"
        was_too_much = last.skipped.get(path) == "large" and last.limits == self._new.limits
        if was_too_much and found.st_ctime_ns < last.at:
            return "large"
        if stat.S_ISDIR(mode):
            return "repository" if self._ignoring.is_git_folder(path) else None
        return "large" if found.st_size > self._limits.max_file_size else None

    def _is_the_hosts(self, path: str) -> bool:
        for ending in ("-wal", "-shm", "-journal"):  # SQLite's
            path = path.removesuffix(ending)
        return self._disk.place(path) in self._open_for_writing

    @cached_property
    def _open_for_writing(self) -> set[str]:
        files = psutil.Process().open_files()
        return {file.path for file in files if getattr(file, "mode", "w") != "r"}

    def _newly_ignored(self) -> set[str]:
        return self._ignoring.among([path for path in self._known if self._disk.stat(path)])

    @cached_property
    def _known(self) -> list[str]:
        return self._git.names("ls-files", "-z")

    def _former_spellings(self, others: list[str]) -> list[str]:
        """Where names ignore case, git finds a renamed file under its old name as well."""
        renamed = {
            _folded(path)
            for path in others
            if path not in self._last.skipped and os.path.lexists(self._disk.place(path.swapcase()))
        }
        known = self._known if renamed else ()
        return [p for p in known if is_within(_folded(p), renamed) and not self._disk.stat(p)]

    def _note_modes(self) -> None:
        new = self._new
        if not self._last.tree:
            plain = Counter(
                f.st_mode & 0o066 for f in self._files.values() if stat.S_ISREG(f.st_mode)
            )
            for usual, _ in plain.most_common(1):
                new.umask = 0o077 & ~(usual | (usual & 0o044) >> 2)
        # Git notices no change to a folder's permissions.
        remoded = {}
        for path, mode in self._last.seen_folders.items() if self._is_cached else ():
            if (found := self._disk.stat_now(path)) and found.st_mode == mode:
                new.seen_folders[path] = mode
            elif self._disk.is_folder(path) and found:
                remoded[path] = found
        folders = remoded | self._folders
        new.seen_folders |= {path: found.st_mode for path, found in folders.items()}
        for path, found in (self._files | folders).items():
            mode = stat.S_IMODE(found.st_mode)
            if stat.S_ISLNK(found.st_mode) or mode == new.usual_mode(found.st_mode):
                new.modes.pop(path, None)
            else:
                new.modes[path] = mode

    def _drop(self, paths: Collection[str]) -> None:
        if paths:
            self._write("update-index", "-z", "--force-remove", "--stdin", input=joined(paths))
        for path in paths:
            for noted in (self._files, self._new.modes, self._new.recent):
                noted.pop(path, None)

    def _write(self, *words: str, input: bytes) -> None:
        self._has_written = True
        self._index.write(*words, input=input)


def _largest(sizes: Counter[str], excess: int) -> set[str]:
    """The fewest that make up the excess."""
    chosen = set()
    for path, size in sizes.most_common() if excess > 0 else ():
        chosen.add(path)
        if (excess := excess - size) <= 0:
            break
    return chosen


def _second_of(moment: int) -> int:
    return (moment - TICK) // _SECOND * _SECOND


def _is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()
