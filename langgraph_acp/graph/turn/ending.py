"""What happens when a prompt ends: a follow-up prompt, or the turn's answer."""

from typing import Any

from ...agents.replies import OVER_BUDGET
from ...errors import (
    ACPOutputError,
    ACPPermissionError,
    ACPPromptError,
)
from ...messages import notes
from ...messages.response_format import Misfit
from ...protocol.values import JSONObject, dig
from ...sessions.compose import due_notes
from .context import TurnContext
from .meter import Meter
from .spending import Spending

_MAX_REJECTION_PROMPTS = 3
_MAX_REPAIR_PROMPTS = 2


class PromptEnding:
    def __init__(self, context: TurnContext, meter: Meter) -> None:
        self._context, self._node, self._callbacks = context, context.node, context.callbacks
        self._turn, self._binding, self._live = context.turn, context.binding, context.live
        self._process, self._meter = context.process, meter
        self._data: Any = None
        self._misfit: Misfit | None = None

    async def follow_up(self) -> list[str] | None:
        """Take in the end of a prompt. If the turn needs another, return the notes for that."""
        steering, spending = self._context.steering, self._context.spending
        usage = self._meter.read_ending()
        await steering.settle(has_run_to_end=self._meter.stop_reason == "end_turn")
        if spending:
            await spending.count_prompt(usage, self._meter.amount())
        await self._show_declined_plan()
        has_last_word = self._live.transcript.ends_in_words
        self._context.keep_steps(finished_only=False)
        if spending:
            await self._check_limits(spending)
        late = due_notes(self._turn, self._binding.questions, self._binding.current.cwd)
        follow_up = [*self._rejection_notes(has_last_word), *late]
        if not (follow_up or await steering.is_due()):
            follow_up = self._notes_on_answer()
            if not follow_up and steering.finish():
                return None
        if spending:
            await spending.budget.check_before_prompt(self._node.io)
        return follow_up

    async def _check_limits(self, spending: Spending) -> None:
        if self._meter.stop_reason == OVER_BUDGET:
            raise await spending.budget.stop(self._node.io, "cost")
        if self._meter.stop_reason == "end_turn" and self._process.provider.reports is None:
            # OpenCode says 0 for a model whose price it does not know.
            cost = dig(self._live.transcript.cost, "amount")
            figures = {"tokens": self._turn.usage, "cost": cost}
            spending.budget.check_reports([name for name, value in figures.items() if value])

    async def _show_declined_plan(self) -> None:
        """Agents end the turn as if it were cancelled. It has come to its plan."""
        turn, transcript = self._turn, self._live.transcript
        if turn.is_plan_declined:
            if self._meter.stop_reason == "cancelled":
                self._meter.stop_reason = "end_turn"
            if turn.plan and turn.plan.strip() not in transcript.text:
                await self._callbacks.send(transcript.add_message(turn.plan))

    def _notes_on_answer(self) -> list[str]:
        turn, transcript = self._turn, self._live.transcript
        if self._meter.stop_reason == "cancelled":
            raise self._no_answer("It cancelled its own turn")
        has_output = transcript.has_content or (turn.usage or {}).get("output")
        if self._meter.stop_reason == "end_turn" and not has_output:
            raise self._no_answer("It ended its turn with no text and no tool call")
        return self._repair_notes()

    async def finish(self) -> None:
        """Record the turn, free the session, and leave the answer in the state."""
        node, turn, process, record = self._node, self._turn, self._process, self._binding.current
        transcript = self._live.transcript
        await self._context.saving.session("finished")
        words = self._last_words()
        is_last = not turn.steps or (words is turn.steps[-1] and not words["calls"])
        turn.steps = turn.steps[:-1] if is_last else turn.steps
        turn.steered = self._context.steering.answered
        if self._context.is_planning and turn.plan is None:
            turn.plan = words["text"]
        steered = {"steered": [message["id"] for message in turn.steered]} if turn.steered else {}
        turn.answer = {
            **{key: words[key] for key in ("id", "text", "images")},
            "is_last": is_last,
            "data": self._data,
            "stop_reason": self._meter.stop_reason,
            **await self._meter.facts(),
            **await self._changes(),
        }
        turn.late, turn.log = {}, None
        await self._binding.finish_turn(
            node.io,
            heard=self._live.heard | steered,
            steering=record.steering if steered else None,
            cursor=transcript.cursor,
            has_gaps=record.has_gaps or self._live.is_unstored,
            system=process.setup.system_digest or record.system,
            cost=transcript.cost["amount"] if transcript.cost else record.cost,
        )
        process.finish_turn(self._live)
        is_released = node.lease.rest == "release"
        if (freed := node.lease.let_go()) and is_released:
            await node.io.wait(freed)  # another worker may take the next turn at once
        if self._callbacks.has_listeners:
            await self._callbacks.answer(self._context.output.answer_message())
        node.announce({"type": "acp.prompt.completed", **self._context.output.facts()})
        self._check_output(words["text"])

    async def _changes(self) -> JSONObject:
        """Record what the turn did to the files, if it has a `workspace`."""
        node = self._node
        if (ref := await node.files.finish(node.io, node.run)) is None:
            return {}
        if ref["files"] or ref["not_covered"]:
            node.announce({"type": "acp.files.changed", "changes": ref})
        return {"changes": ref}

    def _rejection_notes(self, has_last_word: bool) -> list[str]:
        turn = self._turn
        rejections, turn.rejections = turn.rejections, []
        has_answer = has_last_word and self._meter.stop_reason != "cancelled"
        untold = [rejection for rejection in rejections if rejection["reason"] or not has_answer]
        for key, call in {rejection["key"]: rejection["call"] for rejection in untold}.items():
            times = turn.rejection_prompts[key] = turn.rejection_prompts.get(key, 0) + 1
            if times > _MAX_REJECTION_PROMPTS:
                raise ACPPermissionError(
                    f"It kept asking for what was rejected ({call}), after being told "
                    f"{_MAX_REJECTION_PROMPTS} times. Allow the call, or change the task."
                )
        return [notes.rejected(rejection["call"], rejection["reason"]) for rejection in untold]

    def _repair_notes(self) -> list[str]:
        response_format = self._node.checked.response_format
        if response_format is None:
            return []
        try:
            self._data = response_format.find(self._last_words()["text"], self._process.scrubber)
            self._misfit = None
        except Misfit as misfit:
            self._misfit = misfit
            if (
                self._meter.stop_reason == "end_turn"
                and self._turn.repair_prompts < _MAX_REPAIR_PROMPTS
            ):
                self._turn.repair_prompts += 1
                return [
                    notes.repair(str(misfit)),
                    notes.response_format(response_format.json_schema),
                ]
        return []

    def _last_words(self) -> JSONObject:
        silence = {"id": self._live.transcript.step_id, "text": "", "images": [], "calls": []}
        return next((s for s in reversed(self._turn.steps) if s["text"] or s["images"]), silence)

    def _check_output(self, text: str) -> None:
        output, stop_reason = self._node.options["output"], self._meter.stop_reason
        is_hidden = isinstance(output, str) and output != "messages"
        if stop_reason != "end_turn" and (is_hidden or self._misfit):
            raise ACPOutputError(
                f"It stopped short ({stop_reason}), so its answer is not whole. Ask for less, or "
                f"pass an `output` function that reads `stop_reason`. It said: {text:.2000}",
                text=text,
            )
        if self._misfit:
            raise ACPOutputError(
                f"Its answer does not fit `response_format`, even after {_MAX_REPAIR_PROMPTS} "
                f"requests to repair it. {self._misfit}\nSimplify the schema, or describe its "
                f"fields. It said: {text:.2000}",
                text=text,
            )

    def _no_answer(self, cause: str) -> ACPPromptError:
        advice = "Check its stderr and its model settings, then run the graph again."
        return ACPPromptError(f"{cause}. {advice}", stderr=self._process.connection.stderr)
