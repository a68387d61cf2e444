"""The JavaScript `useStream` hooks, rendered by React under Node, against a real server."""

import json
import subprocess
import uuid

import pytest

from tests.lab.lab import default_prefix
from tests.support.hosts import ROOT, TIMEOUT

CLASSIC, PROTOCOL = "@langchain/langgraph-sdk/react", "@langchain/react"
SOURCE, PACKAGES = ROOT / "tests/js", default_prefix() / "js"
APPROVE = {"type": "approve"}


def is_installed():
    pinned = json.loads((SOURCE / "package.json").read_text())["dependencies"]
    for name, version in pinned.items():
        manifest = PACKAGES / "node_modules" / name / "package.json"
        if not manifest.exists() or json.loads(manifest.read_text())["version"] != version:
            return False
    return True


pytestmark = pytest.mark.skipif(not is_installed(), reason="React is missing: tests/js/install")


@pytest.fixture(scope="module", params=[CLASSIC, PROTOCOL], ids=["classic", "protocol"])
def hook(request):
    return request.param


@pytest.fixture
def chat(hook, server):
    """`chat(graph, *steps)` plays the steps of chat.js, and returns the renders of each."""

    def play(graph, *steps):
        plan = {"hook": hook, "apiUrl": server.url, "assistantId": graph, "steps": steps}
        node = subprocess.run(
            [default_prefix() / "node/bin/node", "--input-type=module", "-", json.dumps(plan)],
            input=(SOURCE / "chat.js").read_text(),
            cwd=PACKAGES,
            env={},
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        assert node.returncode == 0, node.stderr
        played = json.loads(node.stdout)
        assert not any(render["error"] for renders in played for render in renders)
        return played

    return play


def texts(render, kind):
    return [message["text"] for message in render["messages"] if message["type"] == kind]


def commands(render):
    return [question["args"]["command"] for question in render["questions"]]


@pytest.mark.parametrize("graph", ["alone", "steps", "embedded", "embedded_steps"])
def test_shows_tokens_once_and_resumes_each_question(chat, hook, agent, graph):
    gate = uuid.uuid4().hex
    first, second = f"ls {gate}", f"rm {gate}"
    task = (
        f"[[say Look]] [[wait {gate}]] [[say ing.]] [[run {first}]] [[say Next.]] [[run {second}]]"
        " [[stream 3]]"
    )
    # The agent goes on only once its first token is on screen.
    release = {"onceShown": "Look", "touch": str(agent.folder / f"{gate}.gate")}

    _, asking, asking_again, finishing = chat(
        graph,
        {"say": "[[say Hi]]", "until": "Hi"},
        {"say": task, "until": first, **release},
        {"answer": APPROVE, "until": second},
        {"answer": {"decisions": [APPROVE]}, "until": "c0 c1 c2 "},
    )

    assert [commands(r[-1]) for r in (asking, asking_again, finishing)] == [[first], [second], []]
    assert "Looking." in texts(asking[-1], "ai"), "the words before a question explain it"
    assert agent.ran[-2:] == [first, second]
    said = ["Hi", "Looking.", "Next.", "c0 c1 c2 "]
    if "steps" in graph:
        assert texts(finishing[-1], "ai") == said
    else:  # only the newer hook keeps, until a reload, what was streamed and never stored
        unstored = said[1:3] if hook == PROTOCOL else []
        assert sorted(texts(finishing[-1], "ai")) == sorted([said[0], said[-1], *unstored])
    for render in (*asking, *asking_again, *finishing):
        assert [message["text"] for message in render["messages"][:2]] == ["[[say Hi]]", "Hi"]
        shown = [text for text in texts(render, "ai") if text]
        assert all(any(whole.startswith(text) for whole in said) for text in shown), shown
        assert len({text[0] for text in shown}) == len(shown), shown
    for render in (*asking_again, *finishing):
        assert texts(render, "human") == ["[[say Hi]]", task]


@pytest.mark.parametrize("graph", ["steps", "embedded"])
def test_a_reloaded_page_shows_the_question_and_answers_it(chat, agent, graph):
    command = f"ls {uuid.uuid4().hex}"

    _, reloading, finishing = chat(
        graph,
        {"say": f"[[run {command}]] [[say Done.]]", "until": command},
        {"reload": True, "until": command},
        {"answer": APPROVE, "until": "Done."},
    )

    assert commands(reloading[-1]) == [command]
    assert texts(finishing[-1], "ai").count("Done.") == 1
    assert agent.ran.count(command) == 1
