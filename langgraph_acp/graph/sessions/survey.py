"""Gathers the facts from which `decision.py` chooses a session."""

import os
import socket
from collections.abc import AsyncIterator
from dataclasses import replace

import psutil

from ...errors import ACPSessionError
from ...protocol.values import digest
from ..state import TurnState
from ..visit import Visit
from .binding import Binding
from .composer import Composer
from .decision import Found, Standing
from .lineage import Lineage, Passage
from .record import Record


def this_host() -> str:
    return f"{digest(socket.gethostname())[:8]}:{os.getpid()}"


class Survey:
    def __init__(self, visit: Visit, turn: TurnState, binding: Binding, composer: Composer) -> None:
        self._visit = visit
        self._turn = turn
        self._binding = binding
        self._composer = composer
        self._lineage = Lineage(visit.run, visit.call.thread_id, visit.io)

    async def find(self, cwd: str) -> Found:
        visit, latest = self._visit, self._binding.record
        found = Found(
            thread=self._binding.thread,
            agent=visit.spec.agent_name,
            cwd=cwd,
            on_lost=visit.options["on_lost"],
            latest=latest,
        )
        found = await self._with_named_session(found)
        if latest is None:
            return found
        self._refuse_anothers_turn(latest)
        standing = await self._standing(latest)
        found = replace(
            found,
            standing=standing,
            was_tried=self._turn.id in latest.overtaken,
            is_held_elsewhere=_may_be_alive(latest.holder),
        )
        if standing == "past" and latest.is_finished and not found.given:
            return replace(found, base=latest, turns=latest.turn, is_base_last=True)
        return await self._with_base(found, latest)

    async def turns_up_to(self, base: Record) -> AsyncIterator[Record]:
        """The finished turns on the way to that one, newest first, as far as they are kept."""
        wanted = base.turn
        async for record in self._binding.records.history(self._visit.io):
            if record == base or (
                record.turn == wanted < base.turn and await self._is_in_the_past(record)
            ):
                yield record
                if not (wanted := wanted - 1):
                    return

    async def _with_named_session(self, found: Found) -> Found:
        """Take in what the `session_id` option says, or else the store."""
        binding, latest = self._binding, found.latest
        wanted = (await self._visit.resolve("session_id") or "").strip()
        if wanted:
            is_known = latest and wanted in (latest.session_id, latest.wanted)
            return replace(found, wanted=wanted, given=None if is_known else wanted)
        store = self._visit.options.get("session_store")
        if store is None or binding.store_key is None or binding.is_one_off:
            return found
        stored = await self._visit.io.finish(store.get(*binding.store_key))
        if not stored:
            was_stored = latest and latest.thread == binding.thread and latest.stored_as
            return replace(found, is_forgotten=bool(was_stored))
        is_known = latest and stored in (latest.session_id, latest.stored_as)
        return replace(found, stored=stored, given=None if is_known else stored)

    def _refuse_anothers_turn(self, latest: Record) -> None:
        # Once the graph has moved on, nobody waits for that turn any more.
        is_awaited = latest.is_paused and latest.origin == self._visit.run.checkpoint_id
        if is_awaited and self._turn.session_key is not None and latest.call != self._turn.id:
            raise ACPSessionError(
                f"The session of the key {self._binding.key!r} is in another node's turn, which "
                "waits for an answer. Run the two one after the other, or give them different keys."
            )

    async def _standing(self, latest: Record) -> Standing:
        if latest.is_finished and latest.stamp in self._composer.answered:
            return "past"
        run, passage = self._visit.run, await self._lineage.passage(latest)
        if passage == "missed":
            return "elsewhere"
        if latest.call == self._turn.id:
            return "repeated"
        is_same_input = latest.request == self._composer.request
        if passage == "unsaved":
            return (
                "repeated" if is_same_input and await self._opens_its_run(latest) else "elsewhere"
            )
        # A replay or `update_state` at the turn's own checkpoint runs the same step under a new id.
        is_same_step = (
            passage == "unmoved" and run.is_at_start and run.checkpoint_id != latest.origin
        )
        return "repeated" if is_same_step and is_same_input else "past"

    async def _opens_its_run(self, latest: Record) -> bool:
        """Whether the turn was the first that a lost run took."""
        if latest.earlier_turns:
            async for record in self._binding.records.history(self._visit.io):
                if record.is_finished and record.turn == latest.earlier_turns:
                    return await self._is_in_the_past(record)
        return True

    async def _with_base(self, found: Found, latest: Record) -> Found:
        """Look back for the turn that this one follows."""
        is_same_turn = found.standing != "elsewhere" and not found.given
        if is_same_turn:
            is_sent_again = not self._composer.prompt or latest.request == self._composer.request
            found = replace(found, turns=latest.earlier_turns, was_tried=is_sent_again)
            if not found.turns:
                return found
        used_since: set[str] = set()
        oldest = latest
        async for record in self._binding.records.history(self._visit.io):
            is_wanted = found.given in (None, record.session_id, record.wanted) and (
                record.turn == found.turns or not is_same_turn
            )
            if is_wanted and await self._is_in_the_past(record):
                is_last = record.session_id not in used_since
                return replace(found, base=record, turns=record.turn, is_base_last=is_last)
            if record.request == self._composer.request and not found.was_tried:
                found = replace(found, was_tried=await self._lineage.passage(record) == "unsaved")
            used_since.add(record.session_id)
            oldest = record
        return found if is_same_turn or found.given else replace(found, turns=oldest.earlier_turns)

    async def _is_in_the_past(self, record: Record) -> bool:
        """Whether it is a finished turn that the graph has gone through."""
        on_branch: tuple[Passage, ...] = ("passed", "unmoved")
        return record.is_finished and (
            record.stamp in self._composer.answered
            or await self._lineage.passage(record) in on_branch
        )


def _may_be_alive(holder: str | None) -> bool:
    if holder is None or holder == this_host():
        return False
    machine, _, pid = holder.partition(":")
    return not this_host().startswith(machine) or psutil.pid_exists(int(pid))
