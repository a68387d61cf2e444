"""Which messages a session has seen, in a fixed amount of space. No I/O.

It keeps fingerprints of the first few messages and of the newest ones. A message with an id is
known by that, and any other by its content and its place among its neighbours.
"""

import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import TypedDict

from langchain_core.messages import BaseMessage, HumanMessage

_FIRST_KEPT = 4
_NEWEST_KEPT = 128
_WINDOW_EDGE = 16
_PRINT_LENGTH = 8


class Seen(TypedDict):
    count: int
    first: str  # fingerprints, one after another
    newest: str
    answer: str  # how the ids of the messages that answered these begin


def remember(messages: Sequence[BaseMessage], answer: str) -> Seen:
    return {
        "count": len(messages),
        "first": "".join(map(_fingerprint, messages[:_FIRST_KEPT])),
        "newest": "".join(map(_fingerprint, messages[-_NEWEST_KEPT:])),
        "answer": answer,
    }


def is_from(message: BaseMessage, id_prefix: str) -> bool:
    return bool(message.id and message.id.startswith(id_prefix))


def unseen(messages: Sequence[BaseMessage], seen: Seen | None, own: str) -> list[BaseMessage]:
    """The messages to send to a session whose own messages have ids that begin with `own`."""
    if seen is None:
        return list(messages)
    known = _known_places(messages, seen, own)
    answer = next(
        (n for n in reversed(range(len(messages))) if is_from(messages[n], seen["answer"])), None
    )
    if (
        answer is not None
    ):  # without an id, what follows the answer only looks like an older message
        known -= {n for n in range(answer, len(messages)) if not messages[n].id}
    new = [m for n, m in enumerate(messages) if n not in known and not is_from(m, own)]
    is_said_again = messages and isinstance(messages[-1], HumanMessage) and not messages[-1].id
    return new or (list(messages[-1:]) if is_said_again else [])


def _known_places(messages: Sequence[BaseMessage], seen: Seen, own: str) -> set[int]:
    count, newest = seen["count"], _split(seen["newest"])
    if [*map(_fingerprint, messages[count - len(newest) : count])] == newest:
        return set(range(count))  # nothing but appended to
    prints = [*map(_fingerprint, messages)]
    in_window = set(newest)
    survivors = {n for n, mark in enumerate(prints) if messages[n].id and mark in in_window}
    for block in SequenceMatcher(None, newest, prints, autojunk=False).get_matching_blocks():
        survivors.update(range(block.b, block.b + block.size))
    if count == len(newest):
        return survivors
    # Messages older than the window were seen too. They are there if the window's start is, or if
    # an answer from before it is. Otherwise what stands in front is new, such as a summary.
    first = set(_split(seen["first"]))
    known = survivors | {
        n for n, mark in enumerate(prints) if mark in first and (messages[n].id or n < _FIRST_KEPT)
    }
    start = min(survivors, default=len(messages))
    old_answers = [
        n
        for n in range(start)
        if is_from(messages[n], own) and n not in known and not is_from(messages[n], seen["answer"])
    ]
    if survivors and (old_answers or prints[start] in newest[:_WINDOW_EDGE]):
        return known | set(range(start))
    return known | set(range(max(old_answers, default=0)))


def _fingerprint(message: BaseMessage) -> str:
    text = message.id or json.dumps([message.type, message.name, message.content], default=str)
    return b64encode(
        hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()
    ).decode()


def _split(prints: str) -> list[str]:
    return [prints[n : n + _PRINT_LENGTH] for n in range(0, len(prints), _PRINT_LENGTH)]
