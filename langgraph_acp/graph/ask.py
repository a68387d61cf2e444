"""The node that pauses for a person. It sends nothing, so running it again costs nothing."""

from typing import Any

from langgraph.types import interrupt

from ..protocol.scrubbing import Scrubber
from .call import Visit
from .questions import answer_type
from .state import PrivateState, TurnState


async def ask(visit: Visit, state: PrivateState) -> dict[str, Any]:
    turn, run = TurnState.of(state), visit.run
    binding = await visit.binding(turn)
    asked = binding.current.question if binding.has_open_turn(turn) else None
    if not asked or not turn.question or asked["id"] != turn.question["acp"]["question"]:
        return {}  # the checkpoint is behind the agent, which will ask again if it needs to
    # A server that tries a run again brings that run's answer again, to a question not yet seen.
    is_answerable = run.server_run is None or run.server_run != asked["run"]
    run.offer_answer(asked["id"], is_answerable=is_answerable)
    reply = interrupt(turn.question, response_schema=answer_type(turn.question))
    if "type" in reply:
        record, scope = binding.current, [asked["scope"]] * bool(reply.get("scope"))
        answers = {**record.answers, asked["key"]: reply["type"] == "approve"}
        await binding.save(visit.io, run, answers=answers, scopes=[*record.scopes, *scope])
    turn.reply = Scrubber().value(reply)
    return {"acp_turn": turn.dump()}
