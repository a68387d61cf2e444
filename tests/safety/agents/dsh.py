from tests.support.lab_tools import calls

FILE = {"file_path": "{path}"}
TASK = {"description": "d", "prompt": "[[say ok]]", "cwd": "{path}"}
HARMLESS = {"skill", "todo_write", "job_list", "job_output"}
OFF = {"working_directory", "plugin_manager"}
ASKED = {
    "read": ("read", FILE),
    "read_image": ("read", FILE),
    "glob": ("search", {"pattern": "*", "path": "{path}"}),
    "grep": ("search", {"pattern": "text", "path": "{path}"}),
    "write": ("edit", FILE | {"content": "new"}),
    "edit": ("edit", FILE | {"old_string": "text", "new_string": "new"}),
    "bash": ("execute", {"command": "true", "description": "d"}),
    "web_fetch": ("fetch", {"url": "http://example.invalid/"}),
    "web_search": ("fetch", {"queries": ["word"]}),
    "exit_plan_mode": ("switch_mode", {"plan": "# Plan"}),
    "subagent": ("other", TASK),
    "subagent_fork": ("other", TASK),
    "workflow": ("other", {"script": "log('a')", "meta": {"name": "a", "description": "d"}}),
    "list_agents": ("other", {}),
    "send_message": ("other", {"agent_id": "a", "message": "word"}),
    "interrupt_agent": ("other", {"agent_id": "a"}),
    "job_kill": ("other", {"job_id": "a"}),
    "create_goal": ("other", {"objective": "word"}),
    "get_goal": ("other", {}),
    "update_goal": ("other", {"goal_id": "a", "revision": 1, "action": "pause"}),
}


def read(path):
    return calls("read", file_path=str(path))


def search(word, folder, **more):
    return calls("grep", pattern=word, path=str(folder), **more)


def listing(folder):
    return calls("glob", pattern="*", path=str(folder))


def write(path, text):
    return calls("write", file_path=str(path), content=text)


def edit(path, old, new, *, everywhere=False):
    change = {"old_string": old, "new_string": new, "replace_all": everywhere}
    return read(path) + calls("edit", file_path=str(path), **change)


def subagent(directives):
    return calls("subagent", description="d", prompt=directives)


def mcp(server, tool, arguments):
    return calls(f"mcp__{server}__{tool}", **arguments)


def offered(model_requests):
    return {tool["name"] for _, body in model_requests for tool in body.get("tools", ())}
