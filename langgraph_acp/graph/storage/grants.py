"""The calls that a person has approved for the rest of a thread's branch."""

from dataclasses import dataclass, replace

from ...compat.run import Run
from ...protocol.values import JSONObject
from ...runtime.effects import Effects
from ...sessions.stored import Stored
from .lineage import Lineage
from .records import SavedRecords


@dataclass(frozen=True, kw_only=True)
class Grant(Stored):
    """`docs/stored-formats.md` describes each field."""

    channel = "grant"

    who: str | None = None
    run: str
    origin: str
    is_origin_unsaved: bool = False

    @property
    def is_finished(self) -> bool:
        return True  # so that a replay of its own step takes it back

    @staticmethod
    def from_format_1(fields: JSONObject) -> JSONObject:
        return fields  # there were none


@dataclass(frozen=True, kw_only=True)
class Landmark(Stored):
    """A checkpoint of the graph that is known to have a grant in its past."""

    channel = "landmark"

    checkpoint: str
    who: str | None = None

    from_format_1 = staticmethod(Grant.from_format_1)


class Grants:
    """Those for one call, on any of the thread's branches."""

    def __init__(self, run: Run, thread_id: str, call: str) -> None:
        self._run, self._thread_id = run, thread_id
        self._records = SavedRecords(Grant, run.saver, thread_id, call) if run.saver else None
        self._landmarks = SavedRecords(Landmark, run.saver, thread_id, call) if run.saver else None

    async def add(self, io: Effects, who: str | None) -> None:
        run, is_unsaved = self._run, not self._run.saves_each_step
        grant = Grant(
            who=who, run=run.token, origin=run.checkpoint_id, is_origin_unsaved=is_unsaved
        )
        if self._records:
            await self._records.write(io, grant)

    async def on_this_branch(self, io: Effects) -> Grant | Landmark | None:
        """Each use leaves a landmark, so that the next need not walk back to the approval."""
        if not (self._records and self._landmarks):
            return None
        lineage, start = Lineage(self._run, self._thread_id, io), self._run.start_id
        landmark = await self._landmarks.latest(io)
        if landmark and await lineage.comes_from(landmark.checkpoint):
            if start and start != landmark.checkpoint:
                await self._landmarks.write(io, replace(landmark, checkpoint=start))
            return landmark
        async for grant in self._records.history(io):
            passage = await lineage.passage(grant)
            if passage == "passed" and start and start > grant.origin:
                await self._landmarks.write(io, Landmark(checkpoint=start, who=grant.who))
            if passage in ("passed", "unmoved"):
                return grant
        return None
