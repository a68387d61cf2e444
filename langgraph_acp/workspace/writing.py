"""Puts planned changes into a folder. It is the only code that writes where the user's files are.

What will be replaced is saved, and every new file is written beside the others, before the first
path changes. Each then changes by one rename, so a file is old or new, and another hard link to it
stays as it is.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from ..errors import ACPWorkspaceError
from .disk import Changes, Disk, Entry, is_folder, is_same, named, remove_tree
from .objects import Objects
from .planning import content_of, fit


def save_what_goes(changes: Changes, disk: Disk, objects: Objects) -> None:
    for path, (before, _) in changes.items():
        if before and not is_folder(before):
            if (
                objects.read(before.blob) is None
                and objects.write(disk.content(path)) != before.blob
            ):
                raise _changed_meanwhile(path)
            objects.sync(before.blob)


def write(changes: Changes, disk: Disk, objects: Objects, name: str) -> None:
    """`name` tells this write from any other, and finds what it left if it was cut short."""
    staging = _staging(disk, name)
    try:
        staging.mkdir(mode=0o700)
        staged = {}
        for number, (path, (_, after)) in enumerate(changes.items()):
            if after and not is_folder(after):
                staged[path] = staging / str(number)
                _stage(staged[path], after, content_of(after, path, objects))
                _keep_owner(staged[path], disk.stat(path) or os.stat(disk.root))
        replaced = _clear(changes, disk)
        for path, (_, after) in sorted(changes.items()):
            if after is None:
                continue
            _check(disk, path, disk.stat(path) if path in replaced else None)
            if path in staged:
                staged[path].replace(disk.place(path))
            else:
                os.mkdir(disk.place(path))
                os.chmod(disk.place(path), stat.S_IMODE(after.mode) | 0o700)
                _keep_owner(Path(disk.place(path)), os.stat(disk.root))
    finally:
        remove_tree(staging)


def take_back(changes: Changes, root: str, objects: Objects, name: str, max_size: int) -> None:
    """Undo as much of a write as was done. A path that somebody has edited since stays."""
    remove_tree(_staging(Disk(root), name))
    disk, undoing = Disk(root), Changes()
    for path, (before, after) in changes.items():
        now = disk.entry(path, max_size)
        is_between = now is None and is_folder(before) != is_folder(after)
        if not is_same(now, before) and (is_same(now, after) or is_between):
            undoing[path] = (now, before)
    while blocked := fit(fitted := dict(undoing), disk) & undoing.keys():
        undoing = {path: change for path, change in undoing.items() if path not in blocked}
    if fitted:
        write(fitted, disk, objects, name)


def _staging(disk: Disk, name: str) -> Path:
    return Path(disk.place(f".acp-staging-{name}"))


def _stage(file: Path, entry: Entry, content: bytes) -> None:
    if stat.S_ISLNK(entry.mode):
        os.symlink(content, file)
    else:
        file.write_bytes(content)
        file.chmod(stat.S_IMODE(entry.mode))


def _keep_owner(file: Path, like: os.stat_result) -> None:
    """A host that runs as root, as in a container, must not take the files from their user."""
    if os.geteuid() == 0 and (like.st_uid or like.st_gid):
        with suppress(OSError):
            os.lchown(file, like.st_uid, like.st_gid)


def _clear(changes: Changes, disk: Disk) -> set[str]:
    """Remove what no rename will replace, from the bottom up. Returns what one will."""
    replaced = set()
    for path, (before, after) in sorted(changes.items(), reverse=True):
        if before is None:
            continue
        if is_folder(before):
            os.rmdir(disk.place(path))
        elif after is None or is_folder(after):
            _check(disk, path, disk.stat(path))
            os.unlink(disk.place(path))
        else:
            replaced.add(path)
    return replaced


def _check(disk: Disk, path: str, expected: os.stat_result | None) -> None:
    def identity(found: os.stat_result | None) -> object:
        # Not `st_ctime`, which changes when we replace another name of the same file.
        return found and (found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns)

    if identity(disk.stat_now(path)) != identity(expected):
        raise _changed_meanwhile(path)


def _changed_meanwhile(path: str) -> ACPWorkspaceError:
    return ACPWorkspaceError(
        f"Something else wrote to {named([path])} just then, so nothing was changed. Try again "
        "once that has ended.",
        paths=[path],
    )
