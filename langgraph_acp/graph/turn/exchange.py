"""Follows a live turn for one graph step: reads the agent's mail, and acts on it."""

import time
import uuid
from collections.abc import Awaitable, Mapping
from typing import Any

from langgraph.types import Command, Send

from ...errors import ACPTimeoutError
from ...protocol.transcript import Event
from ...protocol.values import JSONObject, as_object
from ...runtime.turn import PromptEnded, Request
from .. import internals
from ..messages.answer import step_messages
from ..messages.content import text_block
from ..permissions.approvals import Approvals
from ..sessions.binding import Binding
from ..state import TurnState
from ..visit import Visit
from .broadcast import Broadcast
from .conclusion import Conclusion
from .progress import Held, Progress
from .relay import deliver_results, notice_giving_up, take_calls

_TOOL_PATIENCE = 4  # times the idle timeout
_EVENTS_HELD = 4096


class Exchange:
    def __init__(self, visit: Visit, turn: TurnState, binding: Binding, progress: Progress) -> None:
        self._visit = visit
        self._turn = turn
        self._binding = binding
        self._progress = progress
        self._lease = visit.call.lease
        self._process = self._lease.process
        assert self._process.turn is not None
        self._live = self._process.turn
        self._approvals = Approvals(visit, turn, binding, progress)
        self._broadcast = Broadcast(visit)
        self._lease.rest = binding.rest(self._process)
        self._lease.waits_for = turn.pause = progress.pause = None
        if not visit.io.is_async and (visit.spec.toolbox or callable(visit.options["permissions"])):
            self._lease.stop_when_left(visit.run.ends)

    async def start(self, blocks: list[JSONObject]) -> Command[Any]:
        self._process.inbox.judge_stray = self._approvals.judge.answer_stray
        self._send(blocks)
        return await self._reporting(self._follow())

    async def resume(self, results: Mapping[str, JSONObject]) -> Command[Any]:
        async def deliver_and_follow() -> Command[Any]:
            await self._read_mail()  # first, to learn what the agent has given up on
            await self._approvals.deliver_reply()
            deliver_results(self._turn, results, self._progress)
            if self._binding.current.is_paused:
                await self._save(is_paused=False, question=None)
            return await self._follow()

        return await self._reporting(deliver_and_follow())

    async def _reporting(self, work: Awaitable[Command[Any]]) -> Command[Any]:
        try:
            return await work
        except BaseException as error:
            await self._broadcast.fail(error)
            raise

    async def _follow(self) -> Command[Any]:
        turn, progress = self._turn, self._progress
        conclusion = Conclusion(self._visit, turn, self._binding, progress, self._broadcast)
        while True:
            while progress.unjudged:
                await self._consult_policy(progress.unjudged.pop(0))
            take_calls(turn, progress, self._process.scrubber)
            if turn.calls:
                return await self._pause(None)
            if question := await self._approvals.next_question():
                return await self._pause(question)
            if progress.ending is None:
                await self._wait_for_mail()
            elif follow_up := await conclusion.follow_up():
                self._send([*map(text_block, follow_up)])
            else:
                await conclusion.finish()
                return self._go("collect", {})

    def _send(self, blocks: list[JSONObject]) -> None:
        provider, setup = self._process.provider, self._process.setup
        disarmed = [
            text_block(provider.as_text(block["text"], setup))
            if block["type"] == "text" and block["text"] != setup.authors_prompt
            else block
            for block in blocks
        ]
        if (command := setup.authors_prompt or "").lstrip().startswith("/"):
            disarmed = _led_by(text_block(command), disarmed)
        self._turn.late = {key: late | {"note": None} for key, late in self._turn.late.items()}
        self._progress.ending = None
        self._progress.transcript.begin_step()
        self._broadcast.prompt = blocks
        self._process.prompt(self._live, disarmed)

    async def _consult_policy(self, held: Held) -> None:
        deadline = time.monotonic() + self._process.provider.late_input_period
        while held.call and not (held.call.args or held.call.paths or held.call.command):
            # The arguments may have been read already, right behind the request.
            if (newest := self._progress.transcript.call(held.call.id)) != held.call:
                held.call = newest
                continue
            left = deadline - time.monotonic()
            if left <= 0 or not await self._visit.io.wait(self._live.arrival(), left):
                break
            await self._read_mail()
        await self._approvals.consult_policy(held)

    async def _wait_for_mail(self) -> None:
        timeouts, progress = self._visit.options["timeouts"], self._progress
        patience = _TOOL_PATIENCE if progress.transcript.has_running_calls else 1
        idle = timeouts.idle and timeouts.idle * patience
        left = timeouts.turn and timeouts.turn - progress.seconds
        limit = min((seconds for seconds in (idle, left) if seconds is not None), default=None)
        started = time.monotonic()
        if (limit is None or limit > 0) and await self._visit.io.wait(self._live.arrival(), limit):
            await self._read_mail()
            progress.seconds += time.monotonic() - started
        elif limit == left:
            raise self._timeout("turn", f"ran past the turn timeout of {timeouts.turn:g} s")
        else:
            calls = progress.transcript.running_calls()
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
        progress, transcript = self._progress, self._progress.transcript
        events: list[Event] = []
        for mail in self._live.take():
            if isinstance(mail, PromptEnded):
                progress.ending = mail.reply
                events += transcript.flush()
            elif isinstance(mail, Request):
                events += self._hold(mail)
            else:
                events += transcript.feed(mail)
            if len(events) > _EVENTS_HELD:
                await self._pass_on(events)
                events = []
        await self._pass_on(events)

    async def _pass_on(self, events: list[Event]) -> None:
        progress, transcript = self._progress, self._progress.transcript
        # A turn that has just ended well is about to be recorded anyway.
        is_news = transcript.is_heard and self._binding.current.heard != progress.heard
        if is_news and not isinstance(progress.ending, dict):
            await self._save(heard=progress.heard)
        if (toolbox := self._visit.spec.toolbox) and self._turn.calls:
            for event in events:
                notice_giving_up(self._turn, progress, toolbox, event)
        await self._broadcast.send(events)

    def _hold(self, request: Request) -> list[Event]:
        progress, transcript = self._progress, self._progress.transcript
        transcript.is_heard = transcript.has_content = True
        if request.kind == "permission":
            call_id, events = transcript.note_request(as_object(request.params.get("toolCall")))
            progress.unjudged.append(Held(request, transcript.call(call_id)))
            return events
        if request.kind == "tool":
            progress.new_calls.append(request)
        else:
            progress.unjudged.append(Held(request))
        return transcript.break_off()

    async def _pause(self, question: JSONObject | None) -> Command[Any]:
        turn, call = self._turn, self._visit.call
        turn.add_steps(self._progress.transcript.take_steps(finished_only=True), call.keeps_steps)
        update: dict[str, Any] = {}
        writes_history = call.spec.options["output_mode"] == "full_history"
        if writes_history and not call.parent and call.spec.options["output"] == "messages":
            # Even an empty write would have a chat UI drop the words that it has just streamed.
            if messages := step_messages(call, turn.steps[turn.steps_written :]):
                update["messages"] = messages
            turn.steps_written = len(turn.steps)
        await self._save(is_paused=True, question=question)
        await self._broadcast.pause()
        turn.pause = self._progress.pause = uuid.uuid4().hex
        self._lease.waits_for = "person" if question else "tools"
        return self._go("ask" if question else [Send("tools", call) for call in turn.calls], update)

    def _go(self, goto: str | list[Send], update: dict[str, Any]) -> Command[Any]:
        spoken = [step["id"] for step in self._turn.steps if step["text"]]
        internals.mark_as_streamed(self._visit.config, spoken)
        if self._visit.spec.toolbox:
            update["acp_results"] = None
        return Command(update=update | {"acp_turn": self._turn.dump()}, goto=goto)

    async def _save(self, **changes: Any) -> None:
        await self._binding.save(self._visit.io, self._visit.run, **changes)


def _led_by(command: JSONObject, blocks: list[JSONObject]) -> list[JSONObject]:
    """One agent looks for a command in the first text block, and another in the last."""
    if command not in blocks:
        return blocks
    texts = [block["text"] for block in blocks if block["type"] == "text" and block != command]
    others = [block for block in blocks if block["type"] != "text"]
    return [*others, text_block("\n\n".join([command["text"], *texts]))]
