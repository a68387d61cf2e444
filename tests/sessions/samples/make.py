"""Saves a thread with a binding and an open question. usage: python -m tests.sessions.samples.make

Run it once for each new format. An earlier format's sample must never change.
"""

import dataclasses
import json
import tempfile
from pathlib import Path

from langchain_core.messages import BaseMessage, message_to_dict
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import ACPPool, acp_subgraph
from langgraph_acp.graph.stored import FORMAT
from tests.graphs import embed, say
from tests.scripted import Scripted
from tests.sessions.support import prune


def build(scripted, pool, saver):
    return embed(acp_subgraph(scripted.provider, pool=pool, cwd="/"), saver)


def as_json(value):
    if isinstance(value, BaseMessage):
        return {"$message": message_to_dict(value)}
    return {"$interrupt": dataclasses.asdict(value)}


def make():
    saver = InMemorySaver()
    with tempfile.TemporaryDirectory() as folder, ACPPool() as pool:
        graph = build(Scripted(folder), pool, saver)
        say(graph, "token-a [[say hello]]")
        say(graph, "token-b [[run deploy]] [[recall]]")
        [session] = [json.loads(path.read_text()) for path in Path(folder).glob("*.session")]
    prune(saver)
    sample = {"session": session, "checkpoints": [saved._asdict() for saved in saver.list(None)]}
    with Path(__file__).with_name(f"format-{FORMAT}.json").open("x") as file:
        print(json.dumps(sample, indent=1, default=as_json), file=file)


if __name__ == "__main__":
    make()
