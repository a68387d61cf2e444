"""Keeps what a turn adds up out of its pauses' checkpoints, each of which would store it all again.

At a pause, what has been added since the last one becomes an entry of a ledger, and the state
holds only that entry's id. An entry names the one before it, since a replay can branch off.
"""

import uuid
from copy import copy
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

from langgraph.checkpoint.base import BaseCheckpointSaver

from ...errors import ACPSessionError
from ...protocol.values import JSONObject, common_start
from ...runtime.effects import Effects
from ...sessions.turn_state import TurnState
from .ledger import Ledger

_LISTS = ("steps", "decisions", "rejections", "writes")
_MAPPINGS = ("receipts", "rejection_prompts")  # no key is ever removed


@dataclass(eq=False)
class Logged:
    """The fields as of one entry. While anyone holds this, that entry need not be read."""

    fields: JSONObject


_held = WeakValueDictionary[str, Logged]()


class TurnLog:
    """With no saver, all stays in the state."""

    def __init__(
        self, saver: BaseCheckpointSaver[Any] | None, thread_id: str, turn_id: str
    ) -> None:
        self._ledger = Ledger(saver, thread_id, f"log of {turn_id}") if saver else None
        self.newest = _nothing()

    async def fill_in(self, io: Effects, turn: TurnState) -> TurnState:
        if turn.log is None:
            return turn
        self.newest = _held.get(turn.log) or await self._read(io, turn.log)
        _held[turn.log] = self.newest
        return replace(turn, **{name: copy(value) for name, value in self.newest.fields.items()})

    async def take_out(self, io: Effects, turn: TurnState) -> TurnState:
        """The turn as a pause stores it."""
        if self._ledger is None:
            return turn
        before = (self.newest if turn.log else _nothing()).fields
        now = {name: copy(getattr(turn, name)) for name in before}
        if changes := {n: _change(before[n], now[n]) for n in now if now[n] != before[n]}:
            entry_id = uuid.uuid4().hex[:16]
            entry = {"id": entry_id, "after": turn.log, **changes}
            await self._ledger.put(io, entry_id, entry, is_later=turn.log is not None)
            turn.log = entry_id
            self.newest = _held[entry_id] = Logged(now)
        return replace(turn, **_nothing().fields)

    async def _read(self, io: Effects, newest_id: str) -> Logged:
        entries = {e["id"]: e for e in await self._ledger.read(io)} if self._ledger else {}
        chain, entry_id = [], newest_id
        while entry_id:
            if entry_id not in entries:
                raise ACPSessionError(
                    "The checkpointer has lost the first part of its turn. Send a new message."
                )
            chain.append(entry := entries.pop(entry_id))
            entry_id = entry["after"]
        logged = _nothing()
        for entry in reversed(chain):
            for name in entry.keys() & _LISTS:
                kept, added = entry[name]
                logged.fields[name][kept:] = added
            for name in entry.keys() & _MAPPINGS:
                logged.fields[name] |= entry[name]
        return logged


def _nothing() -> Logged:
    return Logged({name: [] for name in _LISTS} | {name: {} for name in _MAPPINGS})


def _change(before: Any, now: Any) -> object:
    if isinstance(now, dict):
        return {key: value for key, value in now.items() if before.get(key) != value}
    kept = common_start(before, now)
    return [kept, now[kept:]]
