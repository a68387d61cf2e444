"""Codex, through its ACP adapter.

It runs commands unasked, in a sandbox that reads only its folders and has no writes or network.
"""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import ACPAgentNotFoundError
from ...protocol.settings import Value
from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_object, dig, objects_in
from ..environment import credentials
from ..instructions import instruction_file, project_folders, read_files
from ..provider import Launch, SessionSetup, is_uncommon_image
from ..reach import secret_files
from ..stamps import at_and_above, stamps
from ..stdio_provider import StdioACPProvider
from .account import KEY_PROVIDER, Account
from .asking import asking_config, refuse_standing_approvals, refuse_unkept_rules, server_names
from .hidden import guarded_places, is_withheld
from .history import refuse_tracked_files
from .profile import filesystem, hides_files
from .replies import CodexReplies
from .sandbox import CodexInSandbox
from .sessions import CodexSessions
from .user_config import codex_home, given_config, merged, named_files, user_config

_LAUNCHER = Path(__file__).with_name("launcher.mjs")
_PROFILE = "langgraph-acp-read-only"
_MODE = f"permission-profile:{_PROFILE}"
_CONFIG: JSONObject = {
    "thread_unload_delay_secs": 0,  # so that close frees the lock at once
    "default_permissions": _PROFILE,
    "features": {
        # A snapshot copies every variable, keys too, to a file that any user may read.
        "shell_snapshot": False,
        # Else a resume puts off starting a server, and the adapter waits a minute for it.
        "mcp_lazy_stdio_startup": False,
    },
}
_IN_A_SUBFOLDER = (
    "A command that was not approved sees only your folders of this repository, so git reports "
    "every other file as deleted, though it is there. Give `git status` and `git diff` a path."
)
_WHILE_FILES_ARE_HIDDEN = (
    "A `require_escalated` command has no network. For the network, use "
    "`with_additional_permissions`, and list what else the command must read and write."
)
_DEFAULT_BYTES = 32 * 2**10


@dataclass(frozen=True, kw_only=True)
class Codex(CodexReplies, CodexSessions, CodexInSandbox, StdioACPProvider):
    name: str = "codex"
    command: Sequence[str] = ("codex-acp",)
    inherit_env: Sequence[str] = (
        *("OPENAI_*", "AZURE_OPENAI_*"),
        *("CODEX_HOME", "CODEX_SQLITE_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE"),
    )

    npm_package = "@agentclientprotocol/codex-acp@2.14.1"
    sign_in = "Set OPENAI_API_KEY, or run `codex login`."
    asking_modes = (_MODE,)
    locks_sessions = True

    def launch(self, setup: SessionSetup) -> Launch:
        launch, account = self._with_account(setup)
        env = dict(launch.env)
        if setup.sandbox:
            env.pop("CODEX_SQLITE_HOME", None)  # it has the text of other sessions
        own = user_config(env, setup.cwd if setup.trust_workspace else None)
        config = merged(given_config(env), _CONFIG)
        config.pop("sandbox_mode", None)  # Codex takes that or a profile
        config = merged(config, {"shell_environment_policy": account.shell_policy(own)})
        if provider := account.provider_for_key(sees_login=setup.sandbox is None):
            env["MODEL_PROVIDER"] = KEY_PROVIDER
            config = merged(config, {"model_providers": {KEY_PROVIDER: provider}})
        docs, texts = project_docs(setup, own), list[str | None]()
        if not setup.trust_workspace:
            folders = (*map(str, project_folders(setup.cwd)), *setup.additional_dirs)
            config["projects"] = {folder: {"trust_level": "untrusted"} for folder in folders}
            texts.append(read_project_docs(docs, own))
        if not setup.may_stop_asking:
            refuse_standing_approvals(setup, codex_home(env))
            refuse_unkept_rules(setup)
            config = merged(config, asking_config(setup, own))
            # A login shell would reset the PATH, and could not read the profile that mends it.
            config["allow_login_shell"] = False
            if len(project_folders(setup.cwd)) > 1:
                env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"  # in the sandbox, `cwd` is a mount
                texts.append(_IN_A_SUBFOLDER)
        table = filesystem(setup, env, own, docs)
        if hides_files(table):
            config = merged(config, {"features": {"exec_permission_approvals": True}})
            texts.append(_WHILE_FILES_ARE_HIDDEN)
        return replace(
            launch,
            env=env
            | _through_launcher(launch, setup, table)
            | {"CODEX_CONFIG": json.dumps(config)},
            instructions="\n\n".join(filter(None, texts)) or None,
            # Else the first prompt misses a slow server. Codex gives one up after 30 s.
            session_params={"_meta": {"mcpStartupAwaitTimeoutMs": 60_000}},
            # Else a second thread reads the prompt to name the session, with none of our settings.
            session_title="LangGraph",
        )

    def _with_account(self, setup: SessionSetup) -> tuple[Launch, Account]:
        """The plain launch, with the variables that the user's model provider names."""
        env = super().launch(setup).env
        account = Account(user_config(env), env)
        wider = replace(self, inherit_env=(*self.inherit_env, *account.variables))
        launch = StdioACPProvider.launch(wider, setup)
        keys = credentials({"KEY": launch.env.get(account.key_variable, "")})
        return replace(launch, secrets=launch.secrets | keys), account

    def has_credentials(self, launch: Launch, models: Sequence[str]) -> bool | None:
        # Its own status knows only of `codex login`, which a model provider may not need.
        account = Account(merged(user_config(launch.env), given_config(launch.env)), launch.env)
        if account.key_variable:
            return bool(launch.env.get(account.key_variable))
        return None if account.needs_login else True

    def fixed_at_start(self, setup: SessionSetup) -> object:
        guarded = guarded_places(setup)
        refuse_tracked_files(setup, guarded)  # git may have taken one in since the process began
        return secret_files(setup), guarded  # its profile hides them by name

    def read_at_start(self, setup: SessionSetup, launch: Launch) -> list[Path]:
        names = [f".codex/{name}" for name in self.settings_files]
        of_folders = at_and_above([setup.cwd, *setup.additional_dirs], [*names, ".agents/skills"])
        return [*super().read_at_start(setup, launch), *of_folders]

    def seen_by_new_session(self, setup: SessionSetup, launch: Launch) -> object:
        trusted = setup.cwd if setup.trust_workspace else None
        docs = project_docs(setup, user_config(launch.env, trusted))
        return stamps([*docs, *named_files(launch.env, trusted)], launch.env)

    def spell_config(self, config: Mapping[str, Value]) -> Mapping[str, Value]:
        # The adapter's own `read-only` reads the whole disk.
        ours = {"read-only": {"mode": _MODE}, "plan": {"collaboration_mode": "plan"}}
        spelled: dict[str, Value] = {"collaboration_mode": "default"}  # a session keeps its last
        for given, value in config.items():
            key, word = given.strip().casefold(), str(value).strip().casefold()
            spelled |= ours[word] if key == "mode" and word in ours else {key: value}
        return spelled

    def read_call(self, fields: JSONObject) -> ToolCall:
        call = super().read_call(fields)
        if dig(fields, "_meta", "is_mcp_tool_call"):
            name = f"mcp__{call.args.get('server')}__{call.args.get('tool')}"
            args = as_object(call.args.get("arguments"))
            return replace(call, name=name, kind="other", args=args, command=None)
        if call.args.get("type") == "webSearch":
            return replace(call, name="web_search", kind="fetch")
        # Its tools' names come only once they have run.
        if call.kind == "edit":
            kind, *others = _patch_kinds(call, fields)
            return replace(call, name="apply_patch", kind=kind, other_kinds=tuple(others))
        return replace(call, name="exec_command") if call.kind == "execute" else call

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # The model would get a binary file as base64 text, and a placeholder for any other image.
        is_binary = dig(block, "resource", "blob") is not None
        return not (is_uncommon_image(block) or is_binary) and super().takes(block, offered)


def _patch_kinds(call: ToolCall, fields: JSONObject) -> list[str]:
    """What a patch does, the gravest first. Codex calls all of it an edit."""
    changes = {dig(diff, "_meta", "kind") for diff in objects_in(fields.get("content"))}
    kinds = ["delete"] if "delete" in changes else []
    # A path with no diff is a move's source, or a file too large to show what becomes of it.
    if call.diffs and set(call.paths) - {diff["path"] for diff in call.diffs}:
        kinds.append("move")
    return kinds if changes == {"delete"} else [*kinds, "edit"]


def _through_launcher(launch: Launch, setup: SessionSetup, table: JSONObject) -> dict[str, str]:
    """The variables that make the adapter start Codex with our profile, and in its mode."""
    program = launch.env.get("CODEX_PATH")
    is_here = program and setup.has_host_programs
    if is_here and not (program := shutil.which(str(program), path=launch.env.get("PATH"))):
        raise ACPAgentNotFoundError("CODEX_PATH names no program. Correct it, or leave it out.")
    settings = {
        "command": launch.command,
        "program": program and str(Path(program).absolute()),
        "profile": _PROFILE,
        "overrides": {
            "default_permissions": _PROFILE,
            f"permissions.{_PROFILE}": {"filesystem": table},
            # A profile's mode takes these two from the settings.
            "approval_policy": "on-request",
            "approvals_reviewer": "user",
        },
        "servers": [] if setup.may_stop_asking else server_names(setup),
    }
    return {
        "CODEX_PATH": str(_LAUNCHER),
        "INITIAL_AGENT_MODE": _MODE,
        "LANGGRAPH_ACP_CODEX": json.dumps(settings),
    }


def project_docs(setup: SessionSetup, config: JSONObject) -> list[Path]:
    """The first that each folder has, from the project's root down to `cwd`."""
    names = ("AGENTS.override.md", "AGENTS.md", *config.get("project_doc_fallback_filenames", ()))
    markers = config.get("project_root_markers", [".git"])
    upwards = [Path(setup.cwd), *Path(setup.cwd).parents]
    roots = (n for n, each in enumerate(upwards) if any(os.path.exists(each / m) for m in markers))
    found = (instruction_file(folder, *names) for folder in upwards[next(roots, 0) :: -1])
    return [path for path in found if path and not is_withheld(path, setup)]


def read_project_docs(paths: list[Path], config: JSONObject) -> str | None:
    limit = config.get("project_doc_max_bytes", _DEFAULT_BYTES)
    return (read_files(paths) or "").encode()[:limit].decode(errors="ignore").strip() or None
