"""What the node adds to a graph: time for each turn, checkpoint bytes, and import time."""

import asyncio
import os
import subprocess
import sys
import tempfile
from statistics import median

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPPool, acp_subgraph

from .harness import AGENT, at_most, embed, megabytes, ms, side_by_side, timed, turn

# Short threads: in a long one, copying the messages would hide the node's own cost.
_TURNS_IN_A_THREAD = 10
_THREADS = 30


def warm_turn():
    yield _warm_turn("invoke", lambda graph, *args: graph.invoke(*args), is_async=False)
    with asyncio.Runner() as runner:
        run = runner.get_loop().run_until_complete
        yield _warm_turn("ainvoke", lambda graph, *args: run(graph.ainvoke(*args)), is_async=True)


def _warm_turn(method, run, *, is_async):
    def side(graph):
        def one_turn(number):
            thread_id, position = divmod(number, _TURNS_IN_A_THREAD)
            if position == 0:
                run(graph, *turn("start", thread_id))
            return timed(run, graph, *turn("hello", thread_id))

        return one_turn

    with ACPPool(max_sessions=1) as pool:
        ours, empty = embed(acp_subgraph(AGENT, pool=pool)), embed(_empty_subgraph(is_async))
        a, b, ratio = side_by_side(side(ours), side(empty), _THREADS * _TURNS_IN_A_THREAD)
    against = f"{ms(b)}, an empty four-node subgraph"
    return at_most(1.5, f"A warm turn, `{method}`", ms(a), against, ratio)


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
        return _bytes_in([saver.storage, saver.writes, saver.blobs])

    with ACPPool() as pool:
        ours = stored(acp_subgraph(AGENT, pool=pool))
    plain = stored(lambda state: {"messages": [AIMessage("x" * 1000)]})
    measure, against = "Checkpoints of 100 turns of 1 kB", f"{megabytes(plain)}, a plain node"
    yield at_most(1.5, measure, megabytes(ours), against, ours / plain)


def _bytes_in(value):
    if isinstance(value, dict):
        return _bytes_in(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return len(value) if isinstance(value, bytes) else 0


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
