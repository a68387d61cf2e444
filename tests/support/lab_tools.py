"""Shorthands for tests with real agents."""

import json

from tests.support.repositories import git


def calls(tool, **arguments):
    """The lab model's directive for a call. Directives among the arguments are for a subagent."""
    text = json.dumps(arguments).replace("[[", r"\u005b[").replace("]]", r"]\u005d")
    return f"[[call {tool} {text} ]]"


def patches(*lines):
    return calls("apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def make_repository(folder):
    git(folder, "init", "-q")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Start")


def sent_to_model(lab):
    return json.dumps(lab.model.requests, ensure_ascii=False)
