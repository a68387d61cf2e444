"""A long turn, against a client on the official Python SDK."""

import asyncio
import os
import time

import acp
from acp.schema import TextContentBlock

from langgraph_acp import ACPPool, acp_subgraph

from .harness import AGENT, COMMAND, collected, embed, faster, ms, side_by_side, turn

_CHUNKS = 50_000
_PROMPT, _ANSWER = f"chunks {_CHUNKS}", "word " * _CHUNKS


class _SdkClient:
    def __init__(self):
        self.pieces = []

    async def session_update(self, session_id, update, **_):
        self.pieces.append(update.content.text)


async def _sdk_turn():
    client, block = _SdkClient(), TextContentBlock(type="text", text=_PROMPT)
    async with acp.spawn_agent_process(client, *COMMAND) as (agent, _):
        await agent.initialize(protocol_version=1)
        session = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
        started = time.perf_counter()
        await agent.prompt(session_id=session.session_id, prompt=[block])
        text = "".join(client.pieces)
        seconds = time.perf_counter() - started
    assert text == _ANSWER
    return seconds


def _invoked(graph, *args):
    return graph.invoke(*args)["messages"][-1].content


def _streamed(graph, *args):
    parts = graph.stream(*args, stream_mode="messages", subgraphs=True)
    return "".join(message.content for _, (message, _) in parts)


def long_turn():
    with ACPPool() as pool:
        graph = embed(acp_subgraph(AGENT, pool=pool))
        for read, floor, how in (_invoked, 20, ""), (_streamed, 1, ", streamed as `messages`"):

            def ours(number, read=read):
                thread_id = f"{read.__name__}-{number}"
                graph.invoke(*turn("start", thread_id))
                started = time.perf_counter()
                text = read(graph, *turn(_PROMPT, thread_id))
                seconds = time.perf_counter() - started
                assert text == _ANSWER
                return seconds

            sdk = collected(lambda _: asyncio.run(_sdk_turn()))
            a, b, ratio = side_by_side(sdk, collected(ours), 5)
            measure = f"A turn of {_CHUNKS:,} chunks{how}"
            yield faster(floor, measure, ms(b), f"{ms(a)}, the official SDK", ratio)
