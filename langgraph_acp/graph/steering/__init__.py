"""Messages that are sent into a running turn."""
