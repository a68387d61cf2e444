"""From an agent's request to a policy's verdict or a person's answer."""
