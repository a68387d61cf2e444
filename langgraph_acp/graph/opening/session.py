"""Decides which session a turn has, opens it, and composes what to send."""

from dataclasses import dataclass, replace
from functools import partial

from ...agents.provider import SessionSetup
from ...messages import notes
from ...protocol.transcript import replayed
from ...protocol.values import JSONObject, text_block
from ...runtime import loop
from ...runtime.failures import Obstructed
from ...runtime.spares import Reading, Recipe, can_start_ahead
from ...sandbox.confinement import with_home
from ...sessions.compose import Composer, due_notes, note_on_files
from ...sessions.decision import Plan, decide, next_record
from ...sessions.question import PLAN
from ...sessions.record import Record
from ...sessions.turn_state import TurnState
from ..invocation.invocation import NodeRun
from ..portable.session import check_portable, restorer
from ..steering.channel import inlet_name
from ..storage.binding import Binding, this_host
from .facts import FactFinder
from .folder import enter_folder
from .omissions import Takes, compose_with_omissions, refuse_untaken
from .resolve import past_planning, resolve_setup
from .seed import bounded, seed_for
from .sharing import refuse_other_role, refuse_parallel_use, role_of


@dataclass(frozen=True)
class OpenSession:
    """A prompt that is ready to go, and the record to write before it does."""

    record: Record
    blocks: list[JSONObject]
    heard: JSONObject  # for the record, once the agent shows that it has the prompt
    is_taken_up: bool  # the session has had an earlier attempt at this answer


async def open_session_for(
    node: NodeRun, turn: TurnState, prompt: list[JSONObject] | None
) -> OpenSession:
    setup, binding = await resolve_setup(node), await node.binding(turn)
    if node.options["portable"]:
        check_portable(node.checked.provider(), has_saver=node.run.saver is not None)
    composer = Composer(node.messages(), prompt, is_task="prompt" not in node.options)
    finder = FactFinder(node, turn, binding, composer)
    role = role_of(node.options) if node.placement.position else None
    refuse_other_role(binding.record, role, node.checked.agent_name)
    facts = await finder.gather(setup.cwd)
    check_sharing = partial(
        refuse_parallel_use, node.run, None if facts.forks else facts.wanted, binding.owner
    )
    check_sharing(node.invocation.done)
    if budget := await node.invocation.budget(node.io, node.run, turn):
        if (reports := node.checked.provider().reports) is not None:
            budget.check_reports(reports)
        await budget.check_before_prompt(node.io)
        setup = replace(setup, cost_left=budget.left("cost"))
    steering = inlet_name(facts, binding.key)
    node.invocation.open_channel(steering, binding, is_async=node.io.is_async)
    setup, facts = await enter_folder(node, turn, setup, facts)
    if setup.sandbox:
        setup = await node.io.offload(with_home, setup, facts, binding.owner[0])
    binding.forget_unanswered()
    if facts.standing == "elsewhere":
        binding.questions.clear()
    if is_corrected := bool(composer.corrected(facts.latest)):  # what was approved was for the old
        binding.questions = {k: q for k, q in binding.questions.items() if not q.is_approved}
    elif binding.has_open_turn and facts.standing != "elsewhere" and PLAN in binding.scopes:
        setup = past_planning(setup)

    async def compose(takes: Takes) -> list[JSONObject]:
        told = [block if takes(block) else text_block(notes.HISTORY_ATTACHMENT) for block in seed]
        due = due_notes(turn, binding.questions, setup.cwd)
        blocks = partial(composer.blocks, plan, told, due)
        refusals = binding.ledger(f"refusals of {facts.agent}")
        return await compose_with_omissions(node.io, refusals, composer, blocks, takes)

    while True:  # until a plan meets no obstacle
        plan, seed = decide(facts), []
        if plan.send == "seed":
            overflows = facts.latest.overflows if facts.latest else 0
            seed = bounded(await seed_for(node, finder, composer, facts, plan), overflows)
        if plan.builds_on is None:  # a new session has been told nothing
            for question in list(binding.questions.values()):
                binding.update(question, is_told=False)
        blocks = await compose(lambda _: True)
        try:
            if await _open(node, binding, setup, plan, facts.base):
                break
            facts = replace(facts, is_incomplete=True)
        except Obstructed as obstructed:
            facts = replace(facts, obstacles={**facts.obstacles, plan.target: obstructed.obstacle})
    check_sharing(node.invocation.done)  # by now, branches that started later have shown themselves

    process = node.lease.process
    node.files.scrubber = process.scrubber
    takes = partial(process.provider.takes, offered=process.capabilities.prompt)
    if not all(map(takes, blocks)):
        refuse_untaken(blocks := await compose(takes), takes)
    record = next_record(
        facts,
        plan,
        turn.id,
        node.run.checkpoint_id,
        session_id=str(process.session_id),
        home=process.session_folder,
        files=node.files.turn,
        request=composer.request,
        namespace=node.placement.namespace if node.run.saver else "",
        holder=this_host(),
        role=role,
        steering=steering,
    )
    if is_corrected:
        record = replace(record, scopes=[])
    if plan.target.action == "new" and process.takes_system_prompt:
        record = replace(record, system=setup.system_digest)
    if note := note_on_files(facts, plan, has_workspace="workspace" in node.options):
        blocks = [text_block(note), *blocks]
    if calls := node.checked.attempt.earlier_calls:
        blocks = [text_block(notes.taken_over(calls)), *blocks]
    if record.system != setup.system_digest and setup.system_prompt:
        standing = notes.standing_instructions(setup.system_prompt, replace=bool(record.system))
        blocks = [text_block(standing), *blocks]
    if plan.target.action == "new" and (instructions := process.undelivered_instructions):
        blocks = [text_block(notes.standing_instructions(instructions, replace=False)), *blocks]
    if response_format := node.checked.response_format:
        blocks = [*blocks, text_block(notes.response_format(response_format.json_schema))]
    node.lease.rest = binding.rest(process)
    is_taken_up = plan.send in ("cut_short", "restate")
    return OpenSession(record, blocks, composer.heard(plan, record), is_taken_up)


async def _open(
    node: NodeRun, binding: Binding, setup: SessionSetup, plan: Plan, base: Record | None
) -> bool:
    """Open the plan's session, and tell whether the agent has all of its turns."""
    provider, target = node.checked.provider(), plan.target
    startup, is_new = node.options["timeouts"].startup, target.action == "new"
    recipe = Recipe(provider, setup, startup)
    is_first = is_new and not node.lease.slot and node.invocation.pool.keeps_spares
    takes_spare = is_first and can_start_ahead(recipe, node.options.get("workspace"))
    reading = await node.io.offload(Reading.take, recipe) if takes_spare else None
    slot = node.lease.slot or await node.lease.take(node.io, target, binding.owner, reading)
    is_fixed = slot.fixed is not None and not is_new
    fixed = await node.io.offload(provider.fixed_at_start, setup) if is_fixed else None
    if fixed == slot.fixed and slot.reuse(provider, setup, target):
        return True
    if plan.builds_on and plan.builds_on.has_gaps:
        return False
    is_portable = node.options["portable"]
    restore = await restorer(node.io, binding, target, slot.process) if is_portable else None
    running = slot.process if fixed == slot.fixed else None
    if not (running and running.can_serve(provider, setup, target) and running.is_warm_for(target)):
        node.announce({"type": "acp.session.starting"})
    opening = slot.open(provider, setup, target, startup, restore, reading)
    opened, process = await node.io.result(loop.submit(opening)), node.lease.process
    if reading:
        node.invocation.pool.wish_for(recipe, slot)
    if opened.how == "warm":
        return True
    if base and base.cursor and base.session_id == target.session_id:
        stored = process.launch.env, base.session_id, base.cursor
        if await node.io.offload(provider.has_stored, *stored) is False:
            return False
    session = {"session_id": process.session_id}
    node.announce({"type": f"acp.session.{opened.how}", **session})
    if updates := replayed(opened.history, process.scrubber):
        node.announce({"type": "acp.history.replayed", "updates": updates, **session})
    return True
