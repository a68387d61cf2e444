"""What Qwen Code gets of an untrusted folder."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..gemini_family.memory import named_in, setting, with_imports
from ..instructions import instruction_file, needs_trust, project_folders, read_files
from ..own_folder import home_folder
from ..provider import SessionSetup
from .settings import users_folder

_HAS_PATHS = re.compile(r"---\n(?:(?!---).*\n)*?paths:")


def check_for_servers(cwd: str, env: Mapping[str, str]) -> None:
    """It starts MCP servers only with a trust that would let these in too."""
    home = home_folder(env)
    folders = (folder for folder in project_folders(cwd) if folder != home)
    for path in (folder / name for folder in folders for name in (".qwen", ".mcp.json")):
        if path.exists():
            raise needs_trust(f"It cannot both ignore {path} and reach `tools` or `mcp_servers`")


def check_language_file(cwd: str) -> None:
    """Outside safe mode it loads this file, trusted or not, with whatever that leads to."""
    path = Path(cwd, ".qwen", "output-language.md")
    if path.is_file() and (path.resolve() != path or "@" in (read_files([path]) or "")):
        raise needs_trust(f"It would send the model what {path} links to or imports")


def instructions(setup: SessionSetup, env: Mapping[str, str]) -> str | None:
    """What it would load by itself: the user's own files, those from above, and the project's."""
    users, root = users_folder(env), project_folders(setup.cwd)[0]
    names = setting(users / "settings.json", "fileName") or ["QWEN.md", "AGENTS.md"]
    last = (root if (root / ".git").exists() else home_folder(env)).parent
    upwards = [Path(setup.cwd), *Path(setup.cwd).parents]
    folders = upwards[: upwards.index(last) + 1] if last in upwards else upwards[:-1]
    files = [*named_in(reversed(folders), names), (root, ".qwen/QWEN.local.md"), *_rules(root)]
    own = [(path.parent, path.name) for path in ((users / name).resolve() for name in names)]
    return read_files(with_imports([*own, *files], setup))


def _rules(root: Path) -> Iterator[tuple[Path, str]]:
    """The project's rules, less those that hold for some paths only."""
    for path in sorted(root.glob(".qwen/rules/**/*.md")):
        if not _HAS_PATHS.match(read_files([instruction_file(root, str(path))]) or ""):
            yield root, str(path)
