"""The binding of a thread and a key to a session, as one invocation holds it."""

import os
import socket
import uuid
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import psutil

from ...compat.run import Run
from ...errors import ACPSessionError, AnswerRefusedError
from ...protocol.values import JSONObject, digest
from ...runtime.effects import Effects
from ...runtime.lease import Rest
from ...runtime.pool import PoolState
from ...runtime.process import AgentProcess
from ...sessions.question import Question, State
from ...sessions.record import Record
from .grants import Grants
from .ledger import Ledger
from .records import SavedRecords, UnsavedRecords


class Address(NamedTuple):
    thread_id: str
    key: str
    is_one_off: bool  # no later invocation can continue this session
    is_in_store: bool  # the session belongs in the `session_store`


class Binding:
    """A thread and a key, and the record of their session.

    Attributes:
        record: The newest record, as read under the lock or written since.
        questions: Those of this turn by id, oldest first: all but the older spent ones.
        run: As the node that is at work sees it. Served alone, each node has its own checkpoint.
        owner: The thread and the key, which a one-off session makes its own.
        store_key: The thread and key in the `session_store`, if the session belongs there.
    """

    def __init__(self, address: Address, turn_id: str, run: Run, pool: PoolState) -> None:
        thread_id, key, self.is_one_off, is_in_store = address
        self.key = f"{key}@{turn_id}" if self.is_one_off else key
        self.store_key = (thread_id, key) if is_in_store else None
        self.thread = digest(thread_id)
        self.owner = (thread_id, self.key)
        self.record: Record | None = None
        self.questions: dict[str, Question] = {}
        self.records: SavedRecords[Record] | UnsavedRecords[Record]
        if run.saver:
            self.records = SavedRecords(Record, run.saver, thread_id, self.key)
        else:
            self.records = UnsavedRecords({} if self.is_one_off else pool.records, self.owner)
        self.run, self._turn_id, self._pool, self._locks = run, turn_id, pool, pool.locks
        self._ticket: Future[None] | None = None

    @property
    def current(self) -> Record:
        assert self.record is not None
        return self.record

    async def lock(self, io: Effects, waiting_for_us: Collection[object]) -> None:
        """Wait for the key, and read the record. The owners of the given keys wait for us."""
        if self.owner in waiting_for_us:
            raise ACPSessionError(
                f"It was called from a turn on its own key {self.key!r}, which would wait for "
                'itself. Give one of them another `session_key`, or pass session="new".'
            )
        self._ticket = self._locks.join(self.owner)
        is_hurried = waiting_for_us and not self._ticket.done()
        with self._pool.hurrying(self.owner) if is_hurried else nullcontext():
            await io.wait(self._ticket)
        self.record = await self.records.latest(io)
        if self.record and self.record.turn_id == self._turn_id:
            for brief in self.record.questions:
                self.questions[brief["id"]] = Question.load(
                    brief, await self._claims(io, brief["id"])
                )

    def unlock(self) -> None:
        if ticket := self._ticket:
            self._ticket = None
            self._locks.leave(self.owner, ticket)

    @property
    def has_open_turn(self) -> bool:
        record = self.record
        return record is not None and record.turn_id == self._turn_id and not record.is_finished

    def rest(self, process: AgentProcess) -> Rest:
        """What is to become of the process between turns."""
        if self.is_one_off:
            return "end"
        # With a store, anyone may use the session before our next turn, and we could not tell.
        is_shared = process.provider.locks_sessions or self.store_key is not None
        return "release" if is_shared and process.can_reopen else "stay_warm"

    def grants(self, call: str) -> Grants:
        return Grants(self.run, self.owner[0], call)

    def ledger(self, name: str) -> Ledger:
        return Ledger(self.run.saver, self.owner[0], name)

    @property
    def scopes(self) -> list[str]:
        """The kinds of call that a person has approved for the rest of the turn."""
        granted = filter(None, (question.granted_scope for question in self.questions.values()))
        return list(dict.fromkeys([*self.current.scopes, *granted]))

    def update(self, question: Question, **changes: Any) -> None:
        """Make a change that needs no claim. It is stored with the next record."""
        self.questions[question.id] = replace(question, **changes)

    def forget_unanswered(self) -> None:
        self.questions = {key: q for key, q in self.questions.items() if q.state != "shown"}

    async def try_claim(
        self, io: Effects, question: Question, state: State, **changes: Any
    ) -> bool:
        """Move a question, unless another process has. Either way, `questions` then has it."""
        moved = question.moved(state, holder=this_host(), run=self.run.name, **changes)
        ledger = self.ledger(question.id)
        is_won = await ledger.claim(io, moved.claims, moved.dump(), uuid.uuid4().hex)
        if not is_won:
            moved = Question.load(moved.in_brief() | {"claims": 0}, await ledger.claims(io))
        self.questions[question.id] = moved if moved.claims else replace(moved, state="spent")
        return is_won

    async def claim(self, io: Effects, question: Question, state: State) -> Question:
        if not await self.try_claim(io, question, state):
            raise overtaken()
        return self.questions[question.id]

    async def check_claims(self, io: Effects) -> None:
        """Make sure that no other process has taken over an answer that is still to be used."""
        for question in self.questions.values():
            is_waiting = question.state == "decided"
            if is_waiting and len(await self._claims(io, question.id)) != question.claims:
                raise overtaken()

    async def finish_turn(self, io: Effects, **changes: Any) -> None:
        await self.check_claims(io)
        last = [*self.questions.values()][-1:]  # so that a later answer to it is not overlooked
        self.questions = {question.id: replace(question, state="spent") for question in last}
        self.record = self.current.finished()
        await self.save(io, **changes)

    async def save(self, io: Effects, **changes: Any) -> None:
        spent = [question for question in self.questions.values() if question.state == "spent"]
        granted = [self.questions.pop(question.id).granted_scope for question in spent[:-1]]
        self.record = self.current.changed(
            run=self.run.token,
            origin=self.run.checkpoint_id,
            is_origin_unsaved=not self.run.saves_each_step,
            questions=[question.in_brief() for question in self.questions.values()],
            scopes=list(dict.fromkeys([*self.current.scopes, *filter(None, granted)])),
            **changes,
        )
        await self.records.write(io, self.record, self.check_claims)

    async def _claims(self, io: Effects, question_id: str) -> list[JSONObject]:
        return await self.ledger(question_id).claims(io)


def overtaken() -> AnswerRefusedError:
    return AnswerRefusedError(
        "Another run has taken over the answer to its question, so this one has stopped. Read the "
        "thread's state for the outcome."
    )


def this_host() -> str:
    """Names this process, so that another can tell whether it may still hold a turn."""
    return f"{digest(socket.gethostname())[:8]}:{os.getpid()}"


def may_be_alive(holder: str | None) -> bool:
    """Whether it is another process, and one that is not known to have ended."""
    if holder is None or holder == this_host():
        return False
    return not is_on_this_machine(holder) or psutil.pid_exists(int(holder.partition(":")[2]))


def is_on_this_machine(holder: str | None) -> bool:
    return holder is not None and this_host().startswith(holder.partition(":")[0])
