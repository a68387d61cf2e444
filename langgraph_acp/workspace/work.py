"""The recorded work of one turn, or of a branch up to that turn's end, in an open store."""

import os
from functools import cached_property

from ..errors import ACPWorkspaceError
from ..protocol.scrubbing import Scrubber
from ..protocol.values import JSONObject
from . import copies, idle, planning
from .disk import Changes, named, printable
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
        steps = [step for step in self.steps if step.changes]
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
            out, back = (steps, []) if is_revert else ([], steps)
            if back and not self._is_total:
                self._require_earlier_work(folder, steps[-1])
            planned = folder.plan(out, back)
            planned.conflicts |= self._replaced(planned.overtaken)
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
    def _changes(self) -> Changes:
        edits = planning.edits_of((step.changes, False) for step in self.steps)
        return planning.net(edits, self._store.objects)

    def _cwd(self) -> str:
        line = self._journal.get(Line, self.turn.line)
        if (row := self._journal.get(FolderRow, line.folder) if line else None) is None:
            raise unknown_changes()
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
        earlier = [
            step
            for step in self._total.steps
            if step.id < last.id
            and step.id not in self.turn.steps
            and not self._journal.is_in(folder.row.id, step.id)
        ]
        planned = folder.plan([], earlier)
        if lacking := planned.conflicts | kinds_of(planned.changes).keys():
            raise ACPWorkspaceError(
                f"This turn builds on earlier ones, whose changes to {named(lacking)} are not in "
                f"{folder.row.path}. Nothing was touched. Use `changes.total.apply()`.",
                paths=lacking,
            )
