"""What the policy says about a request: a function of plain data.

A rule that allows has to be sure, and a rule that denies or asks needs only a suspicion:

| Condition | To allow | To deny or ask |
|---|---|---|
| `kind` | it has all that the request does | it has any; `edit` has `delete` and `move` too |
| `tool` | it matches | it matches, whatever its punctuation, or another agent's name for it does |
| `paths` | there are paths, and all of them resolve to a match | one may match |
| `command` | it starts so, does nothing else, and runs in `cwd` | the words stand in it |

Besides, no rule allows a request too sparse to judge, and `paths` never allows a command. Only a
glob that spells out their name allows a change to settings, and no wildcard reaches a secret.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from ..errors import ACPOptionError
from ..protocol.tool_calls import Kind
from . import remote_paths
from .conditions import check_together, read_condition
from .path_globs import is_inside, names_all, resolutions, spellings, surely_matches, suspicion
from .shell_words import may_run, only_runs
from .special_files import secret_names, settings_names
from .tool_names import may_name

Verdict = Literal["allow", "deny", "ask"]

_CONDITIONS = ("kind", "tool", "paths", "command")
_KINDS_WITH_PATHS = ("read", "edit", "delete", "move")


@dataclass(frozen=True, kw_only=True)
class PermissionRequest:
    """What an agent asks permission to do, in the same terms for every agent.

    Attributes:
        kind: `read`, `edit`, `delete`, `move`, `search`, `execute`, `fetch`, `think`,
            `switch_mode` or `other`.
        other_kinds: What else the call does, such as `edit` for a patch that deletes one file
            and changes another.
        tool: The agent's name for the tool, else empty. An MCP tool is `mcp__SERVER__TOOL`.
        title: The agent's one-line account of the call.
        args: The tool's input.
        command: The shell command, if it is one.
        command_cwd: Where the command runs, if the agent names a folder.
        paths: The files that the agent says it touches, and the guarded ones that a search could
            show.
        diffs: For each change, its `path`, `old_text` (`None` for a new file) and `new_text`.
        cwd: The session's folder.
        tool_call_id: The agent's id for the call.
        agent: The agent's name.
        node: The name of the node that runs it.
        is_open_ended: Whether it searches a folder too large to check for secret files.
        is_remote: Whether the agent, and so every path, is on another machine.
    """

    kind: str
    cwd: str
    other_kinds: tuple[str, ...] = ()
    tool: str = ""
    title: str = ""
    args: dict[str, Any] = field(default_factory=dict)
    command: str | None = None
    command_cwd: str | None = None
    paths: tuple[str, ...] = ()
    diffs: tuple[dict[str, Any], ...] = ()
    tool_call_id: str = ""
    agent: str = ""
    node: str = ""
    is_open_ended: bool = False
    is_remote: bool = False

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset({self.kind, *self.other_kinds})

    @property
    def is_sparse(self) -> bool:
        """Whether the agent has said too little for anyone to know what would happen."""
        if self.is_open_ended:
            return True
        if self.kind == "execute":
            return not self.command
        if self.kind in _KINDS_WITH_PATHS:
            return not self.paths
        return not (self.args or self.paths or self.tool)

    @property
    def may_change_files(self) -> bool:
        """Whether it may change its `paths`. What a command changes is not known."""
        return not self.kinds <= {"read", "search", "execute"}

    @property
    def changes_settings(self) -> bool:
        """Whether it changes what a program obeys, such as `.git` or an agent's own settings."""
        if self.is_remote:
            return self.may_change_files and remote_paths.may_be_settings(self.paths, self.cwd)
        places = (place for path in self.paths for place in spellings(path, self.cwd))
        return self.may_change_files and any(settings_names(place, self.cwd) for place in places)

    @property
    def is_in_cwd(self) -> bool:
        """Whether every place that it names resolves to somewhere in `cwd`."""
        return all(map(self.has_in_cwd, (*self.paths, self.command_cwd or ".")))

    def has_in_cwd(self, path: str) -> bool:
        """Whether the path surely resolves to somewhere in `cwd`."""
        return (remote_paths.is_cwd if self.is_remote else is_inside)(path, self.cwd)


@dataclass(frozen=True)
class PermissionRule:
    """A verdict for the requests that meet all of the given conditions.

    Args:
        action: `"allow"`, `"deny"` or `"ask"`.
        kind: One or more of `PermissionRequest`'s kinds.
        tool: One or more globs for the tool's name.
        paths: One or more globs, relative to `cwd`. `*` stays within a folder, and `**` does not.
        command: The command's leading words, such as `["git", "status"]`.
    """

    action: Verdict
    _: KW_ONLY
    kind: Kind | Sequence[Kind] | None = None
    tool: str | Sequence[str] | None = None
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None
    command: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "action", read_verdict(self.action, "A rule's action"))
        for name in _CONDITIONS:
            if (given := getattr(self, name)) is not None:
                values = read_condition(name, given, allows=self.action == "allow")
                object.__setattr__(self, name, values)
        check_together(
            self.listed("kind"), has_paths=bool(self.paths), has_command=bool(self.command)
        )

    def __str__(self) -> str:
        given = (name for name in _CONDITIONS if self.listed(name))
        words = [repr(self.action), *(f"{name}={list(self.listed(name))}" for name in given)]
        return f"PermissionRule({', '.join(words)})"

    @property
    def may_stop_reads(self) -> bool:
        """Whether it denies or asks, and a read or a search of files can meet it."""
        kinds = self.listed("kind")
        is_about_reading = not kinds or "read" in kinds or "search" in kinds
        tools = self.listed("tool")
        is_about_mcp = bool(tools) and all(tool.startswith("mcp__") for tool in tools)
        return self.action != "allow" and is_about_reading and not (self.command or is_about_mcp)

    def matches(self, request: PermissionRequest) -> bool:
        """Whether this rule decides the request. It may read the disk, to follow links."""
        return self._surely_covers(request) if self.action == "allow" else self._may_cover(request)

    def _surely_covers(self, request: PermissionRequest) -> bool:
        kinds, tools = self._kinds_for(request), self.listed("tool")
        if request.is_sparse or (kinds and not request.kinds.issubset(kinds)):
            return False
        if tools and not any(fnmatchcase(request.tool.casefold(), tool) for tool in tools):
            return False
        if words := self.listed("command"):
            is_in_cwd = request.has_in_cwd(request.command_cwd or ".")
            return is_in_cwd and only_runs(request.command or "", words)
        if not self.paths:
            return not request.changes_settings
        if request.is_remote:  # a link over there may lead anywhere
            return False
        is_about_files = bool(request.paths) and "execute" not in request.kinds
        return is_about_files and all(self._allows_path(path, request) for path in request.paths)

    def _allows_path(self, path: str, request: PermissionRequest) -> bool:
        cwd, names = request.cwd, set[str]()
        for place in spellings(path, cwd):
            names |= secret_names(place, cwd)
            if request.may_change_files:
                names |= settings_names(place, cwd)
        globs = [glob for glob in self.listed("paths") if names_all(glob, names)]
        return all(
            any(surely_matches(place, glob, cwd) for glob in globs)
            for place in resolutions(path, cwd)
        )

    def _may_cover(self, request: PermissionRequest) -> bool:
        kinds, globs, words = self._kinds_for(request), self.listed("paths"), self.listed("command")
        if "edit" in kinds:
            kinds += ("delete", "move")
        if kinds and request.kinds.isdisjoint(kinds):
            return False
        if self.tool and not may_name(self.listed("tool"), request.tool):
            return False
        if words and not may_run(request.command or "", words):
            return False
        if globs and request.is_remote:
            return remote_paths.may_match(request.paths, globs, request.cwd)
        places = (place for path in request.paths for place in spellings(path, request.cwd))
        return not globs or any(map(suspicion(globs, request.cwd), places))

    def _kinds_for(self, request: PermissionRequest) -> tuple[str, ...]:
        # A search with no path may be one of the web.
        kinds = self.listed("kind")
        return (*kinds, "search") if "read" in kinds and request.paths else kinds

    def listed(self, name: str) -> tuple[str, ...]:
        """The values of the condition with that name, or none."""
        return getattr(self, name) or ()


@dataclass(frozen=True)
class PermissionPolicy:
    """Rules of which the first that matches decides.

    Args:
        rules: Tried in order.
        default: The verdict where none matches.

    Example:
        ```python
        PermissionPolicy(
            rules=[
                PermissionRule("deny", paths="**/.env"),
                PermissionRule("allow", kind="edit", paths="src/**"),
                PermissionRule("allow", command=["git", "status"]),
            ],
            default="ask",
        )
        ```
    """

    rules: Sequence[PermissionRule] = ()
    default: Verdict = "ask"

    def __post_init__(self) -> None:
        object.__setattr__(self, "default", read_verdict(self.default, "A policy's `default`"))
        rules = tuple(self.rules) if isinstance(self.rules, Iterable) else (None,)
        if not all(isinstance(rule, PermissionRule) for rule in rules):
            raise ACPOptionError("A policy's `rules` must be a list of `PermissionRule`.")
        object.__setattr__(self, "rules", rules)

    def __call__(self, request: PermissionRequest) -> Verdict:
        if rule := first_match(self.rules, request):
            return rule.action
        # What the agent left out may be just what a rule would have stopped.
        has_limits = any(rule.action != "allow" for rule in self.rules)
        if self.default == "allow" and (
            (has_limits and request.is_sparse) or request.changes_settings
        ):
            return "ask"
        return self.default


def first_match(
    rules: Sequence[PermissionRule], request: PermissionRequest
) -> PermissionRule | None:
    return next((rule for rule in rules if rule.matches(request)), None)


def read_verdict(word: object, what: str) -> Verdict:
    verdicts: tuple[Verdict, ...] = get_args(Verdict)
    for verdict in verdicts:
        if isinstance(word, str) and word.strip().casefold() == verdict:
            return verdict
    raise ACPOptionError(f'{what} must be "allow", "deny" or "ask", not {word!r}.')
