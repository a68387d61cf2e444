"""Opens a turn's inlet, and keeps its messages in a ledger, for a restart or another worker."""

from concurrent.futures import Future

from ...protocol.values import digest
from ...runtime.effects import Effects
from ...runtime.inlet import Inlet, Steered
from ...runtime.pool import PoolState
from ...sessions.decision import Facts
from ..storage.binding import Binding

ANSWERED_ELSEWHERE = "steered, and answered by a fallback"  # the name of a ledger


class Channel:
    """One invocation's use of an inlet."""

    def __init__(
        self,
        name: str,
        node: str,
        binding: Binding,
        pool: PoolState,
        done: Future[None],
        *,
        is_async: bool,
    ) -> None:
        self.is_async = is_async
        # Then another process may have the inlet too, and store a message at any time.
        self._is_inherited = binding.record is not None and binding.record.steering == name
        self._is_stored = binding.run.saver is not None
        # An attempt that failed before it wrote its record has flagged the one before, if any.
        self._has_read = binding.record is not None and not binding.records.is_flagged
        self._binding, self._pool, self._done = binding, pool, done
        self._ledger = binding.ledger(f"steering {name}")
        known = pool.inlets.get(binding.owner)
        if known and not self._goes_on_with(known, name):
            known.stop()
            pool.unanswered.pop(binding.owner, None)
            known = None
        self.inlet = known or Inlet(name, binding.owner[0], node, self)
        self.inlet.source, self.inlet.state = self, "open"
        pool.inlets[binding.owner] = self.inlet

    def _goes_on_with(self, known: Inlet, name: str) -> bool:
        """A thread may be deleted, or its id used with another saver. Then memory is no guide."""
        if known.name != name or known.state == "finished":
            return False
        return not self._is_stored or (known.state == "open" and known.source.stamp == self.stamp)

    @property
    def stamp(self) -> str | None:
        return record.stamp if (record := self._binding.record) else None

    @property
    def is_running(self) -> bool:
        return not self._done.done() or self._pool.has_live_turn(self.inlet)

    async def keep(self, io: Effects, message: Steered) -> bool:
        if self._done.done():  # its question may have been answered on another worker
            latest = await self._binding.records.latest(io)
            if not latest or latest.is_finished or latest.stamp != self.stamp:
                return False
        await self._binding.records.flag(io)
        await self._ledger.put(io, message.id, {"id": message.id, "text": message.text})
        if not self._is_stored:
            self._pool.unanswered[self._binding.owner] = self.inlet
        return True

    async def recall(self, io: Effects) -> None:
        """Take in what earlier attempts and other processes have stored."""
        is_current, self._has_read = self._has_read and not self._is_inherited, True
        entries = [] if is_current else await self._ledger.read(io)
        delivered = {entry["id"] for entry in entries if "text" not in entry}
        self.inlet.recall(
            Steered(e["id"], e["text"], e["id"] in delivered) for e in entries if "text" in e
        )
        if entries:
            answered = await self._binding.ledger(ANSWERED_ELSEWHERE).read(io)
            self.inlet.drop(entry["id"] for entry in answered)

    async def mark_delivered(self, io: Effects, message: Steered) -> None:
        message.is_delivered = True
        await self._ledger.put(io, f"{message.id} delivered", {"id": message.id})

    def close(self, *, is_parked: bool) -> None:
        if self.inlet.state == "finished":
            self._pool.unanswered.pop(self._binding.owner, None)
        elif not is_parked and self.inlet.source is self:
            self.inlet.stop()


def inlet_name(facts: Facts, key: str) -> str:
    """It stays the same until the graph has an answer, or goes back to before the turn."""
    latest = facts.latest
    is_answered = latest and latest.is_finished and facts.standing == "past"
    if latest and latest.steering and facts.standing != "elsewhere" and not is_answered:
        return latest.steering
    return digest([key, latest and latest.stamp])
