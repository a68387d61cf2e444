"""Lists and frees what the stores keep."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import ACPWorkspaceError
from . import copies
from .disk import remove_tree
from .folder import Folder, locked_folder
from .journal import FolderRow, Line, Step, Turn, Write
from .store import Store, all_stores, opened, store_of, stores_folder

_GONE = ".gone"


@dataclass
class Kept:
    """One thread's work in one folder.

    Attributes:
        copy: The path of its private copy, if that is on the disk, and `size` is in bytes.
        stays: Why it cannot be freed.
    """

    threads: list[str]
    turns: int | None  # not known of a sandbox's home
    used: float
    copy: str | None = None
    size: int = 0
    stays: str | None = None
    is_freed: bool = False


@dataclass
class Report:
    """One store. Its sizes are in bytes, and include the copies."""

    path: Path
    cwd: str = ""
    size: int = 0
    freed: int = 0
    kept: list[Kept] = field(default_factory=list)
    problem: str | None = None


def prune(older_than: float | None, *, force: bool = False) -> list[Report]:
    """List every store, and free what was not used for that many seconds.

    Args:
        force: Free copies that hold unsaved work too.
    """
    reports = []
    for path in all_stores():
        reports.append(report := Report(path))
        before = size_of(path)
        try:
            with opened(path, alone=older_than is not None) as store:
                _prune(store, report, older_than, force)
        except ACPWorkspaceError as error:
            report.problem = str(error)
        report.size = size_of(path)
        report.freed = 0 if older_than is None else max(before - report.size, 0)
    for left in stores_folder().glob(f"*{_GONE}") if older_than is not None else ():
        remove_tree(left)
    return reports


def forget(cwd: str, lines: Collection[str], thread: str) -> None:
    """Delete a thread's lines, but for one that a copy of the thread shares."""
    if (path := store_of(cwd)) not in all_stores():
        return
    with opened(path, alone=True) as store:
        journal, turns = store.journal, _turns_by_line(store)
        found = [line for id in lines if (line := journal.get(Line, id))]
        for line in found:
            with locked_folder(store, line.folder) as folder:
                if any((h.line, h.thread) == (line.id, thread) for h in folder.live_holders()):
                    raise ACPWorkspaceError(
                        f"The thread is at work in {folder.row.path}. Let its run end first."
                    )
        with journal.transaction():
            for line in found:
                if all(turn.thread in (thread, None) for turn in turns[line.id]):
                    journal.delete(line)
                for turn in turns[line.id]:
                    if turn.thread == thread:
                        turn.thread = None
                        journal.put(turn)
        _free_unused(store, {line.folder for line in found})


def _prune(store: Store, report: Report, older_than: float | None, force: bool) -> None:
    journal, turns = store.journal, _turns_by_line(store)
    before = float("-inf") if older_than is None else time.time() - older_than
    lines = defaultdict(list)
    for line in journal.all(Line):
        lines[line.folder].append(line)
    old_folders = set()
    for id in [row.id for row in journal.all(FolderRow)]:
        with locked_folder(store, id) as folder:
            row, stays = folder.row, _why_it_stays(folder, force)
            if row.copy or id == store.path.name:
                report.cwd = row.copy["cwd"] if row.copy else row.path
            is_there = row.copy is not None and copies.is_present(folder)
            if row.copy and not stays and older_than is not None:
                copies.put_away(folder)
                is_there = False
            if not stays and row.used < before:
                old_folders.add(id)
            for line in lines[id]:
                threads = sorted({turn.thread for turn in turns[line.id] if turn.thread})
                kept = Kept(threads, len(turns[line.id]), line.used, stays=stays)
                if is_there:
                    kept.copy, kept.size = row.path, size_of(folder.own)
                if line.used < before and not stays:
                    journal.delete(line)
                    kept.is_freed = True
                report.kept.append(kept)
    if older_than is not None:
        _free_unused(store, old_folders)


def _why_it_stays(folder: Folder, force: bool) -> str | None:
    if folder.live_holders() or (folder.row.copy and copies.is_in_use(folder)):
        return "in use"
    return copies.unsaved_work(folder) if folder.row.copy and not force else None


def _turns_by_line(store: Store) -> defaultdict[str, list[Turn]]:
    turns = defaultdict(list)
    for turn in store.journal.all(Turn):
        turns[turn.line].append(turn)
    return turns


def _free_unused(store: Store, folders: Collection[str]) -> None:
    """Delete those of the folders that have no line, and all that no line leads to."""
    journal = store.journal
    lines = {line.id: line for line in journal.all(Line)}
    unused = set(folders) if lines else {row.id for row in journal.all(FolderRow)}
    for id in unused.difference(line.folder for line in lines.values()):
        with locked_folder(store, id) as folder:
            if os.path.isdir(folder.row.path):
                folder.recover()
            journal.delete(folder.row)
    if not lines:
        # Renamed first, so that whoever waits for the lock makes a whole new store.
        remove_tree(store.path.rename(store.path.with_name(store.new_id() + _GONE)))
        return
    rows = {row.id: row for row in journal.all(FolderRow)}
    for own in (store.path / "folders").glob("*"):
        if own.name not in rows:
            remove_tree(own)
    turns = _reachable_turns(store, lines)
    steps = {step for turn in turns.values() for step in turn.steps}
    pending = {row.writing for row in rows.values()}
    with journal.transaction():
        journal.delete(*(turn for turn in journal.all(Turn) if turn.id not in turns))
        journal.delete(*(step for step in journal.all(Step) if step.id not in steps))
        journal.delete(*(w for w in journal.all(Write) if not (w.line in lines or w.id in pending)))
    kept = journal.all(Step)
    trees = [step.tree for step in kept if step.tree]
    store.objects.keep_only(
        [*trees, *(row.snapshot["tree"] for row in rows.values() if row.snapshot)],
        [blob for each in (*kept, *journal.all(Write)) for blob in each.blobs],
    )


def _reachable_turns(store: Store, lines: Mapping[str, Line]) -> dict[str, Turn]:
    """A line keeps its own turns, and those of another line that it started from."""
    turns = {turn.id: turn for turn in store.journal.all(Turn)}
    waiting = [end for line in lines.values() for end in (line.head, line.start)]
    waiting += (turn.id for turn in turns.values() if turn.line in lines)
    reached: dict[str, Turn] = {}
    while waiting:
        if (id := waiting.pop()) and id in turns and id not in reached:
            reached[id] = turns[id]
            waiting.append(turns[id].parent)
    return reached


def size_of(path: Path) -> int:
    total = 0
    for folder, _, files in os.walk(path):
        for name in files:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(folder, name)).st_blocks * 512
    return total
