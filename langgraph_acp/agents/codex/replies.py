"""How to read the endings and errors of Codex."""

import glob
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...protocol.translator import ABANDONED, Translator, is_words, retrying, signal
from ...protocol.v1 import Reply, RPCError
from ...protocol.values import JSONObject, as_object, as_text, dig
from ..environment import json_variable
from ..provider import ACPProvider, Launch, SessionSetup
from ..replies import Fault, read_entries
from .user_config import codex_home, user_config

_RESULT_LIMIT = "tool_output_token_limit"
_TURN_ENDS = ("task_complete", "turn_aborted")


class CodexReplies(ACPProvider):
    reports = ("tokens",)

    def make_readable(self, launch: Launch, setup: SessionSetup) -> Launch:
        if not (setup.tools or setup.mcp_servers) or _RESULT_LIMIT in user_config(launch.env):
            return launch
        # Else it cuts the middle out of a long result, however much of it the model asks for.
        config = json_variable(launch.env, "CODEX_CONFIG") | {_RESULT_LIMIT: 100_000}
        return replace(launch, env={**launch.env, "CODEX_CONFIG": json.dumps(config)})

    def translator(self, launch: Launch) -> Translator:
        return CodexTranslator()

    def diagnose(self, error: RPCError) -> Fault:
        # The last two come if the thread finishes closing while it is being resumed.
        if re.search("is closing|thread not found|Retry when idle", str(error)):
            return "closing"
        is_gone = re.search("no rollout found|thread not loaded", str(error))
        return "gone" if is_gone else super().diagnose(error)

    def has_stored(self, env: Mapping[str, str], session_id: str, cursor: str) -> bool | None:
        if not cursor.startswith("after:"):
            return None
        turn_id = cursor.removeprefix("after:")
        return _has_entry(
            env, session_id, lambda e: e.get("type") in _TURN_ENDS and e.get("turn_id") == turn_id
        )

    def has_received(self, env: Mapping[str, str], session_id: str, mark: str) -> bool | None:
        return _has_entry(env, session_id, lambda e: e.get("role") == "user" and mark in str(e))


def _has_entry(
    env: Mapping[str, str], session_id: str, is_wanted: Callable[[JSONObject], bool]
) -> bool | None:
    searched = {""}
    while session_id not in searched:
        searched.add(session_id)
        entries = read_entries(codex_home(env), f"sessions/*/*/*/*-{glob.escape(session_id)}.jsonl")
        if entries is None:
            return None
        session_id = ""
        for payload in (as_object(entry.get("payload")) for entry in entries):
            if is_wanted(payload):
                return True
            # A fork only points to the turns that it began with.
            session_id = session_id or as_text(dig(payload, "history_base", "thread_id"))
    return False


class CodexTranslator(Translator):
    """Codex reports a failure as a status, then says it as text, then ends its turn as usual."""

    def __init__(self) -> None:
        self._failure: str | None = None

    def on_update(self, update: JSONObject) -> Sequence[JSONObject]:
        if is_words(update):
            if self._failure is None or update.get("messageId"):
                return (update,)
            self._failure += as_text(dig(update, "content", "text"))
            return ()
        own = dig(update, "_meta", "codex")
        if status := dig(own, "threadStatus", "type"):
            if status == "active":
                self._failure = None
            elif status == "systemError":
                self._failure = self._failure or ""
        elif dig(own, "error", "willRetry"):
            cause = dig(own, "error", "additionalDetails") or dig(own, "error", "message")
            attempt = re.search(r"(\d{1,9})/\d", as_text(dig(own, "error", "message")))
            return signal(ABANDONED), retrying(as_text(cause), attempt and int(attempt[1]))
        return (update,)

    def on_reply(self, reply: Reply, session_id: str) -> tuple[Sequence[JSONObject], Reply]:
        failure, self._failure = self._failure, None
        if failure is None or not isinstance(reply, dict):
            return (), reply
        if "reason: max_output_tokens" in failure:
            return (), reply | {"stopReason": "max_tokens"}
        return (), RPCError({"message": failure.strip() or "system error"})
