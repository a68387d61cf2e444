"""Imports LangGraph and the library once, and runs each script in a fork of itself.

A request comes on stdin, which is a socket, as four descriptors: a channel and the script's three
streams. The channel brings the job as JSON, and takes back the script's pid and its exit status.
"""

import gc
import json
import os
import socket
import sys
import tempfile
import types
from contextlib import suppress
from importlib import import_module

PRELOADED = [
    *("tests.support.before_forks", "tests.support.chats", "langchain_core.tools"),
    *("langgraph.checkpoint.memory", "langgraph.checkpoint.sqlite"),
]


def wait_for_request():
    """Returns only in a fork."""
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def start_host(channel, *streams):
    """Returns the job in a further fork, whose end this process stays behind to report."""
    with socket.socket(fileno=channel) as test, test.makefile() as lines:
        job = json.loads(lines.readline())
        if pid := os.fork():
            for stream in streams:
                os.close(stream)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with suppress(OSError):
                test.sendall(f"{status}\n".encode())
            os._exit(0)
        os.setsid()
        test.sendall(f"{os.getpid()}\n".encode())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    return job


def run_as_main(argv, env, cwd):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv[:], sys.path[0] = argv, os.path.dirname(os.path.realpath(argv[0]))
    # Not `runpy`, which would drop the script's variables before the exit handlers run.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = argv[0]
    with open(argv[0], "rb") as file:
        code = compile(file.read(), argv[0], "exec")
    exec(code, vars(main))


for name in PRELOADED:
    import_module(name)
gc.freeze()
run_as_main(**start_host(*wait_for_request()))
