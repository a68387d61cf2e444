"""Gathers the facts from which `decision.py` chooses a session."""

import os
import socket
from dataclasses import replace

import psutil

from ..agents.provider import SessionSetup
from ..errors import ACPSessionError
from ..protocol.values import digest
from .binding import Binding
from .call import Visit
from .composer import Composer
from .decision import Found, Standing
from .lineage import Lineage
from .record import Record
from .seen import is_from
from .state import TurnState


def this_host() -> str:
    return f"{digest(socket.gethostname())[:8]}:{os.getpid()}"


async def survey(
    visit: Visit, turn: TurnState, binding: Binding, composer: Composer, setup: SessionSetup
) -> Found:
    latest = binding.record
    found = Found(
        thread=binding.thread,
        agent=visit.spec.agent_name,
        cwd=setup.cwd,
        on_lost=visit.options["on_lost"],
        latest=latest,
    )
    found = await _with_named_session(found, visit, binding)
    if latest is None:
        return found
    _refuse_anothers_turn(visit, binding, latest)
    lineage = Lineage(visit.run, visit.call.thread_id, visit.io)
    standing = await _standing(visit, turn, binding, composer, lineage)
    found = replace(found, standing=standing, is_held_elsewhere=_may_be_alive(latest.holder))
    if standing != "elsewhere" and latest.thread == binding.thread and latest.is_stored:
        return found
    sessions_used_since: set[str] = set()
    async for record in binding.records.history(visit.io):
        if record.is_finished and (
            standing != "elsewhere"
            if record == latest
            else await lineage.passage(record) in ("passed", "unmoved")
        ):
            is_last = record.session_id not in sessions_used_since
            return replace(found, base=record, is_base_last=is_last)
        sessions_used_since.add(record.session_id)
    return found


async def _with_named_session(found: Found, visit: Visit, binding: Binding) -> Found:
    """Take in what the `session_id` option and the store say, where the record does not know it."""
    latest, store = found.latest, visit.options.get("session_store")
    wanted = (await visit.resolve("session_id") or "").strip() or None
    is_read = store is not None and binding.store_key is not None and not binding.is_one_off
    stored = (
        await visit.io.finish(store.get(*binding.store_key))
        if store and binding.store_key and is_read
        else None
    )
    found = replace(found, wanted=wanted, stored=stored)
    if wanted and not (latest and wanted in (latest.session_id, latest.adopted)):
        return replace(found, given=wanted)
    if stored and not (latest and stored in (latest.session_id, latest.stored_as)):
        return replace(found, given=stored)
    was_stored = latest is not None and latest.thread == binding.thread and bool(latest.stored_as)
    return replace(found, is_forgotten=is_read and was_stored and not stored)


def _refuse_anothers_turn(visit: Visit, binding: Binding, latest: Record) -> None:
    # Once the root graph has moved on, nobody waits for that turn any more.
    is_awaited = latest.is_paused and latest.origin == visit.run.checkpoint_id
    if is_awaited and latest.place != visit.call.place:
        raise ACPSessionError(
            f"The session of the key {binding.key!r} is in a turn of {latest.place!r}, which waits "
            "for an answer. Run the two one after the other, or give them different keys."
        )


async def _standing(
    visit: Visit, turn: TurnState, binding: Binding, composer: Composer, lineage: Lineage
) -> Standing:
    latest, run = binding.current, visit.run
    mark = binding.own_prefix + latest.stamp
    if latest.is_finished and any(
        is_from(message, mark) for message in reversed(composer.messages)
    ):
        return "past"
    passage = await lineage.passage(latest)
    if passage == "missed":
        return "elsewhere"
    if latest.call == turn.id:
        return "repeated"
    if passage == "unsaved":
        return "repeated" if composer.repeats(latest) else "elsewhere"
    # A replay or `update_state` at the turn's own checkpoint runs the same step under a new id.
    is_same_step = passage == "unmoved" and run.is_at_start and run.checkpoint_id != latest.origin
    return "repeated" if is_same_step and composer.repeats(latest) else "past"


def _may_be_alive(holder: str | None) -> bool:
    if holder is None or holder == this_host():
        return False
    machine, _, pid = holder.partition(":")
    return not this_host().startswith(machine) or psutil.pid_exists(int(pid))
