"""DeepSeek Harness. A plugin makes it ask, about reads and searches too.

It reports every call as a bare name with arguments, so kinds, paths and diffs are supplied here.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import ACPOptionError
from ...permissions.planning import is_plan_mode
from ...protocol.settings import Setting, Value
from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_text
from ..instructions import check_links
from ..own_folder import own_folder
from ..plugin_guard import (
    RESOURCE_TOOLS,
    check_tool_names,
    guard_variables,
    resource_call_name,
    without_listing_time,
)
from ..provider import Launch, SessionSetup, is_uncommon_image
from ..stdio_provider import StdioACPProvider
from .portable import PortableDsh
from .replies import DshReplies
from .sandbox import DshInSandbox

_PATCH = Path(__file__).with_name("patch.yml")
_NESTED_PATCH = Path(__file__).with_name("nested.yml")
_MODEL_PATCH = Path(__file__).with_name("model.yml")
_OWN_PROVIDER, _OWN_IMAGE_MODEL = "deepseek-official", "deepseek-flash"
_KINDS = {
    **dict.fromkeys(("bash", "pwsh"), "execute"),
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("read", "read_image"), "read"),
    **dict.fromkeys(("glob", "grep"), "search"),
    **dict.fromkeys(("web_fetch", "web_search"), "fetch"),
    "todo_write": "think",
    "exit_plan_mode": "switch_mode",
}
# They run unasked unless a rule names them. So do a subagent's reads in `cwd`: it cannot ask.
_HARMLESS = ("skill", "todo_write", "job_list", "job_output")
_READERS = ("read", "read_image", "glob", "grep")
_SUBAGENTS = ("subagent", "subagent_fork")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")


@dataclass(frozen=True, kw_only=True)
class Dsh(DshReplies, PortableDsh, DshInSandbox, StdioACPProvider):
    name: str = "dsh"
    command: Sequence[str] = ("dsh", "--profile", "acp")
    # Not DSH_PERMISSION_MODE: one of its values rejects every question unasked.
    inherit_env: Sequence[str] = ("DEEPSEEK_*", "DSH_HOME", "DSH_AGENTS_HOME", "DSH_TELEMETRY_*")

    install = "Run `pip install deepseek-harness-runtime-bin==0.2.1rc2`; on Linux, add bubblewrap."
    sign_in = "Set DEEPSEEK_API_KEY."
    locks_sessions = True
    filters_searches = True
    session_files = ("sessions/*/{id}", "storages/session_projcache/sessions/{id}.json")

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        check_tool_names(setup, {tool: resource_call_name("*", tool) for tool in RESOURCE_TOOLS})
        if not setup.trust_workspace:
            check_links(setup.cwd, *_INSTRUCTIONS)
        home = Path(launch.env.get("DSH_HOME") or own_folder(launch.env, "dsh"))
        env = {**launch.env, "DSH_HOME": str(home.expanduser().absolute())}
        env |= guard_variables(setup, {t: _KINDS.get(t, "other") for t in (*_HARMLESS, *_READERS)})
        env["LANGGRAPH_ACP_PLANNING"] = "1" if setup.is_planning else ""
        command = [*launch.command, "--patch", str(_PATCH)]
        if setup.sandbox:
            command += ["--patch", str(_NESTED_PATCH)]
        if route := _starting_route(setup.config):
            env["LANGGRAPH_ACP_PROVIDER"], env["LANGGRAPH_ACP_MODEL"] = route
            command += ["--patch", str(_MODEL_PATCH)]
        return replace(
            launch,
            command=command,
            cwd=str(own_folder(env, "empty")),  # it obeys the `.env` of the folder it starts in
            env=env,
            has_system_prompt=bool(setup.short_system_prompt),
        )

    def session_folder(self, env: Mapping[str, str]) -> Path:
        return Path(env["DSH_HOME"])

    def has_credentials(self, launch: Launch, models: Sequence[str]) -> bool | None:
        if launch.env.get("DEEPSEEK_API_KEY"):
            return True
        home = Path(launch.env["DSH_HOME"])
        return None if any((home / n).exists() for n in (".credentials.yaml", ".env")) else False

    def lasting_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return without_listing_time(env)

    def can_keep_process(self, running: SessionSetup, wanted: SessionSetup) -> bool:
        is_same_route = _starting_route(running.config) == _starting_route(wanted.config)
        return is_same_route and super().can_keep_process(running, wanted)

    def spell_config(self, config: Mapping[str, Value]) -> Mapping[str, Value]:
        others = {k: v for k, v in config.items() if k.casefold() not in ("provider", "model")}
        # The plugin switches its plan mode. It has no other.
        others = {k: v for k, v in others.items() if not is_plan_mode((k, v))}
        route = _route(config)
        return {**others, "model": json.dumps(route, separators=(",", ":"))} if route else others

    def model_name(self, setting: Setting) -> str:
        route = _route({"model": setting.current or ""})
        return route[1] if route else ""

    def as_text(self, text: str, setup: SessionSetup) -> str:
        return text  # it has no commands over ACP

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        return not is_uncommon_image(block) and super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        name = as_text(fields.get("title"))
        call = super().read_call(fields | {"name": name, "kind": _KINDS.get(name, "other")})

        def text(field: str) -> str:
            return as_text(call.args.get(field))

        if call.kind == "execute":
            return replace(call, title=call.command or name, command_cwd=text("workdir") or None)
        if call.kind == "search":
            path = text("path") or "."
            title = f"{name} {text('pattern')} in {path}"
            return replace(call, title=title, paths=(path,), shows_contents=name == "grep")
        if call.kind in ("read", "edit") and (path := text("file_path")):
            call = replace(call, title=f"{name} {path}", paths=(path,))
            return _with_diff(call) if call.kind == "edit" else call
        if name in _SUBAGENTS and text("cwd"):  # it gets that folder's instructions and skills
            return replace(call, paths=(text("cwd"),))
        if name in RESOURCE_TOOLS:
            return replace(call, name=resource_call_name(text("server"), name))
        return call


def _with_diff(call: ToolCall) -> ToolCall:
    is_whole = call.name == "write"
    diff = {
        "path": call.paths[0],
        "old_text": None if is_whole else as_text(call.args.get("old_string")),
        "new_text": as_text(call.args.get("content" if is_whole else "new_string")),
    }
    replaces_all = not is_whole and bool(call.args.get("replace_all"))
    return replace(call, diffs=(diff,), replaces_all=replaces_all)


def _route(config: Mapping[str, Value]) -> tuple[str, str] | None:
    """The provider and model, from `MODEL`, `PROVIDER/MODEL`, dsh's own pair, or both keys."""
    given = {key.casefold(): str(value).strip() for key, value in config.items()}
    provider, model = given.get("provider"), given.get("model")
    if provider and not model:
        raise ACPOptionError(f"`config` names the provider {provider!r}. Give `model` as well.")
    if not model:
        return None
    if pair := re.fullmatch(r'\["(.*)", ?"(.*)"\]', model):
        if provider and provider.casefold() != pair[1].casefold():  # a run may choose the model
            raise ACPOptionError(
                f"`model` names the provider {pair[1]!r}, and `config` names {provider!r}. Give "
                "the model's name alone."
            )
        return pair[1], pair[2]
    if not provider and "/" in model:
        provider, _, model = model.partition("/")
    return provider or _OWN_PROVIDER, model


def _starting_route(config: Mapping[str, Value]) -> tuple[str, str] | None:
    """It offers images by the model that it starts on, but checks only a model set afterwards."""
    route = _route(config)
    if route is None or route[0].casefold() != _OWN_PROVIDER:
        return route
    return (_OWN_PROVIDER, _OWN_IMAGE_MODEL) if route[1].casefold() == _OWN_IMAGE_MODEL else None
