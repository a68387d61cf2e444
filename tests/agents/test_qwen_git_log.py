"""`git log` is free on Qwen only where it can do nothing but list commits."""

import os

import pytest

from langgraph_acp import PermissionPolicy, PermissionRule, StdioACPProvider, acp_subgraph
from langgraph_acp.agents.qwen.preset import Qwen
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import embed, say
from tests.support.person import asks
from tests.support.repositories import commit_all, git
from tests.support.workspaces import sh

SIGNED_COMMIT = r"""
    printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" > check; chmod +x check
    git config gpg.program "$PWD/check"; git config log.showSignature true
    signed() { git cat-file commit HEAD | sed '3a gpgsig -----BEGIN PGP SIGNATURE-----'; }
    git update-ref HEAD "$(signed | git hash-object -t commit -w --stdin)"
"""


class LikeQwen(StdioACPProvider):
    read_by_command = Qwen.read_by_command


@pytest.fixture
def repo(workdir):
    plant(workdir, {"package/app.py": "ANSWER = 41\n"})
    commit_all(workdir, "Lay-the-keel")
    return workdir


@pytest.fixture
def free(scripted, pool, repo):
    """`free(*commands)` is those among them that run under "deny"."""

    def those_free(*commands, name="run_shell_command", input=(), **options):
        agent = LikeQwen(name="scripted", command=scripted.command)
        options = {"cwd": repo, "pool": pool, "permissions": "deny"} | options
        calls = (
            asks(kind="execute", name=name, rawInput={"command": c, **dict(input)}, toolCallId=c)
            for c in commands
        )
        start = len(scripted.ran)
        say(acp_subgraph(agent, **options), "".join(calls))
        return [command for command in commands if command in scripted.ran[start:]]

    return those_free


def test_only_a_list_of_commits_is_free(free):
    plain = [
        "git log",
        "git --no-pager log --oneline -n 5",
        "git log -3 --stat HEAD~2..HEAD -- package",
        "git log --format='%h %s' --since \"2 weeks ago\" -- '*.py'",
    ]
    others = [
        *("git log -p", "git log '-p'", "git log -Sword", "git log -L1,2:a", "git log --pat"),
        *("git log --output=made", "git log --show-signature", "git log --format=%+GS"),
        *("git log *", "git log {-p,HEAD}", "git log ~", "git log $HOME", "git log `id`"),
        *("git log; id", "git log | cat", "git log > made", "git log\nid", "A=b git log"),
        *("git -C .. log", "git -c core.pager=id log", "./git log", "git logs", "git show"),
    ]
    assert free(*plain, *others) == plain


def test_only_the_shell_tool_in_cwd_is_free(free, repo):
    assert free("git log", input={"directory": f"{repo}/"})
    assert not free("git log", input={"directory": str(repo / "package")})
    assert not free("git log", name="monitor")


@pytest.mark.parametrize(
    "name",
    ["gpg.program", "pager.log", "core.fsmonitor", "include.path", "remote.origin.promisor"],
)
def test_a_setting_that_could_run_a_program_asks(free, repo, name):
    git(repo, "remote", "add", "origin", "../elsewhere")
    git(repo, "config", "http.https://example.invalid/.extraheader", "A: b")
    assert free("git log")
    git(repo, "config", name, "true")
    assert not free("git log")


def test_a_worktrees_own_settings_count(free, repo, tmp_path):
    git(repo, "worktree", "add", linked := tmp_path / "linked")
    git(repo, "config", "extensions.worktreeConfig", "true")
    assert free("git log", cwd=linked / "package")
    git(linked, "config", "--worktree", "pager.log", "true")
    assert not free("git log", cwd=linked / "package")


def test_a_repository_that_the_folder_plants_asks(free, repo, tmp_path):
    git(repo, "init", "--bare", "package")
    assert not free("git log", cwd=repo / "package")
    plant(tmp_path, {"pointing/.git": f"gitdir: {repo}/.git\n", "plain/a": ""})
    assert not free("git log", cwd=tmp_path / "pointing")
    git(tmp_path, "init", "sharing")
    plant(tmp_path, {"sharing/.git/commondir": f"{repo}/.git\n"})
    assert not free("git log", cwd=tmp_path / "sharing")
    assert not free("git log", cwd=tmp_path / "plain")
    assert not free("git log", env={"GIT_DIR": str(repo / "package")})


@pytest.mark.parametrize(
    "name", ["shallow", "refs/tags/hooks", "objects/info/commit-graphs/commit-graph-chain"]
)
def test_a_git_file_that_links_to_a_secret_asks(free, repo, name):
    plant(repo, {".env": ""})
    (link := repo / ".git" / name).parent.mkdir(exist_ok=True)
    link.symlink_to(repo / ".env")
    assert not free("git log")


@pytest.mark.parametrize("store", ["store", "objects"])
def test_a_borrowed_store_that_links_to_a_secret_asks(free, repo, tmp_path, store):
    git(tmp_path, "clone", "--shared", repo, clone := tmp_path / "clone")
    assert free("git log", cwd=clone)
    plant(clone, {".env": "", f"{store}/pack/a": "", f"{store}/info/a": ""})
    (clone / store / "info/alternates").symlink_to(clone / ".env")
    with (clone / ".git/objects/info/alternates").open("a") as alternates:
        alternates.write(f"../../{store}\n")
    assert not free("git log", cwd=clone)


@pytest.mark.parametrize("name", ["git", "bash"])
def test_a_program_in_the_folder_asks(free, repo, name):
    path = {"PATH": f"tools{os.pathsep}{os.environ['PATH']}"}
    assert free("git log", env=path)
    plant(repo, {f"tools/{name}": "#!/bin/sh\n"})
    (repo / "tools" / name).chmod(0o755)
    assert not free("git log", env=path)


def test_a_rule_that_names_the_command_or_the_history_binds_it(free):
    def under(**conditions):
        policy = PermissionPolicy([PermissionRule("deny", **conditions)], default="deny")
        return free("git log", permissions=policy)

    assert under(paths=["**/*.pem", "secrets"]) and under(command="git push")
    named = ({"command": "git"}, {"kind": "execute"}, {"kind": "read"}, {"paths": ".git"})
    assert [under(**conditions) for conditions in named] == [[]] * len(named)


def test_real_qwen_reads_the_history_and_runs_nothing_of_the_repositorys(lab, pool, repo):
    graph = embed(
        acp_subgraph(lab.use("qwen"), cwd=repo / "package", pool=pool, permissions="deny")
    )
    assert "Lay-the-keel" in Turn(lab, graph, "[[run git log --oneline]]").sent
    assert "ANSWER = 41" not in Turn(lab, graph, "[[run git log -p]]").sent
    sh(repo, SIGNED_COMMIT)
    Turn(lab, graph, "[[run git log]]")
    assert not (repo / "ran").exists()
    git(repo, "log")
    assert (repo / "ran").exists()
