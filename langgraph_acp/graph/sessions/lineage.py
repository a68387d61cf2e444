"""Whether a recorded turn lies in the past of the state that the graph is in now.

A record names its origin: the graph's checkpoint from which the turn's step ran. Checkpoint
ids grow with time, so going back from where this run started, the branch either passes through
that step or misses it.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from ..effects import Effects
from ..internals import Run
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
        self._place = {"thread_id": thread_id, "checkpoint_ns": run.namespace}
        self._io = io
        self._branch: list[_Ancestor] = []  # from the run's start backwards, as far as read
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
        since = await self._branch_since(start, record.origin)
        if not since:
            return "passed"  # pruned history is no rewind
        child = self._branch[since - 1]
        if child.parent_id is None:
            return "missed" if child.step == -1 else "passed"  # a new beginning, or pruned
        if not await self._leads_through(child, record):
            return "missed"
        is_unmoved = all(step.source in ("fork", "update") for step in islice(self._branch, since))
        return "unmoved" if is_unmoved else "passed"

    async def _branch_since(self, start: str, origin: str) -> int:
        """How many of the branch's checkpoints are newer than the origin, or 0 if some are gone."""

        def is_far_enough(ancestor: _Ancestor) -> bool:
            return ancestor.parent_id is None or ancestor.parent_id <= origin

        branch = self._branch
        while not branch or not is_far_enough(branch[-1]):
            older = await self._ancestor(str(branch[-1].parent_id) if branch else start)
            if older is None:
                return 0
            branch.append(older)
        return bisect_left(branch, True, key=is_far_enough) + 1

    async def _leads_through(self, child: _Ancestor, record: Record) -> bool:
        """Given the branch's first checkpoint after the origin."""
        if child.parent_id == record.origin:
            if child.source == "loop" or not record.is_finished:
                return True
        elif not record.is_origin_unsaved or child.source != "loop":
            return False
        # The branch has the turn unless another one left the origin first.
        before = {"configurable": {"checkpoint_id": child.id}}
        earlier = await self._saver("list", {"configurable": self._place}, before=before, limit=1)
        return not earlier or earlier[0].checkpoint["id"] <= record.origin

    async def _ancestor(self, checkpoint_id: str) -> _Ancestor | None:
        if checkpoint_id not in self._ancestors:
            config = {"configurable": {**self._place, "checkpoint_id": checkpoint_id}}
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
