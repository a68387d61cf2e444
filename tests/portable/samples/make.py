"""Saves a portable thread with an open question. usage: python -m tests.portable.samples.make

Run it once for each new format. An earlier format's sample must never change. It holds only the
checkpointer and a bundle of the first commit, which is all that another worker gets.
"""

import base64
import json
import os
from pathlib import Path
from shutil import rmtree

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_acp import ACPPool, PrivateCopy, acp_subgraph
from langgraph_acp.portable.saves import FORMAT
from tests.sessions.samples.make import as_json
from tests.support.graphs import thread
from tests.support.workspaces import changes_of, sh

# Hashes of its paths are in the sample, so they cannot be replaced afterwards.
DISK = Path("/tmp/first-worker")
START_AS = "git init -q; echo 1 > kept; git add .; git commit -qm Begin; echo 2 > uncommitted"
REVIEW = "git checkout -qb work; git add a.txt; git commit -qm A; echo 3 > kept; git stash -q"


def path_of(number):
    return Path(__file__).with_name(f"format-{number}.json")


def build(cwd, pool, saver, script):
    def review(state):
        with changes_of(state).open() as folder:
            return {"messages": [("user", f"Reviewed. {sh(folder, script)}")]}

    agent = acp_subgraph("demo", cwd=cwd, pool=pool, workspace=PrivateCopy(), portable=True)
    builder = StateGraph(MessagesState).add_sequence([("agent", agent), review])
    return builder.add_edge(START, "agent").compile(saver)


def with_bytes(value):
    is_bytes = isinstance(value, bytes)
    return {"$bytes": base64.b64encode(value).decode()} if is_bytes else as_json(value)


def make():
    os.environ.update(XDG_DATA_HOME=str(DISK / "data"), XDG_CACHE_HOME=str(DISK / "cache"))
    (cwd := DISK / "clone").mkdir()
    sh(cwd, f"{START_AS}; git bundle create ../bundle HEAD main")
    with ACPPool() as pool:
        graph = build(cwd, pool, saver := InMemorySaver(), REVIEW)
        approve = Command(resume={"type": "approve"})
        for input in (
            {"messages": "Write one to a.txt"},
            approve,
            {"messages": "Write two to b.txt"},
        ):
            graph.invoke(input, thread(), durability="exit")
    sample = {
        "bundle": (DISK / "bundle").read_bytes(),
        "checkpoints": [saved._asdict() for saved in saver.list(None)],
    }
    path_of(FORMAT).write_text(json.dumps(sample, indent=1, default=with_bytes) + "\n")


if __name__ == "__main__" and not path_of(FORMAT).exists():
    DISK.mkdir()
    try:
        make()
    finally:
        rmtree(DISK)
