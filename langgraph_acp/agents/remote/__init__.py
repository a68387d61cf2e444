"""An agent that runs on another machine, behind a WebSocket or a command such as `ssh`."""
