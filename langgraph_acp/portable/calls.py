"""Tells that two workers, each with the folder at its own path, are asked the same. No I/O."""

from dataclasses import replace

from ..protocol.tool_calls import ToolCall, with_folder_moved

_ANY_FOLDER = "\0"  # what an agent says is scrubbed of it


def in_any_folder(call: ToolCall, cwd: str) -> ToolCall:
    """The call with a mark wherever a path begins with `cwd`."""
    fields = {name: getattr(call, name) for name in ("title", "args", "paths", "diffs")}
    return replace(call, **with_folder_moved(fields, cwd, _ANY_FOLDER))
