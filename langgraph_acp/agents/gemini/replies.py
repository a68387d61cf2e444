"""How to read the endings and errors of Gemini CLI."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...protocol.translator import ABANDONED, ASIDE, Translator, is_words, retrying, signal
from ...protocol.v1 import Reply, RPCError
from ...protocol.values import JSONObject, as_text, dig
from ..provider import ACPProvider, Launch
from ..replies import Ending, Fault

_RETRY = re.compile(r"\[Retry (\d{1,9})/\d+\] (.*)\. Retrying in (\d{1,9})s\.\.\.", re.DOTALL)
_MODE_UPDATE = re.compile(r"\[MODE_UPDATE\] \w+")


class GeminiReplies(ACPProvider):
    reports = ("tokens",)

    def translator(self, launch: Launch) -> Translator:
        return GeminiTranslator()

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        ending = super().read_ending(result, annotated, text)
        if dig(result, "usage", "totalTokens"):
            return ending
        # No request to the model was completed.
        if result.get("stopReason") == "max_tokens":
            return Ending(failure="the input exceeds the context window")
        # Its guard against loops takes the prompt back out of the session.
        return replace(ending, is_unstored=result.get("stopReason") == "max_turn_requests")

    def diagnose(self, error: RPCError) -> Fault:
        if re.search("Invalid session identifier|No previous sessions", str(error)):
            return "gone"
        return "auth" if "API_KEY_INVALID" in str(error) else super().diagnose(error)


class GeminiTranslator(Translator):
    """Gemini reports retries as thoughts, and a change of mode as words."""

    def __init__(self) -> None:
        self._is_retrying = False  # until a request is complete, which its usage shows

    def on_update(self, update: JSONObject) -> Sequence[JSONObject]:
        text = as_text(dig(update, "content", "text"))
        if is_words(update):
            return (signal(ASIDE, update=update) if _MODE_UPDATE.fullmatch(text) else update,)
        if dig(update, "_meta", "retry"):
            self._is_retrying = True
            return (signal(ABANDONED),)
        if update.get("sessionUpdate") in ("usage_update", "tool_call"):
            self._is_retrying = False
        if wait := _RETRY.fullmatch(text):
            return (retrying(wait[2], int(wait[1]), int(wait[3])),)
        return (update,)

    def on_reply(self, reply: Reply, session_id: str) -> tuple[Sequence[JSONObject], Reply]:
        has_given_up, self._is_retrying = self._is_retrying, False
        if has_given_up and isinstance(reply, dict) and reply.get("stopReason") == "end_turn":
            return (), RPCError({"message": "its model's stream disconnected at every attempt"})
        return (), reply
