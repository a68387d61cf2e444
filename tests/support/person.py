"""Shorthands for the person who answers."""

import json

from langgraph.types import Command

from tests.support.graphs import facts, question, thread

APPROVE = {"type": "approve"}
APPROVE_TURN = {"type": "approve", "scope": "turn"}
REJECT = {"type": "reject"}


def reply(graph, value, thread_id="1", **options):
    return graph.invoke(Command(resume=value), thread(thread_id), **options)


def shown(state):
    """The command, or else the title, of the one open question."""
    value = question(state).value
    return value["args"].get("command") or value["acp"]["title"]


def decisions(state):
    return [(made["decision"], made["by"]) for made in facts(state)["permissions"]]


def asks(**tool_call):
    """The scripted agent's directive for a request of this shape."""
    return f"[[ask {json.dumps(tool_call)} ]]"


class Denier:
    """A policy that keeps each request."""

    def __init__(self):
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        return "deny"
