"""The recorded work of one turn, or of a branch up to that turn's end, in an open store."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial

from ..errors import ACPWorkspaceError
from ..protocol.scrubbing import Scrubber
from ..protocol.values import JSONObject
from . import copies, idle, planning
from .disk import Changes, Entry, is_folder, is_within, named, printable
from .folder import Folder, kinds_of, locked_folder, summary
from .journal import FolderRow, Line, Step, Turn, Write
from .store import Store, short_id, unknown_changes


class Work:
    def __init__(self, store: Store, turn_id: str, *, is_total: bool = False) -> None:
        if (turn := store.journal.get(Turn, turn_id)) is None:
            raise unknown_changes()
        self.turn = turn
        self._store, self._journal, self._is_total = store, store.journal, is_total

    def ref(self) -> JSONObject:
        total = {"total": True} if self._is_total else {}
        return {"id": self.turn.id, **total, **summary(self.files, self.not_covered)}

    @property
    def files(self) -> dict[str, str]:
        return kinds_of(self._changes)

    @property
    def not_covered(self) -> list[str]:
        return sorted({path for turn in self._turns for path in turn.not_covered})

    def diff(self) -> str:
        objects, steps = self._store.objects, self._total.steps  # another node's secrets too
        hidden = {path for step in steps for path in step.hidden} & self._changes.keys()
        places = {(b, at, n) for step in steps for b, at, n in step.secrets or ()}
        scrubber = Scrubber(
            (objects.read(blob) or b"")[start : start + length].decode(errors="replace")
            for blob, start, length in places
        )
        shown = {path: change for path, change in self._changes.items() if path not in hidden}
        notes = [f"The secret file {printable(path)} differs\n" for path in sorted(hidden)]
        return scrubber.text(objects.diff(shown) if shown else "") + "".join(notes)

    def move(self, to: str | None, *, is_revert: bool) -> None:
        """Put the work into the user's folder or another, or take it out again."""
        steps = [step for step in self.covered_steps if step.changes]
        if not steps:
            return
        path = to or self._cwd()
        known = (row.id for row in self._journal.all(FolderRow) if row.path == path) if to else ()
        with locked_folder(self._store, next(iter(known), short_id(path)), path) as folder:
            if folder.row.copy:
                copies.make_ready(folder)
                idle.watch(folder)
            if not os.path.isdir(path):
                raise ACPWorkspaceError(f"{path} is no folder. Create it, or correct the path.")
            folder.recover()
            if not (is_revert or self._is_total):
                self._require_earlier_work(folder, steps[-1])
            out, back = (steps, []) if is_revert else ([], steps)
            planned = self._plan(folder, out, back)
            if planned.conflicts and (source := self._source()).copy and source.path != path:
                joined = self._joined_up(planned.conflicts)
                planned = self._plan(folder, *([joined[s.id] for s in way] for way in (out, back)))
            if planned.conflicts:
                raise ACPWorkspaceError(
                    f"The changes collide with others to {named(planned.conflicts)} in {path}, so "
                    "nothing was touched. Take those back first, or merge by hand from `diff`.",
                    paths=planned.conflicts,
                )
            folder.carry_out(planned, out, back, self.turn.line)

    @property
    def _total(self) -> "Work":
        return self if self._is_total else Work(self._store, self.turn.id, is_total=True)

    @cached_property
    def _turns(self) -> list[Turn]:
        if not self._is_total:
            return [self.turn]
        return list(self._journal.branch(self.turn.last_turn or self.turn.id).values())

    @cached_property
    def steps(self) -> list[Step]:
        last = self.turn.last_step if self.turn.last_turn else self._journal.newest_step()
        return self._journal.steps({s for turn in self._turns for s in turn.steps if s <= last})

    @cached_property
    def covered_steps(self) -> list[Step]:
        """Without the paths whose last change was not saved, since what we have is out of date."""
        steps, current = {step.id: step for step in self.steps}, set[str]()
        unsaved, stale = set[str](), set[str]()
        for turn in self._turns:  # newest first
            own = (steps[id].changes.items() for id in turn.steps if id in steps)
            left = {path: after for changes in own for path, (_, after) in changes}
            # A deletion stands, as of a built file that is ignored from then on.
            stale |= {p for p in left.keys() - current if left[p] and is_within(p, unsaved)}
            current.update(left)
            unsaved.update(path.removesuffix("/") for path in turn.not_covered)
        return [
            replace(step, changes={p: c for p, c in step.changes.items() if p not in stale})
            for step in self.steps
        ]

    @cached_property
    def _changes(self) -> Changes:
        edits = planning.edits_of((step.changes, False) for step in self.covered_steps)
        return planning.net(edits, self._store.objects)

    def _plan(self, folder: Folder, out: list[Step], back: list[Step]) -> planning.Plan:
        planned = folder.plan(out, back)
        planned.conflicts |= self._replaced(planned.overtaken)
        return planned

    def _joined_up(self, paths: Collection[str]) -> dict[int, Step]:
        """The steps, with the edits to those paths between turns that the agent has built on.

        A formatter may have run in the copy, and no other folder has had its edits.
        """
        objects, joined = self._store.objects, {}
        held: dict[str, Entry | None] = {}
        if tree := (total := self._total).steps[0].tree:  # a step from another worker has none
            held |= dict.fromkeys(paths) | objects.entries(tree, paths)
        for step in total.covered_steps:
            changes = dict(step.changes)
            for path in changes.keys() & paths:
                edit = planning.Edit(*changes[path])
                before = edit.before if is_folder(edit.before) else held.get(path, edit.before)
                held[path] = planning.edited_anyhow(before, edit, path, objects)
                changes[path] = (before, held[path])
            joined[step.id] = replace(step, changes=changes)
        return joined

    def _source(self) -> FolderRow:
        line = self._journal.get(Line, self.turn.line)
        if (row := self._journal.get(FolderRow, line.folder) if line else None) is None:
            raise unknown_changes()
        return row

    def _cwd(self) -> str:
        row = self._source()
        return str(row.copy["cwd"]) if row.copy else row.path

    def _replaced(self, edits: dict[str, planning.Edit]) -> set[str]:
        """The paths where, after a reset by hand, we put other changes in the place of these."""
        writes = self._journal.all(Write) if edits else ()
        newest = {path: change for write in writes for path, change in write.changes.items()}
        return {
            path
            for path, (before, after) in newest.items()
            if path in edits and before == edits[path].before and after != edits[path].after
        }

    def _require_earlier_work(self, folder: Folder, last: Step) -> None:
        steps = self._total.covered_steps
        earlier = [step for step in steps if step.id < last.id and step.id not in self.turn.steps]
        is_in = partial(self._journal.is_in, folder.row.id)
        planned = folder.plan([], [step for step in earlier if not is_in(step.id)])
        if lacking := planned.conflicts | kinds_of(planned.changes).keys():
            raise ACPWorkspaceError(
                f"This turn builds on earlier ones, whose changes to {named(lacking)} are not in "
                f"{folder.row.path}. Nothing was touched. Use `changes.total.apply()`.",
                paths=lacking,
            )
