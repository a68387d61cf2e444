"""What one sending of a prompt has done so far, kept for the case that its turn never finishes.

A turn's steps reach the graph's state only when it pauses or ends. The journal gets each call as
it starts and ends, and each decision before it takes effect.
"""

from collections.abc import Collection, Iterable, Iterator

from ...protocol.tool_calls import ToolCall
from ...protocol.transcript import Event, describe
from ...protocol.values import JSONObject
from ...runtime.effects import Effects
from ..storage.ledger import Ledger

_HARMLESS = ("read", "search", "think")  # these wait for the next entry


class Journal:
    def __init__(self, ledger: Ledger, numbers: Iterator[int]) -> None:
        self._ledger = ledger
        self._numbers = numbers
        self._calls: dict[str, JSONObject] = {}

    async def add_events(self, io: Effects, events: Iterable[Event]) -> None:
        is_urgent = False
        for event in events:
            if event["type"] in ("acp.tool.started", "acp.tool.completed"):
                self._calls[event["tool_call_id"]] = _in_brief(event)
                is_urgent = is_urgent or event["kind"] not in _HARMLESS
        if is_urgent:
            await self.flush(io)

    async def add_decision(self, io: Effects, call: ToolCall, decision: JSONObject) -> None:
        self._calls[call.id] = _in_brief(describe(call))
        await self.flush(io, decision)

    async def flush(self, io: Effects, *decisions: JSONObject) -> None:
        if self._calls:
            entry = {"tool_calls": list(self._calls.values()), "permissions": list(decisions)}
            self._calls = {}
            await self._ledger.add(io, next(self._numbers), entry)


def stopped_work(entries: Iterable[JSONObject], known: Collection[str]) -> JSONObject | None:
    """The calls and decisions in journals' entries, but for the calls whose ids are known."""
    calls: dict[str, JSONObject] = {}
    decisions: dict[str, JSONObject] = {}
    for entry in entries:
        calls |= {call["id"]: call for call in entry["tool_calls"]}
        decisions |= {made["tool_call_id"]: made for made in entry["permissions"]}
    work = {
        "tool_calls": [call for call_id, call in calls.items() if call_id not in known],
        "permissions": [made for call_id, made in decisions.items() if call_id not in known],
    }
    return work if any(work.values()) else None


def _in_brief(call: JSONObject) -> JSONObject:
    facts = {key: call[key] for key in ("name", "kind", "status")}
    return {"id": call["tool_call_id"], "title": call["title"][:200], **facts}
