"""Bytes that a turn stores and reads, as the turn or the thread grows."""

import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command

from langgraph_acp import ACPNode, ACPPool, acp_subgraph, acp_tool
from tests.support.chats import stored_bytes
from tests.support.graphs import DeltaState

from .harness import AGENT, Row, at_most, embed, megabytes, turn

_THREAD = turn("", 0)[1]


class _Keyed(MessagesState):
    key: str


@tool
def look_up(number: int) -> str:
    """Return a kilobyte."""
    return "x" * 1000


@tool("look_up")
def note_down(number: int, runtime: ToolRuntime) -> Command:
    """Write a kilobyte to the state."""
    done = ToolMessage("Noted.", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [done], "key": "x" * 1000})


def _embedded(saver, **options):
    builder = StateGraph(_Keyed).add_node("agent", acp_subgraph(AGENT, **options))
    return builder.add_edge(START, "agent").compile(saver)


def _alone(saver, **options):
    return acp_subgraph(AGENT, checkpointer=saver, **{"state_schema": _Keyed} | options)


def _function(saver, **options):
    agent = ACPNode(AGENT, permissions="ask", **options)
    return embed(lambda state: {"messages": agent.invoke(state["messages"]).messages[-1]}, saver)


def _tool(saver, **options):
    def delegate(state):
        call = {"id": "1", "name": AGENT.name, "args": {"task": state["messages"][-1].text}}
        return {"messages": AIMessage("", tool_calls=[call])}

    nodes = [("model", delegate), ("tools", ToolNode([acp_tool(AGENT, **options)]))]
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "model").compile(saver)


_MODES = {
    "the answer": {},
    "`output`": {"output": "key"},
    "`full_history`": {"output_mode": "full_history"},
}
WAYS = {
    **{f"embedded, {name}": (_embedded, mode) for name, mode in _MODES.items()},
    **{f"alone, {name}": (_alone, mode) for name, mode in _MODES.items()},
    "alone, `full_history`, on a `DeltaChannel`": (
        _alone,
        _MODES["`full_history`"] | {"state_schema": DeltaState},
    ),
    "`ACPNode`": (_function, {}),
    "`acp_tool`": (_tool, {}),
}


def stored(build, text, **options):
    """The bytes of one turn, each of whose questions is approved."""
    with ACPPool() as pool:
        graph = build(saver := InMemorySaver(), pool=pool, **options)
        state = graph.invoke(*turn(text, 0))
        while "__interrupt__" in state:
            state = graph.invoke(Command(resume="approve"), _THREAD)
    return stored_bytes(saver)


def _stored_by_plain_graph(calls):
    """A model's node and a tool's node in a loop, which add the messages of `full_history`."""

    def model(state):
        number = len(state["messages"])
        call = {"id": f"{number:016}", "name": "look_up", "args": {"number": number}}
        return {"messages": AIMessage("", tool_calls=[call] if number < 2 * calls else [])}

    builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([look_up]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", tools_condition).compile(
        saver := InMemorySaver()
    )
    graph.invoke({"messages": "Go"}, _THREAD | {"recursion_limit": 3 * calls})
    return stored_bytes(saver)


def long_turns():
    for what, word, more in (
        ("approvals", "asks", {}),
        ("calls to `tools`", "uses", {"tools": [look_up]}),
    ):
        for name, (build, options) in WAYS.items():
            large, small = (stored(build, f"{word} {n}", **options, **more) for n in (100, 10))
            measure, against = f"Stored by 100 {what}: {name}", f"{megabytes(small)} for 10"
            yield at_most(12, measure, megabytes(large), against, large / small)
    large, small = (stored(_embedded, f"uses {n}", tools=[note_down]) for n in (100, 10))
    measure = "Stored by 100 calls to `tools` that update the state: embedded"
    yield at_most(12, measure, megabytes(large), f"{megabytes(small)} for 10", large / small)
    ours, plain = (
        stored(_alone, "asks 100", **_MODES["`full_history`"]),
        _stored_by_plain_graph(100),
    )
    measure = "Stored by 100 approvals: alone, `full_history`"
    yield at_most(
        1, measure, megabytes(ours), f"{megabytes(plain)}, a plain tool loop", ours / plain
    )
    yield _under(2e6, "Stored by 100 plain approvals", stored(_embedded, "asks 100"))


def large_edit():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "big").write_text("".join(f"line {n:14}\n" for n in range(50_000)))
        for word, form in (("edits", "with its old and new text"), ("writes", "as a whole write")):
            size = stored(_embedded, f"{word} {folder}/big", cwd=folder)
            yield _under(3e6, f"Stored to approve one line of a 1 MB file, {form}", size)


def _under(limit, measure, size):
    return Row(measure, megabytes(size), "", "", f"under {megabytes(limit)}", size < limit)


class _Counting(JsonPlusSerializer):
    read = 0

    def loads_typed(self, data):
        # A saver in memory decodes each checkpoint's metadata to search it, as a database would.
        value = super().loads_typed(data)
        is_metadata = isinstance(value, dict) and "source" in value and "step" in value
        self.read += 0 if is_metadata else len(data[1])
        return value


def bytes_read(first, turns, durability=None, **options):
    """By the agent's second turn, after that many turns of another node."""

    def route(state):
        return "other" if state["messages"][-1].text == "other" else "agent"

    with ACPPool() as pool:
        builder = StateGraph(_Keyed).add_node("agent", acp_subgraph(AGENT, pool=pool, **options))
        builder.add_node("other", lambda state: {"messages": AIMessage("x" * 1000)})
        builder.add_conditional_edges(START, route, ["agent", "other"])
        graph = builder.compile(InMemorySaver(serde=(counting := _Counting())))
        for text in (first, *["other"] * turns):
            graph.invoke(*turn(text, 0), durability=durability)
        counting.read = 0
        graph.invoke(*turn("hello", 0))
    return counting.read


def read_with_a_grant(turns):
    """By a turn that repeats a command, which was approved for the thread that many turns ago."""
    with ACPPool() as pool:
        graph = _embedded(InMemorySaver(serde=(counting := _Counting())), pool=pool)
        graph.invoke(*turn("asks 1", 0))
        graph.invoke(Command(resume={"type": "approve", "scope": "thread"}), _THREAD)
        for _ in range(turns):
            counting.read = 0
            graph.invoke(*turn(f"{'x' * 1000}\nasks 1", 0))
    return counting.read


def late_turn():
    for name, first, options in (
        ('`output="key"`', "hello", {"output": "key"}),
        ("an abandoned question", "asks 1", {}),
        (
            '`output="key"` and `durability="exit"`',
            "hello",
            {"output": "key", "durability": "exit"},
        ),
    ):
        large, small = (bytes_read(first, turns, **options) for turns in (200, 20))
        measure = f"Read by a turn after 200 turns of another node, {name}"
        yield at_most(12, measure, megabytes(large), f"{megabytes(small)} after 20", large / small)
    large, small = map(read_with_a_grant, (200, 20))
    measure = 'Read by a turn 200 turns after an approval with `"scope": "thread"`'
    yield at_most(12, measure, megabytes(large), f"{megabytes(small)} after 20", large / small)
