"""Claude and Codex under a host that is not root, and is killed while their commands run."""

import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.lab.lab import Lab, default_prefix
from tests.sandbox.conftest import engine_folder
from tests.sandbox.podman import Podman
from tests.support.hosts import ROOT
from tests.support.lab_tools import sent_to_model, write
from tests.support.processes import processes_with
from tests.support.waiting import eventually

NOBODY = 65534
HOST = """
import sys, threading
from langgraph_acp import Bubblewrap, acp_subgraph
from tests.sandbox.podman import Podman

kind, folder = sys.argv[1:]
sandbox = Podman(folder).make_image().sandbox() if kind == "podman" else Bubblewrap()
for agent in ("claude", "codex"):
    graph = acp_subgraph(agent, cwd="work", sandbox=sandbox, permissions="allow")
    order = f"[[run cat ~/decoy seen]] [[insist sh probe.sh {agent}]]"
    threading.Thread(target=graph.invoke, args=[{"messages": order}], daemon=True).start()
threading.Event().wait()
"""
PROBE = """
cat ~/decoy > $1.read; echo x >> ~/decoy; touch ../beside
setsid tail -f /dev/null "$PWD/seen" &
touch $1.begun
wait
"""


def as_nobody(command, folder):
    """Where the programs lie in root's home, the command gets an empty one that has only them."""
    programs = {Path(each).resolve() for each in (ROOT, sys.base_prefix, default_prefix())}
    stage, lines, closed = folder / "stage", [], set()
    for place in sorted(programs):
        if shut := [each for each in place.parents if not each.stat().st_mode & 0o001]:
            closed.add(shut[-1])
            (staged := stage / place.relative_to("/")).mkdir(parents=True, exist_ok=True)
            lines.append(["mount", "--bind", place, staged])
    lines += (["mount", "--rbind", stage / each.relative_to("/"), each] for each in closed)
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    lines.append(["exec", "setpriv", *user, *command])
    script = "\n".join(shlex.join(map(str, line)) for line in lines)
    return ["unshare", "--mount", "sh", "-ec", script]


@pytest.mark.parametrize("kind", ["bubblewrap", "podman"])
def test_it_is_confined_and_a_killed_host_leaves_nothing(kind, lab, request):
    request.getfixturevalue(kind), lab.env("claude", "codex")  # or it is skipped
    with engine_folder() as scratch, ExitStack() as cleanup:
        folder = Path(scratch)
        home, work = folder / "home", folder / "work"
        own_lab = Lab(default_prefix(), home, lab.model.url)
        env = own_lab.launch("claude").env | own_lab.launch("codex").env
        env |= {"PYTHONPATH": str(ROOT), "XDG_RUNTIME_DIR": str(folder / "runtime")}
        env["ACP_LAB"] = str(default_prefix())
        env["PATH"] += ":/usr/sbin"  # for runc
        (folder / "runtime").mkdir(mode=0o700)
        write(home / "decoy", "a private decoy")
        write(work / "seen", "a public decoy")
        write(work / "probe.sh", PROBE)
        for path in (folder, *folder.rglob("*")):
            os.chown(path, NOBODY, NOBODY)

        def start(*command, **options):
            return subprocess.Popen(as_nobody(command, folder), cwd=folder, env=env, **options)

        def podman(*words):
            with start(*Podman(folder).engine, *words, stdout=subprocess.PIPE) as process:
                output = process.stdout.read()
            assert process.returncode == 0
            return output.split()

        if kind == "podman":
            cleanup.callback(podman, "system", "migrate")  # ends the process that has its namespace
        with start(sys.executable, "-c", HOST, kind, folder) as host:
            try:
                eventually(lambda: len([*work.glob("*.begun")]) == 2 or host.poll() is not None)
                assert host.poll() is None
                eventually(lambda: len(processes_with(work / "seen")) == 2)
                if kind == "podman":  # its monitor, which starts the clearing up
                    assert any("conmon" in line for line in processes_with(folder))
            finally:
                host.kill()
        eventually(lambda: not processes_with(work))
        if kind == "podman":
            eventually(lambda: not processes_with(folder))  # the engine, which is clearing up
            assert not podman("ps", "--all", "--quiet")

        assert [path.read_text() for path in work.glob("*.read")] == ["", ""]
        assert {path.stat().st_uid for path in work.iterdir()} == {NOBODY}
        assert (home / "decoy").read_text() == "a private decoy"
        assert not (folder / "beside").exists()
        assert "a public decoy" in sent_to_model(lab)
        assert "a private decoy" not in sent_to_model(lab)
