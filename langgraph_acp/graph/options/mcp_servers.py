"""From the usual mapping of MCP servers to ACP's list of them. It reads no file."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...agents.environment import Secret, credentials, reveal, secret_parts
from ...errors import ACPOptionError
from ...protocol.tool_server import SERVER_NAME
from ...protocol.values import JSONObject

# Agents call a server's tool `mcp__SERVER__TOOL`, and one that reads as ours needs no approval.
_LIKE_OUR_NAME = re.compile(rf"\s*{SERVER_NAME}([\W_]|[\W_]{{2}}.*)?", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_FIELDS = {
    "stdio": ("command", "args", "env", "cwd"),
    "http": ("url", "headers"),
    "sse": ("url", "headers"),
}


def declare_servers(servers: Mapping[str, Any]) -> tuple[list[JSONObject], frozenset[str]]:
    """Return the entries for `mcpServers`, and the secrets in them. A stdio one also has `cwd`."""
    declared: list[JSONObject] = []
    secrets: set[str] = set()
    wrapped = servers.get("mcpServers")  # as in a `.mcp.json`
    for name, server in (wrapped if isinstance(wrapped, Mapping) else servers).items():
        what = f"The MCP server {name!r}"
        if not isinstance(name, str) or not name.strip():
            raise ACPOptionError(f"{what} needs text as its name.")
        if _LIKE_OUR_NAME.fullmatch(name):
            raise ACPOptionError(f"{what} has the name kept for `tools`. Give it another.")
        transport = _transport(server, what)
        if isinstance(wrapped, Mapping):
            server = {key: _expanded(value, key, what, secrets) for key, value in server.items()}
        else:
            _refuse_variables(server, what)
        if transport == "stdio":
            entry = _stdio(server, what, secrets)
        else:
            entry = {"type": transport, **_remote(server, what, secrets)}
        declared.append({"name": name, **entry})
    return declared, frozenset(secrets)


def _transport(server: object, what: str) -> str:
    if not isinstance(server, Mapping) or not (server.get("command") or server.get("url")):
        raise ACPOptionError(f'{what} needs {{"command": ..., "args": [...]}} or {{"url": ...}}.')
    usual = "stdio" if server.get("command") else "http"
    named = str(server.get("transport") or server.get("type") or usual)
    transport = re.sub(r"^streamable.?", "", named.strip().casefold())
    if transport not in _FIELDS:
        raise ACPOptionError(f"{what} has the transport {named!r}. Choose from {list(_FIELDS)}.")
    if unknown := sorted(server.keys() - {"transport", "type", *_FIELDS[transport]}):
        raise ACPOptionError(
            f"{what} has {unknown}, which ACP cannot pass on. A {transport} server takes "
            f"{list(_FIELDS[transport])}."
        )
    return transport


def _expanded(value: Any, field: str, what: str, secrets: set[str]) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}` from the host's variables."""

    def look_up(match: re.Match[str]) -> str:
        name, default = match.groups()
        if not (found := os.environ.get(name)) and default is not None:
            return str(default)
        if found is None:
            raise ACPOptionError(f"{what} needs the variable {name}, which is not set. Set it.")
        secrets.update(credentials({"SECRET" if field == "headers" else name: found}))
        return found

    if isinstance(value, Mapping):
        return {key: _expanded(item, field, what, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expanded(item, field, what, secrets) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _refuse_variables(server: Mapping[str, Any], what: str) -> None:
    # Such a mapping may be built from a run's input, which must not name the host's variables.
    # In `args`, it may be meant for a shell.
    for field in ("url", "headers", "env"):
        if match := _VARIABLE.search(str(server.get(field))):
            raise ACPOptionError(
                f"{what} has {match[0]} in its `{field}`. Pass the value itself, as a SecretStr, "
                'or the whole of a `.mcp.json`, {"mcpServers": ...}, whose variables are expanded.'
            )


def _stdio(server: Mapping[str, Any], what: str, secrets: set[str]) -> JSONObject:
    args = server.get("args") or []
    if isinstance(args, str) or not isinstance(args, Sequence):
        raise ACPOptionError(f"{what} needs a list of words as its `args`.")
    words = (_plain(word, what, secrets) for word in (server["command"], *args))
    command, *args = map(os.path.expanduser, words)
    env = _pairs(server.get("env"), what, secrets)
    return {"command": command, "args": args, "env": env, "cwd": server.get("cwd") or "."}


def _remote(server: Mapping[str, Any], what: str, secrets: set[str]) -> JSONObject:
    url = _plain(server["url"], what, secrets).strip()
    if not url.casefold().startswith(("http://", "https://")):
        raise ACPOptionError(f"{what} needs a `url` that starts with http:// or https://.")
    headers = _pairs(server.get("headers"), what, secrets)
    secrets |= credentials({"url": url})
    for header in headers:
        header["value"] = header["value"].strip()
        if re.search(r"[\r\n]", header["name"] + header["value"]):
            raise ACPOptionError(f"{what} has a line break in its header {header['name']!r}.")
    return {"url": url, "headers": headers}


def _plain(value: object, what: str, secrets: set[str]) -> str:
    if isinstance(value, Secret):
        secrets |= secret_parts(value := value.get_secret_value(), what)
    return str(value)


def _pairs(variables: Any, what: str, secrets: set[str]) -> list[JSONObject]:
    plain, found = reveal(variables or {}, what)
    secrets |= found
    return [{"name": name, "value": value} for name, value in plain.items()]
