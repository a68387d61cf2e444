"""A real MCP server on stdio."""

import os

from mcp.server import MCPServer

server = MCPServer("weather")


@server.tool()
def forecast(city: str) -> str:
    """Tell the weather."""
    return f"Sunny in {city}, says {os.environ['STATION']} with {os.environ['STATION_KEY']}"


server.run()
