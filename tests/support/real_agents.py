"""A test's handle on the real agents of the lab."""

import json
from pathlib import Path

import pytest

from tests.lab.lab import Lab, default_prefix, is_offline
from tests.lab.server import Exchange
from tests.support.waiting import eventually


class RealAgents:
    def __init__(self, home, model, monkeypatch):
        self.home = home
        self.model = model
        self._lab = Lab(default_prefix(), home, model.url)
        self._monkeypatch = monkeypatch

    def launch(self, agent):
        """The agent's command and whole environment. Skips the test if it cannot run here."""
        launch = self._lab.launch(agent)
        if not Path(launch.command[0]).exists():
            pytest.skip(f"{agent} is not installed: tests/lab/install {agent}")
        if not is_offline():
            pytest.skip("real agents run only offline: tests/lab/offline uv run pytest")
        return launch

    def env(self, *agents):
        """The whole environment for a child process that hosts these agents."""
        return {k: v for agent in agents for k, v in self.launch(agent).env.items()}

    def use(self, agent):
        """Let this process find the agent by its name, which is returned."""
        for name, value in self.env(agent).items():
            self._monkeypatch.setenv(name, value)
        return agent

    def hold_back(self, chunk, until):
        """The model sends that chunk only once `until()` is true."""
        send_event = Exchange.send_event

        def send(exchange, payload, name=None):
            if json.dumps(chunk) in json.dumps(payload):
                eventually(until)
            send_event(exchange, payload, name)

        self._monkeypatch.setattr(Exchange, "send_event", send)
