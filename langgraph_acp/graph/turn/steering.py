"""Gets each steered message to the model once: into the open prompt, or with the next.

An agent that accepts a message may still drop it, if its prompt is then cancelled. So whenever a
prompt has not simply run to its end, the session's files are asked what the model has been given.
"""

from collections.abc import Iterable

from ...messages import notes
from ...protocol.values import JSONObject, text_block
from ...runtime.effects import Effects
from ...runtime.inlet import Steered
from ...runtime.live_turn import LiveTurn
from ...runtime.process import AgentProcess
from ..steering.channel import Channel

_REPLY_SECONDS = 5


class Steering:
    def __init__(
        self, io: Effects, channel: Channel, process: AgentProcess, live: LiveTurn
    ) -> None:
        self._io, self._channel, self._process, self._live = io, channel, process, live
        self._inlet = live.inlet = channel.inlet
        self._inlet.wake = live.mailbox.nudge

    @property
    def answered(self) -> list[JSONObject]:
        return self._inlet.in_brief

    @property
    def awaits_reply(self) -> bool:
        return any(message.is_in_prompt for message in self._inlet.undelivered)

    async def take_over(
        self, handed_on: Iterable[tuple[str, str]], *, is_same_conversation: bool
    ) -> None:
        """Before a turn's first prompt, learn what became of those that earlier attempts had."""
        for message_id, text in handed_on:
            await self._channel.keep(self._io, message := Steered(message_id, text))
            self._inlet.recall([message])
        await self._channel.recall(self._io)
        for message in self._inlet.messages:
            message.injection, message.is_in_prompt = None, False
            if not is_same_conversation:
                message.is_delivered = False
            elif not message.is_delivered and await self._has_received(message):
                await self._channel.mark_delivered(self._io, message)

    def for_prompt(self) -> list[JSONObject]:
        due = self._inlet.undelivered
        for message in due:
            message.is_in_prompt = True
        return [*map(_block, due)]

    def inject(self) -> None:
        """Not while a request is open: agents then put the message off, or lose it."""
        live = self._live
        if "steering" not in self._process.capabilities.session or not live.transcript.is_heard:
            return
        for message in self._inlet.undelivered:
            if not (message.injection or message.is_in_prompt or live.running_calls):
                message.injection = self._process.steer([_block(message)])

    async def notice_reply(self) -> None:
        """The model has shown that it got the open prompt."""
        for message in self._inlet.undelivered:
            if message.is_in_prompt:
                await self._channel.mark_delivered(self._io, message)

    async def settle(self, *, has_run_to_end: bool) -> None:
        """A prompt has ended."""
        await self.notice_reply()
        for message in self._inlet.undelivered:
            injection, message.injection = message.injection, None
            if injection is None:
                continue
            is_answered = await self._io.wait(injection, _REPLY_SECONDS)
            if is_answered and not injection.result():
                continue
            if (is_answered and has_run_to_end) or await self._has_received(message):
                await self._channel.mark_delivered(self._io, message)

    async def is_due(self) -> bool:
        await self._channel.recall(self._io)
        return bool(self._inlet.undelivered)

    def finish(self) -> bool:
        """Close the inlet, unless one more message has come."""
        return self._inlet.finish()

    async def _has_received(self, message: Steered) -> bool:
        process = self._process
        asked = process.launch.env, str(process.session_id), message.id
        return bool(await self._io.offload(process.provider.has_received, *asked))


def _block(message: Steered) -> JSONObject:
    return text_block(notes.steered(message.id, message.text))
