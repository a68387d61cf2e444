"""A folder under its lock: recording what changed in it, and moving steps into and out of it."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePath

from ..errors import ACPWorkspaceError, FolderBusyError
from ..permissions.special_files import is_env_name, untracked
from ..protocol.values import JSONObject
from . import planning, snapshot, writing
from .difference import changes_between, moved_into_view, not_covered
from .disk import Changes, Disk, is_folder, named, parents, printable
from .holders import Holder, holders_in
from .journal import FolderRow, Line, Step, Turn, Write
from .kinds import Limits
from .locks import locked
from .planning import Plan
from .repository import Repository
from .snapshot import Index, Snapshot
from .store import Store

_CACHES = frozenset({"__pycache__", "node_modules", ".coverage", ".hypothesis", ".DS_Store"})
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


def kinds_of(changes: Changes) -> dict[str, str]:
    """What happened to each file or link. Folders follow from those."""
    kinds = {}
    for path, change in sorted(changes.items()):
        was, is_now = (entry is not None and not is_folder(entry) for entry in change)
        if was or is_now:
            kinds[path] = "modified" if was and is_now else "deleted" if was else "added"
    return kinds


def summary(files: dict[str, str], uncovered: list[str]) -> JSONObject:
    return {
        "files": {printable(path): kind for path, kind in files.items()},
        "not_covered": [printable(path) for path in uncovered],
    }


def is_cache(root: str, path: str) -> bool:
    """Whether it is something that tools make again, and so nobody's work."""
    return any(
        place.rpartition("/")[2] in _CACHES
        or place.endswith(".egg-info")
        or any(os.path.isfile(os.path.join(root, place, mark)) for mark in _CACHE_MARKS)
        for place in (path.removesuffix("/"), *parents(path))
    )


@contextmanager
def locked_folder(store: Store, id: str, path: str = "") -> Iterator["Folder"]:
    """`path` is for a folder that the store may not know yet."""
    own = store.path / "folders" / id
    with locked(own / "lock") as lock:
        yield Folder(
            store, store.journal.get(FolderRow, id) or FolderRow(id=id, path=path), own, lock
        )


class Folder:
    """A folder that the store knows: `cwd`, a private copy, or one that changes were applied to.

    Attributes:
        own: Where the store keeps its lock, index and holders, and the files of a copy.
        is_new: It is a copy that was made under this very lock, so its snapshot is up to date.
    """

    def __init__(self, store: Store, row: FolderRow, own: Path, lock: int) -> None:
        self.store, self.row, self.own = store, row, own
        self.is_new = False
        self._journal, self._objects, self._lock = store.journal, store.objects, lock

    @property
    def index(self) -> Index:
        file = self.own / "index"
        return Index(file, self._objects.git_in(self.row.path, file, self._lock))

    @property
    def snapshot(self) -> Snapshot | None:
        return Snapshot(**self.row.snapshot) if self.row.snapshot else None

    @property
    def limits(self) -> Limits:
        """A folder that changes are only applied to has those of `cwd`."""
        row = self.row if self.row.snapshot else self._journal.get(FolderRow, self.store.path.name)
        return Limits(**row.snapshot["limits"]) if row and row.snapshot else Limits()

    def live_holders(self) -> list[Holder]:
        return [holder for holder in holders_in(self.own) if holder.gone_since is None]

    def git_branch(self) -> str:
        """Not a copy's, where a node may well commit on a new branch before the next rewind."""
        repository = None if self.row.copy else Repository.around(self.row.path)
        return repository.branch() if repository else ""

    def record(
        self, limits: Limits | None = None, brought: Collection[str] = (), *, is_ours: bool = False
    ) -> Snapshot:
        """Take a snapshot. What changed goes to the turns that had the folder, if any did.

        Args:
            brought: Paths that must not be saved, besides those that a copy has.
            is_ours: We made the changes ourselves, so they are nobody's edits.
        """
        row, before, copy = self.row, self.snapshot, self.row.copy
        if not row.path:
            raise ACPWorkspaceError(
                f"The snapshots in {self.store.path} were deleted while they were in use, so the "
                'changes are not recorded. Pass on_lost="restart" to go on from `cwd` as it is.'
            )
        if not os.path.isdir(row.path):
            raise ACPWorkspaceError(f"The folder {row.path} is gone. Put it back, and try again.")
        self.recover()
        holders = holders_in(self.own)
        brought = {*brought, *(copy["brought"] if copy else ())}
        after = snapshot.take(self.index, self._objects, before, limits or self.limits, brought)
        rows = [self._journal.get(Turn, id) for id in {holder.turn for holder in holders}]
        turns, disk = [turn for turn in rows if turn], Disk(row.path)
        step = None
        if before and not is_ours and (turns or copy):
            changes = changes_between(self._objects.git, disk, before, after)
            theirs = _made_while_held(changes, disk, holders) if turns else {}
            if copy and not all(
                is_cache(row.path, path) for path in changes.keys() - theirs.keys()
            ):
                copy["is_edited"] = True
            uncovered = set(not_covered(disk, before, after, changes) if turns else ())
            for turn in turns:
                turn.not_covered = sorted(uncovered.union(turn.not_covered))
            if theirs or uncovered:
                step = self._step(theirs, turns, before)
                if not copy:  # a copy's are the agent's own, or have an original in `cwd`
                    kept = [path for path in uncovered if not is_cache(row.path, path)]
                    step.moved = moved_into_view(self._objects.git, disk, before, theirs, kept)
        if before and copy:
            row.strays = _strays(row.strays, before, after, is_ready=bool(copy.get("ready_at")))
        with self._journal.transaction():
            if step:
                self._journal.put(step)
                self._place([], [step])
                for turn in turns:
                    turn.steps.append(step.id)
            row.snapshot, row.used = vars(after), time.time()
            self._journal.put(row, *turns)
        for holder in holders:
            if holder.gone_since:
                holder.file.unlink()
        return after

    def recover(self) -> None:
        """Take back a write that was cut short."""
        if cut_short := self._journal.get(Write, self.row.writing):
            name, max_size = self._name(cut_short), self.limits.max_file_size
            writing.take_back(cut_short.changes, self.row.path, self._objects, name, max_size)
            self.row.writing = None
            self._journal.put(self.row)

    def restore(self, line: Line, head: str | None) -> JSONObject | None:
        """Take out the turns that do not lead to `head`, and put back those that do.

        Returns:
            The fields of the event that tells of it, if there was anything to do.
        """
        if head == line.head:
            return None
        now, wanted = self._journal.branch(line.head), self._journal.branch(head)
        leaving = [turn for id, turn in now.items() if id not in wanted]
        coming = [turn for id, turn in wanted.items() if id not in now]
        # A step that parallel turns share goes as soon as one of them does.
        out = [step for step in self._steps(leaving) if now.keys() >= set(step.turns)]
        back = [step for step in self._steps(coming) if wanted.keys() >= set(step.turns)]
        if any(holder.turn or out or back for holder in self.live_holders()):
            raise FolderBusyError(
                f"The files in {self.row.path} cannot be put on another branch while a turn or an "
                "`open()` has them. Try again when that has ended."
            )
        uncovered = {path for turn in (*leaving, *coming) for path in turn.not_covered}
        uncovered.update(path for step in out for path in step.moved)
        if not out and not back:
            line.head = head
            self._journal.put(line)
            return None
        self._refuse_in_mid_operation()
        self._check_git_branch(coming[0].git_branches[1:] if back else leaving[-1].git_branches[:1])
        planned = self.plan(out, back)
        if planned.conflicts:
            raise ACPWorkspaceError(
                f"The files cannot follow the thread, since somebody else has changed "
                f"{named(planned.conflicts)} in {self.row.path} as well. Nothing was touched. Take "
                "those edits back, or go on from a checkpoint of the branch that the files are on.",
                paths=planned.conflicts,
            )
        line.head = head
        self.carry_out(planned, out, back, line.id, line)
        self.record(is_ours=True)
        merged = [printable(path) for path in sorted(planned.merged)]
        return summary(kinds_of(planned.changes), sorted(uncovered)) | {"merged": merged}

    def plan(self, out: Sequence[Step], back: Sequence[Step]) -> Plan:
        is_in = partial(self._journal.is_in, self.row.id)
        edits = planning.edits_of(
            [
                *((planning.reverse(step.undoable), is_in(step.id) is False) for step in out[::-1]),
                *((step.changes, is_in(step.id) is True) for step in back),
            ]
        )
        plan = planning.plan(edits, Disk(self.row.path), self._objects, self.limits.max_file_size)
        if plan.overtaken and self._has_left_git_branch():  # then they may never have been made
            plan.conflicts.update(plan.overtaken)
        return plan

    def carry_out(
        self, planned: Plan, out: Sequence[Step], back: Sequence[Step], line: str, *rows: Line
    ) -> None:
        """All of it, or nothing. It is done for `line`, and `rows` are saved with it."""
        row, journal = self.row, self._journal
        if planned.changes:
            self._refuse_in_mid_operation()
            writing.save_what_goes(planned.changes, planned.disk, self._objects)
            with journal.transaction():
                journal.put(write := Write(changes=planned.changes, line=line))
                row.writing = write.id
                journal.put(row)
            try:
                writing.write(planned.changes, planned.disk, self._objects, self._name(write))
            except BaseException:
                with suppress(OSError):  # then the next use of the folder tries again
                    self.recover()
                raise
        with journal.transaction():
            self._place(out, back)
            row.writing, row.used = None, time.time()
            journal.put(row, *rows)

    def _place(self, out: Sequence[Step], back: Sequence[Step]) -> None:
        self.row.git_branch = self.git_branch()
        self._journal.place(self.row.id, out, is_in=False)
        self._journal.place(self.row.id, back, is_in=True)

    def _has_left_git_branch(self) -> bool:
        """For one that does not go on from that on which we last placed a step."""
        was = self.row.git_branch
        repository = Repository.around(self.row.path) if was else None
        if repository is None or repository.branch() == was:
            return False
        return repository.git.attempt("merge-base", "--is-ancestor", was, "HEAD")[0] != 0

    def _name(self, write: Write) -> str:
        return f"{self.store.path.name}-{write.id}"

    def _steps(self, turns: list[Turn]) -> list[Step]:
        return self._journal.steps({step for turn in turns for step in turn.steps})

    def _step(self, changes: Changes, turns: list[Turn], before: Snapshot) -> Step:
        places = {PurePath(self.row.path, p): p for p in changes if is_env_name(PurePath(p).name)}
        hidden = [places[place] for place in untracked(places)]
        return Step(changes=changes, turns=[t.id for t in turns], tree=before.tree, hidden=hidden)

    def _check_git_branch(self, expected: list[str]) -> None:
        if any(expected) and (found := self.git_branch()) and [found] != expected:
            was, now = (name.removeprefix("refs/heads/") for name in (*expected, found))
            raise ACPWorkspaceError(
                f"The files cannot follow the thread, since {self.row.path} was on the git branch "
                f"{was!r} then, and is on {now!r} now. Nothing was touched. Switch back, and try "
                "again."
            )

    def _refuse_in_mid_operation(self) -> None:
        repository = Repository.around(self.row.path)
        if operation := repository and repository.operation():
            raise ACPWorkspaceError(
                f"A git {operation} is under way in {self.row.path}, so nothing was touched. "
                "Finish or abort it, and try again."
            )


def _strays(known: list[str], before: Snapshot, after: Snapshot, *, is_ready: bool) -> list[str]:
    """The paths that are left out of a copy's snapshots, and were not when it became ready."""
    brought = (path for path, reason in before.skipped.items() if reason == "brought")
    old = before.skipped.keys() | {parent for path in brought for parent in parents(path)}
    new = after.skipped.keys() - old if is_ready else set()
    return sorted(new | after.skipped.keys() & known)


def _made_while_held(changes: Changes, disk: Disk, holders: list[Holder]) -> Changes:
    """What was changed well after a host was killed is a person's."""
    ends = [holder.gone_since for holder in holders if holder.turn]
    if not all(ends):
        return changes
    end = max(filter(None, ends))

    def changed_at(path: str) -> int:
        found = next(filter(None, map(disk.stat, (path, *parents(path)))), None)
        return (found or os.stat(disk.root)).st_ctime_ns

    return {path: change for path, change in changes.items() if changed_at(path) <= end}
