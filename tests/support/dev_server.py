"""A real `langgraph dev` on loopback."""

import http.client
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from langgraph_sdk import get_sync_client

from tests.support.hosts import PYTHONPATH, TIMEOUT
from tests.support.ports import reserved_port
from tests.support.waiting import eventually

NO_OUTSIDE_CALLS = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
# With its default of one job, the server looks for the next run only after the last has ended.
OPTIONS = ["--no-browser", "--no-reload", "--n-jobs-per-worker", "4"]


def anchored(config_path):
    """The configuration with absolute paths, since the server reads them from its own folder."""
    config = json.loads(config_path.read_text())

    def anchor(entry):
        if isinstance(entry, dict):
            return entry | {"path": anchor(entry["path"])}
        is_path = entry.startswith(".") or entry.partition(":")[0].endswith(".py")
        return os.path.normpath(config_path.parent / entry) if is_path else entry

    config["graphs"] = {name: anchor(entry) for name, entry in config["graphs"].items()}
    config["dependencies"] = [anchor(entry) for entry in config.get("dependencies", ["."])]
    if "app" in config.get("http", {}):
        config["http"]["app"] = anchor(config["http"]["app"])
    if isinstance(config.get("env"), str):
        del config["env"]  # a developer's .env may hold real keys
    return config


def message(text):
    return {"messages": [{"role": "user", "content": text}]}


class Thread:
    """A conversation with one of a server's graphs. Without an id, its runs are stateless."""

    def __init__(self, client, graph, thread_id=None):
        self._client, self.graph, self.id = client, graph, thread_id

    def say(self, text, **options):
        """Send one message, and return the state."""
        return self._client.runs.wait(self.id, self.graph, input=message(text), **options)

    def resume(self, answer):
        return self._client.runs.wait(self.id, self.graph, command={"resume": answer})

    def stream(self, text, *modes, resume=None):
        """Every part of a run's stream, from subgraphs too."""
        start = {"input": message(text)} if resume is None else {"command": {"resume": resume}}
        parts = list(
            self._client.runs.stream(
                self.id, self.graph, stream_mode=modes, stream_subgraphs=True, **start
            )
        )
        assert [part.data for part in parts if part.event == "error"] == []
        return parts


class DevServer:
    """Serves the langgraph.json at `config`, and keeps its threads in `folder`."""

    def __init__(self, folder, config, env=None):
        folder.mkdir(parents=True)
        (folder / "langgraph.json").write_text(json.dumps(anchored(Path(config).resolve())))
        self.folder = folder
        self.env = {**(os.environ if env is None else env), **NO_OUTSIDE_CALLS}
        self.env |= {"PYTHONPATH": PYTHONPATH, "PYTHONUNBUFFERED": "1", "NO_COLOR": "1"}
        self._reservation = ExitStack()
        self.port = self._reservation.enter_context(reserved_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = get_sync_client(url=self.url, api_key=None)
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *error):
        self.stop()

    @property
    def log(self):
        """All that the server has written, across restarts."""
        return (self.folder / "server.log").read_text(errors="replace")

    def thread(self, graph):
        return Thread(self.client, graph, self.client.threads.create()["thread_id"])

    def start(self):
        program = Path(sys.executable).with_name("langgraph")
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                [program, "dev", *OPTIONS, "--port", str(self.port)],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(self._is_ready, timeout=TIMEOUT)
        return self

    def stop(self):
        with self._reservation:
            self._end_process()

    def restart(self):
        self._end_process()
        return self.start()

    def _end_process(self):
        """End it as Ctrl-C does, which saves the threads."""
        if self.process is None:
            return
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    def _is_ready(self):
        assert self.process.poll() is None, f"langgraph dev ended:\n{self.log}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        with suppress(OSError), closing(connection):
            connection.request("GET", "/ok")
            return connection.getresponse().status == 200
        return False
