"""What each node says of its step, for a reader of `stream_mode="updates"` or Studio. No I/O.

An account is streamed and never kept, so it is in no checkpoint and no state.
"""

from collections.abc import Callable, Sequence
from typing import Any

from langgraph.channels import UntrackedValue

from ...messages.content import in_words
from ...protocol.values import JSONObject
from ...sessions.turn_state import TurnState

ACCOUNT = "acp_step"
_LONGEST = 300  # characters of one text
_MOST_BLOCKS = 8


class Unkept(UntrackedValue[Any]):
    """A channel whose writes are streamed as updates, and that stays empty."""

    def update(self, values: Sequence[Any]) -> bool:
        return False


def account(**facts: object) -> dict[str, Any]:
    return {ACCOUNT: {name: value for name, value in facts.items() if value is not None}}


def in_short(text: str) -> str:
    more = len(text) - _LONGEST
    return f"{text[:_LONGEST]}... ({more:,} more characters)" if more > 0 else text


def sent(blocks: Sequence[JSONObject], mask: Callable[[str], str]) -> list[str]:
    """The end of a prompt, which is where its news is."""
    earlier = len(blocks) - _MOST_BLOCKS
    texts = [in_short(mask(in_words([block]))) for block in blocks[-_MOST_BLOCKS:]]
    return [f"({earlier:,} earlier parts)", *texts] if earlier > 0 else texts


def outcome(turn: TurnState) -> dict[str, Any]:
    """Why `prompt` has stopped following the agent."""
    if turn.answer:
        return account(answer=in_short(turn.answer["text"]), stop_reason=turn.answer["stop_reason"])
    if turn.calls:
        return account(calls=[call["name"] for call in turn.calls])
    shown = turn.question or {}
    return account(question=in_short(shown.get("description") or shown.get("message", "")))
