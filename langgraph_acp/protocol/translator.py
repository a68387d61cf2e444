"""Puts one agent's way of speaking into plain updates, and into signals for what ACP cannot say.

A signal travels among the updates. Its kind is bytes, which no agent's JSON can spell.
"""

from collections.abc import Sequence

from .v1 import Reply
from .values import JSONObject

ABANDONED = b"abandoned"  # the message so far was given up, and will be said anew
CONTINUED = b"continued"  # the next message is the rest of this one
RETRYING = b"retrying"  # it asks its model again
ASIDE = b"aside"  # this `update` is no part of the turn
FAILED = b"failed"  # the turn cannot end well, so stop it with this JSON-RPC `error`


def signal(kind: bytes, **fields: object) -> JSONObject:
    return {"sessionUpdate": kind, **fields}


def retrying(cause: str, attempt: object = None, seconds: object = None) -> JSONObject:
    return signal(RETRYING, cause=cause, attempt=attempt, seconds=seconds)


def words(text: str, **fields: object) -> JSONObject:
    content = {"type": "text", "text": text}
    return {"sessionUpdate": "agent_message_chunk", "content": content, **fields}


def is_words(update: JSONObject) -> bool:
    return update.get("sessionUpdate") == "agent_message_chunk"


class Translator:
    """Follows one process, on the background loop. This one takes it at its word."""

    def on_update(self, update: JSONObject) -> Sequence[JSONObject]:
        """What an update of the open session stands for."""
        return (update,)

    def on_extension(self, method: str, params: JSONObject) -> Sequence[JSONObject]:
        """What a notification that is not ACP's stands for."""
        return ()

    def on_reply(self, reply: Reply, session_id: str) -> tuple[Sequence[JSONObject], Reply]:
        """The prompt's last updates, and what its reply stands for."""
        return (), reply
