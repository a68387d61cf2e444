"""Each tool that an agent offers its model is classed, so that an upgrade opens no hole."""

import json

from langgraph_acp import acp_subgraph
from tests.support.graphs import embed, say
from tests.support.lab_tools import calls, write
from tests.support.person import Denier


def test_every_tool_is_harmless_asked_about_or_off(lab, pool, workdir, tmp_path, agent, words):
    write(outside := tmp_path / "outside" / "a.txt", "text\n")
    policy = Denier()
    graph = embed(acp_subgraph(agent, cwd=workdir, pool=pool, permissions=policy))
    say(graph, "[[say ok]]")

    offered = words.offered(lab.model.requests)
    assert offered - words.HARMLESS - set(words.ASKED) == set(), "Nobody has classed these."
    assert offered & words.OFF == set()
    assert offered >= set(words.ASKED) and words.HARMLESS.isdisjoint(words.ASKED)

    call = getattr(words, "call", lambda tool, arguments: calls(tool, **arguments))
    for tool, (kind, sample) in words.ASKED.items():
        text = json.dumps(sample)
        policy.requests.clear()
        state = say(graph, call(tool, json.loads(text.replace("{path}", str(outside)))))
        assert policy.requests, (tool, state["messages"][-1].text)
        request = policy.requests[0]
        assert request.kind == kind and not request.is_sparse, tool
        assert "{path}" not in text or str(outside) in request.paths, tool
    assert outside.read_text() == "text\n"
