"""Saves a binding's session as its turn goes on, and puts it back before it is opened."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from anyio.to_thread import run_sync

from ...agents.provider import ACPProvider
from ...agents.session_files import Moment
from ...errors import ACPAgentCapabilityError, ACPOptionError
from ...portable.session_disk import SessionOnDisk
from ...portable.session_saves import Saved
from ...protocol.v1 import Target
from ...runtime.effects import Effects
from ...runtime.failures import Obstructed
from ...runtime.process import AgentProcess
from ...sandbox.homes import Home
from ..storage.binding import Binding
from ..storage.ledger import Ledger
from .shelf import overtaken, put_save, saves_up_to

# The session that each process last saved, so that its next turn need not read the checkpointer.
_last_saved: WeakKeyDictionary[AgentProcess, Saved] = WeakKeyDictionary()


def check_portable(provider: ACPProvider, *, has_saver: bool) -> None:
    if not provider.portable_files:
        raise ACPAgentCapabilityError(
            "Its sessions cannot be moved between machines. Leave `portable` out and give the "
            "workers a shared volume, or give its provider `portable_files`."
        )
    if not has_saver:
        raise ACPOptionError(
            "`portable` keeps the agent's files in the thread's checkpointer, and this run has "
            "none. Compile the graph with one, and pass a `thread_id`."
        )


async def restorer(
    io: Effects, binding: Binding, target: Target, held: AgentProcess | None
) -> Callable[[AgentProcess], Awaitable[None]] | None:
    """What puts the target's files where a process will look for them, if any were saved."""
    session_id = target.session_id
    if not (session_id and binding.record and binding.record.saved):
        return None
    saved = await _saved(io, binding, session_id, held)
    if not (files := saved.files(session_id)):
        return None
    is_exact = _is_all_saved(binding, target)

    async def restore(process: AgentProcess) -> None:
        await process.release()  # an agent may write to a session as it closes it
        # Codex keeps offsets into the longer file, and a lock keeps other writers out anyway.
        may_shorten = is_exact and not process.provider.locks_sessions
        await run_sync(_on_disk(process, session_id).restore, files, may_shorten)
        if target.cursor and process.provider.resumes_before_forking:
            with suppress(Obstructed):
                await process.open(Target("resume", session_id))
        _last_saved[process] = saved

    return restore


async def save_session(
    io: Effects, binding: Binding, process: AgentProcess, moment: Moment
) -> int | None:
    """Store what is new in the session's files, and return the id that the record must have."""
    await _refuse_if_overtaken(io, binding)
    session_id = binding.current.session_id
    saved = await _saved(io, binding, session_id, process)
    files = await io.offload(_on_disk(process, session_id).read, moment)
    if files and (save := await io.offload(saved.save_of, session_id, files)):
        await put_save(io, _ledger(binding), save)
        saved = _last_saved[process] = Saved(save["id"], files, {session_id: set(files)})
    if files and moment != "working" and (confinement := process.setup.sandbox):
        await io.offload(Home(Path(confinement.home)).note_saved)
    return saved.id


def _is_all_saved(binding: Binding, target: Target) -> bool:
    """Then more in a file can only be from a process that the thread has left behind.

    Otherwise it may be the rest of a turn that was cut short, or another thread's or a person's.
    """
    record = binding.current
    is_ours = record.thread == binding.thread and not (record.is_adopted or binding.store_key)
    return is_ours and record.is_finished and target.stamp == record.stamp


async def _refuse_if_overtaken(io: Effects, binding: Binding) -> None:
    """A worker that was taken for dead must not put its older work over its successor's.

    Of two that work on one turn at once, the first to pause or to finish goes on.
    """
    ours, newest = binding.current, await binding.records.latest(io)
    if newest is None or newest.stamp == ours.stamp:
        return
    if newest.is_finished or newest.is_paused or newest.turn_id != ours.turn_id:
        raise overtaken()


async def _saved(
    io: Effects, binding: Binding, session_id: str, process: AgentProcess | None
) -> Saved:
    newest = binding.current.saved
    known = _last_saved.get(process) if process else None
    if known and known.id == newest and session_id in known.names:
        return known
    return await io.offload(Saved.replay, await saves_up_to(io, _ledger(binding), newest))


def _ledger(binding: Binding) -> Ledger:
    return binding.ledger(f"sessions of {binding.key}")


def _on_disk(process: AgentProcess, session_id: str) -> SessionOnDisk:
    if process.session_folder is None:
        raise ACPAgentCapabilityError(
            "Its provider does not say where its sessions are, which `portable` needs. Give the "
            "provider a `session_folder`."
        )
    folder, secrets = Path(process.session_folder), process.scrubber.forms
    return SessionOnDisk(process.provider, folder, session_id, process.setup.cwd, secrets)
