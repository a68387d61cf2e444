"""The history with which a new session is seeded.

The state's messages are all of it only under the default `prompt` and `output`. Any other prompt
or answer is read from the checkpoints that its turn left, since the record holds no transcript.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ...messages import notes
from ...messages.content import answer_content, attributed
from ...protocol.values import JSONObject, dig, text_block
from ...sessions.compose import Composer
from ...sessions.decision import Facts, Plan, lost
from ...sessions.record import Record
from ...sessions.seen import is_own, stamp_of, unseen
from ...sessions.turn_state import TurnState
from ..invocation.invocation import NodeRun
from .facts import FactFinder

MAX_SEED_CHARACTERS = 300_000  # about 75,000 tokens
_ATTACHMENT_SIZE = 8000  # a model counts an image as about this many characters


@dataclass(frozen=True)
class _PastTurn:
    place: int  # how many of the state's messages it came after
    prompt: list[JSONObject] | None
    steered: list[BaseMessage]
    answer: AIMessage


async def seed_for(
    node: NodeRun, finder: FactFinder, composer: Composer, facts: Facts, plan: Plan
) -> list[JSONObject]:
    """The earlier turns as prompt blocks.

    Raises:
        ACPSessionError: Earlier turns would be forgotten.
    """
    base, messages = plan.retells, composer.messages
    fresh = set(unseen(messages, base.heard if base else None))
    heard = [message for n, message in enumerate(messages) if n not in fresh]
    sends_messages = composer.prompt is None and bool(heard or node.invocation.task is None)
    if sends_messages and node.options["output"] == "messages":
        return _told(heard)
    kept = [await _past_turn(node, r) async for r in finder.turns_up_to(base)] if base else []
    turns = [turn for turn in reversed(kept) if turn]
    if sends_messages:
        answers = defaultdict[int, list[BaseMessage]](list)
        for turn in turns:
            if stamp_of(turn.answer) not in composer.answered:
                answers[min(turn.place, len(heard))] += [*turn.steered, turn.answer]
        after_each = ([message, *answers[n]] for n, message in enumerate(heard, 1))
        return _told([*answers[0], *(message for some in after_each for message in some)])
    if len(turns) < plan.turn or not any(turn.prompt for turn in turns):
        if own := [n for n, m in enumerate(messages) if base and is_own(m, base.stamp)]:
            return _told(messages[: own[-1] + 1])
        lost(
            facts,
            "It needs a new session to go on from here, and the thread does not hold all the "
            "earlier prompts and answers to tell it. Go on from the thread's latest checkpoint",
        )
    return [block for turn in turns for block in _retold(turn)]


def _told(messages: Sequence[BaseMessage]) -> list[JSONObject]:
    return attributed(messages, omit=lambda _, block: block is None)


def _retold(turn: _PastTurn) -> list[JSONObject]:
    prompt = turn.prompt or []
    words = "\n".join(block["text"] for block in prompt if block["type"] == "text")
    attachments = [block for block in prompt if block["type"] != "text"]
    return [*_told([HumanMessage(words)]), *attachments, *_told([*turn.steered, turn.answer])]


async def _past_turn(node: NodeRun, record: Record) -> _PastTurn | None:
    """The turn, if its checkpoints are still there."""
    if node.run.saver is None or record.heard is None:
        return None
    # Served alone, the turn's state is cleared at its end, and is still there one step earlier.
    place = {
        "thread_id": str(node.config["configurable"]["thread_id"]),
        "checkpoint_ns": record.namespace,
    }
    place |= {} if record.namespace else {"checkpoint_id": record.origin}
    saved = await node.io.method(node.run.saver, "get_tuple", {"configurable": place})
    if saved is None:
        return None
    values = saved.checkpoint["channel_values"] | {
        key: value for _, key, value in saved.pending_writes or ()
    }
    turn = TurnState.of(values) if values.get("acp_turn") else None
    if not (turn and (answer := turn.answer)):
        return None
    content = answer_content(answer["text"], answer["images"])
    message = AIMessage(content, id=answer["id"], name=node.placement.speaker)
    return _PastTurn(
        record.heard["count"], values.get("acp_prompt"), turn.steered_messages(), message
    )


def bounded(blocks: list[JSONObject], overflows: int) -> list[JSONObject]:
    """The start of the history, which states the task, and as much of its end as fits."""
    # The first prompt that was too long may well have been the new message's doing.
    limit = MAX_SEED_CHARACTERS >> min(max(overflows - 1, 0), 6)
    if sum(map(_size, blocks)) <= limit:
        return blocks
    first, *others = (_shortened(block, limit // 4) for block in blocks)
    sizes = accumulate(map(_size, reversed(others)), initial=_size(first))
    left_out = sum(size > limit for size in sizes)
    gap = [text_block(notes.history_gap(left_out))] if left_out else []
    return [first, *gap, *others[left_out:]]


def _size(block: JSONObject) -> int:
    return len(block.get("text") or dig(block, "resource", "text") or "") or _ATTACHMENT_SIZE


def _shortened(block: JSONObject, limit: int) -> JSONObject:
    if _size(block) <= limit:
        return block
    if text := block.get("text"):
        gap = notes.history_cut(len(text) - limit)
        return text_block(text[: limit // 2] + gap + text[-limit // 2 :])
    return text_block(notes.HISTORY_ATTACHMENT)
