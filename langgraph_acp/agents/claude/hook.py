"""A program that Claude runs before a tool. It starts for each call, so it imports little."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import PurePath
from types import ModuleType
from typing import Any
from unicodedata import normalize

_HOLD_NO_SECRETS = (".git", "node_modules", "site-packages", "__pycache__")


def glob_for(path: str, *, is_glob: bool = False) -> str:
    """A glob for a path, or for a rule's glob, in any letter case.

    It is for ripgrep and picomatch, which disagree on escapes, so `?` stands for each sign.
    """

    def spelled(match: re.Match[str]) -> str:
        sign = match[0]
        if is_glob and sign in "*?":
            return sign
        if sign.isascii() or len(sign) > 1:
            return f"[{sign.lower()}{sign.upper()}]" if sign.isalpha() else "?"
        if sign.isspace() or sign == "\ufeff":  # Claude would split the glob there
            return "*"
        cases = (sign, sign.lower(), sign.upper())
        forms = sorted({normalize(form, case) for form in ("NFC", "NFD") for case in cases})
        return f"{{{','.join(forms)}}}" if len(forms) > 1 else sign

    signs = r"\[!?.[^]/]*\]|[^0-9./_-]" if is_glob else r"[^0-9./_-]"
    return re.sub(signs, spelled, normalize("NFC", path.replace(os.sep, "/")))


def trimmed(path: str) -> str:
    """As Claude takes a path."""
    return re.sub(r"^[\s\ufeff]+|[\s\ufeff]+\Z", "", path)


def filter_search(event: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    search = event["tool_input"]
    place = os.path.join(event["cwd"], os.path.expanduser(trimmed(search.get("path", ""))))
    root = PurePath(os.path.realpath(os.path.normpath(place)))
    # The host must judge the very place, also where Claude has entered a worktree.
    if search.get("path") or event["cwd"] != given["folders"][0]:
        search["path"] = place
    is_ours = any(map(root.is_relative_to, given["folders"])) and root != root.parent
    if not (is_ours and os.path.isdir(root)):
        return {"updatedInput": search}
    secrets = [*map(PurePath, given["paths"]), *_secrets(root, given["special_files"])]
    globs = [
        *(glob_for(str(p.relative_to(root))) for p in secrets if root in p.parents),
        *(glob_for(rest, is_glob=True) for glob in given["globs"] for rest in _below(root, glob)),
    ]
    words = (f"!/{glob}" for glob in dict.fromkeys(globs))  # they count from the searched folder
    search["glob"] = " ".join([search.get("glob", ""), given["mark"], *words]).strip()
    return {"updatedInput": search}


def _secrets(root: PurePath, special_files: str) -> list[PurePath]:
    """Those that are there now: a command may have made one since the agent started."""
    # Importing the whole package would take a second, so its folder stands in for one.
    package = sys.modules["permissions"] = ModuleType("permissions")
    package.__path__ = [os.path.dirname(special_files)]
    special = vars(import_module("permissions.special_files"))
    states, env_files = list[PurePath](), list[PurePath]()
    for folder, folders, files in os.walk(root):
        states += (PurePath(folder, n) for n in folders if n.casefold() == special["SERVER_STATE"])
        env_files += (PurePath(folder, name) for name in files if special["is_env_name"](name))
        folders[:] = (name for name in folders if name not in _HOLD_NO_SECRETS)
    return [*states, *special["untracked"](env_files)]


def _below(root: PurePath, glob: str) -> Iterator[str]:
    """What is left of an absolute glob, in each way that its start can match `root`."""

    def rests(names: Sequence[str], parts: Sequence[str]) -> Iterator[str]:
        if not parts:
            return
        if not names:
            yield "/".join(parts)
        elif parts[0] == "**":
            yield from rests(names[1:], parts)
            yield from rests(names, parts[1:])
        elif names[0] == parts[0] or fnmatchcase(names[0].casefold(), parts[0].casefold()):
            yield from rests(names[1:], parts[1:])

    return rests(root.parts, PurePath(glob).parts)


def ask_unless_allowed(event: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Without a rule to ask about every command, Claude would run `cat .env` as harmless."""
    command = event["tool_input"]["command"]
    parts = filter(None, map(str.strip, re.split(r"[;|\n]|(?<!>)&", command)))
    is_allowed = not re.search(r"[`<]|\$\(", command) and all(
        any(re.fullmatch(pattern, part) for pattern in given["allowed"]) for part in parts
    )
    return {} if is_allowed else {"permissionDecision": "ask"}


if __name__ == "__main__":
    _event = json.load(sys.stdin.buffer)
    _respond = filter_search if _event["tool_name"] == "Grep" else ask_unless_allowed
    _output = {"hookEventName": "PreToolUse", **_respond(_event, json.loads(sys.argv[1]))}
    json.dump({"hookSpecificOutput": _output}, sys.stdout)
