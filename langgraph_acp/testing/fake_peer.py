"""The agent's side of a `FakeAgent`'s connection. It runs on the pool's loop."""

import asyncio
import os
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass, field

from anyio.to_thread import run_sync

from ..errors import ACPConnectionError, ACPError
from ..messages import notes
from ..protocol.scrubbing import Scrubber
from ..protocol.tool_server import SERVER_NAME
from ..protocol.v1 import METHOD_NOT_FOUND, PROTOCOL_VERSION, RPCError
from ..protocol.values import JSONObject, dig
from ..transport.connection import Connection
from .fake_steps import AskPermission, CallTool, Fail, Step, Turn, steps_of

_CAPABILITIES = {
    "promptCapabilities": dict.fromkeys(("image", "audio", "embeddedContext"), True),
    "mcpCapabilities": dict.fromkeys(("acp", "http", "sse"), True),
    "sessionCapabilities": {
        name: {} for name in ("resume", "close", "fork", "systemPrompt", "additionalDirectories")
    },
}
_OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")
]
_INTERNAL_ERROR, _OVERLOADED = -32603, -32004


@dataclass
class _Memory:
    steps_left: deque[Step] = field(default_factory=deque)
    last_words: str | None = None


class Script:
    """What all of a fake's connections share."""

    def __init__(self, turns: list[Turn]) -> None:
        self.prompts: list[str] = []
        self.approvals: list[bool] = []
        self.tool_results: list[str] = []
        self.sessions: defaultdict[str, _Memory] = defaultdict(_Memory)
        self._turns = turns

    async def plan(self, memory: _Memory, prompt: str) -> None:
        """Set the steps for a prompt. A note from the library carries on with the same turn."""
        self.prompts.append(prompt)
        is_note = prompt.startswith((notes.REJECTED, notes.GO_ON))
        if is_note and memory.steps_left:
            # The call that the note is about is asked again, and gets the waiting answer.
            return
        if is_note and memory.last_words is not None:
            memory.steps_left.append(memory.last_words)
            return
        turn = self._turns.pop(0) if len(self._turns) > 1 else self._turns[0]
        memory.steps_left = deque(
            steps_of(await run_sync(turn, prompt) if callable(turn) else turn)
        )
        memory.last_words = None


class _Pipe:
    """One end of a pair of in-memory byte streams."""

    exit_status = None
    stderr = ""

    def __init__(self, incoming: asyncio.Queue[bytes], outgoing: asyncio.Queue[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    async def send(self, data: bytes) -> None:
        self._outgoing.put_nowait(data)

    async def receive(self) -> bytes:
        return await self._incoming.get()

    async def close(self) -> None:
        self._outgoing.put_nowait(b"")
        self._incoming.put_nowait(b"")

    def explain_end(self, stderr: str) -> ACPError:
        return ACPConnectionError("The fake agent was closed. Run the graph again to continue.")


class FakePeer:
    def __init__(self, script: Script) -> None:
        to_agent: asyncio.Queue[bytes] = asyncio.Queue()
        to_client: asyncio.Queue[bytes] = asyncio.Queue()
        self.client_end = _Pipe(to_client, to_agent)
        self._connection = Connection(_Pipe(to_agent, to_client), self, Scrubber())
        self._script = script
        self._session_id = self._cwd = ""
        self._turn: asyncio.Task[None] | None = None

    def on_notification(self, method: str, params: JSONObject) -> None:
        if method == "session/cancel" and self._turn:
            self._turn.cancel()

    def on_request(self, request_id: object, method: str, params: JSONObject) -> None:
        if method == "initialize":
            result = {"protocolVersion": PROTOCOL_VERSION, "agentCapabilities": _CAPABILITIES}
            self._connection.respond(request_id, result)
        elif method in ("session/new", "session/fork", "session/resume"):
            is_new = method != "session/resume"
            self._session_id = f"fake-{uuid.uuid4().hex}" if is_new else params["sessionId"]
            self._cwd = params["cwd"]
            self._connection.respond(request_id, {"sessionId": self._session_id})
        elif method == "session/close":
            self._connection.respond(request_id, {})
        elif method == "session/prompt":
            text = "\n".join(block["text"] for block in params["prompt"] if "text" in block)
            self._turn = asyncio.create_task(self._take_turn(text))
            self._turn.add_done_callback(lambda turn: self._answer(request_id, turn))
        else:
            self._connection.refuse(request_id, METHOD_NOT_FOUND, "Method not found")

    def on_read(self, size: int) -> None:
        pass

    async def _take_turn(self, prompt: str) -> None:
        memory = self._script.sessions[self._session_id]
        await self._script.plan(memory, prompt)
        while memory.steps_left:
            match step := memory.steps_left[0]:
                case str():
                    memory.last_words = step
                    self._update("agent_message_chunk", content={"type": "text", "text": step})
                case AskPermission():
                    await self._ask(step)
                case CallTool():
                    await self._call(step)
                case Fail():
                    memory.steps_left, memory.last_words = deque(), None
                    code = _OVERLOADED if step.is_transient else _INTERNAL_ERROR
                    raise RPCError({"code": code, "data": step.message})
            memory.steps_left.popleft()
        memory.last_words = memory.last_words or "ok"
        self._update("cursor_update", cursorId=uuid.uuid4().hex)

    def _answer(self, request_id: object, turn: asyncio.Task[None]) -> None:
        if turn.cancelled():
            self._connection.respond(request_id, {"stopReason": "cancelled"})
        elif isinstance(error := turn.exception(), RPCError):
            self._connection.refuse(request_id, error.code or _INTERNAL_ERROR, str(error.data))
        elif error:
            self._connection.refuse(request_id, _INTERNAL_ERROR, repr(error))
        else:
            self._connection.respond(request_id, {"stopReason": "end_turn"})

    async def _ask(self, step: AskPermission) -> None:
        if step.path is None:
            call = self._start("shell", "execute", {"command": step.command})
        else:
            path = os.path.join(self._cwd, step.path)
            diff = {"type": "diff", "path": path, "newText": step.text}
            call = self._start("write", "edit", {"path": path}, content=[diff])
        params = {"sessionId": self._session_id, "toolCall": call, "options": _OPTIONS}
        reply = await self._connection.request("session/request_permission", params)
        self._script.approvals.append(
            is_approved := dig(reply, "outcome", "optionId") == "allow_once"
        )
        self._end(call, "", is_failed=not is_approved)

    async def _call(self, step: CallTool) -> None:
        call = self._start(f"mcp__{SERVER_NAME}__{step.name}", "other", dict(step.args))
        message = {
            "method": "tools/call",
            "params": {"name": step.name, "arguments": dict(step.args)},
        }
        reply = await self._connection.request("mcp/message", {"serverId": SERVER_NAME, **message})
        text = "\n".join(block.get("text", "") for block in reply["result"]["content"])
        self._script.tool_results.append(text)
        self._end(call, text, is_failed=reply["result"]["isError"])

    def _start(self, name: str, kind: str, args: JSONObject, **fields: object) -> JSONObject:
        call = {"toolCallId": uuid.uuid4().hex, "name": name, "title": name, "kind": kind}
        self._update("tool_call", **call, rawInput=args, **fields)
        return call

    def _end(self, call: JSONObject, output: str, *, is_failed: bool) -> None:
        status = "failed" if is_failed else "completed"
        self._update(
            "tool_call_update", toolCallId=call["toolCallId"], status=status, rawOutput=output
        )

    def _update(self, variant: str, /, **fields: object) -> None:
        update = {"sessionUpdate": variant, **fields}
        self._connection.notify("session/update", {"sessionId": self._session_id, "update": update})
