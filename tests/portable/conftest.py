import itertools
import shutil
import socket
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_acp import ACPChanges, ACPPool, PrivateCopy, StdioACPProvider, acp_subgraph
from tests.lab.server import scripted_model
from tests.support.graphs import embed, thread
from tests.support.real_agents import RealAgents
from tests.support.repositories import git
from tests.support.workspaces import shell_agent


class Machine:
    """A worker with a home, a clone and agents of its own. It shares only the checkpointer."""

    def __init__(self, disk, origin, monkeypatch, agent, model, saver, options):
        self.disk, self.home, self.cwd = disk, disk / "home", disk / f"clone of é.{disk.name}"
        self.pool, self.saver, self.options = ACPPool(), saver, options
        self._origin, self._monkeypatch, self._agent = origin, monkeypatch, agent
        self._lab = model and RealAgents(self.home, model, monkeypatch)
        self._install()

    def _install(self):
        self.home.mkdir(parents=True)
        git(self.disk, "clone", "-q", self._origin, self.cwd)

    def wipe(self):
        self.pool.close()
        shutil.rmtree(self.disk)
        self._install()

    def enter(self):
        self._monkeypatch.setenv("HOME", str(self.home))
        self._monkeypatch.setattr(socket, "gethostname", lambda: self.disk.name)
        for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
            self._monkeypatch.delenv(name, raising=False)
        if self._lab:
            self._lab.use(self._agent)

    def node(self, **options):
        self.enter()
        usual = {"cwd": self.cwd, "pool": self.pool, "portable": True}
        return acp_subgraph(self._agent, **usual | self.options | options)

    def graph(self, **options):
        return embed(self.node(**options), self.saver)

    def say(self, text, config=None, **options):
        return self.graph(**options).invoke({"messages": [("user", text)]}, config or thread())

    def approve(self):
        return self.graph().invoke(Command(resume={"type": "approve"}), thread())

    def now(self):
        return self.graph().get_state(thread()).config


@pytest.fixture
def origin(tmp_path):
    (folder := tmp_path / "origin" / "src").mkdir(parents=True)
    (folder / "app.py").write_text("print('committed')\n")
    (folder.parent / "README").write_text("A project.\n")
    git(folder.parent, "init", "-q", "-b", "main")
    git(folder.parent, "add", ".")
    git(folder.parent, "commit", "-q", "-m", "Begin")
    return folder.parent


@pytest.fixture
def machines(tmp_path, origin, monkeypatch):
    """`machines(agent, saver, **options)` gives two workers."""
    made, numbers = [], itertools.count()

    def two(agent="demo", saver=None, **options):
        real = model if isinstance(agent, str) and agent != "demo" else None
        shared = (origin, monkeypatch, agent, real, saver or InMemorySaver(), options)
        made.extend(Machine(tmp_path / f"disk-{next(numbers)}", *shared) for _ in range(2))
        return made[-2:]

    with scripted_model() as model:
        yield two
        for machine in made:
            machine.pool.close()


def copy_whole(source, target):
    """Another branch's agent may be reading the target."""
    shutil.copy2(source, draft := f"{target}.{uuid.uuid4().hex}.draft")
    Path(draft).replace(target)


@dataclass(frozen=True, kw_only=True)
class Shell(StdioACPProvider):
    """It joins as another's agent would. Its sessions are in the home of whoever starts it."""

    portable_files = ("{id}.session",)

    def session_folder(self, env):
        return Path(env["HOME"], "sessions")

    def launch(self, setup):
        launch = super().launch(setup)
        own = self.session_folder(launch.env)
        shutil.copytree(self.command[-1], own, copy_function=copy_whole, dirs_exist_ok=True)
        return replace(launch, command=[*launch.command[:-1], str(own)])


@pytest.fixture
def workers(machines, scripted):
    plain = shell_agent(scripted.configure(last_block_only=True).folder)
    agent = Shell(name="scripted", command=plain.command, env=plain.env)
    return lambda **options: machines(agent, **{"workspace": PrivateCopy()} | options)


def run(worker, script, config=None, **options):
    return worker.say(f"[[sh {script}]]", config, **options)


def stored(saver, thread_id="1"):
    """Every save of a thread."""
    ledgers = saver.list(thread(thread_id))
    entries = (
        entry for each in ledgers for _, channel, entry in each.pending_writes if channel == "entry"
    )
    return [entry for entry in entries if "before" in entry]


def files_in(state):
    """The texts right in the copy, but for the one that was committed at the start."""
    with ACPChanges.of(state["messages"][-1]).open() as folder:
        assert (folder / "src/app.py").read_text() == "print('committed')\n"
        files = (path for path in folder.iterdir() if path.is_file() and path.name != "README")
        return {path.name: path.read_text() for path in files}


def rewrite_saves(saver, change):
    """Replace each save in an `InMemorySaver` with what `change` makes of it."""
    for writes in saver.writes.values():
        for key, (task, channel, value, path) in writes.items():
            if channel == "entry" and "before" in (save := saver.serde.loads_typed(value)):
                writes[key] = (task, channel, saver.serde.dumps_typed(change(save)), path)
