"""Works out what recorded changes come to in a folder as it is now. Nothing here writes to it."""

import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ..errors import ACPWorkspaceError
from .disk import LINK, UNREAD, Changes, Disk, Entry, is_file, is_folder, is_same, named, parents
from .objects import Objects


class Edit(NamedTuple):
    """A change to make to one path."""

    before: Entry | None
    after: Entry | None
    is_made: bool = False  # as far as we know, so whatever collides with it came later


Edits = Mapping[str, Sequence[Edit]]  # by path, in order


@dataclass
class Plan:
    """What to write, and what stands in the way.

    Attributes:
        disk: The folder as it was when the plan was made.
        changes: From what each path holds now to what it will hold.
        merged: The files that keep somebody else's edit.
        conflicts: The paths at which an edit cannot be made.
        overtaken: The edits that count as made, and that somebody has changed since.
    """

    disk: Disk
    changes: Changes = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)
    conflicts: set[str] = field(default_factory=set)
    overtaken: dict[str, Edit] = field(default_factory=dict)


class _Collision(Exception):
    pass


def edits_of(steps: Iterable[tuple[Changes, bool]]) -> Edits:
    """Given each step, and whether it is made already. Edits that join up become one."""
    edits: defaultdict[str, list[Edit]] = defaultdict(list)
    for changes, is_made in steps:
        for path, (before, after) in changes.items():
            row = edits[path]
            if row and row[-1].is_made == is_made and is_same(row[-1].after, before):
                before = row.pop().before
            row.append(Edit(before, after, is_made))
    return edits


def reverse(changes: Changes) -> Changes:
    return {path: (after, before) for path, (before, after) in changes.items()}


def plan(edits: Edits, disk: Disk, objects: Objects, max_size: int) -> Plan:
    planned, was_reset = Plan(disk), False
    for path, row in edits.items():
        row = [edit for edit in row if not is_same(edit.before, edit.after)]
        if not row:
            continue
        entry = now = disk.entry(path, max_size)
        if any(_is_foreign_link(parent, edits, disk) for parent in parents(path)):
            planned.conflicts.add(path)
            continue
        for edit in row:
            try:
                if entry and entry is now and _needs_merging(entry, edit):
                    objects.write(disk.content(path))
                edited = _edited(entry, edit, path, objects)
                was_reset |= edit.is_made and not is_same(entry, edited)
                entry = edited
            except _Collision:
                if edit.is_made and not _was_taken_back(entry, edit, path, objects):
                    planned.overtaken[path] = edit
                else:
                    planned.conflicts.add(path)
        if not is_same(now, entry):
            planned.changes[path] = (now, entry)
            if entry != row[-1].after or len(row) > 1:
                planned.merged.add(path)
    if was_reset:  # a part was missing after all, so the rest may be too
        planned.conflicts.update(planned.overtaken)
    planned.conflicts |= fit(planned.changes, disk)
    return planned


def net(edits: Edits, objects: Objects) -> Changes:
    """What the edits add up to, less what others did between them wherever that comes apart."""
    changes = {}
    for path, row in edits.items():
        entry = row[0].before
        for edit in row:
            entry = edited_anyhow(entry, edit, path, objects)
        if not is_same(row[0].before, entry):
            changes[path] = (row[0].before, entry)
    return changes


def edited_anyhow(entry: Entry | None, edit: Edit, path: str, objects: Objects) -> Entry | None:
    """If the edit cannot be made without what others did before it, the result has that too."""
    try:
        return _edited(entry, edit, path, objects)
    except _Collision:
        return edit.after


def fit(changes: Changes, disk: Disk) -> set[str]:
    """Add the folders that the changes need, and spare those that hold anything else.

    Returns the paths at which a file and a folder are in each other's way.
    """
    conflicts = set()
    for path in [path for path, (_, after) in changes.items() if after]:
        for parent in parents(path):
            is_there = disk.is_folder(parent)
            if parent not in changes:
                if disk.stat(parent) is None:
                    changes[parent] = (None, Entry(stat.S_IFDIR | 0o755))
                elif not is_there:
                    conflicts.add(path)
            elif (after := changes[parent][1]) is None:
                before = changes.pop(parent)[0]
                if not is_there:
                    changes[parent] = (before, Entry(stat.S_IFDIR | 0o755))
            elif not is_folder(after):
                conflicts.add(path)
    for path in sorted((p for p, change in changes.items() if is_folder(change[0])), reverse=True):
        if staying := [c for c in disk.children(path) if c not in changes or changes[c][1]]:
            if changes[path][1]:
                conflicts.update(staying)
            del changes[path]
    return conflicts


def content_of(entry: Entry, path: str, objects: Objects) -> bytes:
    if (content := objects.read(entry.blob)) is None:
        raise ACPWorkspaceError(
            f"The saved content of {named([path])} is missing or damaged in {objects.git.cwd}, so "
            "nothing was touched. Go on from the branch that the files are on, or in a new thread.",
            paths=[path],
        )
    return content


def _is_foreign_link(path: str, edits: Edits, disk: Disk) -> bool:
    ours = (entry for edit in edits.get(path, ()) for entry in (edit.before, edit.after))
    return disk.is_link(path) and not any(entry and entry.mode == LINK for entry in ours)


def _needs_merging(entry: Entry, edit: Edit) -> bool:
    if not (edit.before and edit.after and all(map(is_file, (entry, *edit[:2])))):
        return False
    return entry.blob != UNREAD and len({entry.blob, edit.before.blob, edit.after.blob}) == 3


def _was_taken_back(entry: Entry | None, edit: Edit, path: str, objects: Objects) -> bool:
    """Whether every line that the edit removes is there again, as after a reset."""
    if not (entry and edit.before and edit.after and _needs_merging(entry, edit)):
        return False
    texts = [content_of(each, path, objects) for each in (entry, edit.before, edit.after)]
    lines = [text.splitlines() for text in texts]

    def are_back(runs: Iterable[Iterable[object]]) -> list[bool]:
        now, before, after = map(Counter, runs)
        return [now[run] >= before[run] for run in before - after]

    # A common line, such as `pass`, counts only beside one of its old neighbours.
    removed = are_back(lines)
    return bool(removed) and all(removed) and any(are_back(map(pairwise, lines)))


def _edited(entry: Entry | None, edit: Edit, path: str, objects: Objects) -> Entry | None:
    before, after, _ = edit
    if is_same(entry, after):
        return entry
    if is_same(entry, before):
        return after
    # Permissions alone are no collision: another checkout may well have other ones.
    if entry and is_file(entry) and entry.blob != UNREAD:
        if before is None and after and is_file(after) and after.blob == entry.blob:
            return entry
        if after is None and before and is_file(before) and before.blob == entry.blob:
            return None
        if before and after and is_file(before) and is_file(after):
            changed_bits = before.mode ^ after.mode
            mode = entry.mode & ~changed_bits | after.mode & changed_bits
            if not _needs_merging(entry, edit):
                return Entry(mode, after.blob if entry.blob == before.blob else entry.blob)
            texts = (content_of(each, path, objects) for each in (before, entry, after))
            if (merged := objects.merge(*texts)) is not None:
                return Entry(mode, objects.write(merged))
    raise _Collision
