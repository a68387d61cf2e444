"""A setup in the terms of `session/new` and its kin, given what the agent offers. No I/O."""

from ..agents.provider import Launch, SessionSetup
from ..errors import ACPAgentCapabilityError
from ..protocol.capabilities import Capabilities
from ..protocol.values import JSONObject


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
        params["additionalDirectories"] = list(setup.additional_dirs)
    texts = [launch.instructions, None if launch.has_system_prompt else setup.system_prompt]
    if any(texts) and "systemPrompt" in offered.session:
        block = {"type": "text", "text": "\n\n".join(filter(None, texts))}
        params["systemPrompt"] = {"mode": "append", "content": [block]}
    return params
