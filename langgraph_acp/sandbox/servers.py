"""Stdio MCP servers in a sandbox, where the agent starts them."""

import os
from dataclasses import replace

from ..agents.provider import SessionSetup
from ..protocol.values import JSONObject

_START_IN = 'cd -- "$0" && exec "$@"'


def with_server(setup: SessionSetup, server: JSONObject, folder: str, program: str) -> SessionSetup:
    """Add a server that starts in `folder`, and what it needs to see.

    The host's own folder is not shown, but for the files that the server's arguments name.
    """
    assert setup.sandbox is not None
    program = setup.program(program)
    named = (os.path.abspath(os.path.join(folder, word)) for word in server["args"])
    files = [*filter(os.path.isfile, named), *([folder] if server["cwd"] != "." else [])]
    relative = (os.path.join(folder, word) for word in server["args"] if not os.path.isabs(word))
    start = folder if server["cwd"] != "." or any(map(os.path.isfile, relative)) else os.sep
    entry = {
        "name": server["name"],
        "command": "/bin/sh",
        "args": ["-c", _START_IN, start, program, *server["args"]],
        "env": server["env"],
    }
    confinement = replace(
        setup.sandbox,
        server_files=(*setup.sandbox.server_files, *files),
        server_programs=(*setup.sandbox.server_programs, program),
    )
    return replace(setup, mcp_servers=[*setup.mcp_servers, entry], sandbox=confinement)
