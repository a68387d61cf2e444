"""A project on the disk, and a graph whose agent runs shell scripts in it."""

import os
import stat
import subprocess
import sys
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import ACPChanges, StdioACPProvider, TrackedFolder, acp_subgraph
from tests.support.graphs import embed, thread
from tests.support.repositories import GIT_ENV

PROGRAMS = Path(__file__).with_name("programs")
LINES = "".join(f"{number}\n" for number in range(1, 21))


def sh(folder, script):
    env = {"PATH": os.defpath, **GIT_ENV}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace")


def set_line(number, text, file="lines.txt"):
    """A script that works with any sed."""
    return f"sed '{number}s/.*/{text}/' {file} > .new && mv .new {file}"


def contents(folder, *, with_git=False):
    """Every path, with its mode and its bytes."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if not with_git and ".git" in folders:
            folders.remove(".git")
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            held = os.readlink(path) if path.is_symlink() else content
            found[str(path.relative_to(folder))] = (oct(mode), held)
    return found


def stores():
    return Path(os.environ["XDG_DATA_HOME"], "langgraph-acp", "workspaces")


def copies_on_disk():
    return sorted(stores().glob("*/folders/*/files/*"))


def is_stored(content):
    """Whether any snapshot has these bytes."""
    command = "cat-file --batch-all-objects --batch"
    saved = (sh(git, f"git --git-dir=. {command}") for git in stores().glob("*/snapshots.git"))
    return any(content in everything for everything in saved)


def size_of(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def shell_agent(folder):
    command = [sys.executable, "-S", str(PROGRAMS / "shell_agent.py"), str(folder)]
    return StdioACPProvider(name="scripted", command=command, env=GIT_ENV)


def changes_of(state):
    return ACPChanges.of(state["messages"][-1])


class Coder:
    """A graph of one agent. `events` are the stream's events about files."""

    def __init__(self, agent, cwd, workspace=None, *, saver=None, alone=False, **options):
        self.saver = saver or InMemorySaver()
        self.durability = options.pop("durability", None)
        self.events = []
        options |= {"cwd": cwd, "workspace": workspace or TrackedFolder()}
        if alone:
            self.graph = acp_subgraph(agent, checkpointer=self.saver, **options)
        else:
            self.graph = embed(acp_subgraph(agent, **options), self.saver)

    def run(self, input, at=None):
        state = None
        for namespace, mode, chunk in self.graph.stream(
            input,
            at or thread(),
            stream_mode=["values", "custom"],
            subgraphs=True,
            durability=self.durability,
        ):
            if mode == "values" and not namespace:
                state = chunk
            elif mode == "custom" and chunk["type"].startswith("acp.files."):
                self.events.append(chunk)
        return state

    def say(self, text, at=None):
        return self.run({"messages": [("user", text)]}, at)

    def does(self, script, at=None):
        """Take a turn that runs the script, and return its changes."""
        return changes_of(self.say(f"[[sh {script} ]]", at))

    def shows(self, script, at=None):
        return self.say(f"[[sh {script} ]]", at)["messages"][-1].text

    def here(self, thread_id="1"):
        """The newest checkpoint. A thread that has none takes an empty turn first."""
        if not self.graph.get_state(thread(thread_id)).values:
            self.say("[[say hello]]", thread(thread_id))
        return self.graph.get_state(thread(thread_id)).config

    def go_to(self, checkpoint):
        """Take an empty turn from there, and return the event of its restore, if it had one."""
        self.events.clear()
        self.say("[[say hello]]", checkpoint)
        return next((e for e in self.events if e["type"] == "acp.files.restored"), None)
