"""The third node: starts or takes up the turn, and follows it until it ends or needs something."""

from typing import Any

from langgraph.types import Command

from ...protocol.transcript import Transcript, replayed
from ...runtime.turn import Turn
from ..call import Prepared
from ..permissions.approvals import keep_reply_for_later
from ..sessions.binding import Binding
from ..sessions.seen import id_prefix
from ..state import PrivateState, TurnState
from ..turn.broadcast import announce
from ..turn.exchange import Exchange
from ..turn.progress import Progress
from ..turn.relay import deliver_results
from ..visit import Visit
from .open_session import prepare

# A blocked event loop would never finish its save, so the wait has an end.
_SAVE_WAIT_SECONDS = 2


async def prompt(visit: Visit, state: PrivateState) -> Command[Any]:
    turn, call = TurnState.of(state), visit.call
    call.unsaved_writes.clear()
    binding = await visit.binding(turn)
    results = state.get("acp_results") or {}
    if turn.pause is None:
        # A run that resumes here has no session, and a breakpoint could keep it from going back.
        prepared = call.prepared or await prepare(visit, turn, state.get("acp_prompt"))
        call.prepared = None
        return await (await _start(visit, turn, binding, prepared)).start(prepared.blocks)
    if progress := _parked_progress(visit, turn, binding):
        binding.sending = progress.heard
        return await Exchange(visit, turn, binding, progress).resume(results)
    keep_reply_for_later(turn, binding)
    deliver_results(turn, results, None)
    turn.pause = None
    return Command(update={"acp_turn": turn.dump(), "acp_results": None}, goto="open_session")


async def _start(visit: Visit, turn: TurnState, binding: Binding, prepared: Prepared) -> Exchange:
    # After a crash, the graph must come back to this very step to find the record.
    for save in visit.run.pending_saves():
        await visit.io.wait(save, _SAVE_WAIT_SECONDS)
    binding.record = record = prepared.record
    binding.sending = prepared.heard
    await binding.save(visit.io, visit.run)
    store = visit.options.get("session_store")
    if store and binding.store_key and record.stored_as != record.session_id:
        await visit.io.finish(store.put(*binding.store_key, record.session_id))
        await binding.save(visit.io, visit.run, stored_as=record.session_id)
    process = visit.call.lease.process
    for update in replayed(process.inbox.take_strays(), process.scrubber):
        announce(visit, {"type": "acp.raw", "update": update, "outside_turn": True})
    transcript = Transcript(
        id_prefix(record.stamp),
        process.scrubber,
        process.provider.read_call,
        process.last_message_id,
    )
    process.turn = live = Turn(record.stamp, binding.owner)
    live.progress = progress = Progress(transcript, prepared.heard)
    return Exchange(visit, turn, binding, progress)


def _parked_progress(visit: Visit, turn: TurnState, binding: Binding) -> Progress | None:
    """The live turn, if it is the recorded one and stands just where the graph left it."""
    lease = visit.call.lease
    if not binding.has_open_turn(turn) or binding.current.thread != binding.thread:
        return None
    lease.take_parked(binding.current.stamp)
    live = lease.process.turn if lease.slot else None
    if live and isinstance(live.progress, Progress) and live.progress.pause == turn.pause:
        return live.progress
    lease.park()  # for `open_session` to discard, if the conversation goes on in that session
    return None
