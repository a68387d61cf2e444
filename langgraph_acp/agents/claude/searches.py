"""Keeps secret and guarded files out of Claude's searches.

A deny rule would do that too, but would also refuse a read that was approved. So a hook adds
exclusions to each search, behind a mark. Settings can switch hooks off, and then the mark is
missing, so that the host judges the search by all that the folder holds.
"""

import json
import secrets
import sys
from dataclasses import replace

from ...permissions import special_files
from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_text
from ..provider import SessionSetup
from ..reach import SecretFiles, guarded_globs
from . import hook

_MARK = f"!{secrets.token_hex(8)}"  # one that a model cannot write itself


def search_hook(setup: SessionSetup, hidden: SecretFiles) -> JSONObject:
    return hook_for(
        "Grep",
        setup,
        mark=_MARK,
        folders=[setup.cwd, *setup.additional_dirs],
        paths=hidden.paths,
        globs=[*hidden.globs, *guarded_globs(setup)],
        special_files=special_files.__file__,
    )


def without_filter(call: ToolCall) -> tuple[ToolCall, bool]:
    """The search as the model wrote it, and whether the hook has added to it."""
    glob = as_text(call.args.get("glob"))
    written, mark, _ = glob.partition(_MARK)
    if not mark:
        return call, False
    written = written.strip()
    args = {key: value for key, value in call.args.items() if key != "glob"}
    title = call.title.replace(f' --include="{glob}"', written and f' --include="{written}"')
    return replace(call, args=args | ({"glob": written} if written else {}), title=title), True


def hook_for(tool: str, setup: SessionSetup, **given: object) -> JSONObject:
    # `-I` keeps the folder's modules from being imported.
    arguments = ["-I", "-S", hook.__file__, json.dumps(given)]
    command = {"type": "command", "command": setup.program(sys.executable), "args": arguments}
    return {"matcher": tool, "hooks": [command]}
