"""What a policy says, as tables."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_acp import ACPOptionError, PermissionPolicy, PermissionRequest, PermissionRule


@pytest.fixture
def cwd(workdir):
    for folder in ("src/deep", "secrets", "../outside/inner"):
        (workdir / folder).mkdir(parents=True)
    for link, target in {
        "src/out": "../../outside",
        "src/inner": "../../outside/inner",
        "src/dangling": "../../outside/new",
        "src/key": "../secrets/key",
        "src/near": "deep",
        "docs": "../outside",
    }.items():
        (workdir / link).symlink_to(target)
    return str(workdir.resolve())


def allows(request, **conditions):
    return PermissionPolicy([PermissionRule("allow", **conditions)])(request) == "allow"


def denies(request, **conditions):
    return PermissionPolicy([PermissionRule("deny", **conditions)], "allow")(request) == "deny"


def running(command, cwd="/work", **more):
    return PermissionRequest(kind="execute", tool="Bash", command=command, cwd=cwd, **more)


def editing(cwd, *paths, kind="edit", **more):
    return PermissionRequest(kind=kind, paths=paths, cwd=cwd, **more)


@pytest.mark.parametrize(
    ("glob", "path", "is_allowed"),
    [
        ("src/**", "src/a.py", True),
        ("src/**", "{cwd}/src/deep/new/日本語.py", True),
        ("src/**", "src/deep/../a.py", True),
        ("src/**", "src/near/a.py", True),
        ("./src/", "src/deep/a.py", True),
        ("**/*.py", "a.py", True),
        ("{cwd}/src/*.py", "src/a.py", True),
        ("~/notes/**", "{home}/notes/a", True),
        ("src/*", "src/deep/a.py", False),
        ("src", "src2/a.py", False),
        ("src/**", "SRC/a.py", False),
        ("src/**", "src/../secrets/key", False),
        ("src/**", "{cwd}/src/../../outside/a", False),
        ("src/**", "src/out/a", False),
        ("src/**", "src/inner/../a", False),
        ("src/**", "src/missing/../out/a", False),
        ("src/**", "src/dangling", False),
        ("src/**", "src/key", False),
        ("docs/**", "docs/a", False),
        ("**", "../outside/a", False),
        ("**", "{cwd}2/a", False),
        ("**", "~/.bashrc", False),
    ],
)
def test_an_allowed_path_is_where_it_leads(cwd, tmp_path, monkeypatch, glob, path, is_allowed):
    monkeypatch.setenv("HOME", home := str(tmp_path / "home"))
    glob, path = (text.format(cwd=cwd, home=home) for text in (glob, path))

    assert allows(editing(cwd, path), paths=glob) is is_allowed


@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("secrets/**", "src/key"),
        ("secrets", "src/../secrets/key"),
        ("docs/**", "../outside/a"),
        ("**/.env", "src/.ENV"),
        ("caf\u00e9/**", "cafe\u0301/a"),
    ],
)
def test_a_denied_path_is_denied_however_it_is_reached(cwd, glob, path):
    assert denies(editing(cwd, "fine.py", path), paths=glob)
    assert not denies(editing(cwd, "fine.py"), paths=glob)


def test_every_path_must_be_allowed(cwd):
    assert allows(editing(cwd, "src/a", "b.md"), paths=["src/**", "*.md"])
    assert not allows(editing(cwd, "src/a", "b.md"), paths="src/**")


@pytest.mark.parametrize(
    "command",
    ["git status", " git\tstatus -s\n", "'git' \"status\" 'a;b|$(c)'", "git status ü/*.py"],
)
def test_leading_words_allow_a_plain_command(command):
    assert allows(running(command), command=["git", "status"])
    assert allows(running(command), command="git status")


NOT_JUST_GIT_STATUS = [
    *("git", "git statusx", "git push", "./git status", "X=1 git status", "git\u00a0status"),
    *(f"git status{joint}rm x" for joint in (";", " && ", " || ", " | ", " & ", "\n", "\r")),
    *(f"git status {word}" for word in (">x", ">>x", "2>x", "<x", "<(rm x)", "<<<x")),
    *(f"git status {word}" for word in ("$(rm x)", "`rm x`", '"$(rm x)"', '"`rm x`"', "$X", "!!")),
    *('git status a"', 'git status a"$(rm x)"', 'git status ""; rm x'),
    *("git status 'open", "git status # '\nrm x #'", r"git status \'; rm x; \'"),
    r"git status 'a\' '; rm x; ' 'b\'",  # three quoted words to sh, and a chain to fish
]


@pytest.mark.parametrize("command", NOT_JUST_GIT_STATUS)
def test_leading_words_allow_nothing_more(command):
    assert not allows(running(command), command=["git", "status"])


PIECES = [*"'\"\\ ;&|$`()#\n{}", "';'", '";"', "$(", " echo b"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=7))
def test_the_shell_agrees_that_an_allowed_command_is_one_command(pieces):
    command = "true " + "".join(pieces)
    if allows(running(command), command="true"):
        trace = subprocess.run(["bash", "-xc", command], capture_output=True, text=True).stderr
        assert trace.startswith("+ true") and trace.count("\n") == 1


def test_a_command_of_megabytes_is_judged():
    assert not allows(running("x" * 5_000_000), command="git")
    assert allows(running("git " + "'a' " * 1_000_000), command="git")


def test_a_command_is_allowed_only_in_cwd(cwd):
    assert allows(running("make", cwd, command_cwd="src"), command="make")
    assert not allows(running("make", cwd, command_cwd="src/out"), command="make")


@pytest.mark.parametrize(
    "command",
    ["git push", "cd x&&/usr/bin/git -C . push", "sh -c 'GIT \"push\"'", "git pu\\\nsh"],
)
def test_a_denied_command_is_found_anywhere(command):
    assert denies(running(command), command=["git", "push"])
    assert not denies(running(command), command=["git", "pull"])


def test_a_denied_word_may_hold_a_blank():
    assert denies(running("psql -c 'drop table a'"), command=["psql", "drop table"])


def test_paths_allow_no_command(cwd):
    assert not allows(running("cat src/a; rm x", cwd, paths=("src/a",)), paths="src/**")


@pytest.mark.parametrize("kind", ["execute", "read", "edit", "delete", "move", "fetch", "other"])
def test_a_sparse_request_is_not_allowed_by_a_rule_nor_past_one(kind):
    request = PermissionRequest(kind=kind, title="git status", cwd="/work")

    for conditions in ({}, {"kind": kind}, {"tool": "*"}, {"paths": "**"}, {"command": "git"}):
        assert not allows(request, **conditions)
    assert PermissionPolicy([PermissionRule("deny", paths=".env")], "allow")(request) == "ask"


def test_a_call_of_several_kinds_needs_all_allowed_and_none_denied(cwd):
    request = editing(cwd, "a", "b", kind="delete", other_kinds=("edit",))

    assert allows(request, kind=["Edit", "delete"])
    assert not allows(request, kind="edit") and not allows(request, kind="delete")
    assert denies(request, kind="delete") and not denies(request, kind="move")
    assert denies(editing(cwd, "a", kind="delete"), kind="edit")


def test_the_first_match_decides():
    policy = PermissionPolicy(
        rules=[
            PermissionRule("ask", command="git push"),
            PermissionRule("Allow", tool="ba*", command="git"),
        ],
        default="deny",
    )

    assert [policy(running(c)) for c in ("git push", "git log", "ls")] == ["ask", "allow", "deny"]


def test_a_generator_is_a_condition_like_a_list(cwd):
    rule = PermissionRule("allow", paths=(f"{name}/**" for name in ["src"]))
    policy = PermissionPolicy(each for each in [rule])

    assert [policy(editing(cwd, path)) for path in ("src/a", "b")] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("action", "conditions", "cause"),
    [
        ("approve", {}, '"allow", "deny" or "ask"'),
        ("allow", {"kind": "write"}, "Choose from: read, edit"),
        ("allow", {"paths": []}, "`paths` is empty"),
        ("allow", {"paths": ""}, "`paths` is empty"),
        ("allow", {"command": " "}, "`command` is empty"),
        ("allow", {"command": "git 'x"}, "cannot be read"),
        ("allow", {"tool": 5}, "cannot be read"),
        ("allow", {"command": "cat", "paths": "src/**"}, "every file"),
    ],
)
def test_a_wrong_rule_fails_when_it_is_made(action, conditions, cause):
    with pytest.raises(ACPOptionError, match=cause):
        PermissionRule(action, **conditions)
