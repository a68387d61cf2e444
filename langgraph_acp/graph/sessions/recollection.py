"""The history with which a new session is seeded.

The state's messages are all of it only under the default `prompt` and `output`. Any other prompt
or answer is read from the checkpoints that its turn left, since the record holds no transcript.
"""

from collections import defaultdict
from dataclasses import dataclass

from langchain_core.messages import AIMessage, HumanMessage

from ...protocol.values import JSONObject
from ..messages.content import answer_content, attributed
from ..state import TurnState
from ..visit import Visit
from .composer import Composer
from .decision import Found, Plan, lost
from .record import Record
from .seen import is_own, stamp_of, unseen
from .survey import Survey


@dataclass(frozen=True)
class _PastTurn:
    place: int  # how many of the state's messages it came after
    prompt: list[JSONObject] | None
    answer: AIMessage


def own_namespace(visit: Visit) -> str:
    """Where this turn's checkpoints are."""
    call = visit.call
    if call.parent is None or visit.run.saver is None:
        return ""
    _, config = call.parent.checkpoints_of(call.label)
    return str(config["configurable"]["checkpoint_ns"])


async def recollect(
    visit: Visit, survey: Survey, composer: Composer, found: Found, plan: Plan
) -> list[JSONObject]:
    """The earlier turns as prompt blocks, if the plan needs a seed.

    Raises:
        ACPSessionError: Earlier turns would be forgotten.
    """
    if plan.send != "seed":
        return []
    base, messages = plan.retells, composer.messages
    fresh = set(unseen(messages, base.heard if base else None))
    heard = [message for n, message in enumerate(messages) if n not in fresh]
    sends_messages = composer.prompt is None and bool(heard or visit.call.entry.task is None)
    if sends_messages and visit.options["output"] == "messages":
        return attributed(heard)
    turns = await _past_turns(visit, survey, base) if base else []
    if sends_messages:
        answers = defaultdict(list)
        for turn in turns:
            if stamp_of(turn.answer) not in composer.answered:
                answers[min(turn.place, len(heard))].append(turn.answer)
        after_each = ([message, *answers[n]] for n, message in enumerate(heard, 1))
        return attributed([*answers[0], *(message for some in after_each for message in some)])
    if len(turns) < plan.turn or not any(turn.prompt for turn in turns):
        if own := [n for n, m in enumerate(messages) if base and is_own(m, base.stamp)]:
            return attributed(messages[: own[-1] + 1])
        lost(
            found,
            "It needs a new session to go on from here, and the thread does not hold all the "
            "earlier prompts and answers to tell it. Go on from the thread's latest checkpoint",
        )
    return [block for turn in turns for block in _retold(turn)]


def _retold(turn: _PastTurn) -> list[JSONObject]:
    prompt = turn.prompt or []
    words = "\n".join(block["text"] for block in prompt if block["type"] == "text")
    attachments = [block for block in prompt if block["type"] != "text"]
    return [*attributed([HumanMessage(words)]), *attachments, *attributed([turn.answer])]


async def _past_turns(visit: Visit, survey: Survey, base: Record) -> list[_PastTurn]:
    """Those whose checkpoints are still there, oldest first."""
    turns = [await _past_turn(visit, record) async for record in survey.turns_up_to(base)]
    return [turn for turn in reversed(turns) if turn]


async def _past_turn(visit: Visit, record: Record) -> _PastTurn | None:
    if visit.run.saver is None or record.heard is None:
        return None
    # Served alone, the turn's state is cleared at its end, and is still there one step earlier.
    place = {"thread_id": visit.call.thread_id, "checkpoint_ns": record.namespace}
    place |= {} if record.namespace else {"checkpoint_id": record.origin}
    saved = await visit.io.method(visit.run.saver, "get_tuple", {"configurable": place})
    if saved is None:
        return None
    values = saved.checkpoint["channel_values"] | {
        key: value for _, key, value in saved.pending_writes or ()
    }
    answer = values.get("acp_turn") and TurnState.of(values).answer
    if not answer:
        return None
    content = answer_content(answer["text"], answer["images"])
    message = AIMessage(content, id=answer["id"], name=visit.call.speaker)
    return _PastTurn(record.heard["count"], values.get("acp_prompt"), message)
