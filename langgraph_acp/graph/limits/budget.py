"""Counts what a node spends against its `limits`.

The count is a ledger, so a restart does not forget it, and a rewind does not refund it. Each entry
has a name, and counts once however often it is added.
"""

import threading
from collections.abc import Collection
from typing import Any

from ...compat.run import Run
from ...errors import ACPAgentCapabilityError, ACPLimitError, ACPOptionError
from ...protocol.values import JSONObject
from ...runtime.effects import Effects
from ..options.limits import ACPLimits
from ..storage.ledger import Ledger

_REPORTED = ("tokens", "cost")  # by the agent, when a prompt ends
_lock = threading.Lock()  # parallel branches share a count


class Budget:
    def __init__(self, limits: ACPLimits, run: Run, thread_id: str, node: str, turn: str) -> None:
        if limits.per == "thread" and not (run.saver and thread_id):
            raise ACPOptionError(
                '`ACPLimits(per="thread")` keeps its count in the thread. Give the graph a '
                'checkpointer and a thread id, or use per="turn".'
            )
        self.limits = limits
        name = f"spent by {node}" if limits.per == "thread" else f"spent in {turn}"
        self._ledger = Ledger(run.saver, thread_id, name)
        self._entries: dict[Any, JSONObject] = run.shared(name)

    async def load(self, io: Effects) -> None:
        stored = await self._ledger.read(io)
        with _lock:
            self._entries.update((entry["name"], entry) for entry in stored)
            for name in (name for entry in stored for name in entry.get("forgives", ())):
                self._entries.pop(name, None)

    def left(self, figure: str) -> float | None:
        if (limit := getattr(self.limits, figure)) is None:
            return None
        return float(limit - sum(entry.get(figure, 0) for entry in self._entries.copy().values()))

    def admit_call(self, name: str, *, has_started: bool = False) -> bool:
        """Count a call for as long as this run lasts, if there is room for it."""
        with _lock:
            left = self.left("tool_calls")
            if has_started or left is None or left > 0:
                self._entries.setdefault(name, {"name": name, "tool_calls": 1})
            return name in self._entries

    async def add(self, io: Effects, name: str, **figures: object) -> None:
        self._entries[name] = entry = {"name": name, **figures}
        await self._ledger.put(io, name, entry)

    async def end_call(self, io: Effects, admitted_as: str, name: str) -> None:
        """Store a call under a name of its own, since an agent may use its id again."""
        with _lock:
            self._entries.pop(admitted_as, None)
            self._entries[name] = entry = {"name": name, "tool_calls": 1}
        await self._ledger.put(io, name, entry)

    def check_reports(self, reported: Collection[str]) -> None:
        for figure in _REPORTED:
            if getattr(self.limits, figure) is not None and figure not in reported:
                raise ACPAgentCapabilityError(
                    f"It does not report its {figure}, so that limit could never stop it. Limit "
                    "its `tool_calls`, or its time with `ACPTimeouts(turn=)`."
                )

    async def check_before_prompt(self, io: Effects) -> None:
        for figure in _REPORTED:
            if (left := self.left(figure)) is not None and left <= 0:
                raise await self.stop(io, figure)

    async def stop(self, io: Effects, figure: str) -> ACPLimitError:
        """The error for a limit that is reached. A turn that is then run again starts from zero."""
        limits, advice = self.limits, "Raise the limit, or use a new thread."
        if limits.per == "turn":
            advice = "Raise the limit, or run the graph again to let it spend as much once more."
            if names := list(self._entries):
                self._entries.clear()
                await self.add(io, f"{names[-1]} stopped", forgives=names)
        return ACPLimitError(
            f"It reached the limit of {figure}={getattr(limits, figure)} per {limits.per}, and was "
            f"stopped. {advice}",
            limit=figure,
        )
