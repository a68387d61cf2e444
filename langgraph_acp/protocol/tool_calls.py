"""A tool call that the agent reports in pieces, and what the pieces add up to. No I/O."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from .values import JSONObject, as_object, as_text, dig, digest, objects_in

Kind = Literal[
    "read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"
]
KINDS: tuple[str, ...] = get_args(Kind)
FOLDER_FIELDS = ("cwd", "workdir", "directory", "dir_path")
_PROSE_FIELDS = frozenset({"description", "justification", "reason", "explanation", "instruction"})


class CallReport:
    """All that the agent has said of one call, in ACP's fields."""

    def __init__(self, call_id: str) -> None:
        self._fields: JSONObject = {"toolCallId": call_id}
        self._terminal: list[str] = []

    @property
    def status(self) -> str:
        return as_text(self._fields.get("status")) or "pending"

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "failed")

    def merge(self, update: JSONObject) -> None:
        """Lay an update over the report. An empty value never replaces a full one."""
        if self.is_over and update.get("sessionUpdate") == "tool_call":
            # A new call under an old id must not be judged by the old one's input.
            self._fields, self._terminal = {"toolCallId": self._fields["toolCallId"]}, []
        meta = as_object(self._fields.get("_meta")) | as_object(update.get("_meta"))
        if output := as_text(dig(meta.pop("terminal_output_delta", None), "data")):
            self._terminal.append(output)
        self._fields |= {key: value for key, value in update.items() if value} | {"_meta": meta}

    def fields(self) -> JSONObject:
        # Terminal output is joined only at the end: a long one would be copied at every update.
        if self._terminal and self.is_over:
            return self._fields | {"rawOutput": "".join(self._terminal)}
        return self._fields


@dataclass(frozen=True)
class ToolCall:
    """A call in the same terms for every agent."""

    id: str
    name: str = ""  # `mcp__SERVER__TOOL` for an MCP tool
    kind: str = "other"
    other_kinds: tuple[str, ...] = ()  # for a call that does several things
    title: str = ""
    status: str = "pending"
    args: JSONObject = field(default_factory=dict)
    command: str | None = None
    command_cwd: str | None = None  # where the command runs, if the agent names a folder
    paths: tuple[str, ...] = ()
    diffs: tuple[JSONObject, ...] = ()  # each has `path`, `old_text` and `new_text`
    output: str = ""
    shows_contents: bool = True  # false for a read or search that only lists names
    replaces_all: bool = False  # a diff's `old_text` is replaced wherever it stands in the file
    plan: str | None = None  # the text of a plan that is put up for approval
    parent_id: str | None = None  # the call that started the subagent which makes this one

    @classmethod
    def read(cls, fields: JSONObject) -> Self:
        """Read a call whose fields mean what the protocol says."""
        kind = fields["kind"] if fields.get("kind") in KINDS else "other"
        raw_input = fields.get("rawInput")
        args = (
            raw_input if isinstance(raw_input, dict) else {"input": raw_input} if raw_input else {}
        )
        content = objects_in(fields.get("content"))
        diffs = tuple(_diff(item) for item in content if item.get("type") == "diff")
        places = [
            as_text(item.get("path")) for item in (*objects_in(fields.get("locations")), *diffs)
        ]
        texts = [as_text(dig(item, "content", "text")) for item in content]
        return cls(
            id=as_text(fields.get("toolCallId")),
            name=as_text(fields.get("name")),
            kind=kind,
            title=as_text(fields.get("title")),
            status=as_text(fields.get("status")) or "pending",
            args=args,
            command=_command(args.get("command")) if kind == "execute" else None,
            command_cwd=next(filter(None, (as_text(args.get(k)) for k in FOLDER_FIELDS)), None),
            paths=tuple(dict.fromkeys(filter(None, places))),
            diffs=diffs,
            plan=as_text(args.get("plan")) or None if kind == "switch_mode" else None,
            output=as_text(fields.get("rawOutput"))
            or "\n".join(filter(None, texts))
            or _mcp_output(fields.get("rawOutput")),
        )

    @property
    def label(self) -> str:
        return self.name or self.title or self.kind

    @property
    def identity(self) -> str | None:
        """The same for two requests to do the same thing; `None` if too little is known."""
        effects = [self.kind, self.other_kinds, self.paths, self.diffs]
        if args := self.without_prose(self.args):
            return digest([effects, self.label if self.kind == "other" else None, args])
        if self.title or self.paths:
            return digest([effects, self.title])
        return None

    def without_prose(self, args: JSONObject) -> JSONObject:
        """Only an agent's own tools have prose: an MCP tool's `description` is an argument."""
        prose = frozenset() if self.kind == "other" else _PROSE_FIELDS
        return {key: value for key, value in args.items() if key not in prose}


def _mcp_output(response: object) -> str:
    """An agent may pass on an MCP server's response as it came, and give no `content`."""
    texts = [as_text(block.get("text")) for block in objects_in(dig(response, "result", "content"))]
    return "\n".join(filter(None, texts)) or as_text(dig(response, "error", "message"))


def _diff(item: JSONObject) -> JSONObject:
    old = item.get("oldText")
    return {
        "path": as_text(item.get("path")),
        "old_text": old if isinstance(old, str) else None,
        "new_text": as_text(item.get("newText")),
    }


def _command(value: object) -> str | None:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return shlex.join(value) or None
    return as_text(value) or None


def with_folder_moved(value: Any, old: str, new: str) -> Any:
    """Plain data, with `new` wherever a path in it begins with the folder `old`."""
    path = re.compile(rf"""(?<![^\s"'=(<>]){re.escape(old)}(?![^\s"'/;)&|])""")

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {moved(key): moved(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [moved(item) for item in value]
        return path.sub(lambda _: new, value) if isinstance(value, str) else value

    return moved(value)
