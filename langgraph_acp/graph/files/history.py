"""The records of one folder's turns, which all of a thread's nodes add to."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace

from ...compat.run import Run
from ...errors import ACPWorkspaceError
from ...protocol.values import JSONObject, digest
from ...runtime.effects import Effects
from ...runtime.pool import PoolState
from ...workspace.hold import Place
from ...workspace.kinds import PrivateCopy, TrackedFolder
from ..portable.copy import Carrier
from ..storage.records import SavedRecords, UnsavedRecords
from .branch import Branch, Known
from .record import FilesRecord


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The options that choose a turn's folder, as they were resolved.

    Attributes:
        key: Names the copy.
        turn_id: With no thread, a copy is that turn's, unless it has a `session_key`.
        carrier: With `portable`, it moves the copy between workers.
    """

    thread_id: str | None
    cwd: str
    kind: TrackedFolder | PrivateCopy
    key: str | None
    turn_id: str
    session_key: str | None
    may_restart: bool
    idle_seconds: float
    sandbox: JSONObject | None = None
    carrier: Carrier | None = None

    @property
    def is_unnamed_copy(self) -> bool:
        return isinstance(self.kind, PrivateCopy) and self.key is None


Records = SavedRecords[FilesRecord] | UnsavedRecords[FilesRecord]


@asynccontextmanager
async def locked_records(
    io: Effects, records: Records, owner: tuple[str, str]
) -> AsyncIterator[FilesRecord | None]:
    """Keep parallel nodes out, whatever their pool, and give the newest record."""
    locks = PoolState.of(None).locks
    ticket = locks.join(owner)
    try:
        await io.wait(ticket)
        yield await records.latest(io)
    finally:
        locks.leave(owner, ticket)


class History:
    def __init__(self, wanted: Wanted, run: Run, io: Effects) -> None:
        self._wanted, self._run, self._io = wanted, run.at_root(), io
        self._thread = digest(wanted.thread_id or "")
        self._sends = run.sends if wanted.is_unnamed_copy else []  # each has a copy of its own
        self._records, self.key = self._records_of(self._sends), self._key(self._sends)

    def locked(self) -> AbstractAsyncContextManager[FilesRecord | None]:
        owner = (self._wanted.thread_id or self._run.token, self.key)
        return locked_records(self._io, self._records, owner)

    async def place(self, latest: FilesRecord | None, known: Known) -> Place:
        wanted, io, new = self._wanted, self._io, self.new_place()
        branch = Branch(self._run, wanted.thread_id, io, known)
        if wanted.key and wanted.thread_id is None:  # all who use the name make one line
            return replace(new, line=digest(wanted.key), stays=True, continues=known.continues)
        if latest:
            head = await branch.head(latest, self._records.history(io))
            if latest.thread != self._thread and wanted.is_unnamed_copy:  # the thread was copied
                return replace(new, head=head)
            return replace(
                new, line=latest.line, head=head, is_known=True, continues=known.continues
            )
        for depth in reversed(range(len(self._sends))):
            outer = self._records_of(self._sends[:depth])
            if start := await outer.latest(io):
                return replace(new, head=await branch.head(start, outer.history(io)))
        return new

    async def fetch(self, latest: FilesRecord | None) -> FilesRecord | None:
        """With `portable`, fetch the copy that the turn has or starts from, and its record."""
        wanted, io, source = self._wanted, self._io, latest
        if wanted.carrier is None:
            return None
        for depth in reversed(range(len(self._sends))):
            source = source or await self._records_of(self._sends[:depth]).latest(io)
        if source and source.saved:
            place = replace(self.new_place(), line=source.line, first_cwd=source.cwd)
            is_newest = source is latest and source.thread == self._thread
            await wanted.carrier.fetch(io, place, source.saved, is_newest=is_newest)
        elif await History(replace(wanted, carrier=None), self._run, io).has_begun():
            raise ACPWorkspaceError(
                "The thread's private copy was made without `portable`, and cannot be moved. Give "
                "all of a thread's nodes the same `portable`, from its first turn."
            )
        return source

    async def has_begun(self) -> bool:
        return await self._records_of([]).latest(self._io) is not None

    def new_place(self) -> Place:
        wanted, line = self._wanted, secrets.token_hex(8)
        return Place(
            cwd=wanted.cwd,
            kind=wanted.kind,
            line=line,
            thread=wanted.thread_id,
            key=wanted.key,
            idle_seconds=wanted.idle_seconds,
            sandbox=wanted.sandbox,
        )

    async def add(self, record: FilesRecord) -> None:
        run = self._run
        placed = replace(
            record,
            thread=self._thread,
            run=run.token,
            node=run.root_node,
            origin=run.checkpoint_id,
            is_origin_unsaved=not run.saves_each_step,
            within={inner.namespace: inner.checkpoint_id for inner in run.subgraphs()},
        )
        await self._records.write(self._io, placed)

    def _key(self, sends: list[str]) -> str:
        wanted = self._wanted
        has_no_thread = wanted.is_unnamed_copy and not (wanted.thread_id or sends)
        owner = [wanted.session_key or wanted.turn_id] if has_no_thread else sends
        cwd = None if wanted.carrier else wanted.cwd  # each worker has it at a path of its own
        return digest([cwd, isinstance(wanted.kind, PrivateCopy), wanted.key, owner])

    def _records_of(self, sends: list[str]) -> Records:
        wanted, run, key = self._wanted, self._run, self._key(sends)
        if run.saver and wanted.thread_id:
            return SavedRecords(FilesRecord, run.saver, wanted.thread_id, key)
        has_owner = wanted.thread_id or (wanted.session_key and wanted.is_unnamed_copy)
        kept = PoolState.of(None).records if has_owner and not sends else run.shared(FilesRecord)
        return UnsavedRecords(kept, (wanted.thread_id, FilesRecord, key))
