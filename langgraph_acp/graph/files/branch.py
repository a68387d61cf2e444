"""Finds the newest turn on the graph's branch, among those of all the nodes that share a folder."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field, replace

from ...compat.run import Run
from ...runtime.effects import Effects
from ..storage.lineage import Lineage
from .record import FilesRecord


@dataclass(frozen=True)
class Known:
    """What the session's decision has found, so that the files agree with the agent's memory.

    Attributes:
        turns: For the session's newest turn, whether it is on the branch.
        repeats: This call is that turn again, so a run that left no checkpoint still counts.
        continues: The turn that goes on.
    """

    turns: Mapping[str, bool] = field(default_factory=dict)
    repeats: bool = False
    continues: str | None = None


class Branch:
    def __init__(self, run: Run, thread_id: str | None, io: Effects, known: Known) -> None:
        self._run, self._thread_id, self._io, self._known = run, thread_id, io, known
        self._lineages: dict[str, Lineage] = {}

    async def head(self, latest: FilesRecord, history: AsyncIterator[FilesRecord]) -> str | None:
        """`None` is before the first turn. `history` is read only after a rewind."""
        if await self._has(latest):
            return latest.head
        left, oldest = {latest.turn}, latest
        async for record in history:
            # Another turn came after it, so the graph has left its step, as if it had finished.
            if record.turn not in left and await self._has(replace(record, is_finished=True)):
                return record.head
            left.add(record.turn)
            oldest = record
        return oldest.before  # whatever was pruned lies in the past

    async def _has(self, record: FilesRecord) -> bool:
        if record.turn in self._known.turns:
            return self._known.turns[record.turn]
        # A subgraph with a history of its own can go on from the middle of the root's step.
        for run in self._run.subgraphs():
            if origin := record.within.get(run.namespace):
                return await self._passes(run, replace(record, origin=origin))
        return await self._passes(self._run, record)

    async def _passes(self, run: Run, record: FilesRecord) -> bool:
        if run.namespace not in self._lineages:
            self._lineages[run.namespace] = Lineage(run, self._thread_id, self._io)
        passage = await self._lineages[run.namespace].passage(record)
        # A replay at the turn's own checkpoint runs its node again, under a new id.
        is_run_again = (
            passage == "unmoved"
            and run.is_at_start
            and run.checkpoint_id != record.origin
            and self._run.root_node == record.node
        )
        return self._known.repeats if is_run_again or passage == "unsaved" else passage != "missed"
