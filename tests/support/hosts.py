"""A Python script as a host in a process of its own, which a test can kill."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support.forks import ForkServer
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
PYTHONPATH = os.pathsep.join([str(ROOT), str(Path(__file__).with_name("startup"))])
TIMEOUT = 120
FORKS = ForkServer({**os.environ, "PYTHONPATH": PYTHONPATH})


class Host:
    """Starts `script`, which is source text or a Path. It can import from `tests`.

    It may find LangGraph and the library imported already.
    """

    def __init__(self, folder, script, *arguments, env=None, cwd=None):
        folder.mkdir(parents=True)
        if not isinstance(script, Path):
            (folder / "host.py").write_text(textwrap.dedent(script))
            script = folder / "host.py"
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        argv = [*map(str, (script, *arguments))]
        env = {**(os.environ if env is None else env), "PYTHONPATH": PYTHONPATH}
        # Files, since an agent that outlived the host would hold a pipe open.
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            if FORKS.suits(env):
                self.process = FORKS.start(argv, env, cwd or folder, stdout, stderr)
            else:
                self.process = subprocess.Popen(
                    [sys.executable, "-u", *argv],
                    env=env,
                    cwd=cwd or folder,
                    stdin=subprocess.PIPE,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def stderr(self):
        return self._stderr.read_text()

    def send(self, line):
        """Give a line to the script's `input()`."""
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def wait_for(self, text):
        """Wait until the script has printed `text`."""
        eventually(lambda: text in self.stdout or self.process.poll() is not None, timeout=TIMEOUT)
        assert text in self.stdout, f"the host ended without {text!r}:\n{self.stderr}"
        return self

    def wait(self):
        """Wait for the end, and return the exit status."""
        self.process.stdin.close()
        return self.process.wait(TIMEOUT)

    def result(self):
        """Wait for a clean exit, and return the last line printed, read as JSON."""
        assert self.wait() == 0, self.stderr
        return json.loads(self.stdout.splitlines()[-1])

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def kill(self):
        """SIGKILL the host alone: what becomes of its agents is for the test to see."""
        self.process.kill()
        self.wait()
