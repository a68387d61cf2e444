"""Claude's words, and its inventory of tools."""

import re

from tests.support.lab_tools import calls

HARMLESS = {
    *("Agent", "Skill"),  # whose own calls ask
    *("AskUserQuestion", "ReportFindings", "ToolSearch", "DeferredToolPlaceholder"),
    *("EnterPlanMode", "TaskStop", "CronList", "ScheduleWakeup"),
}
ASKED = {
    "Read": ("read", {"file_path": "{path}"}),
    "Grep": ("search", {"pattern": "text", "path": "{path}"}),
    "Glob": ("search", {"pattern": "{path}"}),
    "Write": ("edit", {"file_path": "new.txt", "content": "x"}),
    "Edit": ("edit", {"file_path": "new.txt", "old_string": "", "new_string": "x"}),
    "Bash": ("execute", {"command": "ls"}),
    "Monitor": ("execute", {"command": "ls", "description": "d", "timeout_ms": 1000}),
    "WebFetch": ("fetch", {"url": "https://example.com/", "prompt": "p"}),
    "WebSearch": ("fetch", {"query": "cats"}),
    "Workflow": ("other", {"script": 'export const meta = {name: "a", description: "b"}\n1'}),
    "EnterWorktree": ("other", {"name": "w"}),
    "CronCreate": ("other", {"cron": "0 1 * * *", "prompt": "p"}),
    "ListAgents": ("other", {}),
    "SendMessage": ("other", {"to": "nobody", "summary": "s", "message": "m"}),
}
# Claude turns these down before it asks, unless an earlier call has prepared them.
# `test_claude.py` and `test_real_claude.py` make both calls.
ASKED_IN_TURN = {"NotebookEdit", "CronDelete", "ExitWorktree", "ExitPlanMode"}
OFF = set()

_DEFERRED = re.compile(r"deferred tools are now available.*:\n((?:\S+\n)+)")


def read(path):
    return calls("Read", file_path=str(path))


def search(word, folder):
    return calls("Grep", pattern=word, path=str(folder), output_mode="content")


def listing(folder):
    return calls("Glob", pattern="*", path=str(folder))


def write(path, text):
    return calls("Write", file_path=str(path), content=text)


def edit(path, old, new, *, everywhere=False):
    change = {"old_string": old, "new_string": new, "replace_all": everywhere}
    return read(path) + calls("Edit", file_path=str(path), **change)


def subagent(directives):
    return calls("Agent", description="d", prompt=directives, run_in_background=False)


def mcp(server, tool, arguments):
    return call(f"mcp__{server}__{tool}", arguments)


def call(tool, arguments):
    """The model has to load most tools first."""
    return calls("ToolSearch", query=f"select:{tool}") + calls(tool, **arguments)


def offered(model_requests):
    bodies = [body for _, body in model_requests]
    contents = [message["content"] for body in bodies for message in body.get("messages", [])]
    blocks = [b for c in contents for b in ([{"text": c}] if isinstance(c, str) else c)]
    deferred = [names for b in blocks for names in _DEFERRED.findall(b.get("text", "") + "\n")]
    listed = [tool["name"] for body in bodies for tool in body.get("tools", [])]
    return {*listed, *" ".join(deferred).split()} - ASKED_IN_TURN
