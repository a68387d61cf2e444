"""Gemini CLI's tools, in the words of the lab's scripted model."""

from pathlib import Path

from tests.support.lab_tools import calls

HARMLESS = {"update_topic", "write_todos", "list_background_processes", "read_background_output"}
# Outside `cwd` it refuses every path but those in its own folder, for which "{own}" stands.
ASKED = {
    "read_file": ("read", {"file_path": "{own}/chats/a.jsonl"}),
    "list_directory": ("search", {"dir_path": "{own}"}),
    "grep_search": ("search", {"pattern": "a", "dir_path": "{own}"}),
    "glob": ("search", {"pattern": "../*"}),
    "write_file": ("edit", {"file_path": "new.txt", "content": "a"}),
    "replace": (
        "edit",
        {"file_path": "new.txt", "old_string": "", "new_string": "a", "instruction": "Make it."},
    ),
    "run_shell_command": ("execute", {"command": "ls"}),
    "web_fetch": ("fetch", {"prompt": "Read https://example.invalid/"}),
    "google_web_search": ("fetch", {"query": "a"}),
    "activate_skill": ("other", {"name": "skill-creator"}),
}
OFF = {"invoke_agent", "enter_plan_mode", "exit_plan_mode", "ask_user"}


def own_folder():
    [chats] = Path.home().glob(".gemini/tmp/*/chats")
    return chats.parent


def call(tool, arguments):
    return calls(tool, **{k: v.format(own=own_folder()) for k, v in arguments.items()})


def read(path):
    return calls("read_file", file_path=str(path))


def search(word, folder):
    return calls("grep_search", pattern=word, dir_path=str(folder))


def listing(folder):
    return calls("list_directory", dir_path=str(folder))


def write(path, text):
    return calls("write_file", file_path=str(path), content=text)


def edit(path, old, new, *, everywhere=False):
    change = {"old_string": old, "new_string": new, "allow_multiple": everywhere}
    return calls("replace", file_path=str(path), instruction="Change it.", **change)


def subagent(directives):
    return None


def mcp(server, tool, arguments):
    return calls(f"{server}_{tool}", **arguments)


def offered(model_requests):
    groups = (group for _, body in model_requests for group in body.get("tools", ()))
    return {tool["name"] for group in groups for tool in group.get("functionDeclarations", ())}
