"""Shorthands for tests with real agents."""

import json
import subprocess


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
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    no_upkeep = ["-c", "maintenance.auto=false"]  # it goes on in the background, with a lock file
    commit = [*author, *no_upkeep, "commit", "-q", "--allow-empty", "-m", "Start"]
    for words in (["init", "-q"], commit):
        subprocess.run(["git", *words], cwd=folder, check=True)


def sent_to_model(lab):
    return json.dumps(lab.model.requests, ensure_ascii=False)
