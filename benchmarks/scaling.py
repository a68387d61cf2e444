"""Ten times the work, and a long soak."""

import asyncio
import gc
import itertools
import threading
import tracemalloc

import psutil
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from langgraph_acp import ACPPool, acp_subgraph

from .harness import AGENT, Row, collected, embed, megabytes, ms, side_by_side, timed, turn

# Linear growth gives 10, and quadratic growth 100. The rest is for noise and the CPU's caches.
LINEAR = 13
_SOAK_TURNS = 2000


def tenfold():
    with ACPPool(max_sessions=8) as pool:
        # With `output`, the thread's messages do not pile up, which is LangGraph's own cost.
        graph = embed(acp_subgraph(AGENT, pool=pool, prompt=_last_text, output=lambda _: None))
        threads = itertools.count()

        def one_turn(unit):
            def prepare(count):
                thread_id = next(threads)
                graph.invoke(*turn("start", thread_id))
                return lambda: graph.invoke(*turn(f"{unit} {count}", thread_id))

            return prepare

        def turns(count):
            _, config = turn("", next(threads))
            same_message = {"messages": [{"role": "user", "content": "hello", "id": "1"}]}
            graph.invoke(same_message, config)
            return lambda: [graph.invoke(same_message, config) for _ in range(count)]

        def sessions(count):
            builder = StateGraph(MessagesState).add_node("agent", acp_subgraph(AGENT, pool=pool))
            builder.add_conditional_edges(START, lambda state: [Send("agent", state)] * count)
            return lambda: asyncio.run(builder.compile().ainvoke({"messages": "hello"}))

        yield _grows("chunks", 20_000, one_turn("chunks"))
        yield _grows("bytes in a chunk", 2_000_000, one_turn("bytes"))
        yield _grows("tool calls in a turn", 500, one_turn("calls"))
        yield _grows("updates to one tool call", 1000, one_turn("updates"))
        yield _grows("turns in a thread", 20, turns)
        yield _grows("sessions through a pool of 8", 16, sessions)


def _last_text(state):
    return state["messages"][-1].text


def _grows(what, count, prepare):
    def seconds(size):
        return collected(lambda _: timed(prepare(size)))

    def peak(size):
        work = prepare(size)
        gc.collect()
        tracemalloc.start()
        work()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    large, small, time_ratio = side_by_side(seconds(count * 10), seconds(count), 3)
    large_peak, small_peak = peak(count * 10), peak(count)
    return Row(
        f"{count * 10:,} {what}",
        f"{ms(large)}, {megabytes(large_peak)}",
        f"{ms(small)}, {megabytes(small_peak)} for {count:,}",
        f"time {time_ratio:.1f}x, memory {large_peak / small_peak:.1f}x",
        f"linear (at most {LINEAR}x)",
        max(time_ratio, large_peak / small_peak) <= LINEAR,
    )


def soak():
    """Threads of 20 turns, sync and async, each deleted afterwards, in a pool that must evict."""
    saver, process = InMemorySaver(), psutil.Process()
    with ACPPool(max_sessions=2) as pool, asyncio.Runner() as runner:
        graph = embed(acp_subgraph(AGENT, pool=pool), saver)

        def footprint_after(turns):
            for thread_id in turns[::20]:
                for _ in range(10):
                    graph.invoke(*turn("chunks 100", thread_id))
                    runner.run(graph.ainvoke(*turn("calls 3", thread_id)))
                saver.delete_thread(str(thread_id))
            gc.collect()
            return threading.active_count(), process.num_fds(), process.memory_info().rss

        before = footprint_after(range(-200, 0))
        objects_before = len(gc.get_objects())
        after = footprint_after(range(_SOAK_TURNS))
        objects = len(gc.get_objects()) - objects_before
    threads, descriptors, memory = (new - old for new, old in zip(after, before, strict=True))
    yield Row(
        f"A soak of {_SOAK_TURNS:,} turns",
        *(f"{t} threads, {d} descriptors, {megabytes(m)}" for t, d, m in (after, before)),
        f"{threads:+} threads, {descriptors:+} descriptors, {memory / 1e6:+.1f} MB, "
        f"{objects:+} objects",
        "flat",
        threads <= 1 and descriptors <= 0 and memory < 5e6 and objects < _SOAK_TURNS / 2,
    )
