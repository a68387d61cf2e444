"""The private names and formats of LangGraph that graph/internals.py relies on.

Each test uses them as that file does, in a plain graph, and fails when one moves.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, RetryPolicy, Send, interrupt

import langgraph_acp
from langgraph_acp.graph import internals
from langgraph_acp.graph.internals import Parent, Run
from tests.graphs import embed, question, say, thread

PACKAGE = Path(langgraph_acp.__file__).parent
RETRY = RetryPolicy(initial_interval=0.001, jitter=False)


class Probe:
    """A node that keeps what `look(config)` returns. Its first runs can be made to fail."""

    def __init__(self, look, failures=0):
        self.look, self.failures, self.seen = look, failures, []

    def __call__(self, state, config):
        self.seen.append(self.look(config))
        if len(self.seen) <= self.failures:
            raise ConnectionError


def seen_by(look):
    say(embed(probe := Probe(look)), "hi")
    return probe.seen[0]


def test_a_config_leads_to_its_task_and_graph():
    parent = seen_by(Parent.of)

    assert (parent.node, parent.path, parent.is_fan_out) == ("agent", "agent", False)
    assert "messages" in parent.keys and not parent.keeps_one_write("messages")
    assert Parent.of(internals.merged_config()) is None


def test_the_ambient_config_is_merged():
    merged = seen_by(lambda _: internals.merged_config({"tags": ["ours"]}))

    assert (merged["tags"], merged["configurable"]["thread_id"]) == (["ours"], "1")


def test_a_sent_task_is_a_fan_out():
    builder = StateGraph(MessagesState).add_node("agent", probe := Probe(Parent.of))
    say(builder.add_conditional_edges(START, lambda _: Send("agent", {})).compile(), "hi")

    assert probe.seen[0].is_fan_out


@pytest.mark.parametrize(
    ("wrap", "is_its_node"),
    [
        (lambda runnable: runnable, True),
        (lambda runnable: runnable.with_config(tags=["wrapped"]).with_retry(), True),
        (lambda runnable: RunnableLambda(dict) | runnable, True),
        (lambda runnable: runnable | RunnableLambda(lambda _: {}), False),
        (lambda runnable: lambda state: runnable.invoke(state), False),
    ],
    ids=["bare", "wrapped", "last in a pipe", "first in a pipe", "called"],
)
def test_a_task_tells_which_runnable_is_its_node(wrap, is_its_node):
    probe = Probe(lambda config: Parent.of(config).runs_as_node(runnable))
    runnable = RunnableLambda(probe)
    say(embed(wrap(runnable)), "hi")

    assert probe.seen == [is_its_node]


async def test_a_config_leads_through_the_guard_of_a_timeout():
    async def node(state, config):
        seen.append(Parent.of(config).node)

    seen = []
    await embed(node, timeout=600).ainvoke({"messages": []}, thread())

    assert seen == ["agent"]


def test_a_message_that_is_marked_as_streamed_is_not_sent_again():
    def node(state, config):
        internals.mark_as_streamed(config, ["old"])
        return {"messages": [AIMessage("a", id="old"), AIMessage("b", id="new")]}

    chunks = embed(node).stream({"messages": []}, thread(), stream_mode="messages")

    assert [message.id for message, _ in chunks] == ["new"]


def test_the_path_is_the_namespace_without_the_attempt():
    probe = Probe(lambda c: (Parent.of(c).path, c["configurable"]["checkpoint_ns"]), failures=1)
    say(embed(embed(probe, False), name="outer", retry_policy=RETRY), "hi")

    [(path, _), (retried_path, namespace)] = probe.seen
    assert path == retried_path and re.fullmatch(r"outer:[0-9a-f-]{36}\|agent", path)
    assert "|1|" in namespace


def test_calls_are_counted_anew_in_each_attempt():
    probe = Probe(lambda c: [Parent.of(c).count_call("a") for _ in range(2)], failures=1)
    say(embed(probe, retry_policy=RETRY), "hi")

    assert probe.seen == [[0, 1], [0, 1]]


@pytest.mark.parametrize("call", [None, "call-1"])
def test_a_pinned_subgraph_saves_where_we_look(call):
    inner = embed(lambda state: None, False)

    def look(config):
        parent = Parent.of(config)
        inner.invoke({"messages": "first"})
        pinned = config["configurable"] | parent.pin_namespace(call)
        inner.invoke({"messages": "pinned"}, {"configurable": pinned})
        return parent.checkpoints_of(call)

    saver, config = seen_by(look)
    assert saver.get(config)["channel_values"]["messages"][-1].text == "pinned"


def test_state_is_read_and_previewed_through_the_channels():
    def look(config):
        preview = Parent.of(config).preview([("messages", [AIMessage("more")])])
        return preview, internals.read_state(config, ["messages"])

    texts = [[message.text for message in state["messages"]] for state in seen_by(look)]
    assert texts == [["hi", "more"], ["hi"]]


def test_a_graph_is_made_again_from_its_attributes():
    graph = embed(lambda state: {"messages": "ok"})

    assert len(say(type(graph)(**internals.attributes(graph)), "hi")["messages"]) == 2


def test_a_commands_update_is_read_as_pairs():
    @dataclass
    class Update:
        count: int

    assert list(internals.plain_writes(Command(update=Update(1)))) == [("count", 1)]


def test_a_tool_node_takes_one_call_with_a_state():
    def peek(runtime: ToolRuntime):
        """Read the state."""
        return runtime.state["word"]

    call = {"type": "tool_call", "id": "a", "name": "peek", "args": {}}
    given = internals.tool_node_input(call, {"word": "here"})

    assert seen_by(lambda _: ToolNode([peek]).invoke(given))["messages"][0].text == "here"


@pytest.mark.filterwarnings("ignore:.*(beta|experimental|deprecated)")
def test_a_protocol_stream_is_told_from_a_plain_one():
    graph = embed(probe := Probe(internals.streams_protocol_events))

    list(graph.stream({"messages": "hi"}, thread(), stream_mode="messages"))
    list(graph.stream_events({"messages": "hi"}, thread(), version="v3"))

    assert probe.seen == [False, True]


def test_our_config_key_is_not_streamed():
    config = {"configurable": {"thread_id": "1", internals.CALL_KEY: "private", "own": "public"}}

    text = str(
        list(embed(lambda state: None).stream({"messages": []}, config, stream_mode="debug"))
    )

    assert "public" in text and "private" not in text


def test_a_run_knows_where_the_root_started():
    def look(config):
        run = Run(config)
        return run.start_id, run.started_in_the_past, run.is_at_start, run.checkpoint_id

    graph = embed(probe := Probe(look))
    say(graph, "one")
    last, before_node, _ = (s.config for s in graph.get_state_history(thread()))
    say(graph, "two")
    graph.invoke(None, before_node)

    last_id, node_id = (c["configurable"]["checkpoint_id"] for c in (last, before_node))
    assert probe.seen[0] == (None, False, False, node_id)
    assert [seen[:3] for seen in probe.seen[1:]] == [(last_id, False, False), (node_id, True, True)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_run_knows_how_it_is_saved(durability):
    graph = embed(probe := Probe(Run))
    say(graph, "hi", durability=durability)

    [run] = probe.seen
    assert run.saver is graph.checkpointer and run.has_checkpoints
    assert run.saves_each_step is (durability == "sync")


def test_a_run_finds_the_save_that_is_under_way():
    class SlowSaver(InMemorySaver):
        def put(self, *arguments):
            assert looked.wait(60)
            return super().put(*arguments)

    def look(config):
        saves = Run(config).pending_saves()
        looked.set()
        return saves

    looked = Event()
    say(embed(probe := Probe(look), SlowSaver()), "hi")

    assert [save.done() for save in probe.seen[0]] == [True]


def test_a_run_is_told_of_its_end():
    ends, was_done = seen_by(lambda c: (ends := Run(c).ends, [end.done() for end in ends]))

    assert (was_done, [end.done() for end in ends]) == ([False], [True])


def test_a_run_keeps_its_name_only_when_the_server_gives_it_an_id():
    graph = embed(probe := Probe(lambda config: Run(config).name))

    for more in ({}, {}, {"run_id": "a"}, {"run_id": "a"}):
        graph.invoke(Command(goto="agent"), {"configurable": {"thread_id": "1", **more}})

    assert [probe.seen.index(name) for name in probe.seen] == [0, 1, 2, 2]


@pytest.mark.parametrize("by_id", [False, True])
def test_an_answer_is_offered_to_the_shown_question_alone(by_id):
    def look(config):
        Run(config).offer_answer(asked[0], asked_in="an earlier run")
        return interrupt({"acp": {"question": asked[0]}})

    def answering(state):
        return Command(resume={question(state).id: "yes"} if by_id else "yes")

    asked, graph = ["first"], embed(probe := Probe(look))
    state = say(graph, "hi")
    asked[0] = "second"

    state = graph.invoke(answering(state), thread())
    assert probe.seen == []
    assert "yes" not in [
        value for *_, value in graph.checkpointer.get_tuple(thread()).pending_writes
    ]
    graph.invoke(answering(state), thread())
    assert probe.seen == ["yes"]


def private_uses(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Import() | ast.ImportFrom() if not getattr(node, "level", 0):
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                yield from (name for name in names if re.match(r"\.?lang(graph|chain).*\._", name))
            case ast.Attribute(attr=name, value=owner) if re.match(r"_[a-z]", name):
                if ast.unparse(owner) not in ("self", "cls") and path.parent.name == "graph":
                    yield ast.unparse(node)
            case ast.Constant(value=str(text)) if re.match(
                r"__pregel|__type$|langgraph_path", text
            ):
                yield text


def test_no_other_source_file_uses_a_private_name():
    uses = {path: list(private_uses(path)) for path in PACKAGE.rglob("*.py")}
    ours = {"call._lender"}

    assert uses.pop(Path(internals.__file__))
    assert {name: found for name, found in uses.items() if set(found) - ours} == {}
