"""How to read the endings and errors of Claude."""

import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...protocol.translator import (
    ABANDONED,
    ASIDE,
    CONTINUED,
    FAILED,
    Translator,
    is_words,
    retrying,
    signal,
    words,
)
from ...protocol.usage import Usage
from ...protocol.v1 import Reply, RPCError
from ...protocol.values import JSONObject, as_count, as_object, as_text, dig, objects_in
from ..provider import ACPProvider, Launch, SessionSetup
from ..replies import OVER_BUDGET, Ending, read_entries
from .account import claude_home
from .arguments import WholeArguments

_RAW_MESSAGES = [
    *({"type": kind} for kind in ("assistant", "user", "command_lifecycle", "result")),
    {"type": "system", "subtype": "api_retry"},
]
_TOTALS = "sessionModelUsage"
# The names of input, output, cache reads and cache writes.
_SDK_PARTS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_ADAPTER_PARTS = ("inputTokens", "outputTokens", "cachedInputTokens", "cachedWriteTokens")


class ClaudeReplies(ACPProvider):
    reports = ("tokens", "cost")

    def make_readable(self, launch: Launch, setup: SessionSetup) -> Launch:
        meta = as_object(launch.session_params.get("_meta"))
        own = as_object(meta.get("claudeCode")) | {"emitRawSDKMessages": _RAW_MESSAGES}
        params = launch.session_params | {"_meta": meta | {"claudeCode": own}}
        return replace(launch, session_params=params)

    def translator(self, launch: Launch) -> Translator:
        return ClaudeTranslator()

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        models = [as_text(dig(update, "_meta", "_claude/model")) for update in annotated]
        model = next(filter(None, reversed(models)), None)
        return Ending(
            usage=_usage_with_subagents(result),
            session_usage=_sum(as_object(result.get(_TOTALS)).values(), _SDK_PARTS),
            model=model,
        )

    def has_received(self, env: Mapping[str, str], session_id: str, mark: str) -> bool | None:
        entries = _entries(env, session_id)
        # It also notes what is only queued.
        given = (entry for entry in entries or () if entry.get("type") in ("user", "attachment"))
        return None if entries is None else any(mark in str(entry) for entry in given)

    def has_stored(self, env: Mapping[str, str], session_id: str, cursor: str) -> bool | None:
        entries = _entries(env, session_id)
        if entries is None or not cursor.startswith("after:"):
            return None
        parents: dict[str, str] = {}
        for entry in entries:
            parent = as_text(entry.get("parentUuid"))
            parents[as_text(entry.get("uuid"))] = parent
            parents[as_text(dig(entry, "forkedFrom", "messageUuid"))] = parent  # a copy has new ids
        # It recalls only what an unbroken chain of parents reaches.
        link = cursor.removeprefix("after:")
        while link and link in parents:
            link = parents.pop(link)
        return not link


def _entries(env: Mapping[str, str], session_id: str) -> Iterator[JSONObject] | None:
    return read_entries(claude_home(env), f"projects/*/{glob.escape(session_id)}.jsonl")


def _usage_with_subagents(result: JSONObject) -> Usage | None:
    """Its `usage` is of the main conversation alone, and so are these rows after a resume."""
    rows = objects_in(dig(result, "_meta", "quota", "model_usage"))
    counts = (row.get("token_count") for row in rows)
    return _sum(counts, _ADAPTER_PARTS) or Usage.read(result.get("usage"))


def _sum(by_model: Iterable[object], parts: Sequence[str]) -> Usage | None:
    counts = [[as_count(dig(each, part)) for part in parts] for each in by_model]
    usages = (Usage(sent + read + wrote, out, read, wrote) for sent, out, read, wrote in counts)
    return sum(usages, Usage()) if counts else None


class ClaudeTranslator(Translator):
    """Tells whose words a chunk holds, and what became of them, from the SDK's raw messages."""

    def __init__(self) -> None:
        self._gets_raw = False
        self._is_own_turn = False  # as when a background command has ended
        self._unfinished: list[str] = []  # what has streamed of a block that is not yet whole
        self._unfinished_id: object = None
        self._given_up = ""
        self._due = ""  # the rest of a whole block, which the adapter is about to send
        self._error_id: object = None
        self._was_key_refused = False
        self._result: JSONObject = {}
        self._arguments = WholeArguments()

    def on_update(self, update: JSONObject) -> Sequence[JSONObject]:
        if not is_words(update):
            update = self._arguments.on_update(update) if self._gets_raw else update
            is_thought = update.get("sessionUpdate") == "agent_thought_chunk"
            return (signal(ASIDE, update=update) if is_thought and self._is_own_turn else update,)
        text, message_id = as_text(dig(update, "content", "text")), update.get("messageId")
        is_error = message_id is not None and message_id == self._error_id
        if is_error or self._is_own_turn or dig(update, "_meta", "claudeCode", "parentToolUseId"):
            return (signal(ASIDE, update=update),)
        due, self._due = self._due, ""
        if text == due or not (self._gets_raw and message_id):
            return (update,)
        signals = self._give_up() if message_id != self._unfinished_id else []
        self._unfinished.append(text)
        self._unfinished_id, self._given_up = message_id, ""
        return (*signals, update)

    def on_extension(self, method: str, params: JSONObject) -> Sequence[JSONObject]:
        if method != "_claude/sdkMessage":
            return ()
        raw = as_object(params.get("message"))
        signals = () if raw.get("parent_tool_use_id") else self._on_own_message(raw)
        return (*signals, *self._arguments.on_message(raw))

    def _on_own_message(self, raw: JSONObject) -> Sequence[JSONObject]:
        blocks = objects_in(dig(raw, "message", "content"))
        text = next((as_text(block["text"]) for block in blocks if "text" in block), "")
        match raw.get("type"):
            case "command_lifecycle" if raw.get("state") == "started":
                self._gets_raw, self._is_own_turn = True, False
            case "system" if raw.get("subtype") == "api_retry":
                return self._retry(raw)
            case "assistant" if not self._is_own_turn:
                return self._complete(raw, text)
            case "result" if not self._is_own_turn:
                self._result = raw
            case "user" if raw.get("isSynthetic") and "Resume directly" in text:
                return (signal(CONTINUED),)
        return ()

    def on_reply(self, reply: Reply, session_id: str) -> tuple[Sequence[JSONObject], Reply]:
        self._is_own_turn, self._was_key_refused = self._gets_raw, False
        self._unfinished, self._given_up = [], ""
        result, self._result = self._result, {}
        totals = {_TOTALS: result.get("modelUsage")}
        if not isinstance(reply, RPCError):
            return (), reply | totals if isinstance(reply, dict) else reply
        if dig(reply.data, "errorKind") == "max_output_tokens":
            reason = "max_tokens"
        elif result.get("subtype") == "error_max_budget_usd":  # also once its answer is whole
            reason = "end_turn" if result.get("stop_reason") == "end_turn" else OVER_BUDGET
        else:
            return (), reply
        # It has announced only the cursor before this turn.
        return [{"sessionUpdate": "cursor_update"}], {"stopReason": reason, **totals}

    def _retry(self, raw: JSONObject) -> Sequence[JSONObject]:
        status = raw.get("error_status")
        cause = f"HTTP {status} ({raw.get('error')})" if status else "a lost connection"
        # Its first retry fetches the key anew. The others would take three minutes to no end.
        if status == 401 and self._was_key_refused:
            return (signal(FAILED, error={"code": 401, "message": f"its model answered {cause}"}),)
        self._was_key_refused = status == 401
        seconds = as_count(raw.get("retry_delay_ms")) / 1000
        return (*self._give_up(), retrying(cause, raw.get("attempt"), seconds))

    def _complete(self, raw: JSONObject, text: str) -> Sequence[JSONObject]:
        message_id = dig(raw, "message", "id")
        self._was_key_refused = False
        if raw.get("error"):
            self._error_id = message_id
            return ()
        signals = self._give_up() if message_id != self._unfinished_id else []
        # Of a retry that does not stream, the adapter leaves out the start that it sent before.
        sent = self._given_up or "".join(self._unfinished)
        if self._given_up and text.startswith(sent):
            signals.append(words(sent, messageId=message_id))
        self._unfinished, self._given_up, self._due = [], "", text.removeprefix(sent)
        return signals

    def _give_up(self) -> list[JSONObject]:
        if not self._unfinished:
            return []
        self._unfinished, self._given_up = [], "".join(self._unfinished)
        return [signal(ABANDONED)]
