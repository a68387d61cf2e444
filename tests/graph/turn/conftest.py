import math

import pytest

from langgraph_acp.graph.turn import follow
from langgraph_acp.runtime.effects import Awaiting, Blocking
from tests.support.scripted import heard
from tests.support.waiting import POLL


class TurnClock:
    """The time that a turn's timeouts count. A stall of the host or of the agent adds none.

    It passes only in `advance`, and while the turn waits through a `silence` or a `hang`.
    """

    def __init__(self, scripted):
        self._scripted, self._now = scripted, 0.0
        self._silence, self._mark = 0.0, None

    def monotonic(self):
        return self._now

    def advance(self, seconds):
        self._now += seconds

    def silence(self, seconds):
        """Directives that keep the agent silent for that long."""
        self._silence, self._mark = seconds, "silence"
        return f"{heard('all')} [[wait silence]]"

    def hang(self, how=""):
        """Directives that keep it silent until it is cancelled."""
        self._silence, self._mark = math.inf, "hang"
        return f"{heard('all')} [[hang {how}]]"

    def timing(self, real_wait):
        async def wait(io, future, timeout=None):
            if timeout is None:
                return await real_wait(io, future)
            deadline = self._now + timeout
            while self._now < deadline:
                is_silent = self._silence and self._scripted.reached(self._mark)
                seconds = min(self._silence, deadline - self._now) if is_silent else POLL
                if await real_wait(io, future, seconds):
                    return True
                if is_silent:
                    self._pass_in_silence(seconds)
            return False

        return wait

    def _pass_in_silence(self, seconds):
        self._now += seconds
        self._silence -= seconds
        if not self._silence:
            self._scripted.open_gate("silence")


@pytest.fixture
def clock(scripted, monkeypatch):
    clock = TurnClock(scripted)
    monkeypatch.setattr(follow, "time", clock)
    for effects in (Awaiting, Blocking):
        monkeypatch.setattr(effects, "wait", clock.timing(effects.wait))
    return clock
