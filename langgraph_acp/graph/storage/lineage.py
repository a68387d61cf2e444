"""Whether a recorded turn lies in the past of the state that the graph is in now.

A record names its origin: the graph's checkpoint from which the turn's step ran. Checkpoint
ids grow with time, so going back from where this run started, the branch either passes through
that step or misses it.

That walk reads every checkpoint on the way, so a long one first looks for a shortcut. The savers
put a random number in each channel version, so a checkpoint that still has a version from another
one descends from it.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from itertools import islice
from math import isqrt
from typing import Any, Literal, Protocol
from uuid import UUID

from langgraph.checkpoint.base import CheckpointTuple

from ...compat.listing import listed
from ...compat.run import Run
from ...runtime.effects import Effects

# `unmoved`: the graph has finished no step and taken no input since the turn's origin.
# `unsaved`: the turn's run left no checkpoint, by a crash or a rollback.
Passage = Literal["passed", "unmoved", "unsaved", "missed"]
_STEPS = ("loop", "input")  # the sources of checkpoints that are no copies
_NEAR = 3  # checkpoints; the shortcut reads as many
_ONE_TICK = 2**64  # of the clock in a checkpoint's id, whose lower half is random
_RANDOM_VERSION = re.compile(r"\d{32}\.0*\.\d{9,}.*")


class Recorded(Protocol):
    """A session's record of a turn, or a folder's."""

    @property
    def run(self) -> str: ...
    @property
    def origin(self) -> str: ...
    @property
    def is_origin_unsaved(self) -> bool: ...
    @property
    def is_finished(self) -> bool: ...


@dataclass(frozen=True)
class _Ancestor:
    id: str
    parent_id: str | None
    source: str | None
    step: int
    versions: frozenset[str]  # the random ones, of its channels and as its nodes last saw them


def _ancestor(saved: CheckpointTuple) -> _Ancestor:
    tables = (saved.checkpoint["channel_versions"], *saved.checkpoint["versions_seen"].values())
    versions = (str(version) for table in tables for version in table.values())
    return _Ancestor(
        saved.checkpoint["id"],
        str(saved.parent_config["configurable"]["checkpoint_id"]) if saved.parent_config else None,
        saved.metadata.get("source"),
        saved.metadata.get("step", 0),
        frozenset(filter(_RANDOM_VERSION.fullmatch, versions)),
    )


class Lineage:
    def __init__(self, run: Run, thread_id: str | None, io: Effects) -> None:
        self._run, self._io = run, io
        self._place = {"thread_id": thread_id, "checkpoint_ns": run.namespace}
        self._branch: list[_Ancestor] = []  # from the run's start backwards, as far as read
        self._ancestors: dict[str, _Ancestor | None] = {}

    async def passage(self, record: Recorded) -> Passage:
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
        if await self._is_far(start, record.origin) and await self._is_witnessed(start, record):
            return "passed"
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

    async def comes_from(self, checkpoint_id: str) -> bool:
        """Whether the run started at that checkpoint, or is known to descend from it."""
        if (start := self._run.start_id) is None or start <= checkpoint_id:
            return start == checkpoint_id
        since = await self._branch_since(start, checkpoint_id)
        return bool(since) and self._branch[since - 1].parent_id == checkpoint_id

    async def _is_far(self, start: str, origin: str) -> bool:
        ancestor = await self._ancestor(start)
        has_moved = ancestor is not None and ancestor.source in _STEPS
        for _ in range(_NEAR):
            if not (ancestor and ancestor.parent_id and ancestor.parent_id > origin):
                return False
            ancestor = await self._ancestor(ancestor.parent_id)
        return has_moved

    async def _is_witnessed(self, start: str, record: Recorded) -> bool:
        """Whether the start has a version from the turn's origin or, if it finished, its step."""
        now, origin = await self._ancestor(start), await self._ancestor(record.origin)
        if not (now and now.versions):
            return False
        if record.is_origin_unsaved and (record.is_finished or origin is None):
            return await self._follows_its_run(now, record)
        if origin is None:
            return False
        if not record.is_finished:
            return origin.source in _STEPS and max(origin.versions) in now.versions
        step = {"step": origin.step + 1, "source": "loop"}
        children = map(_ancestor, await self._listed(filter=step))
        own = (c.versions - origin.versions for c in children if c.parent_id == origin.id)
        return any(not now.versions.isdisjoint(versions) for versions in own)

    async def _follows_its_run(self, now: _Ancestor, record: Recorded) -> bool:
        """Under `durability="exit"`, the turn's only trace is the end of its whole run."""
        end = await self._first_after(record.origin, now)
        before = await self._ancestor(end.parent_id) if end.parent_id else None
        if end.parent_id and (before is None or before.id > record.origin):
            return False
        own = end.versions - before.versions if before else end.versions
        return not own.isdisjoint(now.versions) and await self._leads_through(end, record)

    async def _first_after(self, origin: str, later: _Ancestor) -> _Ancestor:
        """Bisects the ids up to a later one, since a saver lists only backwards.

        A run may end a millisecond or a day after its turn, so the middle is the geometric one.
        """
        zero, low = UUID(origin).int, _ONE_TICK
        while (later.parent_id or "") > origin and (high := UUID(later.id).int - zero) > low:
            middle = isqrt(low * high) + _ONE_TICK
            before = {"configurable": {"checkpoint_id": str(UUID(int=zero + middle))}}
            found = await self._listed(before=before, limit=1)
            if not found or found[0].checkpoint["id"] <= origin:
                low = middle
            elif found[0].checkpoint["id"] < later.id:
                later = _ancestor(found[0])
            else:
                break
        return later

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

    async def _leads_through(self, child: _Ancestor, record: Recorded) -> bool:
        """Given the branch's first checkpoint after the origin."""
        if child.parent_id == record.origin:
            if not record.is_finished or await self._is_next_step(child, record.origin):
                return True
        elif not record.is_origin_unsaved or child.source != "loop":
            return False
        # The branch has the turn unless another one left the origin first.
        before = {"configurable": {"checkpoint_id": child.id}}
        earlier = await self._listed(before=before, limit=1)
        return not earlier or earlier[0].checkpoint["id"] <= record.origin

    async def _is_next_step(self, child: _Ancestor, origin_id: str) -> bool:
        """Under `durability="exit"`, a child may be the end of a run that began with new input."""
        if child.source != "loop":
            return False
        origin = await self._ancestor(origin_id)
        return origin is None or child.step == origin.step + 1

    async def _ancestor(self, checkpoint_id: str) -> _Ancestor | None:
        if checkpoint_id not in self._ancestors:
            config = {"configurable": {**self._place, "checkpoint_id": checkpoint_id}}
            saved = await self._io.method(self._run.saver, "get_tuple", config)
            self._ancestors[checkpoint_id] = saved and _ancestor(saved)
        return self._ancestors[checkpoint_id]

    async def _listed(self, **options: Any) -> list[CheckpointTuple]:
        return await listed(self._io, self._run.saver, {"configurable": self._place}, **options)
