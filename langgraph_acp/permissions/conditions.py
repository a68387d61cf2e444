"""Reads a rule's conditions as people write them, and refuses those that would miss. No I/O."""

import os
import re
import shlex
from typing import Any

from ..errors import ACPOptionError
from ..protocol.tool_calls import KINDS
from .shell_words import bare_words

_AGENTS_SYNTAX = (
    r"\A\w+\(.*\)\Z",
    "is in an agent's own syntax. Use `kind`, `command` and `paths`",
)
_BRACES = (r"\{.*,.*\}", "has braces, which are not expanded. Give a list")
# For each condition: what no value may hold, and why.
_MISTAKES = {
    "tool": [
        _AGENTS_SYNTAX,
        _BRACES,
        (r"[|,]|\A\^", "is no glob. Give a list of names or globs"),
    ],
    "paths": [
        _AGENTS_SYNTAX,
        _BRACES,
        (r"\A!", "is a negation. Put a rule for the exception ahead of this one"),
        (r"\A\^|\\[.*]", "is no glob. Write it as in `**/*.pem`"),
        (r"\A\$\{?[A-Z_]+\}?/", "names a variable, which is not expanded. Use `~` or the path"),
        (r"[^/]\*\*|\*\*[^/]", "has `**` within a name. Write it as in `**/*.pem` or `keys/**`"),
        *([(r"\\", "has a backslash. Separate folders with `/`")] if os.sep == "/" else []),
    ],
    "command": [_AGENTS_SYNTAX, (r"\A\^", "is a pattern. Give the command's leading words")],
}
# What people list side by side. `["rm", "curl"]` would be read as the one command `rm curl`.
_PROGRAMS = frozenset(
    {
        *("rm", "rmdir", "mv", "cp", "dd", "ln", "chmod", "chown", "mkdir", "touch", "shred"),
        *("curl", "wget", "ssh", "scp", "rsync", "nc", "sudo", "su", "kill", "pkill", "killall"),
        *("shutdown", "reboot", "mkfs", "sh", "bash", "zsh", "eval", "python", "python3", "node"),
        *("git", "gh", "docker", "kubectl", "terraform", "aws", "npm", "npx", "pip", "uv", "make"),
        *(
            "ls",
            "cat",
            "grep",
            "rg",
            "find",
            "head",
            "tail",
            "echo",
            "pwd",
            "pytest",
            "ruff",
            "mypy",
        ),
    }
)
_SUBCOMMANDS = re.compile(r"(git|docker|kubectl|npm) (rm|mv|cp|ls|grep|kill)\b|uv (pip|python)\b")
_OPERATORS = frozenset({"&&", "||", ";", "|", "&", ">", ">>", "<"})
_ANY_ARGUMENTS = re.compile(r"(\A|:)\*\Z")


def read_condition(name: str, given: Any, *, allows: bool) -> tuple[str, ...]:
    items = [given] if isinstance(given, str | os.PathLike) else given
    try:
        texts = [os.fsdecode(item).strip() for item in items]
        words = shlex.split(texts[0]) if name == "command" and len(texts) == 1 else texts
    except (TypeError, ValueError) as error:
        raise ACPOptionError(f"A rule's `{name}` cannot be read: {error}.") from None
    if not words or not all(word.strip() for word in words):
        raise ACPOptionError(f"A rule's `{name}` is empty. Give a value, or leave it out.")
    for text in texts[:1] if name == "command" else texts:
        for pattern, why in _MISTAKES.get(name, ()):
            if re.search(pattern, text):
                raise ACPOptionError(f"A rule's `{name}`, {text!r}, {why}.")
    if name == "command":
        _check_is_one_command(texts)
        return _command(words, allows=allows)
    if name == "paths":
        # `*.pem` means every such file, as in a `.gitignore`. To allow, a rule has to be sure.
        return tuple(t if allows else re.sub(r"\A\*\.[^/]+\Z", r"**/\g<0>", t) for t in texts)
    names = tuple(text.casefold() for text in texts)
    if name == "kind" and (unknown := [kind for kind in names if kind not in KINDS]):
        raise ACPOptionError(f"{unknown[0]!r} is not a kind. Choose from: {', '.join(KINDS)}.")
    # The name of an MCP server alone stands for all its tools.
    return tuple(re.sub(r"\A(mcp__(?:(?!__)[^*])+)\Z", r"\1__*", each) for each in names)


def check_together(kinds: tuple[str, ...], *, has_paths: bool, has_command: bool) -> None:
    if has_paths and (has_command or kinds == ("execute",)):
        raise ACPOptionError(
            "No rule can judge a command by `paths`: agents do not name every file that a command "
            "touches. Put the path among the words of `command`."
        )
    if has_command and kinds and "execute" not in kinds:
        raise ACPOptionError('Only the kind "execute" has a `command`. Make these two rules.')


def _check_is_one_command(texts: list[str]) -> None:
    items = texts if len(texts) > 1 else texts[0].split(",")
    programs = [item.strip().casefold().partition(" ")[0] for item in items]
    is_list = len(programs) > 1 and _PROGRAMS.issuperset(programs[:2])
    if is_list and not _SUBCOMMANDS.match(" ".join(programs)):
        raise ACPOptionError(
            f"A rule's `command` is the words of one command, and {texts} reads as several. Make "
            "one rule for each command. If it is one, give it as one text, with no comma."
        )


def _command(words: list[str], *, allows: bool) -> tuple[str, ...]:
    if " " in words[0] and not os.path.isabs(words[0]):
        raise ACPOptionError(
            f"A rule's `command` is the words of one command, and {words[0]!r} is no program. "
            "Make one rule for each command."
        )
    if allows and (_ANY_ARGUMENTS.search(words[-1]) or "*" in words[0]):
        raise ACPOptionError(
            "An allow rule's `command` takes no wildcard. Leave it out: any arguments may follow."
        )
    if allows and not _OPERATORS.isdisjoint(words):
        raise ACPOptionError(
            "No rule allows a command that chains or redirects. Allow each command by itself."
        )
    words = [*words[:-1], *filter(None, [_ANY_ARGUMENTS.sub("", words[-1])])]
    if not bare_words(" ".join(words)):
        raise ACPOptionError('A rule\'s `command` names no program. For all, use kind="execute".')
    return tuple(words)
