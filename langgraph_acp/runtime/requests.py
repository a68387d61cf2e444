"""A setup and a prompt as requests to an agent, given what that offers. No I/O."""

import re

from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..errors import ACPAgentCapabilityError, ACPOptionError
from ..protocol.settings import Setting, Settings, Value
from ..protocol.v1 import Capabilities
from ..protocol.values import JSONObject, text_block

Change = tuple[Setting, Value]
_PLAN_MODES = re.compile(r"(?i)(?<![a-z])plan|architect")


def check_setup(setup: SessionSetup, offered: Capabilities) -> None:
    if setup.additional_dirs and "additionalDirectories" not in offered.session:
        raise ACPAgentCapabilityError(
            "It takes no `additional_dirs`. Use a `cwd` that holds all the folders."
        )
    for server in setup.mcp_servers:
        if "type" in server and server["type"] not in offered.mcp:
            raise ACPAgentCapabilityError(
                f"It cannot reach the MCP server {server['name']!r} over {server['type']}. "
                f"It speaks: {', '.join(sorted({'stdio', *offered.mcp} - {'acp'}))}."
            )
    if setup.tools and not offered.mcp & {"acp", "http"}:
        raise ACPAgentCapabilityError(
            "It takes MCP servers neither over ACP nor over HTTP, so it cannot call `tools`. "
            "Serve them as a stdio server in `mcp_servers`, or use another agent."
        )


def session_params(
    setup: SessionSetup, launch: Launch, offered: Capabilities, own_servers: list[JSONObject]
) -> JSONObject:
    servers = [*setup.mcp_servers, *own_servers]
    params = {**launch.session_params, "cwd": setup.cwd, "mcpServers": servers}
    if setup.additional_dirs:
        params.setdefault("additionalDirectories", list(setup.additional_dirs))
    texts = [launch.instructions, None if launch.has_system_prompt else setup.system_prompt]
    if any(texts) and "systemPrompt" in offered.session:
        block = {"type": "text", "text": "\n\n".join(filter(None, texts))}
        params["systemPrompt"] = {"mode": "append", "content": [block]}
    return params


def as_plain_text(
    blocks: list[JSONObject], provider: ACPProvider, setup: SessionSetup
) -> list[JSONObject]:
    """A prompt in which only the author's own constant text can be a command."""
    disarmed = [
        text_block(provider.as_text(block["text"], setup))
        if block["type"] == "text" and block["text"] != setup.authors_prompt
        else block
        for block in blocks
    ]
    command = text_block(setup.authors_prompt or "")
    if not command["text"].lstrip().startswith("/") or command not in disarmed:
        return disarmed
    # One agent looks for a command in the first text block, and another in the last.
    texts = [block["text"] for block in disarmed if block["type"] == "text" and block != command]
    others = [block for block in disarmed if block["type"] != "text"]
    return [*others, text_block("\n\n".join([command["text"], *texts]))]


def next_change(settings: Settings, provider: ACPProvider, setup: SessionSetup) -> Change | None:
    """The model goes first, since it decides what else is offered.

    Raises:
        ACPAgentCapabilityError: The agent does not offer a setting or a value.
        ACPOptionError: The mode would stop it from asking.
    """
    config, mode = provider.spell_config(setup.config), settings.get("mode")
    wanted: dict[str, Value] = {}
    for key in sorted(config, key=lambda key: key.casefold() != "model"):
        setting = settings.require(key)
        value = wanted.setdefault(setting.id, _choice(setting, config[key], setup))
        if setting is mode and not _is_allowed(value, provider, setup):
            raise _refusal(value, setting, provider)
        if value != setting.current:
            return setting, value
    if mode and mode.id not in wanted:
        value = _default_mode(mode, provider, setup)
        return (mode, value) if value != (mode.current or "") else None
    return None


def _choice(setting: Setting, given: Value, setup: SessionSetup) -> Value:
    if setup.is_planning and "mode" in (setting.id, setting.category):
        choices = setting.choices.items()
        plans = [value for value, name in choices if _PLAN_MODES.search(f"{value} {name}")]
        if len(plans) == 1 and str(given).strip().casefold() == "plan":
            return plans[0]
    return setting.choose(given)


def _default_mode(mode: Setting, provider: ACPProvider, setup: SessionSetup) -> Value:
    if provider.asking_modes:
        return provider.asking_modes[0]
    # Planning asks too, but gets no work done.
    for value in (mode.current or "", *sorted(mode.choices, key=lambda choice: choice == "plan")):
        if _is_allowed(value, provider, setup):
            return value
    raise _refusal(str(mode.current), mode, provider)


def _is_allowed(mode: Value, provider: ACPProvider, setup: SessionSetup) -> bool:
    return setup.may_stop_asking or provider.keeps_asking(str(mode))


def _refusal(value: Value, mode: Setting, provider: ACPProvider) -> ACPOptionError:
    asking = [choice for choice in mode.choices if provider.keeps_asking(str(choice))]
    advice = f"Choose from {asking}, or pass" if asking else "It has no mode that asks, so pass"
    return ACPOptionError(
        f'In mode {value!r} it would change things without asking. {advice} permissions="allow".'
    )
