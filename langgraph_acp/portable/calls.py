"""Tells that two workers, each with the folder at its own path, are asked the same. No I/O."""

import re
from dataclasses import replace
from typing import Any

from ..protocol.tool_calls import ToolCall

_ANY_FOLDER = "\0"  # what an agent says is scrubbed of it


def in_any_folder(call: ToolCall, cwd: str) -> ToolCall:
    """The call with a mark wherever a path begins with `cwd`."""
    path = re.compile(rf"""(?<![^\s"'=(<>]){re.escape(cwd)}(?![^\s"'/;)&|])""")

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {marked(key): marked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [marked(item) for item in value]
        return path.sub(_ANY_FOLDER, value) if isinstance(value, str) else value

    fields = ("title", "args", "paths", "diffs")
    return replace(call, **{name: marked(getattr(call, name)) for name in fields})
