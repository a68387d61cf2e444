"""A rule matches what its author meant, or is refused when it is built."""

import pytest

from langgraph_acp import (
    ACPOptionError,
    PermissionPolicy,
    PermissionRequest,
    PermissionRule,
    acp_subgraph,
)
from tests.permissions.test_policy import allows, denies, editing, running
from tests.support.contract_prompts import plant
from tests.support.graphs import say
from tests.support.person import decisions
from tests.support.repositories import commit_all


@pytest.fixture
def cwd(workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return str(workdir)


@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("**/.git", "vendor/.git/hooks/pre-commit"),
        ("**/secrets/", "app/secrets/deep/key"),
        ("secrets/*", "secrets/deep/key"),
        ("/secrets", "secrets/key"),
        (" secrets ", "secrets/key"),
        ("**/.env", "../beside/.env"),
        ("*.pem", "app/certs/a.pem"),
        ("app/[id]", "app/[id]/page.tsx"),
    ],
)
def test_a_deny_glob_covers_what_it_plainly_means(cwd, glob, path):
    for kind in ("read", "search"):
        assert denies(editing(cwd, path, kind=kind), kind="read", paths=glob)
        assert not denies(editing(cwd, "app/a", kind=kind), kind="read", paths=glob)


def test_the_folders_above_cwd_match_no_relative_glob(cwd):
    assert not denies(editing(cwd, "a"), paths="**/work")


@pytest.mark.parametrize(
    ("words", "command", "other"),
    [
        ("git push:*", "git push origin", "git pull"),
        ("rm *", "rm a", "ls a"),
        ("sudo rm", "sudo rm a", "rm a"),
        (["git", "rm"], "git rm a", "rm a"),
        ("git push*", "git push", "git pull"),
        ("git * --force", "git push --force", "git push"),
        ("rm -rf", "rm -f -R a", "rm -f a"),
        ("rm -rf build", "rm -vfird build", "rm -fr dist"),
    ],
)
def test_a_denied_command_matches_as_people_write_it(words, command, other):
    assert denies(running(command), command=words)
    assert not denies(running(other), command=words)


@pytest.mark.parametrize("glob", ["mcp__my-hr", "mcp__my-hr__*", "MCP__my.hr__pay"])
def test_a_denied_mcp_tool_matches_however_the_agent_spells_it(glob):
    assert denies(PermissionRequest(kind="other", cwd="/", tool="mcp__my_hr__pay"), tool=glob)
    assert not denies(PermissionRequest(kind="other", cwd="/", tool="mcp__my_hr2__pay"), tool=glob)


@pytest.mark.parametrize(
    ("named", "same", "other"),
    [
        ("Bash", "exec_command", "mcp__box__bash"),
        ("run_shell_command", "Monitor", "Read"),
        ("Write", "apply_patch", "Edit"),
        ("WebSearch", "google_web_search", "web_fetch"),
    ],
)
def test_a_denied_tool_is_denied_under_every_agents_name_for_it(named, same, other):
    call, another = (PermissionRequest(kind="other", cwd="/", tool=name) for name in (same, other))

    assert denies(call, tool=named) and not denies(another, tool=named)
    assert not allows(call, tool=named)


def test_a_bare_extension_allows_the_top_alone_and_a_dot_keeps_a_denial_there(cwd):
    assert not allows(editing(cwd, "docs/a.md"), paths="*.md")
    assert not denies(editing(cwd, "docs/a.md"), paths="./*.md")
    assert denies(editing(cwd, "a.md"), paths="./*.md")


@pytest.mark.parametrize(
    ("action", "conditions", "cause"),
    [
        ("deny", {"command": ["git push", "rm -rf"]}, "one rule for each command"),
        ("deny", {"command": ["rm", "curl"]}, "one rule for each command"),
        ("deny", {"command": ["sudo", "git push"]}, "one rule for each command"),
        ("deny", {"command": "rm, curl"}, "one rule for each command"),
        ("allow", {"command": ["ls", "cat", "wc"]}, "one rule for each command"),
        ("deny", {"command": "Bash(git push:*)"}, "own syntax"),
        ("deny", {"command": "^git push"}, "leading words"),
        ("deny", {"command": "*"}, "names no program"),
        ("deny", {"command": "rm", "kind": "delete"}, "two rules"),
        ("deny", {"command": "rm", "paths": "src"}, "among the words"),
        ("deny", {"kind": "execute", "paths": "src"}, "among the words"),
        ("deny", {"tool": "Read(.env)"}, "own syntax"),
        ("deny", {"tool": "Edit|Write"}, "Give a list"),
        ("deny", {"paths": "*.{pem,key}"}, "braces"),
        ("deny", {"paths": "**.pem"}, "within a name"),
        ("deny", {"paths": "!src"}, "negation"),
        ("deny", {"paths": "$HOME/.ssh"}, "variable"),
        ("deny", {"paths": "secrets\\keys"}, "backslash"),
        ("deny", {"paths": r".*\.pem"}, "no glob"),
        ("allow", {"command": "git status:*"}, "no wildcard"),
        ("allow", {"command": "ls *"}, "no wildcard"),
        ("allow", {"command": "make && make test"}, "chains"),
    ],
)
def test_a_rule_that_would_miss_is_refused(action, conditions, cause):
    with pytest.raises(ACPOptionError, match=cause):
        PermissionRule(action, **conditions)


@pytest.mark.parametrize(
    ("path", "naming"),
    [
        (".git/config", ".git/**"),
        ("vendor/.GIT/hooks/pre-commit", "**/.GIT/**"),
        (".claude/settings.local.json", ".claude"),
        (".codex/config.toml", ".codex/*.toml"),
        (".mcp.json", "**/.mcp.json"),
        ("opencode.json", "opencode.json*"),
        ("shortcut/config", ".git/config"),
        ("dotfiles/gemini/settings.json", "dotfiles/gemini"),
        ("scripts/on-commit", "scripts/on-commit"),
        ("shared.json", "shared.json"),
        (".pre-commit-config.yaml", ".pre-commit-config.yaml"),
        ("bare/config", "bare/**"),
        ("new/HEAD", "new/HEAD"),
        ("{home}/.bashrc", "~/.bashrc"),
    ],
)
def test_only_a_rule_that_names_settings_allows_a_change(cwd, workdir, tmp_path, path, naming):
    plant(workdir, {".git/config": "", "bare/HEAD": "", "bare/refs/a": ""})
    for link, target in {".git/hooks/a": "scripts/on-commit", ".qwen/a": "shared.json"}.items():
        (workdir / link).parent.mkdir()
        (workdir / link).symlink_to(workdir / target)
    (workdir / "shortcut").symlink_to(".git")
    (workdir / ".gemini").symlink_to("dotfiles/gemini")
    request = editing(cwd, path.format(home=tmp_path / "home"), tool="write")

    for wildcard in ({}, {"kind": "edit"}, {"tool": "write"}, {"paths": ["**", "**/.*/**", "~"]}):
        assert not allows(request, **wildcard)
    assert PermissionPolicy(default="allow")(request) == "ask"
    assert allows(request, paths=naming)


def test_a_wildcard_allows_what_only_looks_like_settings(cwd, workdir):
    for path in (".gitignore", ".github/workflows/ci.yml", "CLAUDE.md"):
        assert allows(editing(cwd, path), paths="**")
    assert allows(editing(cwd, ".git/config", kind="read"), paths="**")
    assert allows(editing(str(workdir / ".claude/worktrees/a"), "app.py"), paths="**")


def test_a_wildcard_in_paths_reaches_no_secret(cwd, workdir):
    plant(workdir, {".env.example": ""})
    commit_all(workdir)

    assert allows(editing(cwd, ".env.example", kind="read"), paths="**")
    for kind in ("read", "edit"):
        assert not allows(editing(cwd, ".env.local", kind=kind), paths="**")
        assert allows(editing(cwd, ".env.local", kind=kind), paths="**/.env*")
    assert not allows(editing(cwd, "/proc/1/environ", kind="read"), paths="/**")


def test_a_functions_allow_is_final(scripted, pool, workdir):
    node = acp_subgraph(scripted.provider, cwd=workdir, pool=pool, permissions=lambda _: "allow")

    assert decisions(say(node, "[[edit .git/config]]")) == [("approve", "policy")]


def test_a_rule_judges_the_call_unmasked(scripted, pool, workdir):
    policy = PermissionPolicy([PermissionRule("deny", command="dropdb postgres")], "allow")
    options = {"permissions": policy, "env": {"DB": "postgres://me:postgres@localhost/db"}}
    state = say(acp_subgraph(scripted.provider, pool=pool, **options), "[[run dropdb postgres]]")

    assert decisions(state) == [("reject", "policy")]
    assert "dropdb **********" in state["messages"][-1].text


@pytest.mark.parametrize("name", ["close_ticket", "mcp__langgraph__*"])
def test_a_rule_against_the_graphs_own_tool_is_refused(name):
    def close_ticket():
        """Close it."""

    policy = PermissionPolicy([PermissionRule("ask", tool=name)])
    with pytest.raises(ACPOptionError, match=r"PermissionRule\('ask', tool=.* cannot be kept"):
        acp_subgraph("demo", tools=[close_ticket], permissions=policy)


def test_a_function_of_the_state_is_no_policy():
    with pytest.raises(ACPOptionError, match="gets the request, not the state"):
        acp_subgraph("demo", permissions=lambda state: state["verdict"])
