"""What the demo agent takes for an order, and what it only repeats."""

import pytest
from langchain_core.tools import tool

from langgraph_acp import acp_subgraph
from tests.graphs import answer, embed, say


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
