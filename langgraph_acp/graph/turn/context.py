"""Gives the `prompt` node its live turn, new or parked, with all that it takes to follow it."""

from ...runtime.live_turn import LiveTurn
from ...sessions.question import PLAN
from ...sessions.seen import corrected
from ...sessions.turn_state import TurnState
from ..invocation.invocation import NodeRun
from ..limits.budget import Budget
from ..opening.session import OpenSession
from ..storage.binding import Binding
from .callbacks import Callbacks
from .journal import Journal
from .judge import Judge
from .output import TurnOutput
from .saving import Saving
from .spending import Spending
from .steering import Steering

# A blocked event loop would never finish its save, so the wait has an end.
_SAVE_WAIT_SECONDS = 2


class TurnContext:
    """The turn in its three places: the graph's state, the binding, and the agent's process."""

    def __init__(
        self,
        node: NodeRun,
        turn: TurnState,
        binding: Binding,
        live: LiveTurn,
        budget: Budget | None,
    ) -> None:
        self.node, self.io, self.turn, self.binding, self.live = node, node.io, turn, binding, live
        self.process = node.lease.process
        self.journal = Journal(binding.ledger(binding.current.stamp), live.journal_numbers)
        self.output = TurnOutput(node.checked, node.placement, turn)
        self.callbacks = Callbacks(node)
        self.saving = Saving(node, binding, live)
        self.judge = Judge(node.checked, node.placement.name, node.runtime, self.process)
        record, invocation = binding.current, node.invocation
        channel = invocation.channel or invocation.open_channel(
            record.steering or record.stamp, binding, is_async=self.io.is_async
        )
        self.steering = Steering(self.io, channel, self.process, live)
        self.spending = Spending(self.io, budget, live, record.stamp) if budget else None

    @property
    def is_planning(self) -> bool:
        return self.process.setup.is_planning and PLAN not in self.binding.scopes

    def keep_steps(self, *, finished_only: bool) -> None:
        """Move the live turn's steps to the state, with calls' details only if those are read."""
        options = self.node.options
        is_read = callable(options["output"]) or self.node.placement.kind == "function"
        steps = self.live.transcript.take_steps(finished_only=finished_only)
        self.turn.add_steps(steps, is_read or options["output_mode"] == "full_history")


async def start_turn(node: NodeRun, binding: Binding, opened: OpenSession) -> LiveTurn:
    """Record the turn, so that its prompt can be sent."""
    # After a crash, the graph must come back to this very step to find the record.
    for save in node.run.pending_saves():
        await node.io.wait(save, _SAVE_WAIT_SECONDS)
    binding.record = record = opened.record
    await binding.save(node.io)
    store = node.options.get("session_store")
    if store and binding.store_key and record.stored_as != record.session_id:
        await node.io.finish(store.put(*binding.store_key, record.session_id))
        await binding.save(node.io, stored_as=record.session_id)
    process = node.lease.process
    for update in process.take_strays():
        node.announce({"type": "acp.raw", "update": update, "outside_turn": True})
    judge = Judge(node.checked, node.placement.name, node.runtime, process)
    return process.start_turn(record.stamp, binding.owner, opened.heard, judge.answer_stray)


def parked_turn(node: NodeRun, turn: TurnState, binding: Binding) -> LiveTurn | None:
    """The live turn, if it is the recorded one and stands just where the graph left it."""
    if not binding.has_open_turn or binding.current.thread != binding.thread:
        return None
    heard, sends_messages = binding.current.heard, "prompt" not in node.options
    # A message that was changed while the question waited ends the work on its old text.
    if (
        heard
        and sends_messages
        and not turn.calls
        and corrected(node.messages(), heard, is_at_work=True)
    ):
        return None
    node.lease.take_parked(binding.current.stamp)
    live = node.lease.process.turn if node.lease.slot else None
    if live and live.pause == turn.pause:
        return live
    node.lease.park()  # for `open_session` to discard, if the conversation goes on in that session
    return None
