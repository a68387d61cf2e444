"""Graphs of several shapes that take one task a turn, and ways to treat their threads."""

import json
import operator
import re
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import add_messages

from langgraph_acp import acp_subgraph
from tests.support.graphs import embed, thread

TOKEN = re.compile(r"token-\w+")
DURABILITIES = ["sync", "async", "exit"]


class Tasks(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    task: str
    out: str
    answers: Annotated[list, operator.add]


# What the state's messages hold of the conversation.
SHAPES = {
    "all": {},
    "prompts": {"output": "out"},
    "answers": {"prompt": lambda state: state["task"]},
    "nothing": {"prompt": lambda state: state["task"], "output": "out"},
}


class Chat:
    def __init__(
        self, scripted, pool, shape="all", place="embedded", durability=None, saver=None, **options
    ):
        # Else the scripted agent would act on the directives in a seeded history.
        self.scripted = scripted.configure(last_block_only=True)
        self.saver = saver or InMemorySaver()
        self.durability = durability
        self.options = options = {"pool": pool, "cwd": scripted.folder, **SHAPES[shape], **options}
        provider = options.pop("provider", scripted.provider)
        if place == "alone":
            self.graph = acp_subgraph(
                provider, checkpointer=self.saver, state_schema=Tasks, **options
            )
        else:
            self.graph = embed(acp_subgraph(provider, **options), self.saver, state=Tasks)

    def input(self, text):
        return {"task": text} if "prompt" in self.options else {"messages": [("user", text)]}

    def run(self, input, at=None):
        return self.graph.invoke(input, at or thread(), durability=self.durability)

    def say(self, text, at=None):
        return self.run(self.input(text), at)

    def tell(self, name, at=None):
        """Take a turn that names a token, and return the checkpoint after it."""
        self.say(f"token-{name} [[say said-{name}]]", at)
        return self.tip(at)

    def recall(self, at=None):
        """Take a turn, and return the names of the tokens that the agent knows."""
        return names(self.answer(self.say("[[recall]]", at)))

    def answer(self, state):
        return state["out"] if self.options.get("output") == "out" else state["messages"][-1].text

    def tip(self, at=None):
        thread_id = (at or thread())["configurable"]["thread_id"]
        return self.graph.get_state(thread(thread_id)).config


def names(text):
    return [token.removeprefix("token-") for token in TOKEN.findall(text)]


def transcript(scripted, session_id):
    """All the prompts in one of the scripted agent's sessions."""
    session = json.loads((scripted.folder / f"{session_id}.session").read_text())
    return "\n".join(turn["prompt"] for turn in session["turns"])


def records(saver, thread_id="1"):
    """The checkpoints that hold the thread's bindings, newest first."""
    saved = list(saver.list(thread(thread_id)))
    return [s for s in saved if s.config["configurable"]["checkpoint_ns"].startswith("acp-binding")]


def copy_thread(saver, source, target):
    """Do to an `InMemorySaver` what LangGraph Server does to copy a thread."""
    for namespace, checkpoints in saver.storage[source].items():
        saver.storage[target][namespace] = dict(checkpoints)
    for key in [key for key in saver.writes if key[0] == source]:
        saver.writes[target, *key[1:]] = dict(saver.writes[key])
    for key in [key for key in saver.blobs if key[0] == source]:
        saver.blobs[target, *key[1:]] = saver.blobs[key]
    return thread(target)


def prune(saver, thread_id="1"):
    """Do to an `InMemorySaver` what `prune` does on Postgres: keep each namespace's latest."""
    for checkpoints in saver.storage[thread_id].values():
        for checkpoint_id in sorted(checkpoints)[:-1]:
            del checkpoints[checkpoint_id]


def stored_bytes(value):
    """Every serialised byte of an `InMemorySaver`."""
    if isinstance(value, InMemorySaver):
        return stored_bytes([value.storage, value.writes, value.blobs])
    if isinstance(value, dict | list | tuple):
        return sum(map(stored_bytes, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, bytes) else 0
