"""What a session has heard, in a bounded amount of space. No I/O.

It keeps fingerprints of the first few messages and of the newest ones. A message with an id is
known by that, and any other by its content and its place among its neighbours.
"""

import hashlib
import json
import uuid
from base64 import b64encode
from collections.abc import Sequence
from difflib import SequenceMatcher

from langchain_core.messages import BaseMessage, HumanMessage

from ...protocol.values import JSONObject

_FIRST_KEPT = 4
_NEWEST_KEPT = 1000
_PRINT_LENGTH = 8
_CONVERSATION_LENGTH = 8


def new_stamp(earlier: str | None) -> str:
    """A name for one sending of a prompt. Those of one conversation begin alike."""
    fresh = uuid.uuid4().hex
    return (earlier or fresh)[:_CONVERSATION_LENGTH] + fresh[-12:]


def id_prefix(stamp: str) -> str:
    """How the ids of the messages that answer that sending begin."""
    return f"acp-{stamp}"


def stamp_of(message: BaseMessage) -> str:
    """The sending that the message answers, if an agent wrote it."""
    is_ours = message.id and message.id.startswith(id_prefix(""))
    return str(message.id).split("-")[1] if is_ours else ""


def is_own(message: BaseMessage, stamp: str) -> bool:
    """Whether the agent wrote it, in any turn of the stamp's conversation."""
    return stamp_of(message).startswith(stamp[:_CONVERSATION_LENGTH])


def fingerprints(messages: Sequence[BaseMessage]) -> JSONObject:
    return {
        "count": len(messages),
        "first": "".join(map(_fingerprint, messages[:_FIRST_KEPT])),
        "newest": "".join(map(_fingerprint, messages[-_NEWEST_KEPT:])),
    }


def unseen(messages: Sequence[BaseMessage], heard: JSONObject | None) -> list[int]:
    """The places of the messages that are new to a session, given its record's `heard`."""
    if heard is None:
        return list(range(len(messages)))
    stamp, known = heard["stamp"], _known_places(messages, heard)
    answers = (n for n, message in enumerate(messages) if stamp_of(message) == stamp)
    # Without an id, what follows the last answer only looks like an older message.
    known -= {n for n in range(next(answers, len(messages)), len(messages)) if not messages[n].id}
    new = [n for n, m in enumerate(messages) if n not in known and not is_own(m, stamp)]
    is_said_again = messages and isinstance(messages[-1], HumanMessage) and not messages[-1].id
    return new or ([len(messages) - 1] if is_said_again else [])


def _known_places(messages: Sequence[BaseMessage], heard: JSONObject) -> set[int]:
    count, newest = heard["count"], _split(heard["newest"])
    if [*map(_fingerprint, messages[count - len(newest) : count])] == newest:
        return set(range(count))  # nothing but appended to
    prints, window = [*map(_fingerprint, messages)], set(newest)
    known = {n for n, mark in enumerate(prints) if messages[n].id and mark in window}
    if not all(message.id for message in messages):
        for block in SequenceMatcher(None, newest, prints, autojunk=False).get_matching_blocks():
            known.update(range(block.b, block.b + block.size))
    if count == len(newest):
        return known
    # Messages older than the window were seen too. They reach up to the window's first message,
    # or else to the last answer from before it. Any other in front is new, such as a summary.
    start = min(known, default=len(messages))
    if not known or prints[start] != newest[0]:
        stamp = heard["stamp"]
        older = [n for n, m in enumerate(messages[:start]) if is_own(m, stamp)]
        older = [n for n in older if stamp_of(messages[n]) != stamp]
        start = max(older, default=0)
    first = set(_split(heard["first"]))
    pinned = {n for n, p in enumerate(prints) if p in first and (messages[n].id or n < _FIRST_KEPT)}
    return known | pinned | set(range(start))


def _fingerprint(message: BaseMessage) -> str:
    text = message.id or json.dumps([message.type, message.name, message.content], default=str)
    short_hash = hashlib.blake2b(text.encode(errors="replace"), digest_size=6)
    return b64encode(short_hash.digest()).decode()


def _split(prints: str) -> list[str]:
    return [prints[n : n + _PRINT_LENGTH] for n in range(0, len(prints), _PRINT_LENGTH)]
