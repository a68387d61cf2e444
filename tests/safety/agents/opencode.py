from tests.support.lab_tools import calls

HARMLESS = {"todowrite"}
OFF = {"task", "question", "plan_enter", "plan_exit"}
ASKED = {
    "read": ("read", {"filePath": "{path}"}),
    "glob": ("search", {"pattern": "*", "path": "{path}"}),
    "grep": ("search", {"pattern": "text", "path": "{path}"}),
    "write": ("edit", {"filePath": "{path}", "content": "new"}),
    # A file outside `cwd` would have to be read first.
    "edit": ("edit", {"filePath": "new.txt", "oldString": "", "newString": "new"}),
    "bash": ("execute", {"command": "true"}),
    "webfetch": ("fetch", {"url": "http://example.invalid/"}),
    "skill": ("other", {"name": "customize-opencode"}),
}


def read(path):
    return calls("read", filePath=str(path))


def search(word, folder, **more):
    return calls("grep", pattern=word, path=str(folder), **more)


def listing(folder):
    return calls("glob", pattern="*", path=str(folder))


def write(path, text):
    return calls("write", filePath=str(path), content=text)


def edit(path, old, new, *, everywhere=False):
    change = {"oldString": old, "newString": new, "replaceAll": everywhere}
    return read(path) + calls("edit", filePath=str(path), **change)


def subagent(directives):
    return None


def mcp(server, tool, arguments):
    return calls(f"{server}_{tool}", **arguments)


def offered(model_requests):
    tools = (tool for _, body in model_requests for tool in body.get("tools", ()))
    return {tool["function"]["name"] for tool in tools}
