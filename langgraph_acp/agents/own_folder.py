"""Where a preset keeps files, which is never in the user's repository or an agent's settings."""

from collections.abc import Mapping
from pathlib import Path


def home_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def own_folder(env: Mapping[str, str], *names: str) -> Path:
    """Create and return a private folder among the user's application data."""
    data = env.get("XDG_DATA_HOME") or "~/.local/share"
    if f"{data}/".startswith("~/"):  # no shell has expanded one that comes from a `.env` file
        data = f"{home_folder(env)}{data[1:]}"
    folder = Path(data, "langgraph-acp", *names).resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
