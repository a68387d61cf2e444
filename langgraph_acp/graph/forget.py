"""`forget`: deletes a thread, with all that this machine keeps for it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from ..agents.registry import provider_of
from ..compat.listing import listed
from ..errors import ACPAgentNotFoundError, ACPOptionError, ACPSessionError
from ..protocol.values import digest
from ..runtime.effects import Awaiting, Blocking, Effects, run_blocking
from ..runtime.pool import end_sessions
from ..sandbox.homes import Home
from ..sessions.record import Record
from ..workspace import cleanup
from ..workspace.disk import remove_tree
from .files.record import FilesRecord
from .storage.records import records_among


def forget(checkpointer: BaseCheckpointSaver[Any], thread_id: object) -> None:
    """Delete a thread with its agents' processes, session files, snapshots and private copies.

    The copies go even if their work was never applied. The files in `cwd` stay as they are, and so
    does a session that the thread took over from elsewhere.

    Args:
        checkpointer: The graph's checkpointer.
        thread_id: The thread. One that does not exist is no error.

    Raises:
        ACPError: The thread is at work, or something could not be deleted. It can be called again.

    Example:
        ```python
        forget(graph.checkpointer, "pr-918")
        ```
    """
    run_blocking(_forget(Blocking(), checkpointer, thread_id))


async def aforget(checkpointer: BaseCheckpointSaver[Any], thread_id: object) -> None:
    """Like `forget`, with the checkpointer's async methods."""
    await _forget(Awaiting(), checkpointer, thread_id)


async def _forget(io: Effects, saver: BaseCheckpointSaver[Any], thread_id: object) -> None:
    if (
        not isinstance(saver, BaseCheckpointSaver)
        or thread_id is None
        or isinstance(thread_id, dict)
    ):
        raise ACPOptionError("`forget` takes the graph's checkpointer, and then the thread's id.")
    thread = str(thread_id)
    saved = await listed(io, saver, {"configurable": {"thread_id": thread}})
    # A copied thread has the original's records too.
    bindings = [
        record for record in records_among(Record, saved) if record.thread == digest(thread)
    ]
    files = [
        record for record in records_among(FilesRecord, saved) if record.thread == digest(thread)
    ]
    for ending in end_sessions(thread):
        await io.wait(ending)
    await io.offload(_delete_snapshots, files, thread)
    await io.offload(_delete_homes, bindings)
    await io.offload(_delete_sessions, bindings)
    await io.method(saver, "delete_thread", thread)  # last, since it says what there is to delete


def _delete_snapshots(records: list[FilesRecord], thread: str) -> None:
    lines = defaultdict(set)
    for record in records:
        lines[record.cwd].add(record.line)
    for cwd, ids in lines.items():
        cleanup.forget(cwd, ids, thread)


def _delete_homes(records: list[Record]) -> None:
    """Those of confined agents, which hold nothing else."""
    for home in filter(None, map(Home.with_files, {record.home for record in records})):
        try:
            remove_tree(home.path)
        except OSError as error:
            raise ACPSessionError(
                f"A sandbox's home could not be deleted: {error}. Put that right, and call "
                "`forget` again."
            ) from error


def _delete_sessions(records: list[Record]) -> None:
    taken_over = {
        r.session_id for r in records if r.is_adopted and r.session_id in (r.wanted, r.stored_as)
    }
    sessions = defaultdict(set)
    for record in records:
        if record.home and record.session_id not in taken_over and not Home.with_files(record.home):
            sessions[record.agent, record.home].add(record.session_id)
    for (agent, home), ids in sessions.items():
        try:
            provider_of(agent).delete_sessions(Path(home), ids)
        except ACPAgentNotFoundError as error:
            raise ACPAgentNotFoundError(
                f"Only the provider {agent!r} can delete its sessions. Register it with "
                "`default_registry().register(...)`, and call `forget` again."
            ) from error
        except OSError as error:
            raise ACPSessionError(
                f"A session of {agent!r} could not be deleted: {error}. Put that right, and call "
                "`forget` again."
            ) from error
