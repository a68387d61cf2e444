"""Entries in a thread's checkpointer that are added, and never changed.

A ledger is one empty checkpoint in a namespace of its own, so pruning keeps it. Its entries are
that checkpoint's writes. A saver keeps the first write under a name, so a write and a read tell
which of several processes came first.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint

from ...protocol.values import JSONObject, digest
from ...runtime.effects import Effects
from ...runtime.queues import KeyLocks

_CHECKPOINT_ID = "00000000-0000-6000-8000-000000000000"
_CHANNEL = "entry"

_locks = KeyLocks()  # `InMemorySaver` alone may let two threads both write first


class Ledger:
    """With no saver it keeps nothing."""

    def __init__(self, saver: BaseCheckpointSaver[Any] | None, thread_id: str, name: str) -> None:
        self._saver, self._is_begun = saver, False
        self._place = {"thread_id": thread_id, "checkpoint_ns": f"acp-ledger:{digest(name)}"}
        self._config: RunnableConfig = {
            "configurable": {**self._place, "checkpoint_id": _CHECKPOINT_ID}
        }

    async def read(self, io: Effects) -> list[JSONObject]:
        """The entries, in the order of their numbers or names."""
        saved = self._saver and await io.method(self._saver, "get_tuple", self._config)
        writes = sorted(saved.pending_writes or (), key=lambda write: write[0]) if saved else ()
        return [entry for _, _, entry in writes]

    async def add(self, io: Effects, number: int, entry: JSONObject) -> None:
        """Add an entry, unless one has that number. They count from 1."""
        await self._write(io, f"{number:08}", entry, may_be_first=number == 1)

    async def put(
        self, io: Effects, name: str, entry: JSONObject, *, is_later: bool = False
    ) -> None:
        """Add an entry, unless one has that name. `is_later` if others are known to be there."""
        await self._write(io, name, entry, may_be_first=not (is_later or self._is_begun))
        self._is_begun = True

    async def _write(self, io: Effects, name: str, entry: JSONObject, may_be_first: bool) -> None:
        if self._saver is None:
            return
        if may_be_first:
            checkpoint = empty_checkpoint() | {"id": _CHECKPOINT_ID}
            metadata = {"source": "update", "step": 0, "parents": {}}
            place = {"configurable": self._place}
            await io.method(self._saver, "put", place, checkpoint, metadata, {})
        await io.method(self._saver, "put_writes", self._config, [(_CHANNEL, entry)], name)

    async def claim(self, io: Effects, number: int, entry: JSONObject, token: str) -> bool:
        """Try to add the entry of that number, and tell whether it is the caller's."""
        key = tuple(self._place.values())
        ticket = _locks.join(key)
        try:
            await io.wait(ticket)
            await self.add(io, number, {"token": token, "claim": entry})
        finally:
            _locks.leave(key, ticket)
        return [won["token"] for won in (await self.read(io))[number - 1 :]] == [token]

    async def claims(self, io: Effects) -> list[JSONObject]:
        return [entry["claim"] for entry in await self.read(io)]
