"""The node that pauses for a person. It sends nothing, so running it again costs nothing."""

from typing import Any

from langgraph.types import interrupt
from pydantic import ValidationError

from ...protocol.scrubbing import Scrubber
from ...protocol.values import JSONObject
from ..permissions.approvals import report_decision, report_input
from ..permissions.questions import answer_type
from ..state import PrivateState, TurnState
from ..visit import Visit


async def ask(visit: Visit, state: PrivateState) -> dict[str, Any]:
    turn, run = TurnState.of(state), visit.run
    binding = await visit.binding(turn)
    asked = binding.current.question if binding.has_open_turn(turn) else None
    if not asked or not turn.question or asked["id"] != turn.question["acp"]["question"]:
        run.drop_foreign_answer()
        return {}  # the checkpoint is behind the agent, which will ask again if it needs to
    reply = _reply(visit, turn.question, asked)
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


def _reply(visit: Visit, question: JSONObject, asked: JSONObject) -> JSONObject:
    call, run, schema = visit.call, visit.run, answer_type(question)
    if call.position:
        question = question | {"acp": question["acp"] | {"caller": [call.position, call.label]}}
    run.offer_answer(asked["id"], asked_in=asked["run"])
    try:
        reply: JSONObject = interrupt(question, response_schema=schema)
    except ValidationError as error:
        if not run.handles_errors:
            raise
        # The handler would end the node, and the question with it.
        run.withdraw_answer()
        reply = interrupt(question | {"error": error.errors()[0]["msg"]}, response_schema=schema)
    return reply
