"""Bytes to and from an agent: JSON-RPC over stdio or a WebSocket, and ending its processes."""
