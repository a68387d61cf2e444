"""A rewind on an agent that cannot fork: a new session is told the conversation."""

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage

from langgraph_acp import ACPNode, ACPSessionError
from tests.support.chats import SHAPES, Chat, Tasks, copy_thread, prune
from tests.support.graphs import embed, facts, thread


@pytest.fixture(autouse=True)
def cannot_fork(scripted):
    scripted.configure(fork=False)


def said(prompt):
    return [line for line in prompt.splitlines() if line.startswith(("token-", "said-"))]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("place", ["embedded", "alone"])
def test_the_seed_has_the_prompts_and_answers_as_of_then(scripted, pool, shape, place):
    chat = Chat(scripted, pool, shape, place)
    _, two, three = chat.tell("a"), chat.tell("b"), chat.tell("c")
    assert chat.recall(two) == ["a", "b"]
    history, _, new = scripted.prompts[-1].partition("</history-end>")
    assert said(history) == ["token-a [[say said-a]]", "said-a", "token-b [[say said-b]]", "said-b"]
    assert new.strip() == "[[recall]]"
    assert chat.recall(three) == ["a", "b", "c"]


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_seed_follows_its_branch_through_earlier_rewinds(scripted, pool, durability):
    chat = Chat(scripted, pool, "nothing", durability=durability)
    one, two = chat.tell("a"), chat.tell("b")
    chat.tell("x", one)
    three = chat.tell("c", two)
    chat.tell("d")
    assert chat.recall(three) == ["a", "b", "c"]


def test_an_agent_that_forks_only_at_the_end_is_seeded(scripted, pool):
    chat = Chat(scripted.configure(fork=True, cursors=False), pool)
    one, _ = chat.tell("a"), chat.tell("b")
    state = chat.say("[[recall]]", one)
    assert (chat.answer(state), facts(state)["turn"]) == ("recall: token-a", 2)


def test_a_cursor_that_the_agent_refuses_falls_back_to_a_seed(scripted, pool):
    chat = Chat(scripted.configure(fork=True, error_on={"session/fork": -32602}), pool)
    one, _ = chat.tell("a"), chat.tell("b")
    assert chat.recall(one) == ["a"]


def test_messages_that_the_nodes_own_prompt_left_out_stay_out(scripted, pool):
    chat = Chat(scripted, pool, "answers")
    chat.run({"task": "token-a", "messages": [HumanMessage("token-private")]})
    one, _ = chat.tip(), chat.tell("b")
    assert chat.recall(one) == ["a"]


def test_removed_messages_stay_out(scripted, pool):
    chat = Chat(scripted, pool)
    chat.tell("a"), chat.tell("b")
    first = chat.graph.get_state(thread()).values["messages"][:2]
    trimmed = chat.graph.update_state(thread(), {"messages": [RemoveMessage(m.id) for m in first]})
    chat.tell("c")
    assert chat.recall(trimmed) == ["b"]


@pytest.mark.parametrize("place", ["embedded", "alone"])
def test_with_nothing_kept_to_seed_from_it_is_an_error_that_loses_nothing(scripted, pool, place):
    chat = Chat(scripted, pool, "nothing", place, "exit")
    one, two = chat.tell("a"), chat.tell("b")
    with pytest.raises(ACPSessionError, match=r'earlier prompts and answers.*on_lost="restart"'):
        chat.recall(one)
    assert len(scripted.prompts) == 2
    assert chat.recall(two) == ["a", "b"]


def test_a_seed_with_turns_missing_needs_restart(scripted, pool):
    chat = Chat(scripted, pool, "nothing")
    chat.tell("a"), chat.tell("b")
    prune(chat.saver)
    with pytest.raises(ACPSessionError, match="earlier prompts and answers"):
        chat.recall(copy_thread(chat.saver, "1", "2"))
    willing = Chat(scripted, pool, "nothing", saver=chat.saver, on_lost="restart")
    assert willing.recall(thread("2")) == ["b"]


def test_the_messages_stand_in_for_turns_that_were_pruned(scripted, pool):
    chat = Chat(scripted, pool, "answers")
    chat.tell("a"), chat.tell("b")
    prune(chat.saver)
    chat.recall(copy_thread(chat.saver, "1", "2"))
    assert said(scripted.prompts[-1]) == ["said-a", "said-b"]


def test_a_seed_that_never_arrived_is_sent_again(scripted, pool):
    chat = Chat(scripted, pool, "nothing")
    one, _ = chat.tell("a"), chat.tell("b")
    scripted.configure(crash_on={"session/prompt": 3})
    with pytest.raises(ConnectionError):
        chat.recall(one)
    scripted.configure(crash_on={})
    assert chat.run(None)["out"] == "recall: token-a"


def test_a_function_that_is_given_one_task_at_a_time_is_seeded(scripted, pool):
    chat, node = (
        Chat(scripted, pool, "nothing"),
        ACPNode(scripted.provider, pool=pool, session="reuse"),
    )
    chat.graph = embed(lambda state: {"out": node.invoke(state["task"]).message}, state=Tasks)
    one, _ = chat.tell("a"), chat.tell("b")
    assert chat.recall(one) == ["a"]
