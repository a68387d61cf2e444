"""The scripted agent, with one more directive: [[sh SCRIPT]] runs in its folder, unasked."""

import os
import subprocess
import sys

from scripted import Agent
from scripted_verbs import VERBS


def sh(turn, script):
    # In the process's own folder, which would be stale if a copy were removed under it.
    done = subprocess.run(["sh", "-ec", script], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise OSError(done.stderr)
    turn.say(done.stdout.decode(errors="replace") or "done")


os.environ["HOST"] = str(os.getppid())  # for a script to kill
VERBS["sh"] = sh
Agent(sys.argv[1]).serve()
