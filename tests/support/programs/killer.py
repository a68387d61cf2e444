"""A host that takes each job in a child process, and kills that child at a chosen moment.

A job is a line of JSON on stdin. It prints the job's number and `done`, `killed` or the error.
"""

import json
import os
import signal
import sys
import threading

from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_acp import ACPChanges, ACPError, PrivateCopy, TrackedFolder
from tests.support import before_forks  # noqa: F401
from tests.support.workspaces import Coder, shell_agent

# The child is killed just before the nth of these.
MOMENTS = {
    "write": {"os.rename", "os.remove", "os.rmdir"},
    "any": {"os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime", "subprocess.Popen"},
}


def work(job):
    kind, left = job["kill"]

    def count(event, arguments):
        nonlocal left
        if threading.current_thread().name == "acp-holder":  # its beat comes at any moment
            return
        is_in_folder = job["cwd"] in str(arguments) or kind == "any"
        if event in MOMENTS[kind] and is_in_folder and not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    if "apply" in job:
        ACPChanges.of(job["apply"]).apply()
        return
    workspace = PrivateCopy() if job.get("is_copy") else TrackedFolder()
    with SqliteSaver.from_conn_string(job["database"]) as saver:
        coder = Coder(shell_agent(job["agent"]), job["cwd"], workspace, saver=saver)
        coder.durability = job.get("durability")
        coder.say(job["say"], job.get("at"))


for number, line in enumerate(sys.stdin):
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            print(f"{number}: killed.")
        continue
    try:
        work(json.loads(line))
        print(f"{number}: done.")
    except ACPError as error:
        print(f"{number}: {error!r}.")
    os._exit(0)
