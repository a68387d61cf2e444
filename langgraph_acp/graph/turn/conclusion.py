"""What happens when a prompt ends: an error, a follow-up prompt, or the turn's answer."""

from dataclasses import asdict
from typing import Any

from ...errors import ACPError, ACPOutputError, ACPPermissionError, ACPPromptError
from ...protocol.connection import RPCError
from ...protocol.usage import Usage
from ...protocol.values import JSONObject, as_text
from ...runtime.failures import explain
from ..messages import notes
from ..messages.answer import answer_message, usage_message
from ..messages.response_format import Misfit
from ..sessions.binding import Binding
from ..sessions.session_setup import system_digest
from ..state import TurnState
from ..visit import Visit
from .broadcast import Broadcast, announce
from .progress import Progress

_MAX_REJECTION_PROMPTS = 3
_MAX_REPAIR_PROMPTS = 2


class Conclusion:
    def __init__(
        self,
        visit: Visit,
        turn: TurnState,
        binding: Binding,
        progress: Progress,
        broadcast: Broadcast,
    ) -> None:
        self._visit = visit
        self._turn = turn
        self._binding = binding
        self._progress = progress
        self._broadcast = broadcast
        self._process = visit.call.lease.process
        self._stop_reason = ""
        self._model: str | None = None
        self._spent: Usage | None = None  # in this step, so no checkpoint has it yet
        self._data: Any = None
        self._misfit: Misfit | None = None

    async def follow_up(self) -> list[str]:
        """Take in the end of a prompt, and return the notes for another, if the turn needs one."""
        try:
            return self._follow_up()
        except ACPError:
            if self._spent:
                await self._broadcast.spent(usage_message(asdict(self._spent), self._model_name()))
            raise

    def _follow_up(self) -> list[str]:
        turn, transcript = self._turn, self._progress.transcript
        self._read_ending()
        has_last_word = transcript.ends_in_words
        turn.add_steps(transcript.take_steps(finished_only=False), self._visit.call.keeps_steps)
        late = [late["note"] for late in turn.late.values() if late.get("note")]
        if follow_up := [*self._rejection_notes(has_last_word), *late]:
            return follow_up
        if self._stop_reason == "cancelled":
            raise self._no_answer("It cancelled its own turn")
        has_output = transcript.has_content or (turn.usage or {}).get("output")
        if self._stop_reason == "end_turn" and not has_output:
            raise self._no_answer("It ended its turn with no text and no tool call")
        return self._repair_notes()

    async def finish(self) -> None:
        """Record the turn, free the session, and leave the answer in the state."""
        visit, turn, process, record = self._visit, self._turn, self._process, self._binding.current
        transcript = self._progress.transcript
        words = self._last_words()
        is_last = not turn.steps or (words is turn.steps[-1] and not words["calls"])
        turn.steps = turn.steps[:-1] if is_last else turn.steps
        turn.answer = {
            **{key: words[key] for key in ("id", "text", "images")},
            "is_last": is_last,
            "data": self._data,
            "session_id": record.session_id,
            "turn": record.turn + 1,
            "stop_reason": self._stop_reason,
            "model_name": self._model_name(),
            "cost": self._cost(),
        }
        turn.late = {}
        process.last_message_id = transcript.last_message_id
        await self._binding.finish_turn(
            visit.io,
            visit.run,
            cursor=transcript.cursor,
            system=system_digest(process.setup) or record.system,
            cost=transcript.cost["amount"] if transcript.cost else record.cost,
        )
        if process.turn:
            process.turn.progress = None  # a warm session keeps no transcript
        is_released = visit.call.lease.rest == "release"
        if (freed := visit.call.lease.let_go()) and is_released:
            await visit.io.wait(freed)  # another worker may take the next turn at once
        message = answer_message(visit.call, turn)
        await self._broadcast.answer(message)
        announce(visit, {"type": "acp.prompt.completed", **message.response_metadata["acp"]})
        self._check_output(words["text"])

    def _read_ending(self) -> None:
        reply, process, transcript = self._progress.ending, self._process, self._progress.transcript
        if isinstance(reply, dict):
            ending = process.provider.read_ending(reply, transcript.annotated, transcript.text)
            transcript.annotated = []
            if ending.failure is None:
                self._stop_reason = process.scrubber.text(
                    as_text(reply.get("stopReason")) or "end_turn"
                )
                self._model = ending.model or self._model
                if ending.usage:
                    self._spent = (self._spent or Usage()) + ending.usage
                    self._turn.usage = asdict(Usage(**(self._turn.usage or {})) + ending.usage)
                return
            reply = RPCError({"message": ending.failure})
        if isinstance(reply, RPCError):
            stderr = process.connection.stderr
            raise explain(reply, process.provider, "answer", stderr, ACPPromptError) from reply
        assert reply is not None
        raise reply

    def _rejection_notes(self, has_last_word: bool) -> list[str]:
        turn = self._turn
        rejections, turn.rejections = turn.rejections, []
        has_answer = has_last_word and self._stop_reason != "cancelled"
        untold = [rejection for rejection in rejections if rejection["reason"] or not has_answer]
        if untold and turn.rejection_prompts == _MAX_REJECTION_PROMPTS:
            raise ACPPermissionError(
                f"It kept asking for what was rejected ({untold[-1]['call']}), after being told "
                f"{_MAX_REJECTION_PROMPTS} times. Allow the call, or change the task."
            )
        turn.rejection_prompts += bool(untold)
        return [notes.rejected(rejection["call"], rejection["reason"]) for rejection in untold]

    def _repair_notes(self) -> list[str]:
        response_format = self._visit.spec.response_format
        if response_format is None:
            return []
        try:
            self._data = response_format.find(self._last_words()["text"], self._process.scrubber)
            self._misfit = None
        except Misfit as misfit:
            self._misfit = misfit
            if self._stop_reason == "end_turn" and self._turn.repair_prompts < _MAX_REPAIR_PROMPTS:
                self._turn.repair_prompts += 1
                return [
                    notes.repair(str(misfit)),
                    notes.response_format(response_format.json_schema),
                ]
        return []

    def _last_words(self) -> JSONObject:
        silence = {"id": self._progress.transcript.step_id, "text": "", "images": [], "calls": []}
        return next((s for s in reversed(self._turn.steps) if s["text"] or s["images"]), silence)

    def _model_name(self) -> str:
        process, setting = self._process, self._process.settings.get("model")
        model = self._model or (setting and process.provider.model_name(setting))
        return process.scrubber.text(model or self._visit.spec.agent_name)

    def _cost(self) -> JSONObject | None:
        if (running := self._progress.transcript.cost) is None:
            return None
        before, amount = self._binding.current.cost, running["amount"]
        return running | {"amount": round(amount - before if amount >= before else amount, 12)}

    def _check_output(self, text: str) -> None:
        output, stop_reason = self._visit.options["output"], self._stop_reason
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
