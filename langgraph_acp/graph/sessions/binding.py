"""The binding of a thread and a key to a session, as one call holds it."""

from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...errors import ACPSessionError
from ...protocol.values import JSONObject, digest
from ...runtime.agent_process import AgentProcess
from ..effects import Effects
from ..internals import Run
from ..state import TurnState
from .lease import Rest
from .record import Record, SavedRecords, UnsavedRecords

if TYPE_CHECKING:
    from ..call import Call


class Binding:
    """A thread and a key, and the record of their session.

    Attributes:
        record: The newest record, as read under the lock or written since.
        is_one_off: Whether no later call can continue this session.
        store_key: The thread and key in the `session_store`, if the session belongs there.
        sending: The record's `heard`, once the live turn's prompt has reached the agent.
    """

    def __init__(self, call: "Call", run: Run, turn: TurnState) -> None:
        options, thread_id = call.spec.options, call.thread_id or ""
        is_fan_out = call.parent is not None and call.parent.is_fan_out
        has_store = options.get("session_store") is not None
        is_findable = turn.session_key is not None or (bool(thread_id) and not is_fan_out)
        is_remembered = turn.session_key is not None or run.saver is not None or has_store
        shared_key = turn.session_key or turn.default_key or call.place
        self.is_one_off = options["session"] == "new" or not (is_findable and is_remembered)
        self.key = f"{shared_key}@{turn.id}" if self.is_one_off else shared_key
        self.store_key = (thread_id, shared_key) if has_store and is_findable else None
        self.thread = digest(thread_id)
        self.owner = (thread_id, self.key)
        self.sending: JSONObject | None = None
        self.record: Record | None = None
        self.records: SavedRecords | UnsavedRecords
        if run.saver:
            self.records = SavedRecords(run.saver, thread_id, self.key)
        else:
            self.records = UnsavedRecords({} if self.is_one_off else call.pool.records, self.owner)
        self._pool, self._locks = call.pool, call.pool.locks
        self._waiting_for_us = [lender.binding.owner for lender in call.lenders() if lender.binding]
        self._ticket: Future[None] | None = None

    @property
    def current(self) -> Record:
        assert self.record is not None
        return self.record

    async def lock(self, io: Effects) -> None:
        if self.owner in self._waiting_for_us:
            raise ACPSessionError(
                f"It was called from a turn on its own key {self.key!r}, which would wait for "
                'itself. Give one of them another `session_key`, or pass session="new".'
            )
        self._ticket = self._locks.join(self.owner)
        is_hurried = self._waiting_for_us and not self._ticket.done()
        with self._pool.hurrying(self.owner) if is_hurried else nullcontext():
            await io.wait(self._ticket)
        self.record = await self.records.latest(io)

    def unlock(self) -> None:
        if ticket := self._ticket:
            self._ticket = None
            self._locks.leave(self.owner, ticket)

    def has_open_turn(self, turn: TurnState) -> bool:
        record = self.record
        return record is not None and record.call == turn.id and not record.is_finished

    def rest(self, process: AgentProcess) -> Rest:
        if self.is_one_off:
            return "end"
        # With a store, anyone may use the session before our next turn, and we could not tell.
        is_shared = process.provider.locks_sessions or self.store_key is not None
        return "release" if is_shared and process.can_reopen else "stay_warm"

    async def finish_turn(self, io: Effects, run: Run, **changes: Any) -> None:
        self.record = self.current.finished()
        await self.save(io, run, heard=self.sending, **changes)

    async def save(self, io: Effects, run: Run, **changes: Any) -> None:
        self.record = replace(
            self.current,
            run=run.token,
            origin=run.checkpoint_id,
            is_origin_unsaved=not run.saves_each_step,
            **changes,
        )
        await self.records.write(io, self.record)
