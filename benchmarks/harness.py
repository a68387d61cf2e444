"""What the measures share: the agent, the graphs, the statistics and a row of the table."""

import gc
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import StdioACPProvider

COMMAND = [sys.executable, "-S", str(Path(__file__).with_name("instant_agent.py"))]
AGENT = StdioACPProvider(name="instant", command=COMMAND)


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    against: str
    result: str
    target: str
    is_met: bool


def at_most(limit, measure, ours, against, ratio):
    return Row(measure, ours, against, f"{ratio:.2f}x", f"at most {limit}x", ratio <= limit)


def faster(floor, measure, ours, against, ratio):
    target = f"at least {floor}x as fast" if floor > 1 else "faster"
    return Row(measure, ours, against, f"{ratio:.1f}x as fast", target, ratio >= floor)


def embed(node, checkpointer=None):
    builder = StateGraph(MessagesState).add_node("agent", node).add_edge(START, "agent")
    return builder.compile(checkpointer or InMemorySaver())


def turn(text, thread_id):
    """The arguments of `invoke` and its kin."""
    return {"messages": [("user", text)]}, {"configurable": {"thread_id": str(thread_id)}}


def timed(function, *args):
    started = time.perf_counter()
    function(*args)
    return time.perf_counter() - started


def side_by_side(first, second, rounds):
    """Each side's median, and the median of first / second. A side returns its seconds.

    The two take turns at going first, so that a change in the machine's load hits both.
    """
    pairs = []
    for number in range(rounds):
        if number % 2:
            later = second(number)
            pairs.append((first(number), later))
        else:
            pairs.append((first(number), second(number)))
    firsts, seconds = zip(*pairs, strict=True)
    ratio = statistics.median(a / b for a, b in pairs)
    return statistics.median(firsts), statistics.median(seconds), ratio


def collected(side):
    """For a side with few rounds, which should not pay for the other side's garbage."""

    def run(number):
        gc.collect()
        return side(number)

    return run


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def megabytes(size):
    return f"{size / 1e6:.{1 if size >= 1e6 else 2}f} MB"
