"""What the node adds to a graph: time for each turn, checkpoint bytes, and import time."""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from statistics import median

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPPool, acp_subgraph
from tests.support import postgres
from tests.support.chats import stored_bytes

from .harness import AGENT, at_most, embed, megabytes, ms, side_by_side, timed, turn

# Short threads: in a long one, copying the messages would hide the node's own cost.
_TURNS_IN_A_THREAD = 10
_THREADS = 30


def warm_turn():
    with ExitStack() as stack:
        server = stack.enter_context(postgres.private_postgres(postgres.find_programs()))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        run = stack.enter_context(asyncio.Runner()).get_loop().run_until_complete
        for name, sync, twin, address in (
            ("SQLite", SqliteSaver, AsyncSqliteSaver, f"{folder}/checkpoints.db"),
            ("Postgres", PostgresSaver, AsyncPostgresSaver, stack.enter_context(server.database())),
        ):
            with sync.from_conn_string(address) as saver:
                saver.setup()
                yield _warm_turn("invoke", name, saver, _invoke)
            opened = AsyncExitStack()
            saver = run(opened.enter_async_context(twin.from_conn_string(address)))
            yield _warm_turn("ainvoke", name, saver, partial(_ainvoke, run))
            run(opened.aclose())
        yield _warm_turn("invoke", "memory", InMemorySaver(), _invoke)
        yield _warm_turn("ainvoke", "memory", InMemorySaver(), partial(_ainvoke, run))


def _invoke(graph, *args):
    graph.invoke(*args)


def _ainvoke(run, graph, *args):
    run(graph.ainvoke(*args))


def _warm_turn(method, saver_name, saver, run):
    def side(graph):
        def one_turn(number):
            thread, position = divmod(number, _TURNS_IN_A_THREAD)
            thread_id = f"{method} {graph is ours} {thread}"
            if position == 0:
                run(graph, *turn("start", thread_id))
            return timed(run, graph, *turn("hello", thread_id))

        return one_turn

    with ACPPool(max_sessions=1) as pool:
        ours = embed(acp_subgraph(AGENT, pool=pool), saver)
        empty = embed(_empty_subgraph(is_async=method == "ainvoke"), saver)
        a, b, ratio = side_by_side(side(ours), side(empty), _THREADS * _TURNS_IN_A_THREAD)
    against = f"{ms(b)}, an empty four-node subgraph"
    return at_most(1.35, f"A warm turn, `{method}`, {saver_name}", ms(a), against, ratio)


def _empty_subgraph(is_async):
    def node(update):
        async def coroutine(state):  # a plain function would cost `ainvoke` a thread
            return update()

        return coroutine if is_async else lambda state: update()

    nodes = [(name, node(dict)) for name in "abc"]
    nodes.append(("d", node(lambda: {"messages": [AIMessage("ok")]})))
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "a").compile()


def checkpoint_bytes():
    def stored(node):
        saver = InMemorySaver()
        graph = embed(node, saver)
        for _ in range(100):
            graph.invoke(*turn("bytes 1000", 0))
        return stored_bytes(saver)

    with ACPPool() as pool:
        ours = stored(acp_subgraph(AGENT, pool=pool))
    plain = stored(lambda state: {"messages": [AIMessage("x" * 1000)]})
    measure, against = "Checkpoints of 100 turns of 1 kB", f"{megabytes(plain)}, a plain node"
    yield at_most(1.5, measure, megabytes(ours), against, ours / plain)


# Ours includes theirs, so one interpreter times both, and the machine's noise is common to them.
_IMPORTS = """
from time import process_time
start = process_time()
import langgraph.graph
theirs = process_time() - start
import langgraph_acp
print(process_time() - start, theirs)
"""


def import_time():
    with tempfile.TemporaryDirectory() as cache:  # both sides get bytecode, as after an install
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [
            subprocess.check_output([sys.executable, "-c", _IMPORTS], env=env) for _ in range(12)
        ]
    pairs = [[*map(float, run.split())] for run in runs[1:]]  # the first one compiled
    a, b = map(median, zip(*pairs, strict=True))
    against = f"{ms(b)}, `import langgraph.graph`"
    yield at_most(1.15, "`import langgraph_acp`", ms(a), against, median(x / y for x, y in pairs))
