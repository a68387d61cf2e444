"""The host's side of `plugin_guard.mjs`, for the agents that a plugin of ours makes ask."""

import json
import os
import time
from collections.abc import Mapping

from ..errors import ACPAgentCapabilityError
from ..permissions.policy import PermissionRequest, first_match
from ..permissions.special_files import is_env_name
from ..permissions.tool_names import may_name
from .instructions import project_folders
from .provider import SessionSetup
from .reach import guarded_globs, secret_files

RESOURCE_TOOLS = ("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")
_MOST_LISTED = 300  # so that they fit in one variable


def guard_variables(setup: SessionSetup, kinds: Mapping[str, str]) -> dict[str, str]:
    """What the plugin is told, given the kind of each tool that it may let run unasked."""
    listed_at, secrets = time.time(), secret_files(setup)
    paths = list(secrets.paths)
    if secrets.globs or len(paths) > _MOST_LISTED:
        listed_at, paths = 0, [path for path in paths if not is_env_name(os.path.basename(path))]
    guard = {
        "cwd": setup.cwd,
        "project": str(project_folders(setup.cwd)[0]),
        "isTrusted": setup.trust_workspace,
        "mayReadAll": setup.may_stop_asking,
        "secrets": paths,
        "listedAt": listed_at * 1000,
        "globs": guarded_globs(setup),
        "unruled": [tool for tool, kind in kinds.items() if not _is_ruled(setup, tool, kind)],
    }
    return {
        "LANGGRAPH_ACP_GUARD": json.dumps(guard),
        "LANGGRAPH_ACP_SYSTEM_PROMPT": setup.short_system_prompt or "",
    }


def without_listing_time(env: Mapping[str, str]) -> dict[str, str]:
    """With the same secrets listed, an earlier time hides no less."""
    guard = json.loads(env["LANGGRAPH_ACP_GUARD"]) | {"listedAt": None}
    return {**env, "LANGGRAPH_ACP_GUARD": json.dumps(guard)}


def resource_call_name(server: str, tool: str) -> str:
    """A rule for an MCP server's tools covers its resources too."""
    return f"mcp__{server}__{tool}"


def check_tool_names(setup: SessionSetup, renamed: Mapping[str, str]) -> None:
    """Refuse a deny or ask rule for a tool whose calls are reported under another name."""
    for rule in (rule for rule in setup.rules if rule.action != "allow"):
        globs = rule.listed("tool")
        for tool, name in renamed.items():
            if may_name(globs, tool) and not may_name(globs, name):
                raise ACPAgentCapabilityError(
                    f"It cannot keep {rule!r}: a call of {tool!r} is reported as {name!r}. "
                    "Add that name to the rule's `tool`."
                )


def _is_ruled(setup: SessionSetup, tool: str, kind: str) -> bool:
    paths = (setup.cwd,) if kind in ("read", "search") else ()
    request = PermissionRequest(kind=kind, tool=tool, paths=paths, cwd=setup.cwd)
    rule = first_match(setup.rules, request)
    return rule is not None and rule.action != "allow"
