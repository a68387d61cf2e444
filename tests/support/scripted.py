"""A test's handle on the scripted agent, whose directives are listed in programs/scripted.py."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil

PROGRAM = Path(__file__).parent / "programs" / "start_scripted.py"


def heard(mark):
    """Sets the mark once the host has read all that came before, as its refusal shows."""
    return f"[[request x/ping]] [[mark {mark}]]"


class Scripted:
    def __init__(self, folder, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [sys.executable, "-S", str(PROGRAM), str(self.folder)]  # -S starts faster
        self._provider = None
        if config:
            self.configure(**config)

    @property
    def provider(self):
        self._provider = self._provider or self.provider_with()
        return self._provider

    def provider_with(self, **options):
        from langgraph_acp import StdioACPProvider

        defaults = {"name": "scripted", "command": self.command, "env": {}}
        return StdioACPProvider(**defaults | options)

    def configure(self, **config):
        """Add to the settings. A process that is already running sees them at its next request."""
        path, draft = self.folder / "config.json", self.folder / "config.draft"
        earlier = json.loads(path.read_text()) if path.exists() else {}
        draft.write_text(json.dumps(earlier | config))
        draft.replace(path)
        return self

    def frames(self, method=None, *, pid=None):
        """The frames that the agent received, oldest first."""
        return [
            entry["frame"]
            for entry in self._entries("log.jsonl")
            if "frame" in entry
            and method in (None, entry["frame"].get("method"))
            and pid in (None, entry["pid"])
        ]

    @property
    def methods(self):
        return [frame["method"] for frame in self.frames() if "method" in frame]

    @property
    def prompts(self):
        prompts = [frame["params"]["prompt"] for frame in self.frames("session/prompt")]
        return ["\n".join(b["text"] for b in blocks if b["type"] == "text") for blocks in prompts]

    @property
    def ran(self):
        """The commands that were allowed, in order."""
        return self._entries("ran.log")

    @property
    def pids(self):
        """Every agent process that has started, oldest first."""
        return [entry["pid"] for entry in self._entries("log.jsonl") if "started" in entry]

    @property
    def children(self):
        """The processes that [[spawn]] started."""
        return [entry["child"] for entry in self._entries("log.jsonl") if "child" in entry]

    def alive(self):
        """The ids of the agents, and of their children, that still run."""
        return [pid for pid in self.pids + self.children if self._is_ours(pid)]

    def has_ended(self):
        """Whether an agent has started, and nothing of it still runs."""
        return bool(self.pids) and not self.alive()

    def kill(self):
        for pid in self.alive():
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()

    def forget_sessions(self):
        for path in self.folder.glob("*.session"):
            path.unlink()

    def open_gate(self, name):
        (self.folder / f"{name}.gate").touch()

    def reached(self, name):
        """Whether a turn got to [[mark NAME]] or [[wait NAME]], or for "hang" to [[hang]]."""
        return (self.folder / f"{name}.mark").exists()

    def _entries(self, name):
        path = self.folder / name
        lines = path.read_text().split("\n") if path.exists() else []
        return [json.loads(line) for line in lines[:-1]]  # the last is empty, or half written

    def _is_ours(self, pid):
        # Neither a zombie nor a stranger with a reused id names our folder.
        try:
            return str(self.folder) in psutil.Process(pid).cmdline()
        except psutil.Error:
            return False
