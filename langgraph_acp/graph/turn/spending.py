"""Holds a live turn to its node's `limits`."""

from collections.abc import Iterable

from ...protocol.transcript import Event, describe
from ...protocol.usage import Usage
from ...protocol.values import as_object
from ...runtime.effects import Effects
from ...runtime.live_turn import LiveTurn
from ..limits.budget import Budget
from ..options.toolbox import Toolbox


class Spending:
    """A call is stored only once it has ended, since a restart has the agent ask for it again."""

    def __init__(self, io: Effects, budget: Budget, live: LiveTurn, stamp: str) -> None:
        self.budget, self._io, self._live, self._stamp = budget, io, live, stamp
        self._has_gone_on, self._counts_calls = False, budget.limits.tool_calls is not None
        self._running = set(live.transcript.running_ids if self._counts_calls else ())
        for call_id in self._running - live.excess.keys():
            budget.admit_call(self._name(call_id), has_started=True)

    @property
    def must_stop(self) -> bool:
        """Calls within the limit may end first, unless the agent goes on regardless."""
        is_over = self._has_gone_on or self._live.ending is not None
        return bool(self._live.excess) and (is_over or not self._admitted())

    @property
    def awaits_request(self) -> bool:
        """Whether the first call past the limit seems to run, and may yet turn out to ask."""
        live = self._live
        call_id, state = next(iter(live.excess.items()))
        is_open = state == "announced" and len(live.excess) == 1 and live.ending is None
        return is_open and live.transcript.call(call_id).status == "in_progress"

    async def count_calls(self, events: Iterable[Event]) -> None:
        excess, known = self._live.excess, self._running
        for event in events if self._counts_calls else ():
            call_id = event["tool_call_id"]
            # A call under the id of one that has ended comes as an update.
            is_open = event["status"] not in ("completed", "failed")
            is_new = event["type"] == "acp.tool.started" or (is_open and call_id not in known)
            if is_new:
                known.add(call_id)
                self._has_gone_on |= "ended" in excess.values() or "refused" in excess.values()
                if not self.budget.admit_call(self._name(call_id)):
                    excess[call_id] = "announced"
            elif event["type"] == "acp.tool.completed":
                known.discard(call_id)
                if call_id not in excess:
                    await self._end_call(call_id)
                elif excess[call_id] != "refused":
                    excess[call_id] = "ended"

    async def count_unfinished(self, usage: Usage | None, cost: float) -> None:
        """The turn has been stopped, or has failed. No restart will take these calls up."""
        for call_id in sorted(self._running - self._live.excess.keys()):
            self._running.discard(call_id)
            await self._end_call(call_id)
        await self.count_prompt(usage, cost)

    def refuse_excess_tools(self, toolbox: Toolbox) -> None:
        """The graph's tools need no approval, so their calls are known by name and arguments."""
        live = self._live
        for call_id in [call_id for call_id, state in live.excess.items() if state == "announced"]:
            call = live.transcript.real_call(call_id)
            made = toolbox.meant_by(describe(call)), call.args
            for request in reversed(live.new_calls):
                asked = request.params.get("name"), as_object(request.params.get("arguments"))
                if asked == made and request.is_open:
                    request.reply.cancel()
                    live.excess[call_id] = "refused"
                    break

    async def count_prompt(self, usage: Usage | None, cost: float) -> None:
        """`cost` is that of the whole live turn so far."""
        live, tokens = self._live, usage.input + usage.output if usage else 0
        more, live.counted_cost = cost - live.counted_cost, cost
        if tokens or more:
            name = self._name(f"prompt {next(live.prompt_numbers)}")
            await self.budget.add(self._io, name, tokens=tokens, cost=more)

    async def _end_call(self, call_id: str) -> None:
        name = self._name(f"call {next(self._live.prompt_numbers)}")
        await self.budget.end_call(self._io, self._name(call_id), name)

    def _admitted(self) -> list[str]:
        return [each for each in self._live.transcript.running_ids if each not in self._live.excess]

    def _name(self, part: str) -> str:
        return f"{self._stamp} {part}"
