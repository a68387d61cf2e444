"""The six nodes, in the order in which they run. Each is written once, for sync and async runs."""

from typing import Any

from langgraph.types import Command, Send
from pydantic import ValidationError

from ..compat.state import tool_node_input
from ..errors import ACPOptionError, AnswerRefusedError
from ..messages.content import in_words
from ..permissions.answers import answer_schema
from ..protocol.values import JSONObject, dig, digest
from ..sessions.seen import corrected
from ..sessions.turn_state import TurnState
from .invocation.invocation import NodeRun
from .opening.folder import return_to_folder
from .opening.resolve import prompt_blocks, scrubber_for
from .opening.session import open_session_for
from .options.toolbox import read_outcome
from .state.accounts import account, in_short, sent
from .state.schemas import Handed, PrivateState, handed, with_changes
from .state.update import Update
from .turn.context import TurnContext, parked_turn, start_turn
from .turn.follow import TurnFollower, session_lost
from .turn.live_steps import history_write
from .turn.output import TurnOutput
from .turn.take_answer import note_decisions, refuse_changed_answers, take_answer
from .turn.tool_calls import check_tool_update, deliver_results


async def resolve_prompt(node: NodeRun, state: PrivateState) -> dict[str, Any]:
    """Begin a turn, and resolve what must stay the same for all of it."""
    placement, info = node.placement, node.runtime.execution_info
    assert info is not None
    if placement.kind != "tool" or node.options["output"] != "messages":
        placement.check_keys(node.checked.output_keys, node.checked.state_fields)
    key = await node.resolve("session_key")
    if key is not None and not str(key).strip():
        raise ACPOptionError("`session_key` is empty. Give a key, or None for the node's own.")
    turn = TurnState(
        id=placement.turn_id or digest(info.task_id),
        session_key=None if key is None else str(key),
        default_key=placement.key if placement.position else None,
        agent=node.checked.agent_name if "agent" in node.checked.takes_two else None,
    )
    update = _cleared(state)  # served alone, an abandoned turn may have left its part behind
    if (blocks := await prompt_blocks(node)) is not None:
        update["acp_prompt"] = blocks
    if node.writes_own_steps and (closed := history_write(node.config, node.messages(), [])):
        update["messages"] = closed
    source = "the `prompt` option" if "prompt" in node.options else "the unseen messages"
    return update | {"acp_turn": turn.dump()} | account(agent=node.checked.agent_name, sends=source)


async def open_session(node: NodeRun, state: PrivateState) -> dict[str, Any]:
    """Open the right session, and compose the prompt for it."""
    turn = await node.turn()
    await take_answer(node, turn)
    opened = await open_session_for(node, turn, state.get("acp_prompt"))
    return {"acp_opened": Handed(opened)} | account(
        session_id=opened.record.session_id,
        session=node.session_event or "warm",
        turn=opened.record.turn + 1,
        sent=sent(opened.blocks, node.lease.process.scrubber.text),
    )


async def prompt(node: NodeRun, state: PrivateState) -> dict[str, Any]:
    """Start or take up the turn, and follow it until it ends or needs something."""
    turn, results = await node.turn(), state.get("acp_results") or {}
    turn.writes += state.get("acp_writes") or ()
    binding = await node.binding(turn)
    await take_answer(node, turn)
    is_replay = node.run.started_in_the_past  # then the record may be another branch's
    questions = binding.questions.values()
    note_decisions(turn, [q for q in questions if not is_replay or node.run.name in q.answered_in])
    binding.forget_unanswered()
    turn.question = None
    budget = await node.invocation.budget(node.io, node.run, turn)
    if turn.pause is None:
        # A run that resumes here has no session, and a breakpoint could keep it from going back.
        opened = handed(state.get("acp_opened")) or await open_session_for(
            node, turn, state.get("acp_prompt")
        )
        started = await start_turn(node, binding, opened)
        return await TurnFollower(TurnContext(node, turn, binding, started, budget)).start(opened)
    if parked := parked_turn(node, turn, binding):
        await return_to_folder(node, turn, binding.current)
        return await TurnFollower(TurnContext(node, turn, binding, parked, budget)).resume(results)
    deliver_results(turn, results, {})
    turn.pause = None
    return session_lost(await node.paused(turn))


def after_prompt(state: PrivateState) -> str | list[Send]:
    turn = state.get("acp_turn") or {}
    if turn.get("answer"):
        return "collect"
    if not turn.get("pause"):
        return "turn lost"
    return [Send("tools", call) for call in turn.get("calls", ())] or "ask"


async def ask(node: NodeRun, state: PrivateState) -> dict[str, Any]:
    """Pause for a person. It sends nothing, so running it again costs nothing."""
    turn, placement = await node.turn(), node.placement
    binding, shown = await node.binding(turn), turn.question or {}
    if placement.is_alone:
        await node.resume.look_past_updates(node.io)
    try:
        await take_answer(node, turn)
    except (ValidationError, AnswerRefusedError) as error:
        if not (shown and node.resume.handles_errors):
            raise
        # The handler would end the node, and the question with it.
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        shown = shown | {"error": cause}
    question = binding.questions.get(dig(shown, "acp", "question"))
    if "error" in shown or (question and question.state == "shown"):
        caller = {"caller": [placement.position, placement.label]} if placement.position else {}
        schema = answer_schema(shown.get("schema"))
        node.resume.pause(shown | {"acp": shown["acp"] | caller}, schema)
    # If the record lacks the question, the checkpoint is behind the agent, which may ask again.
    reply = (question and question.reply) or {}
    return account(
        decision=reply.get("type") or reply.get("action") or "none",
        about=in_short(question.subject) if question else None,
        who=reply.get("who"),
    )


async def tools(node: NodeRun, request: JSONObject) -> Command[Any]:
    """Run one call to the graph's tools. Each is a task, so a finished one never runs again."""
    toolbox, parent = node.checked.toolbox, node.placement.parent
    assert toolbox is not None
    node.resume.drop_foreign_answer()
    turn = await node.turn()
    if node.resume.brings_answer and not node.invocation.has_taken_answer:
        refuse_changed_answers(node.resume, turn.receipts)
    config = {**node.config, "recursion_limit": node.invocation.config["recursion_limit"]}
    own = Update.of_tools(turn, node.own_state.get("acp_writes"))
    state, earlier = node.state(), Update.load(node.checked.attempt.writes).then(own).writes
    if parent and earlier:  # the parent gets the writes of the turn's tools only at its end
        state = with_changes(state, parent.preview(earlier))
    with node.invocation.lending():
        output = await node.io.method(
            toolbox.node, "invoke", tool_node_input(request, state), config
        )
    outcome = read_outcome(output, request["id"])
    check_tool_update(node.placement, request["name"], outcome.update)
    node.placement.check_keys(outcome.update.keys, node.checked.state_fields)
    result = (await scrubber_for(node)).value(outcome.result)
    writes = [("acp_writes", outcome.update.dump())] if parent else outcome.update.writes
    told = account(tool=request["name"], result=in_short(in_words(result["content"])))
    return Command(update=[("acp_results", {request["id"]: result}), *writes, *told.items()])


async def collect(node: NodeRun, state: PrivateState) -> Command[Any]:
    """Turn the answer into the state update that the options ask for."""
    placement, turn = node.placement, await node.turn()
    await take_answer(node, turn)
    if await _was_corrected(node, turn):
        node.invocation.leave_turn()
        again = account(dropped="The message has changed, so the agent is asked again.")
        return Command(update=again, goto="resolve_prompt")
    output = TurnOutput(node.checked, placement, turn, node.invocation.asides)
    finished = await output.finish(node.io, state.get("acp_writes"), node.state)
    writes = finished.update.writes
    told = account(wrote=list(dict.fromkeys(finished.update.keys)))
    if node.writes_own_steps:
        held = node.messages()
        writes = [
            (k, history_write(node.config, held, v) if k == "messages" else v) for k, v in writes
        ]
    if placement.parent is None:
        writes = [*writes, *_cleared(state).items()]
    else:  # a parent's node gets them from the entry point, and any other caller may stream them
        writes = [w for w in writes if w[0] in node.checked.state_fields and not placement.is_node]
    return Command(update=[*writes, ("acp_finished", Handed(finished)), *told.items()])


async def _was_corrected(node: NodeRun, turn: TurnState) -> bool:
    """Whether the message that the answer is to has been changed since, in the state."""
    if not (node.placement.is_alone and node.run.is_at_start) or "prompt" in node.options:
        return False
    record = (await node.binding(turn)).record
    heard = record and record.heard
    return bool(heard and corrected(node.messages(), heard, is_at_work=False))


def _cleared(state: PrivateState) -> dict[str, Any]:
    return {key: None for key, value in state.items() if value}
