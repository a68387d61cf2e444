"""The files of a private copy that no snapshot has, and that would not come back with the copy."""

import os
from collections.abc import Iterator
from pathlib import Path

from .difference import changed_since
from .disk import Disk, parents
from .folder import is_cache
from .journal import FolderRow
from .snapshot import Snapshot


def unsaved_files(row: FolderRow, found: Snapshot, root: Path) -> list[str]:
    """Relative to `root`, the top of the copy. `found` is a snapshot that was just taken."""
    assert row.copy is not None
    disk, prefix, ready_at = Disk(str(root)), row.copy["prefix"], row.copy["ready_at"]
    # What `setup` and `bring` left comes back, unless it has changed since.
    since = {
        os.path.normpath(f"{prefix}/{path}"): 0 if path in row.strays else ready_at
        for path in (*found.skipped, *_nested_repositories(row.path, found))
    }
    since[".git" if row.copy["tips"] is None else ".git/modules"] = ready_at
    if prefix != ".":
        way = (prefix, *parents(prefix))
        above = (child for folder in ("", *way[1:]) for child in disk.children(folder))
        since |= {path: ready_at for path in above if path not in (*way, ".git")}
    work = (path for path in since if not is_cache(disk.root, path))
    changed = (each for path in work for each in changed_since(disk, path, since[path]))
    outer = Disk(str(root.parent))
    beside = (name for name in outer.names("") if name != root.name)
    return [
        *(path for path in changed if not is_cache(disk.root, path)),
        *(f"../{name}" for name in beside if changed_since(outer, name, ready_at)),
    ]


def own_large_files(row: FolderRow, found: Snapshot) -> list[str]:
    """Those that a copy did not get from `cwd` as they are."""
    disk, ready_at = Disk(row.path), (row.copy or {}).get("ready_at") or 0
    large = (path for path, reason in found.skipped.items() if reason == "large")
    return [path for path in large if path in row.strays or changed_since(disk, path, ready_at)]


def _nested_repositories(top: str, found: Snapshot) -> Iterator[str]:
    """A snapshot does not notice a `.git` that appears in a folder which it knows."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                if (path := folder + entry.name) in found.skipped or path == ".git":
                    continue
                if entry.name == ".git":
                    yield path
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{path}/")
