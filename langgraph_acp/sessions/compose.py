"""Works out what to send, once the session is chosen. No I/O."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from ..errors import ACPPromptError
from ..messages import notes
from ..messages.content import Omit, message_blocks
from ..protocol.values import JSONObject, digest, text_block
from .decision import Facts, Plan
from .question import Question
from .record import Record
from .seen import corrected, fingerprints, newest_human, stamp_of, unseen, with_message
from .turn_state import TurnState

_MESSAGES_COMPARED = 16


class Composer:
    """Turns a call's input into prompt blocks.

    Attributes:
        messages: The conversation in the graph's state.
        prompt: The `prompt` option's content, which takes the place of the unseen messages.
        request: A hash that is the same when the same input is given again, under new ids.
        answered: The stamps of the turns whose answers are among the messages.
    """

    def __init__(
        self,
        messages: Sequence[BaseMessage],
        prompt: list[JSONObject] | None,
        *,
        is_task: bool = False,
    ) -> None:
        self._is_task = is_task  # the prompt is the one message
        self.messages = messages
        self.prompt = prompt
        newest = [[m.type, m.name, m.content] for m in messages[-_MESSAGES_COMPARED:]]
        self.request = digest(prompt or [len(messages), newest])
        self.answered = set(map(stamp_of, messages))

    def blocks(
        self, plan: Plan, history: list[JSONObject], late_notes: list[str], omit: Omit
    ) -> list[JSONObject]:
        """The prompt for a plan.

        Args:
            history: What a new session must be told of the earlier turns.
            late_notes: What was decided or returned while the agent could not be told.
        """
        known, late = plan.builds_on, [*map(text_block, late_notes)]
        if plan.send == "restate":
            return [text_block(notes.RESTATE)]
        fresh = self._input(known or plan.retells, omit)
        if plan.send == "cut_short" and known:
            is_same = known.was_heard and self._is_what_it_heard(known)
            if not fresh or (is_same and not self.corrected(known)):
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
            if not self.prompt:
                heard = fingerprints(self.messages)
            elif self._is_task and (not record.was_heard or self.corrected(record)):
                heard = with_message(heard, self.messages[0])
            heard = heard | {"request": self.request}
        return heard | {"stamp": record.stamp, "turn": record.turn + 1}

    def _is_what_it_heard(self, record: Record) -> bool:
        return record.heard is not None and record.heard["request"] == self.request

    def corrected(self, known: Record | None) -> list[int]:
        """The places of the messages that its session has heard with other words."""
        if (self.prompt and not self._is_task) or known is None or known.heard is None:
            return []
        if "humans" in known.heard:
            return corrected(self.messages, known.heard, is_at_work=not known.is_finished)
        # Format 1 kept no wording, but nothing else can have changed while its turn waited.
        is_alike = known.was_heard and known.heard["count"] == len(self.messages)
        is_changed = is_alike and not known.is_finished and not self._is_what_it_heard(known)
        place = newest_human(self.messages)
        return [place] if is_changed and place is not None else []

    def _input(self, known: Record | None, omit: Omit) -> list[JSONObject]:
        if self.prompt and self._is_task:
            now = message_blocks(self.messages, omit=omit)
            return [text_block(notes.CORRECTION), *now] if self.corrected(known) else self.prompt
        if self.prompt:
            return self.prompt
        places = unseen(self.messages, known.heard if known else None)
        lead = []
        if changed := [self.messages[n] for n in self.corrected(known) if n not in places]:
            lead = [text_block(notes.CORRECTION), *message_blocks(changed, omit=omit)]
        return [*lead, *message_blocks([self.messages[n] for n in places], omit=omit)]


def note_on_files(facts: Facts, plan: Plan, *, has_workspace: bool) -> str | None:
    """What the agent would otherwise get wrong about its folder."""
    may_move = facts.source or facts.is_portable
    if (earlier := plan.builds_on or plan.retells) and may_move and earlier.cwd != facts.cwd:
        return notes.folder_moved(earlier.cwd, facts.cwd)
    if facts.forks and plan.target.action == "fork" and plan.builds_on is None:
        return notes.folder_named(facts.cwd)
    is_rewind = facts.standing == "elsewhere" and not plan.may_have_run
    return notes.FILES_AHEAD if is_rewind and not has_workspace else None


def due_notes(turn: TurnState, questions: dict[str, Question], cwd: str) -> list[str]:
    """What was decided or returned while the agent could not be told."""
    results = [late["note"] for late in turn.late.values() if late.get("note")]
    return [*results, *(_note(q, cwd) for q in questions.values() if q.is_due and not q.is_told)]


def _note(question: Question, cwd: str) -> str:
    assert question.reply
    if "action" in question.reply:
        return notes.elicited(question.subject, question.reply)
    call = question.subject or notes.UNNAMED_CALL
    if edited := question.edited_in(cwd):
        return notes.edited(call, **edited)
    if question.ends_planning:
        return notes.PLAN_APPROVED
    if question.is_approved:
        return notes.approved(call)
    return notes.rejected(call, question.reply.get("message"))
