"""An agent on the official Python SDK, as an independent peer.

usage: python sdk_agent.py FOLDER [resume|load]

It answers "recall:" and each token-XXX that the session was told. Given "run COMMAND" it asks
first, and answers "ran: COMMAND" or "rejected: COMMAND". Nothing is executed.
"""

import asyncio
import json
import re
import sys
import uuid
from pathlib import Path

import acp
from acp import schema


class SdkAgent:
    def __init__(self, folder, reopens_by="resume"):
        self.folder = Path(folder)
        self.reopens_by = reopens_by

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        if self.reopens_by == "load":
            capabilities = schema.AgentCapabilities(load_session=True)
        else:
            sessions = schema.SessionCapabilities(resume=schema.SessionResumeCapabilities())
            capabilities = schema.AgentCapabilities(session_capabilities=sessions)
        return acp.InitializeResponse(protocol_version=1, agent_capabilities=capabilities)

    async def new_session(self, cwd, **_):
        session_id = uuid.uuid4().hex
        self.save(session_id, [])
        return acp.NewSessionResponse(session_id=session_id)

    async def resume_session(self, session_id, cwd, **_):
        self.history(session_id)
        return schema.ResumeSessionResponse()

    async def load_session(self, cwd, session_id, **_):
        for prompt, answer in self.history(session_id):
            await self.send(session_id, schema.UserMessageChunk, "user_message_chunk", prompt)
            await self.send(session_id, schema.AgentMessageChunk, "agent_message_chunk", answer)
        return acp.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        text = "\n".join(block.text for block in prompt if block.type == "text")
        history = self.history(session_id)
        if command := re.search(r"\brun (.+)", text):
            verdict = "ran" if await self.may_run(session_id, command[1]) else "rejected"
            answer = f"{verdict}: {command[1]}"
        else:
            told = "\n".join([*(past for past, _ in history), text])
            answer = " ".join(["recall:", *re.findall(r"token-[A-Za-z0-9]+", told)])
        for word in re.findall(r"\S+\s*", answer):
            await self.send(session_id, schema.AgentMessageChunk, "agent_message_chunk", word)
        self.save(session_id, [*history, [text, answer]])
        return acp.PromptResponse(stop_reason="end_turn")

    async def cancel(self, session_id, **_):
        pass

    async def may_run(self, session_id, command):
        call = schema.ToolCallUpdate(
            tool_call_id=uuid.uuid4().hex,
            title=command,
            kind="execute",
            raw_input={"command": command},
        )
        options = [
            schema.PermissionOption(option_id=kind, name=kind, kind=kind)
            for kind in ("allow_once", "reject_once")
        ]
        reply = await self.client.request_permission(
            session_id=session_id, tool_call=call, options=options
        )
        return getattr(reply.outcome, "option_id", None) == "allow_once"

    async def send(self, session_id, chunk_type, kind, text):
        content = schema.TextContentBlock(type="text", text=text)
        update = chunk_type(session_update=kind, content=content)
        await self.client.session_update(session_id=session_id, update=update)

    def history(self, session_id):
        path = self.folder / f"{session_id}.json"
        if not path.exists():
            raise acp.RequestError.resource_not_found(session_id)
        return json.loads(path.read_text())

    def save(self, session_id, history):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{session_id}.json").write_text(json.dumps(history))


if __name__ == "__main__":
    asyncio.run(acp.run_agent(SdkAgent(*sys.argv[1:]), use_unstable_protocol=True))
