"""Follows a live turn for one graph step: reads the agent's mail, and acts on it."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...compat.streams import mark_as_streamed
from ...errors import ACPTimeoutError, TransientPromptError
from ...protocol.transcript import Event
from ...protocol.values import JSONObject, text_block
from ...runtime import loop
from ...runtime.live_turn import HeldRequest
from ...sessions.question import Question
from ..opening.session import OpenSession
from ..state.accounts import account, outcome
from ..state.schemas import TOOLS_HEARD
from .approvals import Approvals
from .context import TurnContext
from .ending import PromptEnding
from .failure import Failure
from .live_steps import LiveSteps
from .meter import Meter
from .tool_calls import deliver_results, notice_giving_up, take_calls

_TOOL_PATIENCE = 4  # times the idle timeout
_HICCUP_SECONDS = 2
_REPLIES = ("acp.message.delta", "acp.thought.delta", "acp.tool.started")


class TurnFollower:
    def __init__(self, context: TurnContext) -> None:
        self._context, self._node, self._io = context, context.node, context.io
        self._turn, self._binding, self._live = context.turn, context.binding, context.live
        self._process, self._approvals = context.process, Approvals(context)
        self._journal, self._callbacks = context.journal, context.callbacks
        self._steering, self._spending = context.steering, context.spending
        node, meter = context.node, Meter(context)
        self._ending, self._failure = PromptEnding(context, meter), Failure(context, meter)
        transcript, self._steps = self._live.transcript, None
        if node.checked.writes_steps and node.placement.kind != "tool":
            node.invocation.asides = transcript.asides
            output = replace(context.output, asides=transcript.asides)
            self._steps = LiveSteps(node, output, transcript, self._callbacks)
        node.lease.rest = self._binding.rest(self._process)
        node.lease.waits_for = self._turn.pause = self._live.pause = None
        if not node.io.is_async and (node.checked.toolbox or callable(node.options["permissions"])):
            node.lease.stop_when_left(node.run.ends)

    async def start(self, opened: OpenSession) -> dict[str, Any]:
        handed_on = self._node.checked.attempt.steered
        await self._steering.take_over(handed_on, is_same_conversation=opened.is_taken_up)
        await self._send(opened.blocks)
        return await self._follow_and_report(None)

    async def resume(self, results: Mapping[str, JSONObject]) -> dict[str, Any]:
        return await self._follow_and_report(results)

    async def _follow_and_report(self, results: Mapping[str, JSONObject] | None) -> dict[str, Any]:
        try:
            if results is not None:
                await self._read_mail()  # first, to learn what the agent has given up on
                await self._approvals.deliver_answers()
                deliver_results(self._turn, results, self._live.running_calls)
                if self._binding.current.is_paused:
                    await self._binding.save(self._io, is_paused=False)
            return await self._follow()
        except BaseException as error:
            await self._callbacks.fail(error)
            await self._failure.record(error)
            raise

    async def _follow(self) -> dict[str, Any]:
        turn, live = self._turn, self._live
        while True:
            while live.unjudged:
                await self._consult_policy(live.unjudged.pop(0))
            if (spending := self._spending) and live.excess:
                if toolbox := self._node.checked.toolbox:
                    spending.refuse_excess_tools(toolbox)
                if spending.must_stop:
                    await self._failure.stop_at_limit(spending)
            take_calls(turn, live, self._process.scrubber)
            if turn.calls:
                return await self._pause(None)
            if question := await self._approvals.next_question():
                return await self._pause(question)
            if live.ending is None:
                self._steering.inject()
                await self._wait_for_mail()
            elif self._process.has_dropped_session(live.ending) and not live.transcript.is_heard:
                await self._io.wait(loop.submit(self._process.close()))
                return session_lost(await self._node.paused(turn))
            elif (follow_up := await self._ending.follow_up()) is not None:
                await self._send([*map(text_block, follow_up)])
            else:
                await self._ending.finish()
                return self._update({"acp_turn": turn.dump()})

    async def _send(self, blocks: list[JSONObject]) -> None:
        await self._approvals.mark_told()
        self._turn.late = {key: late | {"note": None} for key, late in self._turn.late.items()}
        self._turn.is_plan_declined = False
        self._callbacks.prompt = blocks = [*blocks, *self._steering.for_prompt()]
        self._process.prompt(self._live, blocks)

    async def _consult_policy(self, held: HeldRequest) -> None:
        deadline = time.monotonic() + self._process.provider.late_input_period
        while held.call and self._process.provider.lacks_input(held.call):
            # The arguments may have been read already, right behind the request.
            if (newest := self._live.transcript.call(held.call.id)) != held.call:
                held.call, held.real = newest, self._live.transcript.real_call(newest.id)
                continue
            left = deadline - time.monotonic()
            if left <= 0 or not await self._io.wait(self._live.mailbox.arrival(), left):
                break
            await self._read_mail()
        await self._approvals.consult_policy(held)

    async def _wait_for_mail(self) -> None:
        timeouts, live = self._node.options["timeouts"], self._live
        patience = _TOOL_PATIENCE if live.transcript.has_running_calls else 1
        idle = timeouts.idle and timeouts.idle * patience
        left = timeouts.turn and timeouts.turn - live.seconds
        limit = min((seconds for seconds in (idle, left) if seconds is not None), default=None)
        started = time.monotonic()
        if (limit is None or limit > 0) and await self._io.wait(live.mailbox.arrival(), limit):
            await self._read_mail()
            live.seconds += time.monotonic() - started
        elif limit == left:
            raise self._timeout("turn", f"ran past the turn timeout of {timeouts.turn:g} s")
        else:
            calls = live.transcript.running_calls()
            names = ", ".join(repr(call.title or call.label) for call in calls)
            where = f" in its tool {names:.500}" if calls else ""
            raise self._timeout("idle", f"was idle for {idle:g} s{where}")

    def _timeout(self, option: str, cause: str) -> ACPTimeoutError:
        return ACPTimeoutError(
            f"It {cause}, and was stopped. Run the graph again to continue, or raise "
            f"`ACPTimeouts({option}=)`.",
            stderr=self._process.connection.stderr,
        )

    async def _read_mail(self) -> None:
        for events in self._live.read_mail():
            await self._pass_on(events)

    async def _pass_on(self, events: list[Event]) -> None:
        live, transcript = self._live, self._live.transcript
        # A turn that has just ended well is about to be recorded anyway.
        is_news = transcript.is_heard and self._binding.current.heard != live.heard
        if is_news and not isinstance(live.ending, dict):
            await self._context.saving.session("working")
            await self._binding.save(self._io, heard=live.heard)
        if self._steering.awaits_reply and any(e["type"].startswith(_REPLIES) for e in events):
            await self._steering.notice_reply()
        if (toolbox := self._node.checked.toolbox) and self._turn.calls:
            for event in events:
                notice_giving_up(self._turn.calls, live.running_calls, toolbox, event)
        if call_events := [event for event in events if event["type"].startswith("acp.tool.")]:
            live.has_acted = True
            self._approvals.notice_ends(call_events)
            await self._journal.add_events(self._io, call_events)
            if self._spending:
                await self._spending.count_calls(call_events)
        await (self._steps.stream if self._steps else self._callbacks.send)(events)
        if self._node.checked.attempt.has_fallback and not isinstance(live.ending, dict):
            _refuse_to_wait(events)
        if call_events:
            await self._context.saving.after_calls()

    async def _pause(self, question: Question | None) -> dict[str, Any]:
        turn, node = self._turn, self._node
        self._context.keep_steps(finished_only=True)
        update: dict[str, Any] = {}
        # Even an empty write would have a chat UI drop the words that it has just streamed.
        if self._steps and (messages := await self._steps.pause()):
            update["messages"] = messages
        if question:
            self._binding.update(question)
        await self._journal.flush(self._io)
        await self._context.saving.before_pause()
        await self._binding.save(self._io, is_paused=True)
        await self._callbacks.pause()
        turn.pause = self._live.pause = uuid.uuid4().hex
        node.lease.waits_for = "person" if question else "tools"
        update["acp_turn"] = await node.paused(turn)
        self._live.logged = node.invocation.log(node.run, turn).newest
        return self._update(update)

    def _update(self, update: dict[str, Any]) -> dict[str, Any]:
        spoken = [step["id"] for step in self._turn.steps if step["text"]]
        mark_as_streamed(
            self._node.config, spoken + (self._steps.streamed_ids() if self._steps else [])
        )
        if self._node.checked.toolbox:
            update |= TOOLS_HEARD
        return update | outcome(self._turn)


def session_lost(stored_turn: JSONObject) -> dict[str, Any]:
    """The update that sends the graph back to `open_session`."""
    lost = account(lost="The agent no longer waits at this step, so its session is opened again.")
    return {"acp_turn": stored_turn} | TOOLS_HEARD | lost


def _refuse_to_wait(events: list[Event]) -> None:
    """An agent retries its model for minutes. One retry may be a mere hiccup, unless it waits."""
    for event in events:
        is_retry = event["type"] == "acp.retrying"
        if is_retry and (event["attempt"] != 1 or (event["seconds"] or 0) > _HICCUP_SECONDS):
            raise TransientPromptError(
                f"Its model is not answering ({event['cause']}), so its fallback takes the turn."
            )
