"""Works out what to send, once the session is chosen. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from ..errors import ACPPromptError
from ..protocol.values import JSONObject, digest
from . import notes
from .content import attributed, message_blocks, text_block
from .decision import Plan
from .record import Record
from .seen import is_from, unseen


@dataclass(frozen=True)
class Composer:
    """
    Attributes:
        messages: The conversation in the graph's state.
        prompt: The `prompt` option's content, which takes the place of the unseen messages.
        own_prefix: How the ids of the session's own messages begin.
    """

    messages: Sequence[BaseMessage]
    prompt: list[JSONObject] | None
    own_prefix: str

    def request(self, known: Record | None, count: int | None = None) -> JSONObject:
        """A count and a hash of what is new to `known`, or of the first `count` parts of it."""
        parts: Sequence[object] = [self.prompt]
        if self.prompt is None:
            parts = [[m.type, m.name, m.content] for m in self._unseen(known)]
        return {"count": len(parts[:count]), "digest": digest(parts[:count])}

    def repeats(self, record: Record) -> bool:
        """Whether the input is the one that the record's turn had."""
        request = self.request(record)
        return bool(request["count"] == 0 or request["digest"] == record.request)

    def blocks(self, plan: Plan, *, late_notes: list[str], may_have_run: bool) -> list[JSONObject]:
        """
        Args:
            late_notes: What was decided or returned while the agent could not be told.
            may_have_run: Whether an earlier attempt may have begun the work, in another session.
        """
        known, late = plan.builds_on, [*map(text_block, late_notes)]
        if plan.send == "restate":
            return [text_block(notes.RESTATE)]
        if plan.send == "cut_short" and known:
            heard = (
                known.heard
                if known.heard == self.request(known, (known.heard or {}).get("count"))
                else None
            )
            fresh = self._input(
                known, heard["count"] if heard else 0, known.is_seeded and not known.heard
            )
            if not fresh:
                return late or [text_block(notes.CUT_SHORT)]
            lead = notes.CUT_SHORT_WITH_INPUT if known.heard else notes.MAYBE_RECEIVED
            return [text_block(lead), *fresh, *late]
        if fresh := self._input(known, 0, plan.send == "seed"):
            return [*[text_block(notes.MAYBE_RECEIVED)] * may_have_run, *fresh, *late]
        cause = "The session has seen every message" if self.messages else "There are no messages"
        raise ACPPromptError(
            f"{cause}, so there is nothing to send. Add one to `messages`, or pass `prompt=`."
        )

    def _unseen(self, known: Record | None) -> list[BaseMessage]:
        return unseen(self.messages, known.seen if known else None, self.own_prefix)

    def _input(self, known: Record | None, skipped: int, is_seeded: bool) -> list[JSONObject]:
        if self.prompt is None:
            return message_blocks(self._unseen(known)[skipped:])
        if skipped or not is_seeded:
            return [] if skipped else self.prompt
        answers = [
            n for n, message in enumerate(self.messages) if is_from(message, self.own_prefix)
        ]
        history = attributed(self.messages[: answers[-1] + 1] if answers else self.messages)
        return [*[text_block(notes.HISTORY)] * bool(history), *history, *self.prompt]
