"""DeepSeek Harness. Once set to ask, it still reads and searches files unasked, outside `cwd` too.

It reports every call as a bare name with arguments, so kinds, paths and diffs are supplied here.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import ACPOptionError
from ..protocol.connection import RPCError
from ..protocol.settings import Setting, Value
from ..protocol.tool_calls import ToolCall
from ..protocol.values import JSONObject, as_text
from .own_folder import own_folder
from .provider import Fault, Launch, SessionSetup, is_uncommon_image
from .stdio_provider import StdioACPProvider
from .untrusted import check_links

_PATCH = Path(__file__).with_name("dsh_patch.yml")
_MODEL_PATCH = Path(__file__).with_name("dsh_model.yml")
_OWN_PROVIDER, _OWN_IMAGE_MODEL = "deepseek-official", "deepseek-flash"
_KINDS = {
    **dict.fromkeys(("bash", "pwsh"), "execute"),
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("read", "read_image"), "read"),
    **dict.fromkeys(("glob", "grep"), "search"),
    **dict.fromkeys(("web_fetch", "web_search"), "fetch"),
    "todo_write": "think",
}
_FAULTS: dict[Fault, str] = {
    "auth": r"no API key|\b401\b|authentication_error",
    "gone": "session is not resumable",
    "locked": "already owned by an active write handle",
}


@dataclass(frozen=True, kw_only=True)
class Dsh(StdioACPProvider):
    name: str = "dsh"
    command: Sequence[str] = ("dsh", "--profile", "acp")
    # Not DSH_PERMISSION_MODE: one of its values rejects every question unasked.
    inherit_env: Sequence[str] = ("DEEPSEEK_*", "DSH_HOME", "DSH_TELEMETRY_*")

    install = "Run `pip install deepseek-harness-runtime-bin==0.2.1rc2`; on Linux, add bubblewrap."
    sign_in = "Set DEEPSEEK_API_KEY."
    locks_sessions = True

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        if not setup.trust_workspace:
            check_links(setup.cwd, "AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
        home = Path(launch.env.get("DSH_HOME") or own_folder(launch.env, "dsh"))
        env = {**launch.env, "DSH_HOME": str(home.expanduser().absolute())}
        env["LANGGRAPH_ACP_SYSTEM_PROMPT"] = setup.short_system_prompt or ""
        command = [*launch.command, "--patch", str(_PATCH)]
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

    def has_credentials(self, launch: Launch) -> bool | None:
        if launch.env.get("DEEPSEEK_API_KEY"):
            return True
        home = Path(launch.env["DSH_HOME"])
        return None if any((home / n).exists() for n in (".credentials.yaml", ".env")) else False

    def can_keep_process(self, running: SessionSetup, wanted: SessionSetup) -> bool:
        is_same_route = _starting_route(running.config) == _starting_route(wanted.config)
        return is_same_route and super().can_keep_process(running, wanted)

    def spell_config(self, config: Mapping[str, Value]) -> Mapping[str, Value]:
        others = {k: v for k, v in config.items() if k.casefold() not in ("provider", "model")}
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
        if call.kind == "execute":
            folder = as_text(call.args.get("workdir")) or None
            return replace(call, title=call.command or name, command_cwd=folder)
        path = as_text(call.args.get("file_path") or call.args.get("path"))
        if call.kind == "other" or not path:
            return call
        diff = {
            "path": path,
            "old_text": as_text(call.args.get("old_string")) if name == "edit" else None,
            "new_text": as_text(call.args.get("new_string" if name == "edit" else "content")),
        }
        diffs = (diff,) if call.kind == "edit" else ()
        return replace(call, title=f"{name} {path}", paths=(path,), diffs=diffs)

    def diagnose(self, error: RPCError) -> Fault:
        found = (fault for fault, words in _FAULTS.items() if re.search(words, str(error)))
        return next(found, None) or super().diagnose(error)


def _route(config: Mapping[str, Value]) -> tuple[str, str] | None:
    """The provider and model, from `MODEL`, `PROVIDER/MODEL`, dsh's own pair, or both keys."""
    given = {key.casefold(): str(value).strip() for key, value in config.items()}
    provider, model = given.get("provider"), given.get("model")
    if provider and not model:
        raise ACPOptionError(f"`config` names the provider {provider!r}. Give `model` as well.")
    if not model:
        return None
    if pair := re.fullmatch(r'\["(.*)", ?"(.*)"\]', model):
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
