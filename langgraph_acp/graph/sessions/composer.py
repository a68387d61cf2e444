"""Works out what to send, once the session is chosen. No I/O."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from ...errors import ACPPromptError
from ...protocol.values import JSONObject, digest
from ..messages import notes
from ..messages.content import message_blocks, text_block
from .decision import Plan
from .record import Record
from .seen import fingerprints, stamp_of, unseen

_MESSAGES_COMPARED = 16


class Composer:
    """Turns a call's input into prompt blocks.

    Attributes:
        messages: The conversation in the graph's state.
        prompt: The `prompt` option's content, which takes the place of the unseen messages.
        request: A hash that is the same when the same input is given again, under new ids.
        answered: The stamps of the turns whose answers are among the messages.
    """

    def __init__(self, messages: Sequence[BaseMessage], prompt: list[JSONObject] | None) -> None:
        self.messages = messages
        self.prompt = prompt
        newest = [[m.type, m.name, m.content] for m in messages[-_MESSAGES_COMPARED:]]
        self.request = digest(prompt or [len(messages), newest])
        self.answered = set(map(stamp_of, messages))

    def blocks(
        self, plan: Plan, history: list[JSONObject], late_notes: list[str]
    ) -> list[JSONObject]:
        """The prompt for a plan.

        Args:
            history: What a new session must be told of the earlier turns.
            late_notes: What was decided or returned while the agent could not be told.
        """
        known, late = plan.builds_on, [*map(text_block, late_notes)]
        if plan.send == "restate":
            return [text_block(notes.RESTATE)]
        fresh = self._input(known or plan.retells)
        if plan.send == "cut_short" and known:
            if not fresh or (known.was_heard and self._is_what_it_heard(known)):
                return late or [text_block(notes.CUT_SHORT)]
            lead = notes.CUT_SHORT_WITH_INPUT if known.was_heard else notes.MAYBE_RECEIVED
            return [text_block(lead), *fresh, *late]
        if not fresh and plan.may_have_run:
            return late or [text_block(notes.CUT_SHORT)]
        if not fresh:
            cause = (
                "The session has seen every message" if self.messages else "There are no messages"
            )
            raise ACPPromptError(
                f"{cause}, so there is nothing to send. Add one to `messages`, or pass `prompt=`."
            )
        if history:
            history = [text_block(notes.HISTORY), *history, text_block(notes.HISTORY_END)]
        if plan.may_have_run:
            fresh = [text_block(notes.MAYBE_RECEIVED), *fresh]
        return [*history, *fresh, *late]

    def heard(self, plan: Plan, record: Record) -> JSONObject:
        """The record's `heard`, for when the blocks have reached the agent."""
        heard = record.heard or fingerprints([])
        if plan.send != "restate" or self._is_what_it_heard(record):
            heard = heard if self.prompt else fingerprints(self.messages)
            heard = heard | {"request": self.request}
        return heard | {"stamp": record.stamp, "turn": record.turn + 1}

    def _is_what_it_heard(self, record: Record) -> bool:
        return record.heard is not None and record.heard["request"] == self.request

    def _input(self, known: Record | None) -> list[JSONObject]:
        if self.prompt:
            return self.prompt
        places = unseen(self.messages, known.heard if known else None)
        return message_blocks([self.messages[n] for n in places])
