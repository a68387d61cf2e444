"""ACP v1 as data: framing, and reading what agents send. No I/O."""
