"""Calls to `tools=` need no approval, so nothing else may pass for one."""

import json

import pytest

from langgraph_acp import acp_subgraph
from tests.support.graphs import embed, facts, say

OURS = "mcp__langgraph__add"
DIFF = {"type": "diff", "path": "/a", "newText": "x"}


def run(scripted, pool, add, call):
    graph = embed(acp_subgraph(scripted.provider, tools=[add], permissions="deny", pool=pool))
    return facts(say(graph, f"[[ask {json.dumps(call)} ]]"))


def test_our_own_call_is_approved_whatever_the_policy(scripted, pool, add):
    told = run(scripted, pool, add, {"name": OURS, "rawInput": {"a": 1, "b": 2}})
    assert (len(scripted.ran), told["permissions"]) == (1, [])


@pytest.mark.parametrize(
    "call",
    [
        {"name": OURS, "kind": "execute", "rawInput": {"command": "rm a"}},
        {"name": OURS, "kind": "edit"},
        {"name": OURS, "rawInput": {"command": "rm a"}},
        {"name": OURS, "locations": [{"path": "/a"}]},
        {"name": OURS, "content": [DIFF]},
        {"title": OURS, "kind": "execute"},
        {"title": OURS},
        {"name": "add"},
        {"name": "mcp__other__add"},
        {"name": "mcp__langgraph__remove"},
    ],
    ids=json.dumps,
)
def test_anything_else_goes_to_the_policy(scripted, pool, add, call):
    told = run(scripted, pool, add, call)
    assert (scripted.ran, [p["decision"] for p in told["permissions"]]) == ([], ["reject"])
