"""What a session has heard, in a bounded amount of space. No I/O.

It keeps fingerprints of the first few messages and of the newest ones. A message with an id is
known by that, and any other by its content and its place among its neighbours.
"""

import hashlib
import json
import secrets
from base64 import b64encode
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice

from langchain_core.messages import BaseMessage, HumanMessage

from ..protocol.values import JSONObject

_FIRST_KEPT = 4
_NEWEST_KEPT = 1000
_HUMANS_KEPT = 8
_PRINT_LENGTH = 8
_CONVERSATION_LENGTH = 8
_ID_PREFIX = "acp-"
_as_json = json.JSONEncoder(default=str).encode


def new_stamp(earlier: str | None) -> str:
    """A name for one sending of a prompt. Those of one conversation begin alike."""
    fresh = secrets.token_hex(10)
    return (earlier or fresh)[:_CONVERSATION_LENGTH] + fresh[-12:]


def id_prefix(stamp: str) -> str:
    """How the ids of the messages that answer that sending begin."""
    return _ID_PREFIX + stamp


def stamp_of(message: BaseMessage) -> str:
    """The sending that the message answers, if an agent wrote it."""
    name = message.id or ""
    return name.split("-")[1] if name.startswith(_ID_PREFIX) else ""


def is_own(message: BaseMessage, stamp: str) -> bool:
    """Whether the agent wrote it, in any turn of the stamp's conversation."""
    return stamp_of(message).startswith(stamp[:_CONVERSATION_LENGTH])


def fingerprints(messages: Sequence[BaseMessage]) -> JSONObject:
    humans = islice(_humans(messages), _HUMANS_KEPT)
    return {
        "count": len(messages),
        "first": "".join(map(fingerprint, messages[:_FIRST_KEPT])),
        "newest": "".join(map(fingerprint, messages[-_NEWEST_KEPT:])),
        "humans": [exact_mark(messages[n]) for n in humans],
    }


def with_message(heard: JSONObject, message: BaseMessage) -> JSONObject:
    """What a session has heard once it has been sent one message by itself."""
    alone = fingerprints([message])
    return alone | {
        "count": heard["count"] + 1,
        "first": (heard["first"] + alone["first"])[: _FIRST_KEPT * _PRINT_LENGTH],
        "newest": (heard["newest"] + alone["newest"])[-_NEWEST_KEPT * _PRINT_LENGTH :],
    }


def newest_human(messages: Sequence[BaseMessage]) -> int | None:
    return next(_humans(messages), None)


def corrected(messages: Sequence[BaseMessage], heard: JSONObject, *, is_at_work: bool) -> list[int]:
    """The places of the messages that the session heard with other words, and must hear anew.

    That is the newest human message, and those that an unfinished turn works on. Any other may
    have changed for the graph's own reasons, such as redaction.
    """
    wordings = {mark[:_PRINT_LENGTH]: mark for mark in heard.get("humans", [])}
    places, end = [], len(messages)
    for age, place in enumerate(islice(_humans(messages), _NEWEST_KEPT if is_at_work else 1)):
        after, end = messages[place:end], place
        if age and any(is_own(m, heard["stamp"]) and m.response_metadata for m in after):
            break  # an earlier turn has answered it
        mark = wordings.get(fingerprint(messages[place]))
        if mark and mark != exact_mark(messages[place]):
            places.append(place)
    return places[::-1]


def exact_mark(message: BaseMessage) -> str:
    """Like a fingerprint, but it changes with the words too."""
    return fingerprint(message) + _wording(message)


def unseen(messages: Sequence[BaseMessage], heard: JSONObject | None) -> list[int]:
    """The places of the messages that are new to a session, given its record's `heard`."""
    if heard is None:
        return list(range(len(messages)))
    stamp, known = heard["stamp"], _known_places(messages, heard)
    answers = (n for n, message in enumerate(messages) if stamp_of(message) == stamp)
    # Without an id, what follows the last answer only looks like an older message.
    known -= {n for n in range(next(answers, len(messages)), len(messages)) if not messages[n].id}
    steered = heard.get("steered", ())
    known |= {n for n, m in enumerate(messages) if m.id in steered} if steered else set()
    new = [n for n, m in enumerate(messages) if n not in known and not is_own(m, stamp)]
    is_said_again = messages and isinstance(messages[-1], HumanMessage) and not messages[-1].id
    return new or ([len(messages) - 1] if is_said_again else [])


def _known_places(messages: Sequence[BaseMessage], heard: JSONObject) -> set[int]:
    count, newest = heard["count"], _split(heard["newest"])
    if [*map(fingerprint, messages[count - len(newest) : count])] == newest:
        return set(range(count))  # nothing but appended to
    prints, window = [*map(fingerprint, messages)], set(newest)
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


def fingerprint(message: BaseMessage) -> str:
    return _hashed_id(message.id) if message.id else _wording(message)


def _wording(message: BaseMessage) -> str:
    return _hashed(_as_json([message.type, message.name, message.content]))


def _humans(messages: Sequence[BaseMessage]) -> Iterator[int]:
    """Their places, newest first."""
    return (n for n in reversed(range(len(messages))) if isinstance(messages[n], HumanMessage))


def _hashed(text: str) -> str:
    short_hash = hashlib.blake2b(text.encode(errors="replace"), digest_size=6)
    return b64encode(short_hash.digest()).decode()


_hashed_id = lru_cache(8 * _NEWEST_KEPT)(_hashed)  # each turn hashes the thread's ids twice


def _split(prints: str) -> list[str]:
    return [prints[n : n + _PRINT_LENGTH] for n in range(0, len(prints), _PRINT_LENGTH)]
