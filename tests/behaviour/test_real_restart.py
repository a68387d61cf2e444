"""Real agents: the host is killed while a question is open, and another process answers."""

import json

import pytest

from tests.support.lab_tools import sent_to_model

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex"])

HOST = """
import json, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_acp import acp_subgraph
from tests.support.graphs import answer, embed, say
from tests.support.person import reply, shown

agent, database, *replies = sys.argv[1:]
with SqliteSaver.from_conn_string(database) as saver:
    graph = embed(acp_subgraph(agent), saver)
    if not replies:
        print([shown(say(graph, f"[[insist echo x >> {name}]]", name)) for name in "ab"])
        input()
    states = [reply(graph, json.loads(value), name) for name, value in zip("ab", replies)]
    print(json.dumps([None if "__interrupt__" in state else answer(state) for state in states]))
"""


def test_an_approval_runs_once_and_a_rejection_tells_why(agent, lab, host, workdir, tmp_path):
    def start(*replies):
        arguments = agent, tmp_path / "checkpoints.db", *map(json.dumps, replies)
        return host(HOST, *arguments, env=lab.env(agent), cwd=workdir)

    start().wait_for("['echo x >> a', 'echo x >> b']").kill()
    assert list(workdir.iterdir()) == []

    answers = start({"type": "approve"}, {"type": "reject", "message": "b is frozen"}).result()

    assert all(answers)
    assert {path.name: path.read_text() for path in workdir.iterdir()} == {"a": "x\n"}
    assert "b is frozen" in sent_to_model(lab)
