"""What the policy says about a request: a function of plain data.

A rule that allows has to be sure, and a rule that denies or asks needs only a suspicion:

| Condition | To allow | To deny or ask |
|---|---|---|
| `kind` | it has all that the request does | it has any; `edit` has `delete` and `move` too |
| `tool` | it matches | it matches |
| `paths` | there are paths, and all of them resolve to a match | one may match |
| `command` | it starts so, does nothing else, and runs in `cwd` | the words stand in it |

Besides, no rule allows a request too sparse to judge, and `paths` never allows a command.
"""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from ...errors import ACPOptionError
from ...protocol.tool_calls import KINDS, Kind
from .path_globs import is_inside, may_match, surely_matches
from .shell_words import may_run, only_runs

Verdict = Literal["allow", "deny", "ask"]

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
        paths: The files that the agent says it touches.
        diffs: For each change, its `path`, `old_text` and `new_text`.
        cwd: The session's folder.
        tool_call_id: The agent's id for the call.
        agent: The agent's name.
        node: The name of the node that runs it.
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

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset({self.kind, *self.other_kinds})

    @property
    def is_sparse(self) -> bool:
        """Whether the agent has said too little for anyone to know what would happen."""
        if self.kind == "execute":
            return not self.command
        if self.kind in _KINDS_WITH_PATHS:
            return not self.paths
        return not (self.args or self.paths or self.tool)

    @property
    def is_in_cwd(self) -> bool:
        """Whether every place that it names resolves to somewhere in `cwd`."""
        return all(is_inside(path, self.cwd) for path in (*self.paths, self.command_cwd or "."))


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
        for name in ("kind", "tool", "paths", "command"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _read_condition(name, given))
        if unknown := [kind for kind in self._listed("kind") if kind not in KINDS]:
            raise ACPOptionError(f"{unknown[0]!r} is not a kind. Choose from: {', '.join(KINDS)}.")
        if self.action == "allow" and self.paths and self.command:
            raise ACPOptionError(
                "No rule can allow a `command` for some `paths` only: agents do not name every "
                "file that a command touches. Put the path among the command's words."
            )

    def matches(self, request: PermissionRequest) -> bool:
        """Whether this rule decides the request. It may read the disk, to follow links."""
        tools = self._listed("tool")
        if tools and not any(fnmatchcase(request.tool.casefold(), tool) for tool in tools):
            return False
        return self._surely_covers(request) if self.action == "allow" else self._may_cover(request)

    def _surely_covers(self, request: PermissionRequest) -> bool:
        kinds, globs, words = self._listed("kind"), self._listed("paths"), self._listed("command")
        if request.is_sparse or (kinds and not request.kinds.issubset(kinds)):
            return False
        if words:
            is_in_cwd = is_inside(request.command_cwd or ".", request.cwd)
            return is_in_cwd and only_runs(request.command or "", words)
        if globs and (not request.paths or "execute" in request.kinds):
            return False
        return not globs or all(surely_matches(path, globs, request.cwd) for path in request.paths)

    def _may_cover(self, request: PermissionRequest) -> bool:
        kinds, globs, words = self._listed("kind"), self._listed("paths"), self._listed("command")
        if "edit" in kinds:
            kinds += ("delete", "move")
        if kinds and request.kinds.isdisjoint(kinds):
            return False
        if words and not may_run(request.command or "", words):
            return False
        return not globs or any(may_match(path, globs, request.cwd) for path in request.paths)

    def _listed(self, name: str) -> tuple[str, ...]:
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
        if rule := next((rule for rule in self.rules if rule.matches(request)), None):
            return rule.action
        # What the agent left out may be just what a rule would have stopped.
        has_limits = any(rule.action != "allow" for rule in self.rules)
        is_unsure = self.default == "allow" and has_limits and request.is_sparse
        return "ask" if is_unsure else self.default


def _read_condition(name: str, given: Any) -> tuple[str, ...]:
    items = [given] if isinstance(given, str | os.PathLike) else given
    try:
        texts = [os.fsdecode(item) for item in items]
        if name == "command" and len(texts) == 1:
            texts = shlex.split(texts[0])
    except (TypeError, ValueError) as error:
        raise ACPOptionError(f"A rule's `{name}` cannot be read: {error}.") from None
    if not texts or not all(text.strip() for text in texts):
        raise ACPOptionError(f"A rule's `{name}` is empty. Give a value, or leave it out.")
    return tuple(text.strip().casefold() if name in ("kind", "tool") else text for text in texts)


def read_verdict(word: object, what: str) -> Verdict:
    verdicts: tuple[Verdict, ...] = get_args(Verdict)
    for verdict in verdicts:
        if isinstance(word, str) and word.strip().casefold() == verdict:
            return verdict
    raise ACPOptionError(f'{what} must be "allow", "deny" or "ask", not {word!r}.')
