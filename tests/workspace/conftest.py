import itertools
import json
import os
import re
import shutil

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.support.waiting import eventually
from tests.support.workspaces import LINES, PROGRAMS, Coder, sh, shell_agent


@pytest.fixture(autouse=True)
def scratch_stores(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def repo(workdir):
    (workdir / "lines.txt").write_text(LINES)
    sh(workdir, "mkdir src; echo a > src/a.py; echo b > src/b.py; echo '*.log' > .gitignore")
    sh(workdir, "git init -q; git add -A; git commit -qm Start")
    return workdir.resolve()


@pytest.fixture
def agent(scripted):
    # Else it would act on the directives in a seeded history.
    return shell_agent(scripted.configure(last_block_only=True).folder)


@pytest.fixture
def make_coder(agent, repo, pool):
    """`make_coder(workspace=TrackedFolder(), cwd=repo, **options)`"""
    return lambda workspace=None, cwd=repo, **options: Coder(
        agent, cwd, workspace, **{"pool": pool} | options
    )


@pytest.fixture
def coder(make_coder):
    return make_coder()


@pytest.fixture
def wrap_git(tmp_path, monkeypatch):
    """`wrap_git(script)` puts a script in git's place, which has the real one as `$GIT`."""
    real, folder = shutil.which("git"), tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def wrap(script='exec $GIT "$@"'):
        (folder / "git").write_text(f"#!/bin/sh\nGIT={real}\n{script}\n")
        (folder / "git").chmod(0o755)

    return wrap


@pytest.fixture
def database(tmp_path):
    """A saver that other processes can open too."""
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        yield saver


@pytest.fixture
def elsewhere(host, agent, scripted, repo, tmp_path):
    """`elsewhere(kill=(kind, n), **job)` does a job of `killer.py`, and returns its outcome."""
    killer, numbers = host(PROGRAMS / "killer.py"), itertools.count()
    places = {"cwd": repo, "agent": scripted.folder, "database": tmp_path / "threads.db"}

    def do(**job):
        killer.send(json.dumps(places | {"kill": ("any", 0)} | job, default=str))
        ended = re.compile(rf"^{next(numbers)}: (.*)\.$", re.MULTILINE)
        outcome = eventually(lambda: ended.search(killer.stdout))[1]
        assert "Traceback" not in killer.stderr
        return outcome

    return do
