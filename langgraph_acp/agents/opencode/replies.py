"""How to read the endings and errors of OpenCode."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...protocol.translator import ABANDONED, ASIDE, Translator, is_words, signal
from ...protocol.v1 import Reply, RPCError
from ...protocol.values import JSONObject, as_count, as_object, as_text, dig
from ..environment import json_variable
from ..provider import ACPProvider, Launch, SessionSetup
from ..replies import REPORT, Fault, RetryReports

_REPORTER = Path(__file__).with_name("reporter.mjs")
_CONFIG = "OPENCODE_CONFIG_CONTENT"


class OpenCodeReplies(ACPProvider):
    def make_readable(self, launch: Launch, setup: SessionSetup) -> Launch:
        config = json_variable(launch.env, _CONFIG)
        config["plugin"] = [*config.get("plugin", ()), _REPORTER.as_uri()]
        return replace(launch, env={**launch.env, _CONFIG: json.dumps(config)})

    def translator(self, launch: Launch) -> Translator:
        return OpenCodeTranslator()

    def diagnose(self, error: RPCError) -> Fault:
        if dig(error.data, "errorName") == "ProviderAuthError":
            return "auth"
        # It says no more than this of a session that it cannot find.
        is_gone = error.data == {"service": "session"} and "service failure" in str(error)
        return "gone" if is_gone else super().diagnose(error)


def _with_earlier(last: object, earlier: Sequence[JSONObject]) -> JSONObject:
    """Its `usage` is that of the prompt's last request to the model."""
    parts = {
        "inputTokens": ("input",),
        "outputTokens": ("output",),
        "thoughtTokens": ("reasoning",),
        "cachedReadTokens": ("cache", "read"),
        "cachedWriteTokens": ("cache", "write"),
    }
    usage = {
        part: as_count(dig(last, part)) + sum(as_count(dig(each, *place)) for each in earlier)
        for part, place in parts.items()
    }
    return usage | {"totalTokens": sum(usage.values())}


class OpenCodeTranslator(RetryReports):
    """Reads what `reporter.mjs` tells."""

    def __init__(self) -> None:
        self._message: JSONObject = {}  # the newest that is no summary
        self._summary_ids: set[str] = set()
        self._tokens: dict[str, JSONObject] = {}  # of each request to the model in this prompt
        self._counted_ids: set[str] = set()
        self._spoken_id: object = None

    def on_update(self, update: JSONObject) -> Sequence[JSONObject]:
        is_summary = as_text(update.get("messageId")) in self._summary_ids
        if is_words(update):
            self._spoken_id = update.get("messageId")
        return (signal(ASIDE, update=update) if is_summary else update,)

    def on_extension(self, method: str, params: JSONObject) -> Sequence[JSONObject]:
        if method != REPORT or "retry" in params:
            return super().on_extension(method, params)
        if params.get("restarted"):
            is_broken = self._spoken_id == self._message.get("id") and not self._message.get(
                "finish"
            )
            return (signal(ABANDONED),) if is_broken else ()
        message = as_object(params.get("message"))
        message_id = as_text(message.get("id"))
        if message_id not in self._counted_ids:
            self._tokens[message_id] = as_object(message.get("tokens"))
        if not message.get("summary"):
            self._message = message
            return ()
        self._summary_ids.add(message_id)
        done = {"sessionUpdate": "compaction_update", "status": "completed"}
        return (done | {"compactionId": message_id},) if message.get("finish") else ()

    def on_reply(self, reply: Reply, session_id: str) -> tuple[Sequence[JSONObject], Reply]:
        message, self._message = self._message, {}
        tokens, self._tokens = self._tokens, {}
        self._counted_ids = set(tokens)
        if isinstance(reply, dict) and len(tokens) > 1:
            reply = reply | {"usage": _with_earlier(reply.get("usage"), [*tokens.values()][:-1])}
        is_cut = message.get("finish") == "length"
        if is_cut and isinstance(reply, dict) and reply.get("stopReason") == "end_turn":
            return (), reply | {"stopReason": "max_tokens"}
        return (), reply
