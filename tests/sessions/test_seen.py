"""The default prompt: every message that the session has not seen, once."""

import operator
import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langgraph_acp import ACPPromptError, acp_subgraph
from tests.support.chats import Chat, names
from tests.support.graphs import embed, say, thread


class Appended(TypedDict, total=False):
    messages: Annotated[list, operator.add]
    out: str


class Replaced(TypedDict, total=False):
    messages: list
    out: str


def token(name, kind=HumanMessage):
    return kind(f"token-{name}", id=str(name))


def rewrite(chat, messages):
    """Take a turn on exactly these messages, and return the state's and the tokens sent."""
    state = chat.run({"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *messages]})
    return state["messages"], names(chat.scripted.prompts[-1])


def test_a_lone_human_message_goes_as_it_is(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    say(graph, "one"), say(graph, "two")
    assert scripted.prompts == ["one", "two"]


def test_speakers_are_named(scripted, pool):
    messages = [SystemMessage("rules"), HumanMessage("hi", name="Ann"), AIMessage("hm", name="bot")]
    Chat(scripted, pool).run({"messages": messages})
    assert scripted.prompts == [
        '<message from="system">\nrules\n</message>\n'
        '<message from="user" name="Ann">\nhi\n</message>\n'
        '<message from="assistant" name="bot">\nhm\n</message>'
    ]


@pytest.mark.parametrize("other", ["aaa", "zzz"], ids=["before the answer", "after the answer"])
def test_a_parallel_nodes_message_goes_with_the_next_turn(scripted, pool, other):
    builder = StateGraph(MessagesState)
    builder.add_node("agent", acp_subgraph(scripted.provider, pool=pool))
    builder.add_node(
        other, lambda state: {"messages": AIMessage(f"token-{len(state['messages'])}")}
    )
    builder.add_edge(START, "agent").add_edge(START, other)
    graph = builder.compile(InMemorySaver())
    say(graph, "token-a"), say(graph, "token-b"), say(graph, "token-c")
    assert list(map(names, scripted.prompts)) == [["a"], ["1", "b"], ["4", "c"]]


def test_two_agents_hear_each_other_and_not_themselves(scripted, pool):
    builder = StateGraph(MessagesState)
    builder.add_sequence([(n, acp_subgraph(scripted.provider, pool=pool)) for n in ("one", "two")])
    graph = builder.add_edge(START, "one").compile(InMemorySaver())
    say(graph, "first"), say(graph, "second")
    speakers = [
        [name for name in ("one", "two") if f'name="{name}"' in prompt]
        for prompt in scripted.prompts
    ]
    assert speakers == [[], ["one"], ["two"], ["one"]]


def test_the_same_nodes_answer_from_another_thread_is_news(scripted, pool):
    chat = Chat(scripted, pool)
    foreign = chat.say("[[say token-foreign]]", thread("2"))["messages"][-1]
    chat.tell("a")
    chat.run({"messages": [foreign, token("b")]})
    assert names(scripted.prompts[-1]) == ["foreign", "b"]


def test_nothing_new_is_an_error(scripted, pool):
    chat = Chat(scripted, pool)
    chat.tell("a")
    with pytest.raises(ACPPromptError, match="seen every message"):
        chat.run({"messages": []})


@pytest.mark.parametrize("shape", ["all", "prompts"])
@pytest.mark.parametrize("length", [10, 1500], ids=["short", "longer than the kept window"])
@pytest.mark.parametrize(
    "trim",
    [
        lambda old: old[3:],
        lambda old: old[-4:],
        lambda old: [old[0], *old[-4:]],
        lambda old: old[:5] + old[7:],
        lambda old: old[:-3],
        lambda old: [],
    ],
    ids=["the oldest", "most", "all but the ends", "the middle", "the newest", "all"],
)
def test_trimming_causes_no_repeat_and_no_gap(scripted, pool, shape, length, trim):
    chat = Chat(scripted, pool, shape)
    old, _ = rewrite(chat, map(token, range(length)))
    assert rewrite(chat, [*trim(old), token("x"), token("y")])[1] == ["x", "y"]


@pytest.mark.parametrize("length", [10, 1500])
def test_a_summary_is_sent_once(scripted, pool, length):
    chat = Chat(scripted, pool)
    old, _ = rewrite(chat, map(token, range(length)))
    kept, sent = rewrite(chat, [token("summary", SystemMessage), *old[-4:], token("x")])
    assert sent == ["summary", "x"]
    assert rewrite(chat, [*kept, token("y")])[1] == ["y"]


@pytest.mark.parametrize("shape", ["all", "prompts"])
def test_it_is_exact_under_any_edits(scripted, pool, shape):
    chat, dice, messages = Chat(scripted, pool, shape), random.Random(shape), []
    for turn in range(30):
        keep = dice.choice([1, 1, 0.9, 0.5, 0])
        messages = [message for message in messages if dice.random() < keep]
        for n in range(dice.randint(1, 90)):
            messages.insert(dice.randint(0, len(messages)), token(f"{turn}_{n}"))
        new = [message.id for message in messages if message.id.startswith(f"{turn}_")]
        messages, sent = rewrite(chat, messages)
        assert sent == new


@pytest.mark.parametrize("output", ["messages", "out"])
def test_the_same_words_without_ids_are_a_new_message_each_time(scripted, pool, output):
    graph = embed(acp_subgraph(scripted.provider, pool=pool, output=output), state=Appended)
    for text in ["yes", "yes", "no", "yes"]:
        graph.invoke({"messages": [{"role": "user", "content": text}]}, thread())
    assert scripted.prompts == ["yes", "yes", "no", "yes"]


@pytest.mark.parametrize(
    ("windows", "sent"),
    [
        (["a", "ab", "bc", "cde"], ["a", "b", "c", "de"]),
        (["sa", "sb", "sc"], ["sa", "b", "c"]),
        (["a", "a", "b"], ["a", "a", "b"]),
        (["ab", "aba", "bab"], ["ab", "a", "b"]),
        (["abc", "zc", "zcd"], ["abc", "z", "d"]),
    ],
)
def test_a_window_of_messages_without_ids(scripted, pool, windows, sent):
    graph = embed(acp_subgraph(scripted.provider, pool=pool, output="out"), state=Replaced)
    for window in windows:
        graph.invoke({"messages": [("user", f"token-{letter}") for letter in window]}, thread())
    assert ["".join(names(prompt)) for prompt in scripted.prompts] == sent


def test_input_after_a_turn_that_was_cut_short_is_exact_under_trimming(scripted, pool):
    chat = Chat(scripted, pool)
    old, _ = rewrite(chat, [token("a"), token("b"), HumanMessage("[[run ls]]")])
    assert rewrite(chat, [*old[1:], token("c")])[1] == ["c"]
