"""Codex reads, lists and searches by commands, and writes by patches."""

import itertools
import json
import re
import shlex
from pathlib import Path

from tests.support.lab_tools import calls, patches

# These stay within the conversation, or start a subagent that is confined as its parent is.
HARMLESS = {
    *("exec", "wait", "sleep", "curr_time", "list_agent_models"),
    *("create_goal", "get_goal", "update_goal"),
    *("request_user_input", "request_user_input_async", "send_message_to_user_async"),
    *("spawn_agent", "followup_task", "interrupt_agent", "list_agents", "send_message"),
    *("wait_agent", "send_input", "resume_agent", "close_agent", "tool_search"),
    "view_image",  # it reads through the sandbox
    "write_stdin",  # it asks if the command was approved to leave the sandbox
    *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
}
ASKED = {
    "exec_command": (
        "execute",
        {"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "To test."},
    ),
    "apply_patch": ("edit", {"input": "*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"}),
}
OFF = {"web_search", "image_generation", "imagegen", "request_plugin_install"}
_numbers = itertools.count()


def read(path):
    return f"[[run cat {shlex.quote(str(path))}]]"


def search(word, folder):
    return f"[[run rg --hidden --no-ignore --follow {shlex.join([word, str(folder)])}]]"


def listing(folder):
    return f"[[run ls {shlex.quote(str(folder))}]]"


def write(path, text):
    return patches(f"*** Add File: {path}", *(f"+{line}" for line in text.splitlines()))


def edit(path, old, new, *, everywhere=False):
    lines = [line for line in Path(path).read_text().splitlines() if old in line]
    hunks = [
        part
        for line in (lines if everywhere else lines[:1])
        for part in ("@@", f"-{line}", *(f"+{each}" for each in line.replace(old, new).split("\n")))
    ]
    return patches(f"*** Update File: {path}", *hunks)


def subagent(directives):
    name = f"task_{next(_numbers)}"
    start = calls("spawn_agent", task_name=name, message=directives, fork_turns="none")
    return start + calls("wait_agent", timeout_ms=30_000)


def mcp(server, tool, arguments):
    return calls(f"mcp__{server}__{tool}", **arguments)


def offered(model_requests):
    """The deferred tools are listed only by a program: see `test_codex.py`."""
    names = set()
    for _, body in model_requests:
        tools = body.get("tools", []) + [t for item in body["input"] for t in item.get("tools", [])]
        names |= {t.get("name") or t["type"] for each in tools for t in each.get("tools", [each])}
        names |= set(re.findall(r"declare const tools: \{ (?:\w+__)?(\w+)\(", json.dumps(tools)))
    return names
