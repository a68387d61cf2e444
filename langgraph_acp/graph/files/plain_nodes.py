"""Lets `ACPChanges` work in any node of a portable thread, on a worker that did not make them."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from ...agents.environment import reveal_env
from ...compat.thread import AmbientThread
from ...errors import ACPWorkspaceError
from ...portable import catch_up
from ...portable.copy_saves import Occasion
from ...portable.mark import cwd_here, whereabouts
from ...protocol.values import JSONObject, digest
from ...runtime.effects import Awaiting, Blocking, run_blocking
from ...runtime.pool import PoolState
from ...workspace.changes import NotFetched, OtherWorkers, off_the_loop
from ...workspace.hold import Place
from ...workspace.kinds import PrivateCopy
from ..options.checked import CheckedOptions
from ..options.mcp_servers import declare_servers
from ..options.portable import nodes_with_copies
from ..portable.copy import Carrier, ledger_of_copies, portable_nodes
from ..portable.shelf import overtaken
from ..storage.records import SavedRecords
from .history import locked_records
from .record import FilesRecord


class ThroughCheckpointer(OtherWorkers):
    def fetch(self, turn: str, *, with_later_work: bool = False) -> None:
        if not nodes_with_copies or (thread := AmbientThread.find()) is None:
            return
        line, mark = off_the_loop(whereabouts, turn) or (None, None)
        is_ours = mark is not None and mark.state.get("thread") == digest(thread.id)
        if mark and not (turn in mark.unfinished or (is_ours and with_later_work)):
            return
        if thread.event_loop is not None and thread.event_loop is _running_loop():
            raise NotFetched(
                "With `portable`, this has to read the checkpointer, and would block the event "
                "loop. In an async node, use `async with changes.open()`, `aapply` and `arevert`, "
                "and read the rest from `await asyncio.to_thread(ACPChanges.of, ...)`."
            )
        io = _BesideLoop(thread.event_loop)
        if line and mark and is_ours:
            found: tuple[str, JSONObject] | None = line, mark.state
        else:
            saves = run_blocking(ledger_of_copies(thread.saver, thread.id).read(io))
            found = catch_up.line_with(turn, saves)
        if found:
            run_blocking(_Line(thread, io, *found).fetch())

    def share(self, turn: str) -> None:
        if not nodes_with_copies or (thread := AmbientThread.find()) is None:
            return
        if (found := whereabouts(turn)) and found[1].saves:
            line, mark = found
            run_blocking(_Line(thread, _BesideLoop(thread.event_loop), line, mark.state).share())


@dataclass(frozen=True)
class _Line:
    """A line that has saves, and one of its states."""

    thread: AmbientThread
    io: Blocking
    id: str
    state: JSONObject

    async def fetch(self) -> None:
        async with locked_records(self.io, self._records(), self._owner()) as latest:
            if latest and latest.saved:
                carrier, place = self._carrier_and_place(latest)
                await carrier.fetch(self.io, place, latest.saved, is_newest=self._is_own(latest))

    async def share(self) -> None:
        async with locked_records(self.io, records := self._records(), self._owner()) as latest:
            if latest and latest.saved and latest.line == self.id and self._is_own(latest):
                carrier, place = self._carrier_and_place(latest)
                if not await carrier.has(self.io, place, latest.saved):
                    raise overtaken()
                occasion = Occasion(turn=None, stage="works", records=self.state["records"])
                if saved := await carrier.save(self.io, place, occasion):
                    await records.write(self.io, replace(latest, saved=saved))

    def _records(self) -> SavedRecords[FilesRecord]:
        return SavedRecords(FilesRecord, self.thread.saver, self.thread.id, self.state["records"])

    def _owner(self) -> tuple[str, str]:
        return self.thread.id, self.state["records"]

    def _is_own(self, record: FilesRecord) -> bool:
        return record.thread == digest(self.thread.id)  # and not of the thread that was copied

    def _nodes(self) -> list[CheckedOptions]:
        """This worker's own nodes that are likeliest to be those that worked in the copy."""
        nodes = portable_nodes()
        named = [node for node in nodes if node.name in self.state["nodes"]] or nodes
        in_graph = {getattr(graph, "checked", None) for graph in self.thread.subgraphs()}
        return [node for node in named if node in in_graph] or named

    def _carrier_and_place(self, record: FilesRecord) -> tuple[Carrier, Place]:
        likeliest = cwd_here(record.cwd, record.line) or record.cwd
        cwd, node = _clone_for(self.state, self._nodes(), likeliest)
        ledger = ledger_of_copies(self.thread.saver, self.thread.id)
        return Carrier(ledger, node.name, node.provider(), _secrets_of(node)), Place(
            cwd=cwd,
            kind=cast(PrivateCopy, node.values["workspace"]),
            line=record.line,
            thread=self.thread.id,
            idle_seconds=PoolState.of(node.values.get("pool")).idle_timeout,
            first_cwd=record.cwd,
            sandbox=node.sandbox_reference,
        )


def _clone_for(
    state: JSONObject, nodes: list[CheckedOptions], likeliest: str
) -> tuple[str, CheckedOptions]:
    """A `cwd` that is a function cannot be called from here, and is taken to give `likeliest`."""
    folders = {}
    for node in nodes:
        given = node.values.get("cwd", ".")
        cwd = likeliest if callable(given) else os.path.realpath(os.path.expanduser(given or "."))
        if os.path.isdir(cwd):
            folders[cwd] = node
    if likeliest in folders:
        return likeliest, folders[likeliest]
    fitting = [cwd for cwd in folders if len(folders) == 1 or catch_up.fits(cwd, state)]
    if len(fitting) != 1:
        raise ACPWorkspaceError(
            f"The changes were made to {likeliest}, and this worker cannot tell where its own "
            "clone of that is. Give the agent's node a `name` of its own and a `cwd` that is no "
            "function, or give every worker the clone at that path."
        )
    return fitting[0], folders[fitting[0]]


def _secrets_of(node: CheckedOptions) -> Iterator[str]:
    if (env := node.values.get("env")) and not callable(env):
        yield from reveal_env(env)[1]
    if (servers := node.values.get("mcp_servers")) and not callable(servers):
        yield from declare_servers(servers)[1]


class _BesideLoop(Blocking):
    """For a thread beside an async run, whose checkpointer may work only on that run's loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        super().__init__()
        self._loop = loop

    async def method(self, owner: object, name: str, *args: Any, **kwargs: Any) -> Any:
        if self._loop is None:
            return await super().method(owner, name, *args, **kwargs)
        call = Awaiting().method(owner, name, *args, **kwargs)
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None
