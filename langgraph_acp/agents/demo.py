"""The scripted agent that ships with the package."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .own_folder import home_folder
from .stdio_provider import StdioACPProvider

# By path, since importing the package would bring in LangGraph for nothing.
_SCRIPT = Path(__file__).parent.parent / "testing" / "demo_agent.py"


@dataclass(frozen=True, kw_only=True)
class Demo(StdioACPProvider):
    name: str = "demo"
    command: Sequence[str] = (sys.executable, "-I", str(_SCRIPT))

    session_files = portable_files = ("{id}.json",)

    def session_folder(self, env: Mapping[str, str]) -> Path:
        return Path(env.get("XDG_CACHE_HOME") or home_folder(env) / ".cache", "langgraph-acp/demo")
