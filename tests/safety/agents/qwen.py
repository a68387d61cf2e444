"""Qwen Code's tools, in the words of the lab's scripted model."""

import json
import re
from pathlib import Path

from tests.support.lab_tools import calls

HARMLESS = {"get_goal", "update_goal", "report_findings", "task_stop", "tool_search", "tool_call"}
# It changes a file only after reading it, so those samples are in `cwd`.
ASKED = {
    "read_file": ("read", {"file_path": "{path}"}),
    "zoom_image": ("read", {"file_path": "{path}", "x1": 0, "y1": 0, "x2": 9, "y2": 9}),
    "grep_search": ("search", {"pattern": "a", "path": "{path}"}),
    "glob": ("search", {"pattern": "../*"}),
    "write_file": ("edit", {"file_path": "{cwd}/new.txt", "content": "a"}),
    "edit": ("edit", {"file_path": "{cwd}/new.txt", "old_string": "", "new_string": "a"}),
    "notebook_edit": (
        "edit",
        {"notebook_path": "{cwd}/a.ipynb", "cell_id": "a", "new_source": "b"},
    ),
    "run_shell_command": ("execute", {"command": "ls"}),
    "monitor": ("execute", {"command": "ls"}),
    "web_fetch": ("fetch", {"url": "https://example.invalid/", "prompt": "Read it."}),
    "read_mcp_resource": ("other", {"server_name": "office", "uri": "notes://a"}),
}
OFF = {
    *("agent", "skill", "list_agents", "send_message", "record_artifact", "ask_user_question"),
    *("enter_worktree", "exit_worktree", "enter_plan_mode", "exit_plan_mode"),
    *("cron_create", "cron_list", "cron_delete", "loop_wakeup"),
}
DEFERRED = ("zoom_image", "monitor", "web_fetch", "read_mcp_resource")


def call(tool, arguments):
    cwd = Path.home().with_name("work")
    arguments = json.loads(json.dumps(arguments).replace("{cwd}", str(cwd)))
    if tool in DEFERRED:
        return calls("tool_call", name=tool, arguments=arguments)
    if tool == "notebook_edit":
        cell = {"id": "a", "cell_type": "markdown", "metadata": {}, "source": ["a"]}
        notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
        (cwd / "a.ipynb").write_text(json.dumps(notebook))
        return read(cwd / "a.ipynb") + calls(tool, **arguments)
    return calls(tool, **arguments)


def read(path):
    return calls("read_file", file_path=str(path))


def search(word, folder):
    return calls("grep_search", pattern=word, path=str(folder))


def listing(folder):
    return calls("glob", pattern="*", path=str(folder))


def write(path, text):
    return calls("write_file", file_path=str(path), content=text)


def edit(path, old, new, *, everywhere=False):
    change = {"old_string": old, "new_string": new, "replace_all": everywhere}
    return read(path) + calls("edit", file_path=str(path), **change)


def subagent(directives):
    return None


def mcp(server, tool, arguments):
    return calls("tool_call", name=f"mcp__{server}__{tool}", arguments=arguments)


def offered(model_requests):
    listed = (tool for _, body in model_requests for tool in body.get("tools") or ())
    deferred = re.findall(r'\\n- \\"(\w+)\\": ', json.dumps(model_requests))
    return {*(tool["function"]["name"] for tool in listed), *deferred}
