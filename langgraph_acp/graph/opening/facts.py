"""Gathers the facts from which `sessions/decision.py` chooses a session."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage

from ...errors import ACPOptionError, ACPSessionError
from ...sessions.compose import Composer
from ...sessions.decision import Facts, Standing
from ...sessions.record import TOO_LONG, Record
from ...sessions.seen import exact_mark, stamp_of
from ...sessions.turn_state import TurnState
from ..invocation.invocation import NodeRun
from ..storage.binding import Binding, is_on_this_machine, may_be_alive
from ..storage.lineage import Lineage, Passage

_OVERFLOWS_BEFORE_A_SEED = 3  # by then it is the session that is too long, and not the message


class FactFinder:
    """Reads the binding's history and the graph's, to tell where this turn stands in them."""

    def __init__(
        self, node: NodeRun, turn: TurnState, binding: Binding, composer: Composer
    ) -> None:
        self._node, self._turn, self._binding, self._composer = node, turn, binding, composer
        self._lineage = Lineage(node.run, binding.owner[0], node.io)
        self._answered = composer.answered - _under_way(composer.messages)

    async def gather(self, cwd: str) -> Facts:
        node, latest = self._node, self._binding.record
        facts = Facts(
            thread=self._binding.thread,
            agent=node.checked.agent_name,
            cwd=cwd,
            on_lost=node.options["on_lost"],
            is_portable=node.options["portable"],
            latest=latest,
        )
        facts = await self._with_named_session(facts)
        if latest is None:
            return facts
        self._refuse_anothers_turn(latest)
        is_refused = self._is_refused(latest)
        standing = "elsewhere" if is_refused else await self._standing(latest)
        # Another machine has its own files. A fork at each question would store them all again.
        is_apart = facts.is_portable and not is_on_this_machine(latest.holder)
        facts = replace(
            facts,
            standing=standing,
            was_tried=self._turn.id in latest.overtaken or (is_refused and latest.has_acted),
            is_incomplete=is_refused and latest.overflows >= _OVERFLOWS_BEFORE_A_SEED,
            is_held_elsewhere=may_be_alive(latest.holder) and not is_apart,
        )
        if standing == "past" and latest.is_finished and not facts.given:
            return replace(facts, base=latest, turns=latest.turn, is_base_last=True)
        return await self._with_base(facts, latest)

    async def turns_up_to(self, base: Record) -> AsyncIterator[Record]:
        """The finished turns on the way to that one, newest first, as far as they are kept."""
        wanted = base.turn
        async for record in self._binding.records.history(self._node.io):
            if record == base or (
                record.turn == wanted < base.turn and await self._is_in_the_past(record)
            ):
                yield record
                if not (wanted := wanted - 1):
                    return

    async def _with_named_session(self, facts: Facts) -> Facts:
        """Take in what the `session_id` option says, or else the store."""
        binding, latest = self._binding, facts.latest
        wanted = (await self._node.resolve("session_id") or "").strip()
        if original := (await self._node.resolve("fork_from") or "").strip():
            if wanted:
                raise ACPOptionError("Both `session_id` and `fork_from` name a session. Give one.")
            is_copied = latest is not None and latest.wanted == original != latest.session_id
            return replace(
                facts, wanted=original, forks=True, given=None if is_copied else original
            )
        if wanted:
            is_known = latest and wanted in (latest.session_id, latest.wanted)
            return replace(facts, wanted=wanted, given=None if is_known else wanted)
        store = self._node.options.get("session_store")
        if store is None or binding.store_key is None or binding.is_one_off:
            return facts
        stored = await self._node.io.finish(store.get(*binding.store_key))
        if not stored:
            was_stored = latest and latest.thread == binding.thread and latest.stored_as
            return replace(facts, is_forgotten=bool(was_stored))
        is_known = latest and stored in (latest.session_id, latest.stored_as)
        return replace(facts, stored=stored, given=None if is_known else stored)

    def _refuse_anothers_turn(self, latest: Record) -> None:
        # Once the graph has moved on, nobody waits for that turn any more.
        is_awaited = latest.is_paused and latest.origin == self._node.run.checkpoint_id
        if is_awaited and self._turn.session_key is not None and latest.turn_id != self._turn.id:
            raise ACPSessionError(
                f"The session of the key {self._binding.key!r} is in another node's turn, which "
                "waits for an answer. Run the two one after the other, or give them different keys."
            )

    def _is_refused(self, latest: Record) -> bool:
        """Whether the session holds input that would fail every later prompt too."""
        if latest.refused in (None, TOO_LONG):
            return latest.refused == TOO_LONG
        humans = (message for message in self._composer.messages if message.type == "human")
        return latest.refused not in map(exact_mark, humans)

    async def _standing(self, latest: Record) -> Standing:
        if latest.is_finished and latest.stamp in self._answered:
            return "past"
        run, passage = self._node.run, await self._lineage.passage(latest)
        if passage == "missed":
            return "elsewhere"
        if latest.turn_id == self._turn.id:
            return "repeated"
        is_same_input = latest.request == self._composer.request
        if passage == "unsaved":
            is_repeat = is_same_input and await self._opens_its_run(latest)
            return "repeated" if is_repeat else "elsewhere"
        # A replay or `update_state` at the turn's own checkpoint runs the same step under a new id.
        is_replay = passage == "unmoved" and run.is_at_start and run.checkpoint_id != latest.origin
        return "repeated" if is_replay and is_same_input else "past"

    async def _opens_its_run(self, latest: Record) -> bool:
        """Whether the turn was the first that a lost run took."""
        if latest.earlier_turns:
            async for record in self._binding.records.history(self._node.io):
                if record.is_finished and record.turn == latest.earlier_turns:
                    return await self._is_in_the_past(record)
        return True

    async def _with_base(self, facts: Facts, latest: Record) -> Facts:
        """Look back for the turn that this one follows."""
        is_same_turn = facts.standing != "elsewhere" and not facts.given
        if is_same_turn:
            is_sent_again = not self._composer.prompt or latest.request == self._composer.request
            facts = replace(facts, turns=latest.earlier_turns, was_tried=is_sent_again)
            if not facts.turns:
                return facts
        used_since: set[str] = set()
        oldest = latest
        async for record in self._binding.records.history(self._node.io):
            names = (
                (None, record.wanted) if facts.forks else (None, record.wanted, record.session_id)
            )
            is_wanted = facts.given in names and (record.turn == facts.turns or not is_same_turn)
            if is_wanted and await self._is_in_the_past(record):
                is_last = record.session_id not in used_since
                return replace(facts, base=record, turns=record.turn, is_base_last=is_last)
            if record.request == self._composer.request and not facts.was_tried:
                facts = replace(facts, was_tried=await self._lineage.passage(record) == "unsaved")
            used_since.add(record.session_id)
            oldest = record
        return facts if is_same_turn or facts.given else replace(facts, turns=oldest.earlier_turns)

    async def _is_in_the_past(self, record: Record) -> bool:
        """Whether it is a finished turn that the graph has gone through."""
        on_branch: tuple[Passage, ...] = ("passed", "unmoved")
        return record.is_finished and (
            record.stamp in self._answered or await self._lineage.passage(record) in on_branch
        )


def _under_way(messages: Sequence[BaseMessage]) -> set[str]:
    """The stamps of the turns that have steps among the messages, and no answer after them."""
    last = {stamp_of(message): message for message in messages}
    return {stamp for stamp, m in last.items() if not isinstance(m, AIMessage) or m.tool_calls}
