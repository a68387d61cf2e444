"""Where a binding's records are kept, and a folder's.

Records are checkpoints in a namespace of our own in the thread, so they share its fate: copied,
encrypted and deleted with it. Each write is a new one, which gives time travel the earlier turns.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Generic, TypeVar
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint

from ...compat.listing import listed
from ...protocol.values import digest
from ...runtime.effects import Effects
from ...sessions.stored import Stored

_PAGE = 64

R = TypeVar("R", bound=Stored)
Check = Callable[[Effects], Awaitable[None]]


class SavedRecords(Generic[R]):
    def __init__(
        self, kind: type[R], saver: BaseCheckpointSaver[Any], thread_id: str, key: str
    ) -> None:
        self._kind, self._saver = kind, saver
        self._place = {"thread_id": thread_id, "checkpoint_ns": _prefix(kind) + digest(key)}
        self.newest_id, self.is_flagged = "", False

    async def latest(self, io: Effects) -> R | None:
        saved = await io.method(self._saver, "get_tuple", {"configurable": self._place})
        self.newest_id = saved.checkpoint["id"] if saved else ""
        self.is_flagged = bool(saved and saved.pending_writes)
        return _record(self._kind, saved) if saved else None

    async def flag(self, io: Effects) -> None:
        """Tell whoever reads the newest record that there is more to read. That costs no query."""
        if self.newest_id:
            config = {"configurable": {**self._place, "checkpoint_id": self.newest_id}}
            await io.method(self._saver, "put_writes", config, [("flag", {})], "flag")

    async def history(self, io: Effects) -> AsyncIterator[R]:
        """Every record, newest first."""
        config: RunnableConfig = {"configurable": self._place}
        before = None
        while page := await listed(io, self._saver, config, before=before, limit=_PAGE):
            for saved in page:
                yield _record(self._kind, saved)
            before = page[-1].config

    async def write(self, io: Effects, record: R, check: Check | None = None) -> None:
        """Write it if `check` passes. It has its id by then, so a stall cannot make it newest."""
        # A new version each time, or Postgres keeps the old value. A dict, since Postgres stores a
        # string outside the serializer. No `run_id`, or a rollback would delete the evidence.
        checkpoint = empty_checkpoint()
        if checkpoint["id"] <= self.newest_id:  # another worker's clock is ahead
            checkpoint["id"] = _id_after(self.newest_id)
        self.newest_id = checkpoint["id"]
        versions: dict[str, Any] = {record.channel: f"{UUID(checkpoint['id']).int:040}.0"}
        checkpoint["channel_values"] = {record.channel: record.dump()}
        checkpoint["channel_versions"] = versions
        metadata = {"source": "update", "step": 0, "parents": {}}
        config = {"configurable": self._place}
        if check:
            await check(io)
        await io.method(self._saver, "put", config, checkpoint, metadata, versions)


class UnsavedRecords(Generic[R]):
    """For a graph with no checkpointer: only the latest, in a mapping."""

    def __init__(self, kept: dict[object, Any], key: object) -> None:
        self._kept = kept
        self._key = key
        self.newest_id, self.is_flagged = "", False

    async def flag(self, io: Effects) -> None:
        self.is_flagged = True

    async def latest(self, io: Effects) -> R | None:
        return self._kept.get(self._key)

    async def history(self, io: Effects) -> AsyncIterator[R]:
        if record := await self.latest(io):
            yield record

    async def write(self, io: Effects, record: R, check: Check | None = None) -> None:
        self._kept[self._key] = record


def records_among(kind: type[R], checkpoints: Iterable[CheckpointTuple]) -> list[R]:
    """Those of one kind, given the checkpoints of all of a thread's namespaces."""
    return [
        _record(kind, saved)
        for saved in checkpoints
        if saved.config["configurable"]["checkpoint_ns"].startswith(_prefix(kind))
    ]


def _prefix(kind: type[Stored]) -> str:
    return f"acp-{kind.channel}:"


def _record(kind: type[R], saved: CheckpointTuple) -> R:
    return kind.load(saved.checkpoint["channel_values"][kind.channel])


def _id_after(checkpoint_id: str) -> str:
    return str(UUID(int=UUID(checkpoint_id).int + 1))
