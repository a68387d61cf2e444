"""The agent's memory matches the thread, and no refusal leaves the thread stuck."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPNode,
    ACPPromptError,
    ACPSessionError,
    acp_subgraph,
)
from tests.support.chats import Chat, names, transcript
from tests.support.graphs import answer, embed, say, thread


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


@pytest.mark.parametrize("state", [MessagesState, Appended])
def test_a_function_that_is_given_the_messages_sends_each_once(scripted, pool, state):
    node = ACPNode(scripted.provider, pool=pool, session="reuse")
    graph = embed(lambda s: {"messages": node.invoke(s["messages"]).messages[-1:]}, state=state)

    for name in "abc":
        say(graph, f"token-{name}")

    assert scripted.prompts == ["token-a", "token-b", "token-c"]


def test_the_newest_human_message_is_corrected_and_an_older_one_is_not(scripted, pool):
    chat = Chat(scripted, pool)
    chat.run({"messages": HumanMessage("token-a", id="1")})
    chat.run({"messages": HumanMessage("token-b", id="1")})
    chat.run({"messages": [HumanMessage("token-redacted", id="1"), HumanMessage("token-c")]})

    assert list(map(names, scripted.prompts)) == [["a"], ["b"], ["c"]]
    assert ["<correction>" in prompt for prompt in scripted.prompts] == [False, True, False]


def either(scripted, pool, saver, first, second):
    a, b = (ACPNode(scripted.provider, pool=pool, session="reuse", **o) for o in (first, second))

    def node(state):
        text = state["messages"][-1].text
        return {"messages": (a if "token-a" in text else b).invoke(text).messages[-1]}

    return embed(node, saver)


def test_two_unnamed_agents_in_one_place_never_share_a_session(scripted, pool):
    saver, lawyer, poet = InMemorySaver(), {"system_prompt": "Law"}, {"system_prompt": "Verse"}
    say(graph := either(scripted, pool, saver, lawyer, poet), "token-a")

    with pytest.raises(ACPSessionError, match=r"another `system_prompt`.*name='scripted'"):
        say(graph, "token-b [[recall]]")

    changed = {"system_prompt": "Tax law", "name": "scripted"}
    named = either(scripted, pool, saver, changed, poet | {"name": "poet"})
    assert answer(say(named, "token-b [[recall]]")) == "recall: token-b"
    assert answer(say(named, "token-a2 [[recall]]")) == "recall: token-a token-a2"


def telling(role):
    return lambda state: role


@pytest.mark.parametrize(
    "pair", [(lambda state: "Law", lambda state: "Verse"), (telling("Law"), telling("Verse"))]
)
def test_nor_do_two_whose_instructions_come_from_functions(scripted, pool, pair):
    graph = either(scripted, pool, InMemorySaver(), *({"system_prompt": each} for each in pair))
    say(graph, "token-a"), say(graph, "token-a again")

    with pytest.raises(ACPSessionError, match="another `system_prompt`"):
        say(graph, "token-b [[recall]]")


def test_a_function_goes_on_after_a_first_message_that_was_refused(scripted, pool):
    node = ACPNode(scripted.provider, pool=pool, session="reuse")
    graph = embed(lambda state: {"messages": node.invoke(state["messages"]).messages[-1]})
    with pytest.raises(ACPAgentCapabilityError):
        say(graph, [{"type": "image", "url": "https://example.com/a.png"}])

    assert answer(say(graph, "[[say fine]]")) == "fine"


def fan_out(node):
    builder = StateGraph(MessagesState).add_node("agent", node)
    sends = [Send("agent", {"messages": [f"token-{name}"]}) for name in "xyz"]
    return builder.add_conditional_edges(START, lambda _: sends).compile(InMemorySaver())


@pytest.mark.parametrize("at_once", [1, 3])
@pytest.mark.parametrize("wrap", [lambda node: node, lambda node: embed(node, False)])
def test_parallel_branches_may_not_name_one_session(scripted, pool, wrap, at_once):
    session_id = ACPNode(scripted.provider, pool=pool).invoke("token-plan").session_id
    graph = fan_out(wrap(acp_subgraph(scripted.provider, pool=pool, session_id=session_id)))

    with pytest.raises(ACPSessionError, match="Parallel branches name the `session_id`"):
        graph.invoke({"messages": []}, thread(max_concurrency=at_once))

    assert len(names(transcript(scripted, session_id))) <= 2  # at most the first branch has begun


def test_nodes_in_a_row_may_name_one_session(scripted, pool):
    session_id = ACPNode(scripted.provider, pool=pool).invoke("token-plan").session_id
    options = {"pool": pool, "session_id": session_id}
    builder = StateGraph(MessagesState).add_sequence(
        [
            (n, acp_subgraph(scripted.provider, prompt=f"token-{n} [[recall]]", **options))
            for n in "ab"
        ]
    )

    state = say(embed(builder.add_edge(START, "a").compile()), "go")

    assert names(answer(state)) == ["plan", "a", "b"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "url": "https://example.com/a.png"},
        {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"},
    ],
    ids=["not convertible", "not offered"],
)
@pytest.mark.parametrize("session", ["reuse", "new"])
def test_a_refused_attachment_is_left_out_once_other_input_follows(scripted, pool, block, session):
    chat = Chat(scripted, pool, session=session)
    messages = [HumanMessage([{"type": "text", "text": "token-a"}, block]), HumanMessage("token-b")]
    for input in ({"messages": messages}, None):
        with pytest.raises(ACPAgentCapabilityError):
            chat.run(input)

    assert chat.recall() == chat.recall()[:2] == ["a", "b"]
    assert (
        f"Left out, since it could not be sent to you: the {block['type']}" in scripted.prompts[0]
    )


@pytest.mark.parametrize("can_fork", [True, False])
@pytest.mark.parametrize("cause", ["prompt is too long", "invalid image"])
def test_a_message_that_the_model_refused_is_forgotten_once_removed(
    scripted, pool, can_fork, cause
):
    chat = Chat(scripted.configure(fork=can_fork), pool)
    chat.tell("a")
    with pytest.raises(ACPPromptError, match=cause):
        chat.run(
            {"messages": HumanMessage(f"token-b [[think hm]] [[error -32603 {cause}]]", id="b")}
        )

    state = chat.run({"messages": [RemoveMessage("b"), HumanMessage("token-c [[recall]]")]})

    assert answer(state) == "recall: token-a token-c"


def test_a_seed_is_bounded_and_says_what_it_leaves_out(scripted, pool):
    chat = Chat(scripted.configure(fork=False), pool)
    tips = [chat.say(f"token-{number} {'x' * 40_000}") and chat.tip() for number in range(30)]

    assert chat.recall(tips[-2]) == ["0", *map(str, range(23, 29))]
    assert len(scripted.prompts[-1]) < 310_000
    assert "parts of the history are left out" in scripted.prompts[-1]
