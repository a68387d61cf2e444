import asyncio
import json

from langgraph.graph import START, MessagesState, StateGraph

from tests.support.graphs import embed, thread

TOKENS = {"stream_mode": "messages", "subgraphs": True}


def update(kind, /, **fields):
    """The directive that makes the scripted agent send this update."""
    return f"[[update {json.dumps({'sessionUpdate': kind, **fields})}]]"


def chunk(text, **fields):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def at_depth(node):
    """A graph that has `node` two subgraphs down."""
    for name in "inner", "middle":
        node = StateGraph(MessagesState).add_node(name, node).add_edge(START, name).compile()
    return embed(node)


async def start_until_heard(graph, text):
    """Until the agent's first words, the prompt counts as undelivered, and would be sent again."""
    heard = asyncio.Event()

    async def run():
        async for _ in graph.astream({"messages": text}, thread(), **TOKENS):
            heard.set()

    task = asyncio.create_task(run())
    await heard.wait()
    return task


def is_at_rest(pool):
    stats = pool.stats()
    return stats.busy == stats.waiting == stats.closing == stats.parked == 0
