"""Whether a recorded turn lies in the past of the state that the graph is in now.

A record names its origin: the root graph's checkpoint from which the turn's step ran. Checkpoint
ids grow with time, so going back from where this run started, the branch either passes through
that step or misses it.
"""

from dataclasses import dataclass
from typing import Any, Literal

from .effects import Effects
from .internals import Run
from .record import Record

# `unmoved`: the graph has finished no step and taken no input since the turn's origin.
# `unsaved`: the turn's run left no checkpoint, by a crash or a rollback.
Passage = Literal["passed", "unmoved", "unsaved", "missed"]


@dataclass(frozen=True)
class _Ancestor:
    id: str
    parent_id: str | None
    source: str | None
    step: int


class Lineage:
    def __init__(self, run: Run, thread_id: str | None, io: Effects) -> None:
        self._run = run
        self._root = {"thread_id": thread_id, "checkpoint_ns": ""}
        self._io = io
        self._ancestors: dict[str, _Ancestor | None] = {}

    async def passage(self, record: Record) -> Passage:
        run, start = self._run, self._run.start_id
        if run.saver is None or record.run == run.token:
            return "passed"
        if start is None or start < record.origin:
            if run.started_in_the_past:
                return "missed"
            # If the origin is there, it belongs to a run that overlaps this one.
            return "passed" if await self._ancestor(record.origin) else "unsaved"
        if start == record.origin:
            return "missed" if run.started_in_the_past and record.is_finished else "unmoved"
        is_unmoved, child_id = True, start
        while child := await self._ancestor(child_id):
            is_unmoved &= child.source in ("fork", "update")
            if child.parent_id is None:
                return "missed" if child.step == -1 else "passed"  # a new beginning, or pruned
            if child.parent_id <= record.origin:
                if not await self._leads_through(child, record):
                    return "missed"
                return "unmoved" if is_unmoved else "passed"
            child_id = child.parent_id
        return "passed"  # pruned history is no rewind

    async def _leads_through(self, child: _Ancestor, record: Record) -> bool:
        """Given the branch's first checkpoint after the origin."""
        if child.parent_id == record.origin:
            if child.source == "loop" or not record.is_finished:
                return True
        elif record.is_origin_saved or child.source != "loop":
            return False
        # The branch has the turn unless another one left the origin first.
        before = {"configurable": {"checkpoint_id": child.id}}
        earlier = await self._saver("list", {"configurable": self._root}, before=before, limit=1)
        return not earlier or earlier[0].checkpoint["id"] <= record.origin

    async def _ancestor(self, checkpoint_id: str) -> _Ancestor | None:
        if checkpoint_id not in self._ancestors:
            config = {"configurable": {**self._root, "checkpoint_id": checkpoint_id}}
            saved = await self._saver("get_tuple", config)
            self._ancestors[checkpoint_id] = saved and _Ancestor(
                checkpoint_id,
                saved.parent_config and str(saved.parent_config["configurable"]["checkpoint_id"]),
                saved.metadata.get("source"),
                saved.metadata.get("step", 0),
            )
        return self._ancestors[checkpoint_id]

    async def _saver(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return await self._io.method(self._run.saver, method, *args, **kwargs)
