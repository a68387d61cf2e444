"""Reads how each prompt ended, and adds up what the turn has used."""

from dataclasses import asdict, replace

from ...agents.replies import Ending
from ...protocol.usage import Usage
from ...protocol.v1 import RPCError
from ...protocol.values import JSONObject, as_text
from .context import TurnContext
from .journal import stopped_work


class Meter:
    """It lasts for one graph step.

    Attributes:
        spent: The tokens of this step, which no checkpoint has yet.
    """

    def __init__(self, context: TurnContext) -> None:
        self._turn, self._binding, self._live = context.turn, context.binding, context.live
        self._io, self._process = context.io, context.process
        self._agent, self._model = context.node.checked.agent_name, ""
        self.stop_reason = ""
        self.spent: Usage | None = None

    def read_ending(self) -> Usage | None:
        reply, process, transcript = self._live.ending, self._process, self._live.transcript
        if isinstance(reply, dict):
            ending = process.provider.read_ending(reply, transcript.annotated, transcript.text)
            transcript.annotated = []
            if ending.failure is None:
                self.stop_reason = process.scrubber.text(
                    ending.stop_reason or as_text(reply.get("stopReason")) or "end_turn"
                )
                self._live.is_unstored |= ending.is_unstored
                self._model = ending.model or self._model
                if usage := self._usage(ending):
                    self.spent = (self.spent or Usage()) + usage
                    self._turn.usage = asdict(Usage(**(self._turn.usage or {})) + usage)
                return usage
            reply = RPCError({"message": ending.failure})
        if isinstance(reply, RPCError):
            raise process.explain(reply) from reply
        assert reply is not None
        raise reply

    async def facts(self) -> JSONObject:
        return {
            "session_id": self._binding.current.session_id,
            "turn": self._binding.current.turn + 1,
            "model_name": self.model_name(),
            "cost": self._cost(),
            "stopped": await self._stopped_work(),
        }

    def amount(self) -> float:
        return float(cost["amount"]) if (cost := self._cost()) else 0.0

    def _usage(self, ending: Ending) -> Usage | None:
        record, total = self._binding.current, ending.session_usage
        if total is None:
            return ending.usage
        self._binding.record = replace(record, tokens=asdict(total))
        is_known = record.tokens or not record.is_stored
        gained = total.since(Usage(**record.tokens or {})) if is_known else None
        return max(filter(None, (ending.usage, gained)), key=lambda u: u.input, default=None)

    async def _stopped_work(self) -> JSONObject | None:
        """What earlier sendings did, as far as this turn's own lists lack it."""
        entries = []
        for stamp in self._binding.current.stopped:
            entries += await self._binding.ledger(stamp).read(self._io)
        if not entries:
            return None
        calls = (call for step in self._turn.steps for call in step["calls"])
        known = {each["tool_call_id"] for each in (*calls, *self._turn.decisions)}
        return stopped_work(entries, known)

    def model_name(self) -> str:
        process, setting = self._process, self._process.settings.get("model")
        model = self._model or (setting and process.provider.model_name(setting))
        return process.scrubber.text(model or self._agent)

    def _cost(self) -> JSONObject | None:
        if (running := self._live.transcript.cost) is None:
            return None
        before, amount = self._binding.current.cost, running["amount"]
        return running | {"amount": round(amount - before if amount >= before else amount, 12)}
