"""How to read the endings and errors of Qwen Code."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...protocol.translator import ABANDONED, ASIDE, Translator, is_words, signal, words
from ...protocol.usage import Usage
from ...protocol.v1 import Reply, RPCError
from ...protocol.values import JSONObject, as_text, dig, objects_in
from ..provider import ACPProvider, Launch, SessionSetup
from ..replies import Ending, Fault, RetryReports, read_entries
from .settings import users_folder

_REPORTER = Path(__file__).with_name("reporter.mjs")
_CONTINUATIONS = 3  # that it asks its model for, before it gives up


class QwenReplies(ACPProvider):
    reports = ("tokens",)

    def make_readable(self, launch: Launch, setup: SessionSetup) -> Launch:
        options = f"{launch.env.get('NODE_OPTIONS', '')} --import={_REPORTER.as_uri()}"
        return replace(launch, env={**launch.env, "NODE_OPTIONS": options})

    def translator(self, launch: Launch) -> Translator:
        return QwenTranslator(users_folder(launch.env))

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        requests = [Usage.read(dig(update, "_meta", "usage")) for update in annotated]
        return Ending(usage=sum(filter(None, requests), Usage()) if any(requests) else None)

    def diagnose(self, error: RPCError) -> Fault:
        is_refused = as_text(dig(error.data, "details")).startswith("401 ")
        return "auth" if is_refused else super().diagnose(error)


class QwenTranslator(RetryReports):
    """At the token limit Qwen starts its answer anew or has it continued, and says neither.

    Its result then names no branch point, and the session's file has a record of each attempt.
    """

    def __init__(self, home: Path) -> None:
        self._home = home
        self._said: list[str] = []  # since its last call

    def on_update(self, update: JSONObject) -> Sequence[JSONObject]:
        if is_words(update):
            if dig(update, "_meta", "qwenDiscreteMessage"):  # a notice, or its reply to one
                return (signal(ASIDE, update=update),)
            self._said.append(as_text(dig(update, "content", "text")))
        elif update.get("sessionUpdate") in ("tool_call", "tool_call_update"):
            self._said = []
        return (update,)

    def on_reply(self, reply: Reply, session_id: str) -> tuple[Sequence[JSONObject], Reply]:
        said, self._said = "".join(self._said), []
        if not (said and isinstance(reply, dict)) or dig(reply, "_meta", "qwen.branchPoint"):
            return (), reply
        attempts, updates = self._last_attempts(session_id), []
        if len(attempts) < 2 or not said.endswith(_text(attempts)):  # the file is of no help
            return (), reply
        sizes = [dig(attempt, "usageMetadata", "promptTokenCount") for attempt in attempts]
        if sizes[0] and sizes[0] == sizes[1]:  # the same request again
            del attempts[0]
            updates = [signal(ABANDONED), words(_text(attempts))]
        is_cut = len(attempts) > _CONTINUATIONS and reply.get("stopReason") == "end_turn"
        return updates, reply | {"stopReason": "max_tokens"} if is_cut else reply

    def _last_attempts(self, session_id: str) -> list[JSONObject]:
        attempts: list[JSONObject] = []
        pattern = f"projects/*/chats/{glob.escape(session_id)}.jsonl"
        for entry in read_entries(self._home, pattern) or ():
            if entry.get("type") == "assistant":
                attempts.append(entry)
            elif entry.get("type") != "system":
                attempts = []
        return attempts


def _text(records: Sequence[JSONObject]) -> str:
    parts = (part for record in records for part in objects_in(dig(record, "message", "parts")))
    return "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))
