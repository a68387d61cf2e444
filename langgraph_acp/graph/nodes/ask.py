"""The node that pauses for a person. It sends nothing, so running it again costs nothing."""

from typing import Any

from langgraph.types import interrupt

from ...protocol.scrubbing import Scrubber
from ..call import Visit
from ..permissions.approvals import report_decision, report_input
from ..permissions.questions import answer_type
from ..state import PrivateState, TurnState


async def ask(visit: Visit, state: PrivateState) -> dict[str, Any]:
    turn, run = TurnState.of(state), visit.run
    binding = await visit.binding(turn)
    asked = binding.current.question if binding.has_open_turn(turn) else None
    if not asked or not turn.question or asked["id"] != turn.question["acp"]["question"]:
        run.drop_foreign_answer()
        return {}  # the checkpoint is behind the agent, which will ask again if it needs to
    run.offer_answer(asked["id"], asked_in=asked["run"])
    reply = interrupt(turn.question, response_schema=answer_type(turn.question))
    if "type" in reply:
        record, is_approved = binding.current, reply["type"] == "approve"
        answers = {**record.answers, asked["key"]: is_approved}
        scopes = [*record.scopes, asked["scope"]] if reply.get("scope") else record.scopes
        await binding.save(visit.io, run, answers=answers, scopes=scopes)
        report_decision(visit, turn, turn.question, is_approved, "person")
    else:
        report_input(visit, reply)
    turn.reply = Scrubber().value(reply)
    return {"acp_turn": turn.dump()}
