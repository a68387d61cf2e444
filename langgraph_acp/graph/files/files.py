"""One call's folder: taken while the agent works, and given back while a person is asked."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace

from ...compat.run import Run
from ...errors import ACPWorkspaceError, FolderBusyError
from ...portable.copy_saves import Occasion, Stage
from ...protocol.scrubbing import Scrubber
from ...protocol.values import JSONObject
from ...runtime.effects import Effects
from ...workspace import hold
from ...workspace.hold import Hold, Place, SnapshotsLost, Taken
from ..portable.shelf import overtaken
from .branch import Known
from .history import History, Wanted
from .record import FilesRecord

logger = logging.getLogger("langgraph_acp")


class Files:
    """With no `workspace`, it never holds anything.

    Attributes:
        scrubber: The agent's, once that runs, for the secrets that it may write into files.
    """

    def __init__(self) -> None:
        self._wanted: Wanted | None = None
        self.scrubber: Scrubber | None = None
        self._hold: Hold | None = None
        self._record: FilesRecord | None = None
        self._place: Place | None = None

    @property
    def turn(self) -> str | None:
        """The store's id for the turn, while it has the folder."""
        return self._record.turn if self._hold and self._record else None

    async def take(self, io: Effects, run: Run, wanted: Wanted, known: Known) -> Taken:
        """Put the folder on the graph's branch, and record what changes in it from now on."""
        await self.give_back(io)
        self._wanted, self._record = wanted, None
        self._hold = held = Hold()
        history, deadline = History(wanted, run, io), time.monotonic() + hold.WAIT_SECONDS
        while True:
            try:
                return await self._try_to_take(io, history, held, wanted, known)
            except FolderBusyError:
                if time.monotonic() > deadline:
                    raise
            await io.wait(Future(), hold.POLL_SECONDS)

    async def finish(self, io: Effects, run: Run) -> JSONObject | None:
        """End the turn, and return the `ref` of its changes."""
        if not (self._hold and self._record and self._wanted):
            return None
        ref = await self.give_back(io)
        await self._note(io, run, "ends")
        return ref

    async def save(self, io: Effects, run: Run) -> None:
        """With `portable`, store what the turn has changed so far."""
        if self._hold and self._record and self._wanted and self._wanted.carrier:
            await io.offload(self._hold.record, self.scrubber)
            await self._note(io, run, "works")

    async def _note(self, io: Effects, run: Run, stage: Stage) -> None:
        record, wanted, place = self._record, self._wanted, self._place
        assert record and wanted and place
        async with (history := History(wanted, run, io)).locked() as found:
            latest, saved = found or record, None
            if (carrier := wanted.carrier) and latest.saved:
                has_moved_on = latest.is_finished or latest.turn != record.turn
                if has_moved_on and not await carrier.has(io, place, latest.saved):
                    raise overtaken()
                occasion = Occasion(turn=record.turn, stage=stage, records=history.key)
                if (saved := await carrier.save(io, place, occasion)) is None:
                    return
            # The head is a parallel node's turn, perhaps.
            news = replace(record, head=latest.head, saved=saved, is_finished=stage == "ends")
            await history.add(news)

    async def give_back(self, io: Effects) -> JSONObject | None:
        if (held := self._hold) is None:
            return None
        ref = await io.offload(held.release, self.scrubber)
        self._hold = None  # not before: a cancelled offload may never start
        return ref

    def close(self, stopping: Future[None] | None) -> None:
        """Give the folder back once the agent has stopped. It never blocks."""
        held, self._hold = self._hold, None
        if held:
            with suppress(RuntimeError):  # the interpreter is ending, which is as if it were killed
                threading.Thread(target=self._give_back_after, args=(stopping, held)).start()

    def _give_back_after(self, stopping: Future[None] | None, held: Hold) -> None:
        wait([stopping] if stopping else [])
        try:
            held.release(self.scrubber)
        except ACPWorkspaceError as error:
            logger.warning("A stopped turn's changes will be recorded with the next: %s", error)

    async def _try_to_take(
        self, io: Effects, history: History, held: Hold, wanted: Wanted, known: Known
    ) -> Taken:
        async with history.locked() as latest:
            source = await history.fetch(latest)
            first_cwd, before = (source.cwd, source.saved) if source else (wanted.cwd, None)
            place = replace(await history.place(latest, known), first_cwd=first_cwd)
            try:
                taken = await io.offload(held.take, place)
            except SnapshotsLost:
                if not wanted.may_restart:
                    raise
                place = replace(history.new_place(), first_cwd=first_cwd)
                taken = await io.offload(held.take, place)
            self._place, carrier = place, wanted.carrier
            start = Occasion(turn=taken.turn, stage="begins", records=history.key, follows=before)
            self._record = FilesRecord(
                cwd=first_cwd,
                saved=await carrier.save(io, place, start) if carrier else None,
                line=place.line,
                head=taken.head,
                turn=taken.turn,
                before=taken.before,
            )
            await history.add(self._record)
            return taken
