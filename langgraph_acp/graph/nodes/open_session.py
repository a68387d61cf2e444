"""The second node: opens the right session, and prepares the prompt for it."""

from dataclasses import replace
from typing import Any

from ...agents.provider import SessionSetup
from ...errors import ACPAgentCapabilityError, ACPSessionError
from ...protocol.transcript import replayed
from ...protocol.values import JSONObject, dig
from ...runtime import loop
from ...runtime.agent_process import AgentProcess, Opened, Target
from ...runtime.failures import Obstructed
from ...runtime.slot import Slot
from ..call import Prepared
from ..messages import notes
from ..messages.content import text_block
from ..permissions.approvals import due_notes
from ..sessions.binding import Binding
from ..sessions.composer import Composer
from ..sessions.decision import Found, Plan, decide
from ..sessions.recollection import own_namespace, recollect
from ..sessions.record import Record
from ..sessions.seen import new_stamp
from ..sessions.session_setup import resolve_setup, system_digest
from ..sessions.survey import Survey, this_host
from ..state import PrivateState, TurnState
from ..turn.broadcast import announce
from ..visit import Visit

_OVERTAKEN_KEPT = 64


async def open_session(visit: Visit, state: PrivateState) -> dict[str, Any]:
    visit.call.prepared = await prepare(visit, TurnState.of(state), state.get("acp_prompt"))
    return {}


async def prepare(visit: Visit, turn: TurnState, prompt: list[JSONObject] | None) -> Prepared:
    setup = await resolve_setup(visit)
    binding = await visit.binding(turn)
    composer = Composer(visit.messages(), prompt)
    survey = Survey(visit, turn, binding, composer)
    found = await survey.find(setup.cwd)
    late_notes = due_notes(turn, binding)
    lease = visit.call.lease
    while True:
        plan = decide(found)
        history = await recollect(visit, survey, composer, found, plan)
        blocks = composer.blocks(plan, history, late_notes)
        slot = lease.slot or await _take_slot(visit, binding, plan.target)
        try:
            opened = await _open(visit, slot, setup, plan.target)
            break
        except Obstructed as obstructed:
            found = replace(found, obstacles={**found.obstacles, plan.target: obstructed.obstacle})
    process = lease.process
    _announce_opening(visit, process, opened)
    record = _record(visit, turn, found, plan, composer.request)
    if binding.has_open_turn(turn) and found.standing != "elsewhere":
        record = replace(record, answers=binding.current.answers, scopes=binding.current.scopes)
    if plan.target.action == "new" and process.takes_system_prompt:
        record = replace(record, system=system_digest(setup))
    if record.system != system_digest(setup) and setup.system_prompt:
        standing = notes.standing_instructions(setup.system_prompt, replace=bool(record.system))
        blocks = [text_block(standing), *blocks]
    if plan.target.action == "new" and (instructions := process.undelivered_instructions):
        blocks = [text_block(notes.standing_instructions(instructions, replace=False)), *blocks]
    if response_format := visit.spec.response_format:
        blocks = [*blocks, text_block(notes.response_format(response_format.json_schema))]
    _check_content(process, blocks)
    lease.rest = binding.rest(process)
    return Prepared(record, blocks, composer.heard(plan, record))


async def _take_slot(visit: Visit, binding: Binding, target: Target) -> Slot:
    slot = await visit.call.lease.take(visit.io, target, binding.owner)
    if (
        slot.was_parked
        and slot.process
        and (parked := slot.process.turn)
        and parked.owner != binding.owner
    ):
        visit.call.lease.park()
        raise ACPSessionError(
            f"Its session {target.session_id} is in the middle of another node's turn, which waits "
            "for an answer. Answer that first."
        )
    return slot


async def _open(visit: Visit, slot: Slot, setup: SessionSetup, target: Target) -> Opened:
    provider = visit.spec.provider()
    if slot.reuse(provider, setup, target):
        return Opened("warm", [])
    opening = slot.open(provider, setup, target, visit.options["timeouts"].startup)
    return await visit.io.result(loop.submit(opening))


def _announce_opening(visit: Visit, process: AgentProcess, opened: Opened) -> None:
    session = {"session_id": process.session_id}
    if opened.how != "warm":
        announce(visit, {"type": f"acp.session.{opened.how}", **session})
    if opened.history:
        updates = replayed(opened.history, process.scrubber)
        announce(visit, {"type": "acp.history.replayed", "updates": updates, **session})


def _record(visit: Visit, turn: TurnState, found: Found, plan: Plan, request: str) -> Record:
    known, follows = plan.builds_on, plan.builds_on or plan.retells
    record = Record(
        thread=found.thread,
        agent=found.agent,
        cwd=found.cwd,
        session_id=str(visit.call.lease.process.session_id),
        is_stored=plan.target.action == "resume" and (known is None or known.is_stored),
        is_adopted=known.is_adopted if known else plan.target.action != "new",
        wanted=found.wanted,
        stored_as=found.stored,
        turn=plan.turn,
        stamp=new_stamp(follows.stamp if follows else None),
        call=turn.id,
        request=request,
        namespace=own_namespace(visit),
        overtaken=_overtaken(found.latest, turn, visit.run.checkpoint_id),
        holder=this_host(),
    )
    if known is None:
        return record
    cost = known.cost if plan.target.action == "resume" else 0.0  # a fork counts from zero
    return replace(record, heard=known.heard, system=known.system, cost=cost)


def _overtaken(latest: Record | None, turn: TurnState, origin: str) -> list[str]:
    """On a shared key, another call may take its turn between a call's failure and its retry."""
    if latest is None or latest.origin != origin:
        return []
    calls = latest.overtaken if latest.is_finished else [*latest.overtaken, latest.call]
    return [call for call in calls if call != turn.id][-_OVERTAKEN_KEPT:]


def _check_content(process: AgentProcess, blocks: list[JSONObject]) -> None:
    for block in blocks:
        if not process.provider.takes(block, process.capabilities.prompt):
            mime_type = block.get("mimeType") or dig(block, "resource", "mimeType")
            what = {"resource": "embedded file", "resource_link": "link"}.get(
                block["type"], block["type"]
            )
            raise ACPAgentCapabilityError(
                f"It cannot take the {what} in the prompt ({mime_type or block.get('uri')}), so "
                "nothing was sent. Choose a model or an agent that can. Or take it out, from "
                "`messages` too, save it in `cwd` and name its path."
            )
