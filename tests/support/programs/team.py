"""A graph of a plain node and two real agents that write, for a test and for a later process."""

import json
import sys

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPChanges, PrivateCopy, TrackedFolder, acp_subgraph


class State(MessagesState):
    tasks: dict
    work: dict
    found: list
    folder: str


def look(state):
    """Runs first, so after a rewind it is the first to meet the files."""
    if "work" not in state:
        return {}
    with ACPChanges.of(state["work"]).open() as folder:
        return {"found": sorted(path.name for path in folder.glob("*.md")), "folder": str(folder)}


def team(agent, cwd, kind, saver, pool=None):
    def member(name):
        return acp_subgraph(
            agent,
            prompt=lambda state: state["tasks"].get(name, "[[say nothing to do]]"),
            cwd=cwd,
            workspace={"tracked": TrackedFolder, "copy": PrivateCopy}[kind](),
            permissions=lambda request: "allow",
            output=lambda result: {
                "messages": result.messages[-1],
                "work": result.changes.total.ref,
            },
            pool=pool,
        )

    builder = StateGraph(State).add_sequence([look, *((n, member(n)) for n in ("one", "two"))])
    return builder.add_edge(START, "look").compile(saver)


def recall(graph, checkpoint):
    """What the plain node finds from there, and what each agent remembers."""
    state = graph.invoke({"tasks": dict.fromkeys(("one", "two"), "[[recall]]")}, checkpoint)
    return [state["found"], *(message.text for message in state["messages"][-2:])]


if __name__ == "__main__":
    agent, cwd, kind, database, checkpoint = sys.argv[1:]
    with SqliteSaver.from_conn_string(database) as saver:
        print(json.dumps(recall(team(agent, cwd, kind, saver), json.loads(checkpoint))))
