"""What a confined command sees and can change, through `sandbox.run`."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from langgraph_acp import (
    ACPAgentNotFoundError,
    ACPOptionError,
    ACPSandbox,
    ACPSandboxCommand,
    Bubblewrap,
    Container,
)
from tests.support.lab_tools import write
from tests.support.processes import processes_with
from tests.support.repositories import GIT_ENV
from tests.support.waiting import eventually
from tests.support.workspaces import contents, sh


def inside(sandbox, cwd, script, **options):
    done = sandbox.run(["sh", "-c", script], cwd=cwd, env=GIT_ENV | options)
    return done.stdout.split()


def test_it_sees_and_changes_only_its_folder(sandbox, home, tmp_path, monkeypatch):
    folder = home / 'a:b, "c"' / "é $(d)"
    write(folder / ".langgraph_api" / "threads", "a private decoy")
    write(folder.parent / "beside", "a private decoy")
    write(folder / "seen", "public")
    (folder / "link").symlink_to(home / "decoy")
    monkeypatch.setenv("HOST_SECRET", "a private decoy")
    script = f"""
        cat seen link ~/decoy ../beside .langgraph_api/threads /etc/shadow /proc/1/root{home}/decoy
        echo "$HOST_SECRET" "$GIVEN"
        for file in link ~/decoy ../beside {tmp_path}/new /usr/new made; do echo x >> $file; done
        echo failed >&2; exit 3
    """
    before = contents(tmp_path)

    given = {"GIVEN": "it's $given"}
    done = sandbox.run(["sh", "-c", script], cwd=f"~/{folder.relative_to(home)}", env=given)

    assert (done.returncode, done.stdout) == (3, "public it's $given\n")
    assert done.stderr.endswith("failed\n") and "langgraph-acp" not in done.stderr
    assert (folder / "made").stat().st_uid == os.geteuid()
    after = {name: held for name, held in contents(tmp_path).items() if "/.local" not in name}
    assert after.keys() - before.keys() == {str((folder / "made").relative_to(tmp_path))}
    assert before.items() <= after.items() and not os.path.exists("/usr/new")


def test_the_users_git_runs_nothing_that_it_plants(sandbox, repo, tmp_path):
    sh(tmp_path, "git init -q library; git -C library commit -qm Start --allow-empty")
    add = "git -c protocol.file.allow=always submodule -q add ../library"
    sh(repo, f"{add} 'lib/é 1'; {add} unused; git clone -q ../library embedded; git add -A")
    sh(repo, "touch shared; git config include.path ../shared; git commit -qm More")
    sh(repo, "git submodule -q deinit unused; git clone -q ../library beside")
    script = f"""
        git clone -q embedded nested; git log -1 --format=%s
        for file in nested/.git/config embedded/.git/config beside/.git/config shared
        do git config -f $file core.fsmonitor 'touch {tmp_path}/escaped; false'; done
        for place in lib/é* unused; do rm "$place/.git"; cp -r nested/.git "$place"; done
        git add nested; echo ../nested/.git > .git/commondir
    """

    assert inside(sandbox, repo, script) == ["More"]
    sh(repo, "git status; git -C beside status")
    assert (repo / "nested/.git").exists() and not (tmp_path / "escaped").exists()


def test_a_config_that_the_host_replaces_meanwhile_stays_read_only(bubblewrap, repo):
    os.mkfifo(gate := repo / "gate")
    script = "cat gate; echo x >> .git/config || echo kept"

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(inside, bubblewrap, repo, script)
        with gate.open("w"):
            sh(repo, "git config user.name Ada")

    assert done.result() == ["kept"]


def test_if_let_it_can_commit_but_not_change_what_git_obeys(sandbox, repo, home, tmp_path):
    sh(tmp_path, "git init -q library; git -C library commit -qm Start --allow-empty")
    sh(repo, "git -c protocol.file.allow=always submodule -q add ../library lib/one")
    sh(repo, "git worktree add -q ../other; mkdir .husky; git config core.hooksPath .husky")
    shutil.rmtree(repo / ".git/hooks")
    write(home / "dotfiles/git", "[alias]\nhello = !echo configured\n")
    (home / ".gitconfig").symlink_to("dotfiles/git")
    script = """
        git hello; echo more >> README; git commit -qam More && echo committed
        for file in ~/.gitconfig .husky/pre-commit .git/config .git/hooks/pre-commit \\
            .git/objects/info/alternates .git/worktrees/other/commondir \\
            .git/modules/lib/one/config .git/modules/lib/one/hooks/pre-commit
        do echo x >> $file && echo wrote $file; done
        for place in .git .git/config .git/hooks .git/objects .git/modules .git/modules/lib
        do mv $place $place.old && echo moved $place; done
    """
    let = replace(sandbox, write=[repo / ".git"])

    assert inside(let, repo, script) == ["configured", "committed"]
    assert sh(repo, "git log -1 --format=%s") == "More\n"


def test_hooks_that_are_a_link_make_the_git_folder_read_only(bubblewrap, repo):
    sh(repo, "rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks")
    script = "rm .git/hooks || touch hooks/pre-commit || git log --format=%s"

    assert inside(bubblewrap, repo, script) == ["Start"]
    assert inside(Bubblewrap(write=[repo / ".git"]), repo, script) == ["Start"]


def test_a_linked_worktree_reads_its_repository_and_commits_if_let(bubblewrap, repo, tmp_path):
    sh(repo, "git worktree add -q ../linked; echo 'a private decoy' > untracked")
    script = f"""
        git log --format=%s; cat {repo}/untracked
        echo x >> .git && echo pointed; echo x >> {repo}/.git/config && echo configured
        git commit -qm More --allow-empty && echo committed
    """
    let = Bubblewrap(write=[repo / ".git"])

    assert inside(bubblewrap, tmp_path / "linked", script) == ["Start"]
    assert inside(let, tmp_path / "linked", script) == ["Start", "committed"]


def test_a_subfolder_has_the_history_and_the_instructions_above_it(bubblewrap, repo):
    sh(repo, "mkdir src; echo Rules > AGENTS.md; ln -s ../home/decoy CLAUDE.md")
    script = "git log --format=%s; cat ../AGENTS.md ../CLAUDE.md ../README"

    assert inside(bubblewrap, repo / "src", script) == ["Start", "Rules"]


def test_nothing_that_it_plants_shows_it_more_next_time(bubblewrap, repo, home, tmp_path):
    sh(tmp_path, "mkdir empty; git clone -q --shared work borrower")
    write(home / "node_modules/tool/run", "#!/bin/sh\necho a private decoy")
    (home / "node_modules/tool/run").chmod(0o755)
    plant = f"""
        git init -q; echo {repo}/.git/objects > .git/objects/info/alternates
        ln -s {home}/node_modules/tool/run run; ln -s {home}/decoy ca.pem; ln -s {home} .venv
    """
    look = f"ls {repo}/.git/objects ~/decoy ~/node_modules"
    empty = tmp_path / "empty"

    inside(bubblewrap, empty, plant)

    assert inside(bubblewrap, empty, look, SSL_CERT_FILE=empty / "ca.pem") == []
    with pytest.raises(ACPOptionError, match="was not found there"):
        bubblewrap.run(["./run"], cwd=empty)
    with pytest.raises(ACPOptionError, match=r"could point the link .*ca.pem anywhere"):
        Bubblewrap(read=[empty / "ca.pem"]).run(["true"], cwd=empty)
    assert inside(bubblewrap, tmp_path / "borrower", "git log --format=%s") == ["Start"]


def test_read_and_write_show_more_but_never_other_threads(bubblewrap, workdir, home, tmp_path):
    write(home / ".local/share/data", "data")
    write(home / ".local/share/langgraph-acp/sandboxes/homes/other", "a private decoy")
    write(tmp_path / "elsewhere/old", "")
    (home / "cache").symlink_to(tmp_path / "elsewhere")
    write(workdir / "deep/frozen/file", "")
    sandbox = Bubblewrap(read=["~/.local", workdir / "deep/frozen"], write="~/cache")
    script = """
        cd ~/.local/share; cat data langgraph-acp/sandboxes/homes/other; cd - >/dev/null
        touch ~/cache/new; touch ~/.local/new || touch deep/frozen/new || mv deep d || echo ' kept'
    """

    assert inside(sandbox, workdir, script) == ["data", "kept"]
    assert (tmp_path / "elsewhere/new").exists()


def test_a_linked_home_and_the_hosts_python_work(bubblewrap, workdir, home, tmp_path, monkeypatch):
    (tmp_path / "alias").symlink_to(home)
    monkeypatch.setenv("HOME", str(tmp_path / "alias"))
    monkeypatch.setenv("PATH", os.defpath)
    code = "import os, psutil; os.chdir(os.environ['HOME']); open('new', 'w'); print(os.listdir())"

    assert bubblewrap.run([sys.executable, "-c", code], cwd=workdir).stdout == "['new']\n"


def test_neither_its_files_nor_its_variables_act_on_the_host(bubblewrap, workdir, monkeypatch):
    write(workdir / "bin/bwrap", "#!/bin/sh\necho planted")
    (workdir / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workdir}/bin:{os.environ['PATH']}")
    jobs = []

    class Watched(ACPSandbox):
        def wrap(self, job):
            jobs.append(wrapped := bubblewrap.wrap(job))
            return ACPSandboxCommand(command=wrapped.command, env=wrapped.env)

    assert inside(Watched(), workdir, "echo $LD_LIBRARY_PATH", LD_LIBRARY_PATH="/odd") == ["/odd"]
    assert "LD_LIBRARY_PATH" not in jobs[0].env and "/odd" not in " ".join(jobs[0].command)


def test_a_timeout_ends_all_of_it(sandbox, workdir, podman, monkeypatch):
    script = f"trap '' TERM; setsid tail -f /dev/null {workdir}/x & tail -f /dev/null {workdir}/x"
    wait, seen = subprocess.Popen.wait, []

    def both_run():
        return processes_with(workdir).count(f"tail -f /dev/null {workdir}/x") == 2

    def wait_once_both_run(process, timeout=None):
        """A busy machine could use the time up before there is anything to end."""
        if timeout and not seen:
            seen.append(eventually(both_run))
        return wait(process, timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", wait_once_both_run)
    with pytest.raises(subprocess.TimeoutExpired):
        sandbox.run(["sh", "-c", script], cwd=workdir, timeout=1)

    assert seen
    assert (processes_with(workdir), podman.containers()) == ([], [])


def test_docker_is_given_the_users_id_and_no_value(workdir, tmp_path, monkeypatch):
    write(docker := tmp_path / "bin/docker", f'#!/bin/sh\necho "$@" >> {tmp_path}/calls; exit 125')
    docker.chmod(0o755)
    monkeypatch.setenv("PATH", str(docker.parent))
    monkeypatch.setattr(os, "geteuid", lambda: 1234)

    with pytest.raises(ACPOptionError, match="Check that the engine runs"):
        Container(" agents ", "Docker").run(["true"], cwd=workdir, env={"KEY": "a-secret-value"})

    run, stop = (tmp_path / "calls").read_text().strip().split("\nrm ")
    assert f"--user=1234:{os.getegid()}" in run and "a-secret-value" not in run
    assert f"--name={stop.removeprefix('--force ')} " in run and " agents -c " in run


@pytest.mark.parametrize(
    ("sandbox", "advice"), [(Bubblewrap(), "package `bubblewrap`"), (Container("x"), "podman or")]
)
def test_a_missing_program_is_named(sandbox, advice, workdir, monkeypatch):
    monkeypatch.setenv("PATH", str(workdir.parent))

    with pytest.raises(ACPAgentNotFoundError, match=advice):
        sandbox.run(["true"], cwd=workdir)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Bubblewrap().run("pytest -q", cwd="."), "`command` must be a list"),
        (lambda: Bubblewrap().run([], cwd="."), "`command` is empty"),
        (lambda: Bubblewrap().run(["true"], cwd="missing"), "is no folder"),
        (lambda: Bubblewrap().run(["true"], cwd=""), "is no folder"),
        (lambda: Bubblewrap().run(["true"], cwd="~"), "holds the home folder"),
        (lambda: Bubblewrap(read=["/"]).run(["true"], cwd="."), "`read` / is or holds the home"),
        (lambda: Bubblewrap(write=["~/none"]).run(["true"], cwd="."), "none, which does not exist"),
        (lambda: Bubblewrap().run(["true"], cwd=".", env={"a; b": "c"}), "cannot be passed"),
        (lambda: Bubblewrap().run(["--bind", "/", "/"], cwd="."), "--bind was not found"),
        (lambda: Bubblewrap(read=[""]), "has an empty path"),
        (lambda: Bubblewrap(read=[1]), "`read` must be a list"),
        (lambda: Container("--privileged"), "name of an image"),
        (lambda: Container("x", args="--memory 4g"), "`args` must be a list"),
    ],
)
def test_bad_input_is_refused(attempt, message, bubblewrap, workdir, monkeypatch):
    monkeypatch.chdir(workdir)

    with pytest.raises(ACPOptionError, match=message):
        attempt()
