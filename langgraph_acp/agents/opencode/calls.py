"""Tells which of OpenCode's tools a call is for, and what it touches.

No field names the tool. An update has its name as the title, and the model's arguments. A request
has a title and arguments of its own, and either may come last.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ...permissions.path_globs import resolutions
from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_text, dig, objects_in
from ..plugin_guard import RESOURCE_TOOLS, resource_call_name

_LIST_RESOURCES, _, _READ_RESOURCE = RESOURCE_TOOLS
# The tools that a request does not tell from another, and the name that each is reported under.
RENAMED = {
    **dict.fromkeys(("write", "apply_patch"), "edit"),
    **dict.fromkeys(RESOURCE_TOOLS, resource_call_name("*", _LIST_RESOURCES)),
    _READ_RESOURCE: resource_call_name("*", _READ_RESOURCE),
}
_KINDS = {"websearch": "fetch", "todowrite": "think", "skill": "other", "lsp": "other"}
_PATCH_KINDS = {"delete": ["delete"], "move": ["edit", "move"]}
_MCP_TITLE = re.compile(r"([A-Za-z0-9-]+)_([\w-]+)")
_MARKED_COMMAND = re.compile(r": cwd=((?:[0-9a-f]{2})*)\n(.*)", re.DOTALL)  # see the plugin
# Where it saves an output that is too long. Only the model that it was for knows the name.
_SAVED_OUTPUT = "opencode/tool-output/tool_" + "?" * 26


def read_call(fields: JSONObject) -> ToolCall:
    call = ToolCall.read(fields)
    if call.kind == "execute":
        return _command(call)
    if call.kind == "edit":
        return _edit(call)
    if call.kind == "fetch":
        return replace(call, name="webfetch")
    server = as_text(call.args.get("server"))
    if server and (call.title in RESOURCE_TOOLS or (call.kind == "read" and not call.paths)):
        name = resource_call_name(server, _READ_RESOURCE if "uri" in call.args else _LIST_RESOURCES)
        return replace(call, name=name, kind="other")
    if call.kind == "read":
        return replace(call, name="read", paths=tuple(map(_place, call.paths)))
    # A search is titled with what it looks for. The plugin lets no other call look like one.
    is_titled_so = call.title == call.args.get("pattern" if call.kind == "search" else "query")
    mcp = None if is_titled_so else _MCP_TITLE.fullmatch(call.title)
    if call.kind == "search" and (not mcp or call.status == "completed"):
        return _search(call, dig(fields, "rawOutput", "metadata", "matches") is not None)
    if mcp:
        return replace(call, name=f"mcp__{mcp[1]}__{mcp[2]}", kind="other", paths=())
    name = "websearch" if is_titled_so else call.title
    return replace(call, name=name, kind=_KINDS[name]) if name in _KINDS else call


def _command(call: ToolCall) -> ToolCall:
    command, folder = call.command or "", as_text(call.args.get("workdir"))
    if marked := _MARKED_COMMAND.fullmatch(command):
        command, folder = marked[2], folder or bytes.fromhex(marked[1]).decode(errors="replace")
    call = replace(call, name="bash", paths=())  # its location is the folder that it runs in
    if not command:
        return call
    args = {"command": command} | ({"cwd": folder} if folder else {})
    return replace(call, title=command, args=args, command=command, command_cwd=folder or None)


def _edit(call: ToolCall) -> ToolCall:
    if "filepath" not in call.args or call.title in ("edit", *RENAMED):  # not a request's input
        return replace(call, name="edit")
    whole = {"filePath": call.args["filepath"], "patch": call.args.get("diff")}
    files = objects_in(call.args.get("files")) or [whole]
    diffs, shown = list(call.diffs), {diff["path"] for diff in call.diffs}
    for file in files:
        # It takes the common indentation off its patch, and then has no diff if that fails to fit.
        if (path := as_text(file.get("movePath") or file.get("filePath"))) not in shown:
            diffs += _hunks(path, as_text(file.get("patch")))
    does = {
        kind for file in files for kind in _PATCH_KINDS.get(as_text(file.get("type")), ["edit"])
    }
    kind, *others = (kind for kind in ("edit", "delete", "move") if kind in does)
    return replace(call, name="edit", kind=kind, other_kinds=tuple(others), diffs=tuple(diffs))


def _hunks(path: str, patch: str) -> Iterator[JSONObject]:
    for hunk in re.split(r"^@@ .*\n", patch, flags=re.MULTILINE)[1:]:
        old, new = ("".join(re.findall(rf"^[ {sign}](.*\n?)", hunk, re.MULTILINE)) for sign in "-+")
        yield {"path": path, "old_text": old or None, "new_text": new}


def _search(call: ToolCall, has_matches: bool) -> ToolCall:
    if call.title in ("grep", "glob") and call.title != call.args.get("pattern"):
        is_grep = call.title == "grep"
    else:
        is_grep = has_matches or "include" in call.args  # the plugin gives every grep one
    name = "grep" if is_grep else "glob"
    if "pattern" not in call.args:
        return replace(call, name=name)
    path = as_text(call.args.get("path")) or "."
    return replace(
        call,
        name=name,
        title=f"{name} {as_text(call.args['pattern'])} in {path}",
        args={key: value for key, value in call.args.items() if value},
        paths=(_place(path),),
        shows_contents=is_grep,
    )


def _place(path: str) -> str:
    """The path to judge. The rest of a long output is as much the agent's to read as `cwd`."""
    if not (os.path.isabs(path) and "tool-output" in path):
        return path
    places = resolutions(path, os.sep)
    is_saved = all(place.match(_SAVED_OUTPUT) and os.path.isfile(place) for place in places)
    return "." if is_saved else path
