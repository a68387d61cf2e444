"""What happens when a turn fails, or is stopped by a limit."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from typing import NoReturn

from ...errors import (
    ACPError,
    ACPPromptError,
    AnswerRefusedError,
    PromptTooLongError,
)
from ...messages import notes
from ...protocol.values import JSONObject
from ...runtime import loop
from ...runtime.live_turn import MAX_TURN_BYTES
from ...sessions.record import TOO_LONG
from ...sessions.seen import exact_mark, newest_human
from ..result import ACPResult
from .context import TurnContext
from .meter import Meter
from .output import usage_message
from .partial import as_stopped
from .spending import Spending

_REQUEST_SECONDS = 2


class Failure:
    def __init__(self, context: TurnContext, meter: Meter) -> None:
        self._context, self._node, self._meter = context, context.node, meter
        self._turn, self._binding, self._live = context.turn, context.binding, context.live

    async def stop_at_limit(self, spending: Spending) -> NoReturn:
        live = self._live
        # Codex says that a call is in progress, and only then asks whether it may make it.
        deadline = time.monotonic() + _REQUEST_SECONDS
        while spending.awaits_request and (left := deadline - time.monotonic()) > 0:
            await self._node.io.wait(live.mailbox.arrival(), left)
            await self._read_last_mail(spending)
        await self._node.io.wait(loop.submit(self._context.process.cancel()))
        await self._read_last_mail(spending)  # for the prompt's usage
        usage = None
        with suppress(ACPError):
            usage = self._meter.read_ending() if live.ending else None
        await spending.count_unfinished(usage, self._meter.amount())
        raise await spending.budget.stop(self._node.io, "tool_calls")

    async def _read_last_mail(self, spending: Spending) -> None:
        """No request gets an answer any more."""
        live, toolbox = self._live, self._node.checked.toolbox
        for events in live.read_mail():
            calls = [event for event in events if event["type"].startswith("acp.tool.")]
            await self._context.journal.add_events(self._node.io, calls)
            await spending.count_calls(calls)
        asked = (held.call.id for held in live.unjudged if held.call)
        live.excess.update((call_id, "refused") for call_id in asked if call_id in live.excess)
        if toolbox:
            spending.refuse_excess_tools(toolbox)

    async def record(self, error: BaseException) -> None:
        """Tell the next turn what it must know. A run that lost its claim writes nothing more."""
        if not isinstance(error, ACPError) or isinstance(error, AnswerRefusedError):
            return
        await self._context.journal.flush(self._node.io)
        spending = self._context.spending
        if spending and not self._binding.current.is_finished:
            await spending.count_unfinished(None, self._meter.amount())
        record, refused = self._binding.current, self._refused_input(error)
        if self._meter.spent and not record.is_finished:  # no answer will carry it
            await self._context.callbacks.spent(
                usage_message(asdict(self._meter.spent), self._meter.model_name())
            )
        error.partial = error.partial or await self._partial()
        if self._binding.is_one_off and not record.is_finished:  # no later answer will list them
            made = "; ".join(map(notes.call_with_status, error.partial.tool_calls))
            if made:
                error.args = (f"{error}\nIts calls until then: {made:.8000}",)
        has_saved = not record.is_finished and await self._context.saving.so_far()
        # What has been counted must not count again in the next turn.
        running = (
            self._live.transcript.cost if self._live.counted_cost or self._meter.spent else None
        )
        has_news = refused or self._binding.questions or has_saved or running
        if not record.is_finished and has_news:
            await self._binding.save(
                self._node.io,
                holder=None,
                cost=running["amount"] if running else record.cost,
                refused=refused,
                overflows=record.overflows + 1 if refused == TOO_LONG else 0,
                has_acted=self._live.has_acted,
            )

    def _refused_input(self, error: ACPError) -> str | None:
        if isinstance(error, PromptTooLongError):
            return TOO_LONG
        is_refusal = isinstance(error, ACPPromptError) and not isinstance(error, ConnectionError)
        if not is_refusal or "prompt" in self._node.options or self._node.invocation.task:
            return None
        place = newest_human(messages := self._node.messages())
        return None if place is None else exact_mark(messages[place])

    async def _partial(self) -> ACPResult:
        if self._live.mailbox.size > MAX_TURN_BYTES:  # joining them would take as much again
            self._live.transcript.drop_words()
        steps = self._turn.steps + self._live.transcript.take_steps(finished_only=False)
        steps = [step | {"calls": [*filter(self._may_have_run, step["calls"])]} for step in steps]
        done = replace(
            self._turn, steps=[s for s in steps if s["calls"] or s["text"] or s["images"]]
        )
        done.steered = self._context.steering.answered
        stopped = as_stopped(done, await self._meter.facts())
        return replace(self._context.output, turn=stopped).result(has_data=False)

    def _may_have_run(self, call: JSONObject) -> bool:
        """A call past the limit is left out, unless the agent began it without asking."""
        state = self._live.excess.get(call["tool_call_id"])
        return call["status"] == "in_progress" if state == "announced" else state != "refused"
