"""Makes Codex ask, switches off what cannot, and refuses what would still run against a rule."""

import re
from pathlib import Path

from ...errors import ACPAgentCapabilityError
from ...permissions.policy import PermissionRequest, first_match
from ...protocol.values import JSONObject, as_object
from ..instructions import project_folders
from ..provider import SessionSetup

# Each acts with no question, or brings servers or other sessions that we cannot see beforehand.
_UNASKING_FEATURES = (
    *("apps", "plugins", "tool_suggest", "skill_mcp_dependency_install", "memories"),
    *("image_generation", "browser_use", "computer_use", "standalone_web_search"),
)
_UNASKED_TOOLS = {
    "view_image": "read",
    "spawn_agent": "other",
    "read_mcp_resource": "other",
    "list_mcp_resources": "other",
    "list_mcp_resource_templates": "other",
}
_DONE_BY_COMMANDS = {"": "read", "read": "read", "grep": "search", "glob": "search"}
_RESTRICTS = re.compile(r"""\bdecision\s*=\s*["'](prompt|forbidden)["']""")


def asking_config(setup: SessionSetup, config: JSONObject) -> JSONObject:
    """The settings to lay over the user's."""
    # Else what is typed into an approved shell would run unseen.
    features = dict.fromkeys(_UNASKING_FEATURES, False) | {"write_stdin_approval": True}
    search = PermissionRequest(kind="fetch", tool="web_search", cwd=setup.cwd)
    rule = first_match(setup.rules, search)
    return {
        "features": features,
        **_server_config(setup, config),
        **({} if rule and rule.action == "allow" else {"web_search": "disabled"}),
    }


def server_names(setup: SessionSetup) -> list[str]:
    """Those of `mcp_servers`, as the adapter spells them."""
    return [re.sub(r"\s", "_", server["name"]) for server in setup.mcp_servers]


def _server_config(setup: SessionSetup, config: JSONObject) -> JSONObject:
    """Each tool of an MCP server asks. Its resources cannot, so one that is denied is left off."""
    # The adapter skips a server whose name is taken. The launcher makes the others ask.
    denied = (name for name in server_names(setup) if _denies_server(name, setup))
    servers: JSONObject = {name: {"command": "false", "enabled": False} for name in denied}
    for name, server in as_object(config.get("mcp_servers")).items():
        tools = as_object(server).get("tools", ())
        servers[name] = {
            "default_tools_approval_mode": "prompt",
            "tools": {tool: {"approval_mode": "prompt"} for tool in tools},
            **({"enabled": False} if _denies_server(name, setup) else {}),
        }
    return {"mcp_servers": servers} if servers else {}


def _denies_server(name: str, setup: SessionSetup) -> bool:
    named = (glob.rpartition("__")[2] for rule in setup.rules for glob in rule.listed("tool"))
    calls = (
        PermissionRequest(kind="other", tool=f"mcp__{name}__{tool}", cwd=setup.cwd)
        for tool in ("read_mcp_resource", *named)
    )
    rules = (first_match(setup.rules, call) for call in calls)
    return all(rule and rule.action == "deny" for rule in rules)


def refuse_unkept_rules(setup: SessionSetup) -> None:
    """A rule with `paths` is kept by hiding them. One about every read, or such a tool, is not."""
    calls = [("", "search"), *_DONE_BY_COMMANDS.items(), *_UNASKED_TOOLS.items()]
    rules = [rule for rule in setup.rules if rule.action == "allow" or not rule.paths]
    for tool, kind in calls:
        paths = () if kind == "other" else (setup.cwd,)
        rule = first_match(
            rules, PermissionRequest(kind=kind, tool=tool, cwd=setup.cwd, paths=paths)
        )
        if rule and rule.action != "allow" and (rule.tool or not tool):
            doing = f"calls {tool}" if tool in _UNASKED_TOOLS else "reads and searches its folders"
            raise ACPAgentCapabilityError(
                f"It {doing} without asking, so it cannot keep {rule}. Narrow the rule, as by "
                "`paths`, or use another agent."
            )


def refuse_standing_approvals(setup: SessionSetup, home: Path) -> None:
    """What Codex's own rules allow runs outside the sandbox, and no setting turns them off."""
    way_out = "leave out the mode `plan`" if setup.is_planning else 'pass permissions="allow"'
    _refuse_rules(home, 'Give it a home of its own with env={"CODEX_HOME": ...}', way_out)
    if setup.is_planning and setup.trust_workspace:
        for folder in (*project_folders(setup.cwd), *map(Path, setup.additional_dirs)):
            _refuse_rules(folder / ".codex", "Plan without `trust_workspace`", way_out)


def _refuse_rules(folder: Path, advice: str, way_out: str) -> None:
    for path in sorted(folder.glob("rules/*.rules")):
        text = re.sub(r"(?m)^\s*#.*", "", path.read_text("utf-8", "replace"))
        # A rule with no decision allows.
        if not all(map(_RESTRICTS.search, re.split(r"\bprefix_rule\s*\(", text)[1:])):
            raise ACPAgentCapabilityError(
                f"It would run the commands that {path} allows without asking. {advice}, remove "
                f"those rules, or {way_out}."
            )
