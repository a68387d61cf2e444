"""What changed between two snapshots, and what changed beyond their reach."""

import os
import stat
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from .disk import Changes, Disk, Entry, is_folder, is_within, parents
from .git import Git
from .snapshot import TICK, Snapshot

_LISTED = 20  # changed files of one ignored folder; past that, the folder stands for them
_LOOKED_AT = 200_000  # entries of one ignored folder, the nearest first


def changes_between(git: Git, disk: Disk, before: Snapshot, after: Snapshot) -> Changes:
    """A path that either one left out is not here: absent from a snapshot does not mean new."""
    sides: dict[str, list[Entry | None]] = {}
    if before.tree != after.tree:
        fields = git.names("diff-tree", "-z", "-r", "-t", before.tree, after.tree)
        for details, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = details[1:].split()
            found = sides.setdefault(path, [None, None])
            if mode := int(old_mode, 8):
                found[0] = before.entry(path, mode, old_blob)
            if mode := int(new_mode, 8):
                found[1] = after.entry(path, mode, new_blob)
    for side, snapshot in enumerate((before, after)):
        for path in snapshot.folders:
            sides.setdefault(path, [None, None])[side] = snapshot.entry(path, stat.S_IFDIR)
    if remoded := {path for path, _ in before.modes.items() ^ after.modes.items()} - sides.keys():
        for path, mode, blob in git.files_in(after.tree):
            if path in remoded:
                sides[path] = [before.entry(path, mode, blob), after.entry(path, mode, blob)]
    return {
        path: (old, new)
        for path, (old, new) in sides.items()
        if old != new
        and (old is None or new is None or old.blob or new.blob)
        and not is_within(path, before.skipped)
        and not (is_within(path, after.skipped) and disk.stat(path))
    }


def not_covered(disk: Disk, before: Snapshot, after: Snapshot, changes: Changes) -> Iterator[str]:
    """What changed among the paths that were left out. A folder's name ends with a slash."""
    for path, reason in (before.skipped | after.skipped).items():
        found = disk.stat(path)
        if reason == "host":
            continue
        if found is None:
            yield path
        elif reason != "repository":
            # What comes in a folder that is moved here keeps its times.
            above = changes.get(path.rpartition("/")[0])
            has_come = above is not None and not is_folder(above[0])
            yield from changed_since(disk, path, 0 if has_come else before.at)
        elif path not in before.skipped:
            yield f"{path}/" if stat.S_ISDIR(found.st_mode) else path


def moved_into_view(
    git: Git, disk: Disk, before: Snapshot, changes: Changes, uncovered: Collection[str]
) -> list[str]:
    """The added files that seem to be left-out ones under a new name, and so their only copy.

    Such a file is older than the snapshot, or has the name of one that has gone. `uncovered` is
    what has changed among the paths that were left out.
    """
    places = {path.removesuffix("/") for path in uncovered}
    sources = {
        place
        for place in places
        if is_within(place, before.skipped) and (disk.is_folder(place) or not disk.stat(place))
    } | {parent for place in places for parent in parents(place) if parent in before.skipped}
    if not sources:
        return []
    names = {place.rpartition("/")[2] for place in sources if not disk.stat(place)}
    likely = {
        path: new.blob
        for path, (old, new) in changes.items()
        if old is None and new and new.blob and (found := disk.stat(path))
        if found.st_mtime_ns < before.at - TICK or path.rpartition("/")[2] in names
    }
    saved = {blob for _, _, blob in git.files_in(before.tree)} if likely else set()
    return sorted(path for path, blob in likely.items() if blob not in saved)


def changed_since(disk: Disk, path: str, moment: int) -> list[str]:
    found = disk.stat(path)
    if found is None or not stat.S_ISDIR(found.st_mode):
        return [path] if found and found.st_ctime_ns >= moment else []
    entries = islice(_entries(disk.place(path)), _LOOKED_AT)
    newer = (entry for entry in entries if _time_of(entry) >= moment)
    files, has_changed = [], found.st_ctime_ns >= moment
    for entry in newer:
        has_changed = True
        if not entry.is_dir(follow_symlinks=False):
            files.append(os.path.relpath(entry.path, disk.root))
            if len(files) > _LISTED:
                return [f"{path}/"]
    return files or ([f"{path}/"] if has_changed else [])


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    waiting = deque([folder])
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _time_of(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_ctime_ns
    except OSError:
        return 0
