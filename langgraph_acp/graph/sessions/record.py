"""A binding's record, and where it is kept. `docs/stored-formats.md` describes each field.

Records are checkpoints in a namespace of our own in the thread, so they share its fate: copied,
encrypted and deleted with it. Each write is a new one, which gives time travel the earlier turns.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import Any, Self
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint

from ...protocol.values import JSONObject, digest
from ..effects import Effects
from ..stored import Stored

_CHANNEL = "binding"
_PAGE = 64


@dataclass(frozen=True, kw_only=True)
class Record(Stored):
    # The session
    thread: str  # a hash: copying a thread rewrites its id wherever it stands
    agent: str
    cwd: str
    session_id: str
    is_stored: bool = False  # the agent has finished a turn in this very session
    is_adopted: bool = False  # the conversation began outside the thread
    wanted: str | None = None  # what the `session_id` option last said
    stored_as: str | None = None  # what the `session_store` was last known to say
    # The conversation
    turn: int = 0  # how many have finished
    heard: JSONObject | None = None  # the last input that reached the agent
    cursor: str | None = None
    system: str | None = None
    cost: float = 0.0
    # The newest turn
    stamp: str = ""
    call: str = ""
    request: str = ""
    namespace: str = ""
    is_finished: bool = False
    overtaken: list[str] = field(default_factory=list)  # this step's calls that were cut short
    # Where the graph stood at this write
    run: str = ""
    origin: str = ""
    is_origin_unsaved: bool = False  # under durability="exit"
    # While the turn is unfinished
    holder: str | None = None
    is_paused: bool = False
    question: JSONObject | None = None
    answers: dict[str, bool] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=list)

    @property
    def earlier_turns(self) -> int:
        """How many came before the newest."""
        return self.turn - 1 if self.is_finished else self.turn

    @property
    def was_heard(self) -> bool:
        """Whether the newest turn reached the agent, in any attempt."""
        return self.heard is not None and self.heard["turn"] > self.earlier_turns

    def finished(self) -> Self:
        return replace(
            self,
            turn=self.turn + 1,
            is_finished=True,
            is_stored=True,
            holder=None,
            is_paused=False,
            question=None,
            answers={},
            scopes=[],
        )


class SavedRecords:
    def __init__(self, saver: BaseCheckpointSaver[Any], thread_id: str, key: str) -> None:
        self._saver = saver
        self._place = {"thread_id": thread_id, "checkpoint_ns": f"acp-binding:{digest(key)}"}
        self._newest_id = ""

    async def latest(self, io: Effects) -> Record | None:
        saved = await io.method(self._saver, "get_tuple", {"configurable": self._place})
        self._newest_id = saved.checkpoint["id"] if saved else ""
        return _record(saved) if saved else None

    async def history(self, io: Effects) -> AsyncIterator[Record]:
        """Every record, newest first."""
        config: RunnableConfig = {"configurable": self._place}
        before = None
        while page := await io.method(self._saver, "list", config, before=before, limit=_PAGE):
            for saved in page:
                yield _record(saved)
            before = page[-1].config

    async def write(self, io: Effects, record: Record) -> None:
        # A new version each time, or Postgres keeps the old value. A dict, since Postgres stores a
        # string outside the serializer. No `run_id`, or a rollback would delete the evidence.
        checkpoint = empty_checkpoint()
        if checkpoint["id"] <= self._newest_id:  # another worker's clock is ahead
            checkpoint["id"] = _id_after(self._newest_id)
        self._newest_id = checkpoint["id"]
        versions: dict[str, Any] = {_CHANNEL: f"{int(checkpoint['id'].replace('-', ''), 16):040}.0"}
        checkpoint["channel_values"] = {_CHANNEL: record.dump()}
        checkpoint["channel_versions"] = versions
        metadata = {"source": "update", "step": record.turn, "parents": {}}
        config = {"configurable": self._place}
        await io.method(self._saver, "put", config, checkpoint, metadata, versions)


class UnsavedRecords:
    """For a graph with no checkpointer: only the latest, in a mapping."""

    def __init__(self, kept: dict[object, Any], key: object) -> None:
        self._kept = kept
        self._key = key

    async def latest(self, io: Effects) -> Record | None:
        return self._kept.get(self._key)

    async def history(self, io: Effects) -> AsyncIterator[Record]:
        if record := await self.latest(io):
            yield record

    async def write(self, io: Effects, record: Record) -> None:
        self._kept[self._key] = record


def _record(saved: CheckpointTuple) -> Record:
    return Record.load(saved.checkpoint["channel_values"][_CHANNEL])


def _id_after(checkpoint_id: str) -> str:
    return str(UUID(int=UUID(checkpoint_id).int + 1))
