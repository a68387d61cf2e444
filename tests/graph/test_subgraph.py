"""What LangGraph does to a naive subgraph, and does not do to this one."""

import asyncio
import json
import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send
from pydantic import BaseModel

from langgraph_acp import ACPOutputError, acp_subgraph
from tests.support.graphs import answer, embed, facts, question, say, thread


def stored_values(saver):
    for saved in saver.list(None):
        yield saved.config["configurable"]["checkpoint_ns"], saved.checkpoint["channel_values"]
        for _, channel, value in saved.pending_writes:
            yield saved.config["configurable"]["checkpoint_ns"], {channel: value}


@pytest.mark.parametrize("is_embedded", [True, False])
def test_a_later_turn_sends_only_what_is_new_to_the_same_process(
    scripted, pool, saver, is_embedded
):
    node = acp_subgraph(scripted.provider, pool=pool, checkpointer=None if is_embedded else saver)
    graph = embed(node, saver) if is_embedded else node
    say(graph, "token-a")
    state = say(graph, "token-b [[recall]]")
    assert answer(state) == "recall: token-a token-b"
    assert scripted.prompts == ["token-a", "token-b [[recall]]"]
    assert len(scripted.pids) == 1
    assert set(state) == set(graph.get_state(thread()).values) == {"messages"}


def test_sent_branches_never_cross_sessions(scripted, pool):
    builder = StateGraph(MessagesState)
    builder.add_node("agent", acp_subgraph(scripted.provider, pool=pool))
    tasks = [Send("agent", {"messages": [f"token-{n} [[recall]]"]}) for n in range(3)]
    builder.add_conditional_edges(START, lambda state: tasks)
    graph = builder.compile(InMemorySaver())
    say(graph, "go")
    answers = say(graph, "go")["messages"][-3:]
    assert [message.text for message in answers] == [f"recall: token-{n}" for n in range(3)]


def test_a_removed_message_is_not_revived(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    first = say(graph, "one")["messages"][0]
    graph.update_state(thread(), {"messages": [RemoveMessage(first.id)]})
    assert [message.text for message in say(graph, "two")["messages"]] == ["ok", "two", "ok"]


def test_a_parent_that_adds_lists_gets_only_the_answer(scripted, pool):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    graph = embed(acp_subgraph(scripted.provider, pool=pool), state=State)
    for text in ("one", "two"):
        state = graph.invoke({"messages": [HumanMessage(text)]}, thread())
    assert [message.text for message in state["messages"]] == ["one", "ok", "two", "ok"]
    assert scripted.prompts == ["one", "two"]


def test_parallel_nodes_do_not_collide_on_keys_that_they_only_read(scripted, pool):
    class State(TypedDict):
        topic: str
        left: str
        right: str

    builder = StateGraph(State)
    for name in ("left", "right"):

        def prompt(state, name=name):
            return f"[[say {name} on {state['topic']}]]"

        builder.add_node(
            name, acp_subgraph(scripted.provider, prompt=prompt, output=name, pool=pool)
        )
        builder.add_edge(START, name)
    state = builder.compile().invoke({"topic": "tabs"})
    assert state == {"topic": "tabs", "left": "left on tabs", "right": "right on tabs"}


def test_the_subgraph_stores_none_of_the_parents_state(scripted, pool):
    saver = InMemorySaver()
    graph = embed(acp_subgraph(scripted.provider, pool=pool), saver)
    say(graph, "a-question-to-find")
    assert {ns for ns, values in stored_values(saver) if "a-question-to-find" in str(values)} == {
        ""
    }


class AsDict(MessagesState):
    repo: str


@dataclass
class AsDataclass:
    repo: str
    messages: Annotated[list[AnyMessage], add_messages] = field(default_factory=list)


class AsModel(BaseModel):
    repo: str
    messages: Annotated[list[AnyMessage], add_messages] = []


@pytest.mark.parametrize("is_embedded", [True, False])
@pytest.mark.parametrize("schema", [AsDict, AsDataclass, AsModel])
def test_resolvers_see_the_whole_state_in_its_own_type(
    scripted, pool, workdir, schema, is_embedded
):
    def cwd(state):
        return state["repo"] if schema is AsDict else state.repo

    declared = None if is_embedded else schema
    node = acp_subgraph(scripted.provider, cwd=cwd, state_schema=declared, pool=pool)
    graph = embed(node, state=schema) if is_embedded else node
    state = graph.invoke({"repo": str(workdir), "messages": [("user", "[[session]]")]}, thread())
    assert json.loads(answer(state))["cwd"] == str(workdir)


def test_a_runs_input_chooses_neither_folder_nor_variables(scripted, pool, workdir, tmp_path):
    saver = InMemorySaver()
    graph = acp_subgraph(
        scripted.provider, cwd=workdir, env={"WHO": "the-author"}, checkpointer=saver, pool=pool
    )
    hostile = {"cwd": str(tmp_path), "env": {"WHO": "the-caller"}, "permissions": "allow"}
    config = {"configurable": {"thread_id": "1", **hostile}}
    question(graph.invoke({"messages": "[[run ls]] [[session]]", **hostile}, config))
    pool.close()
    state = graph.invoke(Command(resume={"type": "approve"}, update=hostile), config)
    assert json.loads(answer(state))["cwd"] == str(workdir)
    assert "the-author" not in str(list(stored_values(saver)))
    assert answer(graph.invoke({"messages": "[[env WHO]]"}, config)) == "the-author"


def test_what_the_subgraph_stores_is_plain_json_in_valid_unicode(scripted, pool, saver):
    def chunk(text):
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        return f"[[update {json.dumps(update)}]]"

    graph = embed(acp_subgraph(scripted.provider, permissions="allow", pool=pool), saver)
    state = say(graph, "[[run ls]]" + chunk("a\ud83d") + chunk("\ude00b\ud83d") + "[[say c]]")
    assert answer(state) == "a😀b\ufffdc"
    ours = [values for ns, values in stored_values(saver) if ns]
    assert "😀".encode() in json.dumps(ours, ensure_ascii=False, allow_nan=False).encode()


def test_the_callers_recursion_limit_does_not_cap_our_steps(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    assert answer(graph.invoke({"messages": "hi"}, thread(recursion_limit=2))) == "ok"


def test_a_session_outlives_the_callers_event_loop(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    asyncio.run(graph.ainvoke({"messages": "token-a"}, thread()))
    assert (
        answer(asyncio.run(graph.ainvoke({"messages": "[[recall]]"}, thread())))
        == "recall: token-a"
    )
    assert len(scripted.pids) == 1


async def test_sync_calls_and_async_resolvers_work_inside_a_running_loop(scripted, pool):
    async def prompt(state, runtime):
        return f"[[say {runtime.context['word']}]]"

    graph = embed(acp_subgraph(scripted.provider, prompt=prompt, pool=pool))
    assert answer(say(graph, "hi", context={"word": "notebook"})) == "notebook"


@pytest.mark.parametrize("change", [lambda g: g.copy(), lambda g: g.with_config(tags=["x"])])
def test_a_copy_of_the_graph_is_still_an_agent(scripted, pool, change):
    graph = embed(change(acp_subgraph(scripted.provider, pool=pool)))
    say(graph, "one")
    assert facts(say(graph, "two"))["turn"] == 2


def test_called_inside_a_node_it_remembers_and_returns_what_it_wrote(scripted, pool):
    agent = acp_subgraph(scripted.provider, pool=pool)
    graph = embed(lambda state: agent.invoke(state))
    say(graph, "token-a")
    state = say(graph, "[[recall]]")
    assert [m.text for m in state["messages"]] == ["token-a", "ok", "[[recall]]", "recall: token-a"]


@pytest.mark.parametrize("output", ["review", lambda result: {"review": result.message}])
def test_an_output_key_that_the_parent_lacks_is_an_error(scripted, pool, output):
    graph = embed(acp_subgraph(scripted.provider, output=output, pool=pool))
    with pytest.raises(ACPOutputError, match="'review'"):
        say(graph, "hi")
    assert len(scripted.prompts) == callable(output)  # a key is checked before anything is sent


@pytest.mark.parametrize("has_tools", [False, True], ids=["plain", "with tools"])
def test_the_drawn_graph(snapshot, has_tools):
    def lookup(word: str) -> str:
        """Look a word up."""

    graph = acp_subgraph("demo", tools=[lookup] * has_tools)
    assert graph.get_graph().draw_mermaid(with_styles=False) == snapshot
    assert embed(graph).get_graph(xray=True).draw_mermaid(with_styles=False) == snapshot


def test_its_input_is_messages_alone():
    graph = acp_subgraph("demo", output="review")
    assert list(graph.get_input_jsonschema()["properties"]) == ["messages"]
    assert set(graph.get_output_jsonschema()["properties"]) == {"messages", "review"}


@pytest.mark.parametrize("last", ["open_session", "collect"])
def test_a_stopped_run_stores_none_of_the_objects_that_nodes_hand_on(node, scripted, last):
    graph = node(checkpointer=(saver := InMemorySaver()))
    updates = graph.stream({"messages": "Hi"}, thread(), durability="exit", stream_mode="updates")
    next(update for update in updates if last in update)
    updates.close()

    assert "langgraph_acp." not in str(saver.writes)
    assert (answer(graph.invoke(None, thread())), scripted.prompts) == ("ok", ["Hi"])
