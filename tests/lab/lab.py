"""How to start a real agent so that it knows only the scripted model and a scratch home."""

import importlib
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from . import recipes

AGENTS = ("claude", "codex", "dsh", "gemini", "opencode", "qwen")


def default_prefix() -> Path:
    """Where `install` puts the agents unless it is told otherwise."""
    return Path(os.environ.get("ACP_LAB") or "~/.cache/langgraph-acp/lab").expanduser().resolve()


def is_offline() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]  # the whole environment: pass nothing else


@dataclass(frozen=True)
class Lab:
    prefix: Path  # where `install` put the agents
    home: Path  # the agents keep their conversations here; reuse it to test a restart
    model_url: str

    def program(self, name: str) -> str:
        return str(self.prefix / "node_modules" / ".bin" / name)

    def base_env(self) -> dict[str, str]:
        folders = ("node/bin", "node_modules/.bin", "dsh-venv/bin")
        ours = [self.prefix / folder for folder in folders]
        path = os.pathsep.join([*map(str, ours), "/usr/bin", "/bin"])
        return {"HOME": str(self.home), "PATH": path, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}

    def launch(self, agent: str) -> Launch:
        self.home.mkdir(parents=True, exist_ok=True)
        launch: Launch = importlib.import_module(f"{recipes.__name__}.{agent}").launch(self)
        return launch
