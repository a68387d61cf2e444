"""With `portable`, stores what another worker would need to go on with the turn."""

import time
from contextlib import suppress
from dataclasses import replace

from ...agents.session_files import Moment
from ...errors import ACPSessionError, ACPWorkspaceError
from ...runtime.live_turn import LiveTurn
from ..invocation.invocation import NodeRun
from ..portable.session import save_session
from ..storage.binding import Binding

_SECONDS_APART = 10  # between the saves of a turn at work, each of which writes records too


class Saving:
    """Without `portable`, it does nothing."""

    def __init__(self, node: NodeRun, binding: Binding, live: LiveTurn) -> None:
        self._node, self._binding, self._live = node, binding, live
        self._process, self._is_on = node.lease.process, node.options["portable"]
        self._due = 0.0

    async def session(self, moment: Moment) -> None:
        """The binding's next record makes the save count."""
        if self._is_on:
            saved = await save_session(self._node.io, self._binding, self._process, moment)
            self._binding.record = replace(self._binding.current, saved=saved)

    async def before_pause(self) -> None:
        await self.session("waiting")  # first, since it stops a run that was overtaken
        await self._node.files.save(self._node.io, self._node.run)

    async def after_calls(self) -> None:
        """A run that is cancelled or killed can save nothing more, so it saves as it goes."""
        is_between_calls = self._live.ending is None and not self._live.transcript.has_running_calls
        if self._is_on and is_between_calls and time.monotonic() >= self._due:
            if await self.so_far():
                await self._binding.save(self._node.io)
            self._due = time.monotonic() + _SECONDS_APART

    async def so_far(self) -> bool:
        """Save what can be saved, and tell whether the binding needs a record for it."""
        before = self._binding.current.saved
        # The turn's end meets the same obstacle and raises, or it has an error that says more.
        with suppress(ACPSessionError):
            await self.session("working")
        with suppress(ACPWorkspaceError):
            await self._node.files.save(self._node.io, self._node.run)
        return self._binding.current.saved != before
