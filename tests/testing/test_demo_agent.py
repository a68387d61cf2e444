"""What the demo agent takes for an order, and what it only repeats."""

import pytest
from langchain_core.tools import tool

from langgraph_acp import acp_subgraph, steer
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.person import reply


@tool
def shout(text: str) -> str:
    """Shout."""
    return text.upper()


@tool
def count(text: str) -> int:
    """Count letters."""
    return len(text)


REPLIES = {
    "run ls -l": "I only pretended to run `ls -l`.",
    "It broke. Please run `make test` again": "I only pretended to run `make test`.",
    "Why does it run slowly?": 'You said: "Why does it run slowly?" (',
    "Run the tests": 'You said: "Run the tests". (',
    "Write hi to docs/a.txt.": 'I wrote "hi" to docs/a.txt. (',
    'Can you write "go to bed" to "to do"?': 'I wrote "go to bed" to to do.',
    "Read docs/a.txt, please": 'In docs/a.txt I found "hi". (',
    "search for bed in .": 'In . I found "go to bed". (',
    "Read the manual": 'You said: "Read the manual". (',
    "write x to .env": 'I wrote "x" to .env.',
    "write x to ../out.txt": "I write only files inside",
    "Write a letter to Ada.": 'You said: "Write a letter to Ada." (',
    "Never write keys to a.log": 'You said: "Never write keys to a.log".',
    "Help!": "I understand",
    'call shout {"text": "count"}': "I called shout, which answered: COUNT (",
    'call count, then shout with {"text": "a"}': (
        "I called count, which answered: 13\nI called shout, which answered: A ("
    ),
}


def test_replies(pool, workdir):
    demo = acp_subgraph("demo", cwd=workdir, pool=pool, permissions="allow", tools=[shout, count])
    graph = embed(demo)

    openings = {text: answer(say(graph, text))[: len(reply)] for text, reply in REPLIES.items()}

    assert openings == REPLIES
    written = {str(p.relative_to(workdir)) for p in workdir.rglob("*") if p.is_file()}
    assert written == {"docs/a.txt", "to do", ".env"}
    assert not (workdir.parent / "out.txt").exists()


@pytest.mark.parametrize("is_cold", [False, True])
def test_it_remembers(pool, workdir, is_cold):
    graph = embed(acp_subgraph("demo", cwd=workdir, pool=pool))
    say(graph, "I am Ada")
    if is_cold:
        pool.close()

    assert 'I remember "I am Ada".' in answer(say(graph, "What do you remember?"))


def test_it_makes_an_edited_call(pool, workdir, meanwhile):
    graph = embed(acp_subgraph("demo", cwd=workdir, pool=pool))
    asked = question(say(graph, "write hi to a.txt")).value
    edited = {"name": asked["name"], "args": asked["args"] | {"text": "bye"}}
    meanwhile()

    assert "__interrupt__" not in reply(graph, {"type": "edit", "edited_action": edited})
    assert (workdir / "a.txt").read_text() == "bye"


def test_it_reasons_plans_and_answers_a_steered_message(pool, workdir):
    graph = embed(acp_subgraph("demo", cwd=workdir, pool=pool, output_mode="full_history"))
    say(graph, "run ls")
    assert steer(thread(), "Use pytest.", pool=pool)

    state = reply(graph, "approve")

    assert answer(state).startswith('You said: "Use pytest."')
    asides = state["messages"][1].additional_kwargs
    assert "ls" in asides["reasoning_content"] and asides["plan"][0]["content"] == "ls"
