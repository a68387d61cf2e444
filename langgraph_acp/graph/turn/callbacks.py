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

from ...compat.streams import streams_protocol_events
from ...messages.content import in_words, safe_name
from ...protocol.transcript import Event
from ...protocol.values import JSONObject
from ..invocation.invocation import NodeRun


class Callbacks:
    """Each message is a chat model's run, whose tokens have the id of the message they become."""

    def __init__(self, node: NodeRun) -> None:
        self.prompt: Sequence[JSONObject] = ()  # the input of the next run
        self._node = node
        self._manager: Any = (
            get_async_callback_manager_for_config(node.config)
            if node.io.is_async
            else get_callback_manager_for_config(node.config)
        )
        self._wants_protocol = streams_protocol_events(node.config)
        self._model_run: Any = None
        self._message_id: str | None = None
        self._pieces: list[str] = []
        self._calls: list[JSONObject] = []
        self._open_args: dict[str, str] = {}  # the JSON that each unfinished call has streamed
        self._has_streamed = False  # then a stream takes no more of the message whole
        self._blocks = 0  # of the message, as protocol events count them
        self._block: tuple[str, list[str]] | None = None  # the open one's type and pieces
        self._tool_runs: dict[str, Any] = {}

    @property
    def has_listeners(self) -> bool:
        return bool(self._manager.handlers)

    async def send(self, events: Sequence[Event]) -> None:
        self._node.runtime.heartbeat()
        for event in events:
            self._node.announce(event)
            if not self.has_listeners:
                continue
            if event["type"] == "acp.message.delta":
                await self._token(event["message_id"], event["text"])
            elif event["type"].startswith("acp.tool."):
                await self._tool(event)

    async def reasoning(self, message_id: str, text: str) -> None:
        if self.has_listeners:
            await self._add_to_block(message_id, "reasoning", text)
            await self._chunk("", "", additional_kwargs={"reasoning_content": text})

    async def tool_call(
        self, message_id: str, call: JSONObject, index: int, *, is_whole: bool
    ) -> None:
        """Stream what is new in a call's arguments, as a model streams their JSON."""
        if not self.has_listeners:
            return
        if message_id != self._message_id:
            await self._start_message(message_id)
        text, sent = json.dumps(call["args"])[:-1], self._open_args.pop(call["id"], "")
        piece = text[len(sent) :] if not sent or text.startswith(f"{sent},") else ""
        if is_whole:
            self._calls.append(call)
            piece += "}"
        else:
            self._open_args[call["id"]] = sent + piece
        if is_whole and self._wants_protocol:
            await self._whole_block({"type": "tool_call", **call})
        chunk = ({} if sent else call) | {"args": piece, "index": index}
        await self._chunk("", "", tool_call_chunks=[chunk])

    async def answer(self, message: AIMessage) -> None:
        """End with the answer, the only message that carries the turn's usage."""
        if self._message_id != message.id:
            await self._start_message(message.id)
        if self._has_streamed and (images := _images(message)):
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
        agent, manager = self._node.checked.agent_name, self._manager.copy()
        if not is_streamed:
            manager.add_tags([TAG_NOSTREAM], inherit=False)
        prompt, self.prompt = ([HumanMessage(in_words(self.prompt))] if self.prompt else []), ()
        [run] = await _done(manager.on_chat_model_start({"name": agent}, [prompt], name=agent))
        return run

    async def _token(self, message_id: str, text: str) -> None:
        await self._add_to_block(message_id, "text", text)
        self._pieces.append(text)
        await self._chunk(text, text)

    async def _add_to_block(self, message_id: str, kind: str, text: str) -> None:
        if message_id != self._message_id:
            await self._start_message(message_id)
        if self._wants_protocol:
            if self._block is None or self._block[0] != kind:
                await self._start_block({"type": kind, kind: ""})
                self._block = kind, []
            self._block[1].append(text)
            delta = {"type": f"{kind}-delta", kind: text}
            await self._protocol("content-block-delta", index=self._blocks - 1, delta=delta)

    async def _start_block(self, content: JSONObject) -> None:
        await self._finish_block()
        if not self._blocks:
            await self._protocol("message-start", role="ai", id=self._message_id)
        await self._protocol("content-block-start", index=self._blocks, content=content)
        self._blocks += 1

    async def _finish_block(self) -> None:
        if self._block:
            (kind, pieces), self._block = self._block, None
            content = {"type": kind, kind: "".join(pieces)}
            await self._protocol("content-block-finish", index=self._blocks - 1, content=content)

    async def _whole_block(self, content: JSONObject) -> None:
        await self._start_block(content)
        await self._protocol("content-block-finish", index=self._blocks - 1, content=content)

    async def _chunk(
        self, token: str, content: str | list[str | dict[str, Any]], **fields: Any
    ) -> None:
        message = AIMessageChunk(
            content=content, id=self._message_id, name=self._node.placement.speaker, **fields
        )
        self._has_streamed = True
        chunk = ChatGenerationChunk(message=message)
        await _done(self._model_run.on_llm_new_token(token, chunk=chunk))

    async def _end_message(self, message: AIMessage | None = None) -> None:
        if self._model_run is None:
            return
        text, name = "".join(self._pieces), self._node.placement.speaker
        message = message or AIMessage(text, id=self._message_id, name=name, tool_calls=self._calls)
        if self._blocks:
            await self._finish_block()
            for image in _images(message):
                await self._whole_block(image)
            usage = {"usage": message.usage_metadata} if message.usage_metadata else {}
            await self._protocol("message-finish", metadata=message.response_metadata, **usage)
        model_run, self._model_run, self._message_id = self._model_run, None, None
        self._pieces, self._calls, self._blocks, self._has_streamed = [], [], 0, False
        await _done(model_run.on_llm_end(_result(message)))

    async def _protocol(self, event: str, **fields: Any) -> None:
        await _done(self._model_run.on_stream_event({"event": event, **fields}))

    async def _tool(self, event: Event) -> None:
        toolbox, call_id = self._node.checked.toolbox, event["tool_call_id"]
        if toolbox and toolbox.meant_by(event):
            return  # the `tools` node reports its own
        name, is_end = safe_name(event["name"]), event["type"] == "acp.tool.completed"
        if call_id not in self._tool_runs and (has_input(event) or is_end):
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


def has_input(event: Event) -> bool:
    """An agent announces a call before it knows the arguments."""
    is_filled_in = event["type"] == "acp.tool.updated" and bool(event["args"])
    return bool(event["status"] == "in_progress" or (is_filled_in and event["status"] == "pending"))


def _images(message: AIMessage) -> list[JSONObject]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block["type"] != "text"]


def _result(message: AIMessage) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=message)]])


async def _done(returned: Any) -> Any:
    """Callback managers have the same methods, sync or async."""
    return await returned if inspect.isawaitable(returned) else returned
