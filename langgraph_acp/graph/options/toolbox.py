"""The graph's own tools: how the agent sees them, and what a call leaves behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.types import Command

from ...errors import ACPOptionError
from ...messages.content import safe_name, to_mcp_content
from ...protocol.tool_server import SERVER_NAME
from ...protocol.values import JSONObject, digest
from ..state.update import Update

_PREFIX = f"mcp__{SERVER_NAME}__"
_LONGEST_NAME = 64 - len(_PREFIX)  # as an agent's model sees it


@dataclass
class ToolOutcome:
    result: JSONObject = field(default_factory=lambda: {"content": [], "isError": False})
    update: Update = field(default_factory=Update)


class Toolbox:
    def __init__(self, tools: Sequence[Any]) -> None:
        # Slow to import, and most graphs have no tools.
        from langchain_core.utils.function_calling import convert_to_openai_function
        from langgraph.prebuilt import ToolNode

        try:
            self.node = ToolNode(tools)
        except (ValueError, TypeError, AttributeError) as error:
            raise ACPOptionError(f"`tools` takes LangChain tools and functions: {error}") from error
        if len(self.node.tools_by_name) < len(tools):
            raise ACPOptionError("Two of the `tools` have the same name. Rename one.")
        self.listing: tuple[JSONObject, ...] = tuple(
            {
                **_names(f["name"]),
                "description": f.get("description", ""),
                "inputSchema": f["parameters"],
            }
            for f in map(convert_to_openai_function, self.node.tools_by_name.values())
        )
        self._by_full_name = {_PREFIX + tool["name"]: tool for tool in self.listing}

    def meant_by(self, call: JSONObject) -> str | None:
        """Which of our tools a described call is to, if any.

        A name alone proves nothing: it may be a title, and a title may be a command's own text.
        """
        tool = self._by_full_name.get(call["name"])
        if tool is None or call["kind"] != "other" or call["locations"]:
            return None
        parameters = tool["inputSchema"].get("properties", {})
        is_command = "command" in call["args"] and "command" not in parameters
        return None if is_command else str(tool.get("title", tool["name"]))


def _names(name: str) -> JSONObject:
    """A name that a model API would refuse gives way to one that it takes, and is the title."""
    if safe_name(name) == name and len(name) <= _LONGEST_NAME:
        return {"name": name}
    return {"name": f"{safe_name(name)[: _LONGEST_NAME - 7]}_{digest(name)[:6]}", "title": name}


def read_outcome(output: Any, call_id: str) -> ToolOutcome:
    """Split what a `ToolNode` returned into the agent's result and the writes to the state."""
    outcome = ToolOutcome()
    for item in output if isinstance(output, list) else [output]:
        given = Update.of(item if isinstance(item, Command) else Command(update=item))
        outcome.update.goto += given.goto
        for key, value in given.writes:
            if key == "messages":
                value = _take_result(value, call_id, outcome)
            if key != "messages" or value:
                outcome.update.writes.append((key, value))
    return outcome


def _take_result(value: Any, call_id: str, outcome: ToolOutcome) -> list[Any]:
    others = []
    for message in convert_to_messages(value if isinstance(value, list) else [value]):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            is_error = message.status == "error"
            outcome.result = {"content": to_mcp_content(message), "isError": is_error}
        else:
            others.append(message)
    return others
