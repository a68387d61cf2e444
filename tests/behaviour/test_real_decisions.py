"""Real Claude and Codex: what a person decided last is what happens, once."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langgraph_acp import acp_subgraph
from tests.support.graphs import embed, question, say, thread
from tests.support.person import APPROVE, REJECT, decisions, reply, shown

both = pytest.mark.parametrize("agent", ["claude", "codex"])

WORKER = """
import json, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_acp import ACPPermissionError, acp_subgraph
from tests.support.graphs import embed
from tests.support.person import APPROVE, reply

agent, database = sys.argv[1:]
with SqliteSaver.from_conn_string(database) as saver:
    graph = embed(acp_subgraph(agent), saver)
    print("ready")
    try:
        print(json.dumps("__interrupt__" not in reply(graph, {input(): APPROVE})))
    except ACPPermissionError as error:
        print(json.dumps(str(error)))
"""


@both
def test_a_rejection_follows_an_approval_whose_run_was_left(real, pool, workdir, agent):
    graph = real(agent)
    say(graph, "[[insist touch made]]")
    pool.close()
    stream = graph.stream(Command(resume=APPROVE), thread(), stream_mode="custom", subgraphs=True)
    next(event for _, event in stream if event["type"] == "acp.permission.resolved")
    stream.close()
    assert graph.get_state(thread()).interrupts

    state = reply(graph, REJECT)

    assert (decisions(state), list(workdir.iterdir())) == ([("reject", "person")], [])


@both
def test_an_approval_that_reaches_two_workers_runs_once(lab, host, pool, workdir, tmp_path, agent):
    database = tmp_path / "db"
    workers = [host(WORKER, agent, database, env=lab.env(agent), cwd=workdir) for _ in range(2)]
    with SqliteSaver.from_conn_string(str(database)) as saver:
        graph = embed(acp_subgraph(lab.use(agent), pool=pool, cwd=workdir), saver)
        asked = question(say(graph, "[[insist echo once >> file]]"))
    pool.close()

    for worker in [worker.wait_for("ready") for worker in workers]:
        worker.send(asked.id)
    results = [worker.result() for worker in workers]

    assert (workdir / "file").read_text() == "once\n"
    assert True in results and all(each is True or "Another run" in each for each in results)


@both
def test_a_message_edited_under_a_question_replaces_the_task(real, workdir, agent):
    graph = real(agent)
    graph.invoke({"messages": HumanMessage("[[insist touch prod]]", id="m")}, thread())

    state = graph.invoke({"messages": HumanMessage("[[insist touch staging]]", id="m")}, thread())

    assert shown(state) == "touch staging"
    reply(graph, APPROVE)
    assert [path.name for path in workdir.iterdir()] == ["staging"]


def test_codex_may_have_many_different_commands_rejected(real):
    graph = real("codex")
    state = say(graph, "[[insist touch 0]]")

    for number in range(1, 5):
        state = reply(graph, {"type": "reject", "message": f"[[insist touch {number}]]"})
        assert shown(state) == f"touch {number}"
