"""ACP v1 on the wire: framing, the stdio transport, and pure code that reads what agents send."""
