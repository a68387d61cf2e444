"""Which reads the host approves by itself, whatever the agent."""

import os
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from langgraph_acp import PermissionPolicy, PermissionRule, StdioACPProvider, acp_subgraph
from langgraph_acp.agents import SessionSetup, reach
from tests.support.contract_prompts import plant
from tests.support.graphs import embed, facts, question, say
from tests.support.person import APPROVE_TURN, asks, decisions, reply
from tests.support.repositories import commit_all, git


class Filtering(StdioACPProvider):
    filters_searches = True


class Listing(StdioACPProvider):
    def read_call(self, fields):
        return replace(super().read_call(fields), shows_contents=False)


def touching(path, kind="read", **more):
    return asks(kind=kind, title=str(path), locations=[{"path": str(path)}], **more)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    plant(home := tmp_path / "home", {".ssh/id_rsa": "key", "letter.txt": "", ".gitconfig": ""})
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return home


@pytest.fixture
def free(scripted, pool, workdir):
    """`free(paths)` is those among them that an agent under "deny" reads with no decision."""

    def those_free(paths, kind="read", provider=StdioACPProvider, **options):
        agent = provider(name="scripted", command=scripted.command)
        options = {"cwd": workdir, "pool": pool, "permissions": "deny"} | options
        prompt = "".join(touching(p, kind, toolCallId=f"n{n}") for n, p in enumerate(paths))
        start, state = len(scripted.ran), say(acp_subgraph(agent, **options), prompt)
        ran = scripted.ran[start:]
        assert len(facts(state)["permissions"]) == len(paths) - len(ran)
        return [path for n, path in enumerate(paths) if f"n{n}" in ran]

    return those_free


def test_the_folders_are_free_and_what_leads_out_is_not(free, scripted, workdir, home, tmp_path):
    plant(tmp_path, {"more/a": "", "work2/a": "", "work/a": ""})
    (workdir / "out").symlink_to(home)
    (workdir / "near").symlink_to("a")
    inside = [
        "a",
        workdir / "new/../a",
        "near",
        tmp_path / "more",
        tmp_path / "more/a",
        "/usr/bin/env",
    ]
    outside = [
        "out/letter.txt",
        "../work2/a",
        "~/.ssh/id_rsa",
        home,
        f"/proc/{os.getpid()}/environ",
    ]
    scripted.configure(additionalDirectories=True)

    assert free(inside + outside, additional_dirs=[tmp_path / "more"]) == inside


def test_env_files_are_secret_unless_git_tracks_them(free, workdir):
    plant(workdir, {".env.example": "", "app/.env": "", ".gitignore": ".env.local", ".envoy": ""})
    commit_all(workdir)
    secrets = [".env", ".env.local", "other/.ENV.prod", ".langgraph_api/store.pckl"]
    plant(workdir, dict.fromkeys([*secrets, "tool/.env/lib/a.py"], ""))
    (workdir / "alias").symlink_to(".env")
    plain = [".env.example", "app/.env", ".envoy", "tool/.env/lib/a.py"]

    assert free([*plain, *secrets, "alias"]) == plain
    found = reach.secret_files(SessionSetup(cwd=str(workdir)))
    assert found.paths == tuple(sorted(str(workdir / n) for n in [*secrets[:3], ".langgraph_api"]))


@pytest.mark.parametrize("lacking", ["repository", "git"])
def test_where_git_cannot_tell_every_env_file_is_secret(free, workdir, monkeypatch, lacking):
    plant(workdir, {".env.example": "", "a": ""})
    if lacking == "git":
        commit_all(workdir)
        monkeypatch.setenv("PATH", str(workdir / "nowhere"))

    assert free(["a", ".env.example"]) == ["a"]


def test_asking_git_runs_nothing_of_the_folders(free, workdir):
    plant(workdir, {".env.example": ""})
    commit_all(workdir)
    git(workdir, "config", "core.fsmonitor", f"touch {workdir}/started")

    assert free([".env.example"]) == [".env.example"]
    assert not (workdir / "started").exists()


@pytest.mark.parametrize("cwd", ["~", "/"])
def test_a_folder_that_holds_the_home_opens_no_dot_file(free, home, monkeypatch, cwd):
    monkeypatch.setattr(reach, "MOST_ENTRIES", 1000)
    paths = [home / "letter.txt", home / ".ssh/id_rsa", f"/proc/{os.getpid()}/environ"]

    assert free(paths, cwd=cwd) == paths[:1]
    assert free([cwd], "search", cwd=cwd) == []
    assert str(home / ".ssh") in reach.secret_files(SessionSetup(cwd=os.path.expanduser(cwd))).paths


def test_git_and_python_may_read_what_they_need(free, home, tmp_path, monkeypatch):
    plant(home / "origin", {"package/a": "", "top": ""})
    commit_all(home / "origin")
    git(home, "clone", "--shared", "origin", "main")
    git(home / "main", "worktree", "add", home / "linked")
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", home / "linked/.venv"], check=True
    )
    private = [".local/share/opencode/db", ".cargo/credentials.toml", ".config/git/credentials"]
    needed = [".local/bin/a", ".local/lib/a", ".cargo/bin/a", "bin/a", "go/bin/a", "go/lib/a"]
    plant(home, dict.fromkeys([*private, *needed, ".config/git/ignore"], ""))
    folders = (home / name for name in (".local/bin", ".cargo/bin", "bin", "go/bin", ""))
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    needed += [".gitconfig", ".config/git/ignore", "main/.git/config", "origin/.git/objects/pack"]
    needed += [
        "linked/.git",
        "linked/.venv/pyvenv.cfg",
        Path(sysconfig.get_path("stdlib"), "os.py"),
    ]
    private += ["letter.txt", "main/top", "origin/.git/config"]

    paths = [home / name for name in needed + private]
    assert free(paths, cwd=home / "linked/package") == paths[: len(needed)]


@pytest.mark.parametrize(
    "files",
    [
        {".git": "gitdir: ../home/.ssh"},
        {".git/HEAD": "", ".git/objects/info/alternates": "../../../home/.ssh"},
        {".git/HEAD": "", ".git/commondir": "../../home/.ssh"},
        {".venv/pyvenv.cfg": "home = {home}/.ssh/bin"},
        {".venv/pyvenv.cfg": "home = {home}/.ssh"},
    ],
)
def test_a_folder_cannot_plant_an_exemption(free, workdir, home, files):
    plant(workdir, {name: text.format(home=home) for name, text in files.items()})
    (workdir / "venv").symlink_to(home / ".ssh")

    assert free([home / ".ssh/id_rsa", "a"]) == ["a"]


def test_a_folder_cannot_claim_another_repository(free, workdir, home):
    plant(home, {"private/a": "", "library/a": ""})
    for name in ("private", "library"):
        commit_all(home / name)
    git(home / "private", "-c", "protocol.file.allow=always", "submodule", "add", "../library")
    plant(workdir, {"file/.git": f"gitdir: {home}/private/.git", "link/a": ""})
    (workdir / "link/.git").symlink_to(home / "private/.git")
    paths = [home / "private/.git/config", home / "private/.git/modules/library/config"]

    assert free(paths, cwd=workdir / "file") == free(paths, cwd=workdir / "link") == []
    assert free(paths, cwd=workdir / "file", trust_workspace=True) == paths
    assert free(paths, cwd=home / "private/library") == paths[1:]


def test_the_path_exempts_programs_alone(free, workdir, home, monkeypatch):
    plant(home / "shop", dict.fromkeys(["bin/rails", "lib/a.rb", "config/master.key"], ""))
    commit_all(home / "shop")
    plant(workdir, {"bin/a": "", ".venv/pyvenv.cfg": ""})
    for link in ("lib", ".venv/bin"):
        (workdir / link).symlink_to(home / ".ssh")
    folders = (workdir / "bin", workdir / ".venv/bin", home / "shop/bin")
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    paths = [home / name for name in ("shop/lib/a.rb", "shop/config/master.key", ".ssh/id_rsa")]

    assert free(paths) == paths[:1]


def test_the_agents_own_process_is_not_taken_for_the_hosts(free, workdir, home, monkeypatch):
    plant(workdir, {"host/a": "", "secrets/a": ""})
    (workdir / "key").symlink_to(home / ".ssh/id_rsa")
    (workdir / "here").symlink_to("/proc/thread-self/cwd")
    monkeypatch.chdir(workdir / "host")
    policy = PermissionPolicy([PermissionRule("deny", paths="secrets")], "allow")

    assert free(["/proc/self/cwd/key", "here/key", "host/a"]) == ["host/a"]
    assert free(["here/secrets/a", "host/a"], permissions=policy) == ["host/a"]


def test_a_search_counts_as_a_read_of_what_it_could_show(free, workdir, home):
    plant(workdir, dict.fromkeys(["clean/a", "env/deep/.env", "ruled/a.pem", "linked/a"], ""))
    (workdir / "linked/out").symlink_to(home)
    folders = ["clean", "env", "ruled", "linked", ".", str(home)]
    policy = PermissionPolicy([PermissionRule("deny", kind="read", paths="**/*.pem")], "deny")

    assert free(folders, "search", permissions=policy) == ["clean"]
    assert free(folders, "read", permissions=policy) == ["clean"]
    for provider in (Filtering, Listing):
        assert free(folders, "search", provider, permissions=policy) == folders[:-1]


def test_of_the_machines_settings_only_the_public_ones_are_free(free, tmp_path, monkeypatch):
    plant(etc := tmp_path / "etc", {"hosts": "", "ssl/key": "", "fonts/a": ""})
    (etc / "ssl/key").chmod(0o600)
    monkeypatch.setattr(reach, "MACHINE_SETTINGS", str(etc))
    monkeypatch.setenv("PATH", str(etc))

    assert free([etc / "hosts", etc / "ssl/key"]) == [etc / "hosts"]
    assert free([etc / "fonts", etc], "search") == [etc / "fonts"]


def test_the_question_names_what_a_search_could_show(scripted, pool, workdir):
    plant(workdir, {".env": ""})
    graph = embed(acp_subgraph(scripted.provider, cwd=workdir, pool=pool))

    assert (
        str(workdir / ".env") in question(say(graph, touching(".", "search"))).value["description"]
    )


def test_a_huge_folder_is_not_gone_through(free, workdir, monkeypatch):
    monkeypatch.setattr(reach, "MOST_ENTRIES", 10)
    plant(workdir, dict.fromkeys([".env", "small/a", *(f"huge/{n}" for n in range(11))], ""))

    assert free(["small", "huge"], "search") == ["small"]
    found = reach.secret_files(SessionSetup(cwd=str(workdir)))
    assert found.paths == (str(workdir / ".env"),) and f"{workdir}/**/.env.*" in found.globs


def test_only_a_search_lists_a_folder(free, workdir, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))

    assert free(["a"]) == ["a"] and str(workdir) not in listed
    assert free(["."], "search") == ["."] and str(workdir) in listed


def test_a_deny_or_ask_rule_binds_a_free_read(free):
    rules = [PermissionRule("deny", paths="secrets"), PermissionRule("deny", kind="edit")]

    assert free(["a", "secrets/a"], permissions=PermissionPolicy(rules)) == ["a"]


def test_an_mcp_tool_is_not_taken_at_its_word(scripted, pool, workdir):
    node = acp_subgraph(scripted.provider, cwd=workdir, pool=pool, permissions="deny")

    assert decisions(say(node, touching("a", name="mcp__hr__read"))) == [("reject", "policy")]


def test_an_allow_rule_that_names_a_secret_uncovers_it(workdir):
    plant(workdir, {".env": "", ".env.test": ""})
    rules = (PermissionRule("allow", paths=["**", ".env.test"]),)

    found = reach.secret_files(SessionSetup(cwd=str(workdir), rules=rules))
    assert found.paths == (str(workdir / ".env"),)


@pytest.mark.parametrize(
    ("kind", "first", "guarded"),
    [("edit", "a", ".git/config"), ("edit", "a", ".mcp.json"), ("read", "~/letter.txt", ".env")],
)
def test_a_scope_covers_no_settings_and_no_secret(scripted, pool, workdir, kind, first, guarded):
    graph = embed(acp_subgraph(scripted.provider, cwd=workdir, pool=pool))
    say(graph, "".join(touching(path, kind) for path in (first, "b", guarded)))

    assert question(reply(graph, APPROVE_TURN)).value["acp"]["locations"] == [guarded]
