"""With `full_history`, shows a turn's steps as they happen, as `create_agent` shows its own."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from ...compat.streams import mark_as_streamed, stream_message
from ...protocol.transcript import Event, Transcript, describe
from ..invocation.invocation import NodeRun
from ..state.history import as_waiting, result_id, write_for
from .callbacks import Callbacks, has_input
from .output import TurnOutput


class LiveSteps:
    def __init__(
        self, node: NodeRun, output: TurnOutput, transcript: Transcript, callbacks: Callbacks
    ) -> None:
        self._node, self._output = node, output
        self._transcript, self._callbacks = transcript, callbacks
        self._shown = set(transcript.running_ids)  # before the pause that this run ends
        self._growing: dict[str, Event] = {}  # the calls whose arguments are still coming

    async def stream(self, events: Sequence[Event]) -> None:
        """Pass the events on, and add reasoning, calls and results to the `messages` stream."""
        for event in events:
            is_call = event["type"].startswith("acp.tool.")
            is_end = event["type"] == "acp.tool.completed"
            if event["type"] in ("acp.thought.delta", "acp.message.delta"):
                await self._close_calls(but_of=event["message_id"])
            if event["type"] == "acp.thought.delta":
                await self._callbacks.reasoning(event["message_id"], event["text"])
            elif is_call and (is_end or has_input(event)):
                await self._show_call(event, is_whole=event["status"] != "pending")
            await self._callbacks.send([event])
            if is_end:
                place = self._transcript.place_of(event["tool_call_id"])
                stream_message(self._node.config, self._output.tool_message(event, *place))

    async def pause(self) -> list[BaseMessage]:
        """What to write to `messages`, so that a reloaded page has all that was on screen."""
        node, output, turn = self._node, self._output, self._output.turn
        for call in self._transcript.running_calls():
            await self._show_call(describe(call), is_whole=True)
        if not node.placement.is_alone:
            return []
        messages = output.step_messages(turn.steps_written)
        turn.steps_written = len(turn.steps)
        if node.checked.replaces_messages:
            waiting = [
                as_waiting(output.ai_message(step), [call["status"] for call in step["calls"]])
                for step in self._transcript.open_steps()
            ]
            mark_as_streamed(node.config, [str(message.id) for message in waiting])
            messages += waiting
        return history_write(node.config, node.messages(), messages)

    def streamed_ids(self) -> list[str]:
        """Those of the finished steps and their results, by this run or an earlier one."""
        ids = []
        for step in self._output.turn.steps:
            calls = enumerate(step["calls"], 1)
            ended = (n for n, call in calls if call["status"] in ("completed", "failed"))
            ids += [step["id"]] if step["calls"] else []
            ids += [result_id(step["id"], number) for number in ended]
        return ids

    async def _show_call(self, call: Event, *, is_whole: bool) -> None:
        """An agent may report a call's arguments one at a time, with no sign after the last."""
        if (call_id := call["tool_call_id"]) in self._shown:
            return
        step_id, number = self._transcript.place_of(call_id)
        await self._close_calls(but_of=step_id)
        earlier = self._growing.pop(call_id, None)
        if is_whole:
            self._shown.add(call_id)
        else:
            self._growing[call_id] = call
        if is_whole or earlier is None or earlier["args"] != call["args"]:
            named = self._output.tool_call(call)
            await self._callbacks.tool_call(step_id, named, number - 1, is_whole=is_whole)

    async def _close_calls(self, *, but_of: str) -> None:
        """Before another message begins."""
        for call_id, call in list(self._growing.items()):
            if self._transcript.place_of(call_id)[0] != but_of:
                await self._show_call(call, is_whole=True)


def history_write(
    config: RunnableConfig, held: Sequence[BaseMessage], new: Sequence[BaseMessage]
) -> list[BaseMessage]:
    """The write that adds these to `messages`, in a graph that runs alone."""
    write = write_for(held, new)
    if write and write[0].type == "remove":  # it holds the whole conversation again
        mark_as_streamed(config, [str(message.id) for message in (write[0], *held)])
    return write
