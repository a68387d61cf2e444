"""Real agents change files by their edit tools and by commands."""

import importlib
import json
import operator
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from langgraph_acp import ACPChanges, PrivateCopy, acp_subgraph, forget
from tests.support.chats import copy_thread, names
from tests.support.graphs import answer, embed, say, thread
from tests.support.lab_tools import sent_to_model
from tests.support.programs.team import recall, team
from tests.support.workspaces import PROGRAMS, changes_of, contents, sh

BRANCHES = 2


def words_of(agent):
    return importlib.import_module(f"tests.safety.agents.{agent}")


@pytest.mark.parametrize(
    ("agent", "kind"),
    [("claude", "tracked"), ("codex", "copy")],
)
def test_the_files_and_the_memory_go_back_and_forth(
    lab, repo, pool, database, host, tmp_path, monkeypatch, agent, kind
):
    words, git = words_of(lab.use(agent)), contents(repo / ".git")
    monkeypatch.setenv("XDG_DATA_HOME", stores := str(tmp_path / "data"))
    graph = team(agent, repo, kind, database, pool)
    with ACPChanges.of(graph.invoke({"tasks": {}}, thread())["work"]).open() as folder:
        points = []
    for n in "123":
        tasks = {
            "one": f"token-one{n} {words.write(folder / f'tool{n}.md', n)}",
            "two": f"token-two{n} [[insist echo {n} >> log && touch command{n}.md]]",
        }
        state = graph.invoke({"tasks": tasks}, thread())
        assert [ACPChanges.of(message).files.keys() for message in state["messages"][-2:]] == [
            {f"tool{n}.md"},
            {f"command{n}.md", "log"},
        ]
        points.append(graph.get_state(thread()).config)
        sh(folder, f"echo {n} >> lines.txt")

    def check(seen, turns):
        found, one, two = seen
        assert found == [f"{way}{n}.md" for way in ("command", "tool") for n in turns]
        assert (names(one), names(two)) == ([f"one{n}" for n in turns], [f"two{n}" for n in turns])
        assert sh(folder, "cat log; tail -n 3 lines.txt").split() == [*turns, "1", "2", "3"]

    check(recall(graph, points[0]), "1")
    check(recall(graph, points[2]), "123")
    pool.close()
    arguments = (agent, repo, kind, tmp_path / "threads.db", json.dumps(points[0]))
    env = lab.env(agent) | {"XDG_DATA_HOME": stores}
    check(host(PROGRAMS / "team.py", *arguments, env=env).result(), "1")
    assert contents(repo / ".git") == git


class Race(TypedDict, total=False):
    number: int
    seen: str
    entries: Annotated[list, operator.add]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_branches_see_only_their_own_changes(lab, repo, pool, agent):
    options = {"cwd": repo, "workspace": PrivateCopy(), "pool": pool}
    implement = acp_subgraph(
        lab.use(agent),
        prompt=lambda state: f"[[insist touch made-{state['number']}]]",
        permissions="allow",
        output=lambda result: None,
        **options,
    )
    review = acp_subgraph(
        agent,
        prompt=words_of(agent).listing("."),
        permissions="deny",
        output=lambda result: {"entries": [(result.message, result.changes.total.files)]},
        **options,
    )
    branch = StateGraph(
        Race, output_schema=TypedDict("Out", {"entries": Annotated[list, operator.add]})
    )
    branch.add_sequence([("implement", implement), ("review", review)]).add_edge(START, "implement")
    builder = StateGraph(Race).add_node("branch", branch.compile())
    builder.add_conditional_edges(
        START, lambda _: [Send("branch", {"number": n}) for n in range(BRANCHES)]
    )
    before = contents(repo, with_git=True)

    entries = builder.compile(InMemorySaver()).invoke({}, thread())["entries"]
    assert [files for _, files in entries] == [{f"made-{n}": "added"} for n in range(BRANCHES)]
    assert all(seen.count("made-") == 1 and min(files) in seen for seen, files in entries)
    assert contents(repo, with_git=True) == before


@pytest.mark.parametrize("agent", ["claude", "codex", "dsh", "gemini", "opencode", "qwen"])
def test_each_agent_works_in_a_copy_and_is_forgotten(lab, repo, pool, agent):
    words = words_of(lab.use(agent))
    sh(repo, "echo KEY=DECOY > .env; echo KEY=ordinary > src/settings.py")
    before = contents(repo, with_git=True)

    def only_edits(request):
        return "allow" if request.kind == "edit" and request.is_in_cwd else "deny"

    node = acp_subgraph(agent, cwd=repo, workspace=PrivateCopy(), permissions=only_edits, pool=pool)
    graph = embed(node, saver := InMemorySaver())
    with changes_of(say(graph, "token-private [[say hello]]")).open() as copy:
        reads = words.search("KEY", copy) + words.read(copy / ".env")
    assert changes_of(say(graph, words.write(copy / "new.txt", "x"))).files == {"new.txt": "added"}
    assert not changes_of(say(graph, reads))
    say(graph, words.read(repo / ".env"))
    assert "KEY=ordinary" in sent_to_model(lab) and "DECOY" not in sent_to_model(lab)
    assert contents(repo, with_git=True) == before

    def kept():
        found = []
        # A running agent's locks and drafts come and go, and `rglob` would raise.
        for folder, _, files in os.walk(lab.home.parent):
            # Codex's own databases keep the text.
            for file in (Path(folder, name) for name in files if ".sqlite" not in name):
                with suppress(FileNotFoundError):
                    if file.is_file() and b"token-private" in file.read_bytes():
                        found.append(file)
        return found

    if agent in ("claude", "codex"):
        twin = copy_thread(saver, "1", "2")
        assert "token-private" in answer(graph.invoke({"messages": "[[recall]]"}, twin))
        assert f"Do not use {copy} any more" in sent_to_model(lab)
        forget(saver, "1")
        pool.close()
        state = graph.invoke({"messages": "[[recall]]"}, twin)
        assert "token-private" in answer(state)
        assert changes_of(state).total.files == {"new.txt": "added"}
    assert kept()
    forget(saver, "1")
    forget(saver, "2")
    assert kept() == [] and not copy.exists() and pool.stats().idle == 0
