"""From the options and the binding to an open session, and the prompt for it."""
