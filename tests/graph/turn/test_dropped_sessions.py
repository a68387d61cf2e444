"""A process that lives on, and has lost its session while it waited."""

import pytest

from langgraph_acp import ACPPromptError, TrackedFolder
from tests.support.graphs import answer, embed, say


@pytest.mark.parametrize("options", [{}, {"workspace": TrackedFolder()}], ids=["plain", "tracked"])
def test_the_next_turn_reopens_it_in_a_new_process(node, scripted, workdir, options):
    graph = embed(node(cwd=workdir, **options))
    say(graph, "token-a [[say hi]] [[drop]]")

    assert answer(say(graph, "token-b [[recall]]")) == "recall: token-a token-b"
    assert scripted.alive() == scripted.pids[1:] and len(scripted.pids) == 2


async def test_so_does_an_async_run(node, scripted):
    graph, config = embed(node()), {"configurable": {"thread_id": "1"}}
    await graph.ainvoke({"messages": "token-a [[say hi]] [[drop]]"}, config)

    assert answer(await graph.ainvoke({"messages": "[[recall]]"}, config)) == "recall: token-a"


def test_so_does_a_turn_that_first_changes_a_setting(node, scripted):
    scripted.configure(options={"model": ["small", "large"]})
    graph = embed(node(model=lambda state: "large" if len(state["messages"]) > 1 else "small"))
    say(graph, "token-a [[say hi]] [[drop]]")

    assert answer(say(graph, "[[recall]]")) == "recall: token-a"
    assert scripted.methods.count("session/set_config_option") == len(scripted.pids) == 2


def test_an_agent_that_always_says_so_is_tried_only_once_more(node, scripted):
    graph = embed(node())
    say(graph, "[[say hi]]")
    scripted.configure(error_on={"session/prompt": -32002})

    with pytest.raises(ACPPromptError, match="-32002"):
        say(graph, "[[say hi]]")
    assert len(scripted.prompts) == 3


def test_a_prompt_that_it_has_worked_on_is_not_sent_again(node, scripted):
    graph = embed(node())
    say(graph, "[[say hi]]")

    with pytest.raises(ACPPromptError, match="no such thing"):
        say(graph, "[[say working]] [[error -32002 no such thing]]")
    assert len(scripted.prompts) == 2
