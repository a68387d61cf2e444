"""Passes a turn's events on: to the `custom` stream, and to callbacks as model and tool runs."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
)
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphInterrupt

from ...protocol.transcript import Event
from ...protocol.values import JSONObject
from .. import internals
from ..messages.content import in_words, safe_name, text_block
from ..visit import Visit


def announce(visit: Visit, event: Event) -> None:
    visit.runtime.stream_writer({**event, "agent": visit.spec.agent_name, "node": visit.call.node})


class Broadcast:
    """Each message is a chat model's run, whose tokens have the id of the message they become."""

    def __init__(self, visit: Visit) -> None:
        self.prompt: Sequence[JSONObject] = ()  # the input of the next run
        self._visit = visit
        self._manager: Any = (
            get_async_callback_manager_for_config(visit.config)
            if visit.io.is_async
            else get_callback_manager_for_config(visit.config)
        )
        self._wants_protocol = internals.streams_protocol_events(visit.config)
        self._model_run: Any = None
        self._message_id: str | None = None
        self._pieces: list[str] = []
        self._tool_runs: dict[str, Any] = {}

    async def send(self, events: Sequence[Event]) -> None:
        for event in events:
            announce(self._visit, event)
            if not self._manager.handlers:
                continue
            if event["type"] == "acp.message.delta":
                await self._token(event["message_id"], event["text"])
            elif event["type"].startswith("acp.tool."):
                await self._tool(event)

    async def answer(self, message: AIMessage) -> None:
        """End with the answer, the only message that carries the turn's usage."""
        if not self._manager.handlers:
            return
        if self._message_id != message.id:
            await self._start_message(message.id)
        if self._pieces and (images := _images(message)):
            await self._chunk("", [*images])
        await self._end_message(message)
        await self._end_tools(RuntimeError("The turn ended before the call did."))

    async def spent(self, message: AIMessage) -> None:
        """Report the usage of a turn that has no answer to carry it."""
        await self._end_message()
        await _done((await self._start_run(is_streamed=False)).on_llm_end(_result(message)))

    async def pause(self) -> None:
        await self._end_message()
        if self.prompt:  # it has said nothing yet, and the trace would lack the prompt
            await self.spent(AIMessage(""))
        await self._end_tools(GraphInterrupt())  # as for any tool: it starts again on resume

    async def fail(self, error: BaseException) -> None:
        if model_run := self._model_run or (self.prompt and await self._start_run()):
            self._model_run = None
            await _done(model_run.on_llm_error(error))
        await self._end_tools(error)

    async def _start_message(self, message_id: str | None) -> None:
        await self._end_message()
        self._model_run, self._message_id = await self._start_run(), message_id

    async def _start_run(self, *, is_streamed: bool = True) -> Any:
        agent, manager = self._visit.spec.agent_name, self._manager.copy()
        if not is_streamed:
            manager.add_tags([TAG_NOSTREAM], inherit=False)
        prompt, self.prompt = ([HumanMessage(in_words(self.prompt))] if self.prompt else []), ()
        [run] = await _done(manager.on_chat_model_start({"name": agent}, [prompt], name=agent))
        return run

    async def _token(self, message_id: str, text: str) -> None:
        if message_id != self._message_id:
            await self._start_message(message_id)
        if self._wants_protocol:
            if not self._pieces:
                await self._protocol("message-start", role="ai", id=message_id)
                await self._protocol("content-block-start", index=0, content=text_block(""))
            delta = {"type": "text-delta", "text": text}
            await self._protocol("content-block-delta", index=0, delta=delta)
        self._pieces.append(text)
        await self._chunk(text, text)

    async def _chunk(self, token: str, content: str | list[str | dict[str, Any]]) -> None:
        message = AIMessageChunk(
            content=content, id=self._message_id, name=self._visit.call.speaker
        )
        chunk = ChatGenerationChunk(message=message)
        await _done(self._model_run.on_llm_new_token(token, chunk=chunk))

    async def _end_message(self, message: AIMessage | None = None) -> None:
        if self._model_run is None:
            return
        text = "".join(self._pieces)
        message = message or AIMessage(text, id=self._message_id, name=self._visit.call.speaker)
        if self._wants_protocol and text:
            await self._protocol("content-block-finish", index=0, content=text_block(text))
            for index, image in enumerate(_images(message), 1):
                await self._protocol("content-block-start", index=index, content=image)
                await self._protocol("content-block-finish", index=index, content=image)
            usage = {"usage": message.usage_metadata} if message.usage_metadata else {}
            await self._protocol("message-finish", metadata=message.response_metadata, **usage)
        model_run, self._model_run, self._message_id, self._pieces = self._model_run, None, None, []
        await _done(model_run.on_llm_end(_result(message)))

    async def _protocol(self, event: str, **fields: Any) -> None:
        await _done(self._model_run.on_stream_event({"event": event, **fields}))

    async def _tool(self, event: Event) -> None:
        toolbox, call_id = self._visit.spec.toolbox, event["tool_call_id"]
        if toolbox and toolbox.meant_by(event):
            return  # the `tools` node reports its own
        name, is_end = safe_name(event["name"]), event["type"] == "acp.tool.completed"
        # An agent announces a call before it knows the arguments.
        has_input = event["status"] == "in_progress" or (
            event["args"] and event["status"] == "pending" and event["type"] == "acp.tool.updated"
        )
        if call_id not in self._tool_runs and (has_input or is_end):
            args = event["args"]
            self._tool_runs[call_id] = await _done(
                self._manager.on_tool_start(
                    {"name": name}, json.dumps(args), name=name, inputs=args, tool_call_id=call_id
                )
            )
        if is_end and event["status"] == "failed":
            error = RuntimeError(event["output"] or "The call failed.")
            await _done(self._tool_runs.pop(call_id).on_tool_error(error))
        elif is_end:
            output = ToolMessage(event["output"], tool_call_id=call_id, name=name)
            await _done(self._tool_runs.pop(call_id).on_tool_end(output))

    async def _end_tools(self, error: BaseException) -> None:
        while self._tool_runs:
            await _done(self._tool_runs.popitem()[1].on_tool_error(error))


def _images(message: AIMessage) -> list[JSONObject]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block["type"] != "text"]


def _result(message: AIMessage) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=message)]])


async def _done(returned: Any) -> Any:
    """Callback managers have the same methods, sync or async."""
    return await returned if inspect.isawaitable(returned) else returned
