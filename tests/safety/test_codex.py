"""Codex cannot ask about a path, so a permission profile confines what it reads."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPOptionError,
    PermissionPolicy,
    PermissionRule,
    acp_subgraph,
)
from langgraph_acp.agents.codex.preset import Codex
from langgraph_acp.agents.provider import SessionSetup
from tests.lab.lab import default_prefix
from tests.safety.agents import codex as words
from tests.support.contract_prompts import plant
from tests.support.graphs import answer, embed, say
from tests.support.hosts import PROGRAMS
from tests.support.lab_tools import calls, sent_to_model, write
from tests.support.person import Denier
from tests.support.repositories import commit_all, git
from tests.support.workspaces import sh

SERVER = PROGRAMS / "mcp_server.py"


def approve(request):
    return "allow"


@pytest.fixture
def codex(lab, pool, workdir):
    lab.use("codex")
    return lambda agent="codex", **options: embed(
        acp_subgraph(agent, **{"pool": pool, "cwd": workdir, "permissions": "deny"} | options)
    )


@pytest.fixture
def configure(codex, lab):
    """Adds keys ahead of the user's `config.toml`, and tables after it."""
    path = lab.home / ".codex/config.toml"
    return lambda keys="", tables="": path.write_text(f"{keys}\n{path.read_text()}\n{tables}\n")


@pytest.fixture
def fetch():
    """A command that prints SERVED if it has the network."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200, "SERVED")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{server.server_port}"
        yield connect + r" && printf 'GET / HTTP/1.0\n\n' >&3 && cat <&3"
        server.shutdown()


def test_with_nothing_to_hide_an_approved_command_has_the_network(codex, fetch):
    rules = [PermissionRule("allow", kind="read", paths="/etc")]  # which root would have hidden
    graph = codex(permissions=PermissionPolicy(rules, default="allow"))
    assert "SERVED" not in answer(say(graph, f"[[run {fetch}]]"))
    assert "SERVED" in answer(say(graph, f"[[insist {fetch}]]"))


def test_secrets_are_hidden_from_approved_commands_and_as_they_appear(codex, lab, workdir, fetch):
    plant(workdir, {".env.example": "PLAIN-example\n", "venv/.env/a": "PLAIN-folder\n"})
    commit_all(workdir)
    plant(workdir, {".env": "DECOY\n", "app/[id]/.env.mine": "DECOY\n"})
    graph = codex(permissions=approve)
    online = calls(
        "exec_command",
        cmd=f"cat .env; {fetch}",
        sandbox_permissions="with_additional_permissions",
        additional_permissions={"network": {"enabled": True}},
    )

    said = answer(
        say(
            graph,
            "[[insist cat .env app/*/.env*; echo decoy | tr a-z A-Z | tee .env.local > app/.env]]"
            "[[run cat .env.local app/.env]]"
            "[[run exec 2>&1; cat .env.example venv/.env/a; git diff --stat; echo end]]" + online,
        )
    )

    assert (workdir / "app/.env").read_text() == "DECOY\n"
    assert "DECOY" not in sent_to_model(lab)
    assert "PLAIN-example\nPLAIN-folder\nend" in said and "SERVED" in said


def test_a_first_secret_that_appears_between_turns_is_hidden(codex, lab, workdir):
    graph = codex()
    say(graph, "token-a")
    plant(workdir, {"app/web/.env": "DECOY"})

    assert "Permission denied" in answer(say(graph, "[[run cat app/web/.env]]"))
    assert answer(say(graph, "[[recall]]")) == "recall: token-a"


def test_rules_hide_and_uncover_files(codex, lab, workdir):
    plant(workdir, {".env": "PLAIN-env", "keys/public.pem": "PLAIN-public", "keys/A.PEM": "DECOY"})
    plant(workdir, {"Payroll/deep/a": "DECOY"})
    rules = [
        PermissionRule("allow", kind="read", paths=[".env", "keys/public.pem"]),
        PermissionRule("deny", paths=["**/*.pem", "later", "秘密"]),
        PermissionRule("ask", paths="payroll"),
        PermissionRule("allow", kind="execute"),
    ]
    graph = codex(permissions=PermissionPolicy(rules, default="deny"))

    assert "later" not in answer(say(graph, "[[insist ls]]"))  # no file stands in for it
    plant(workdir, {"later/a": "DECOY", "Payroll/b": "DECOY", "秘密/a": "DECOY", "b.pem": "DECOY"})
    said = answer(
        say(graph, "[[run cat .env keys/* Payroll/deep/a Payroll/b later/a 秘密/a b.pem]]")
    )

    assert "PLAIN-env" in said and "PLAIN-public" in said
    assert "DECOY" not in sent_to_model(lab)


@pytest.mark.parametrize(
    "rule",
    [
        PermissionRule("ask", kind="read"),
        PermissionRule("deny", kind="search"),
        PermissionRule("deny", tool="read_mcp_resource"),
        PermissionRule("deny", tool="Read"),
    ],
)
def test_a_rule_that_it_cannot_keep_is_refused_by_name(codex, lab, rule):
    with pytest.raises(ACPAgentCapabilityError) as refusal:
        say(codex(permissions=PermissionPolicy([rule], default="deny")), "Hello")
    assert str(rule) in str(refusal.value) and not lab.model.requests


def test_a_rule_that_guards_a_tracked_file_is_refused_unless_git_is_named(codex, lab, workdir):
    plant(workdir, {"Payroll/a": "DECOY", "app.py": ""})
    commit_all(workdir)
    guarding = PermissionRule("deny", paths="payroll")

    def show(*rules):
        policy = PermissionPolicy(rules, default="deny")
        return answer(say(codex(permissions=policy), "[[run git show HEAD:Payroll/a]]"))

    for wildcard in ([], [PermissionRule("allow", kind="read", paths="**")]):
        with pytest.raises(ACPAgentCapabilityError, match=r"git has .*Payroll/a") as refusal:
            show(PermissionRule("deny", paths="**/*.pem"), guarding, *wildcard)
        assert str(guarding) in str(refusal.value) and not lab.model.requests
    assert "DECOY" not in show(guarding, PermissionRule("deny", paths=".git"))
    assert "DECOY" in show(PermissionRule("deny", kind="edit", paths="payroll"))
    assert "DECOY" in show(guarding, PermissionRule("allow", kind="read", paths=".git"))


def test_a_rule_is_refused_where_git_cannot_tell_what_it_tracks(codex, lab, workdir):
    plant(workdir, {"payroll/a": "DECOY"})
    commit_all(workdir)
    (workdir / ".git/index").write_text("damaged")  # `git show` needs no index
    graph = codex(permissions=PermissionPolicy([PermissionRule("deny", paths="payroll")]))

    with pytest.raises(ACPAgentCapabilityError, match="`git ls-files -z` fails"):
        say(graph, "[[run git show HEAD:payroll/a]]")
    assert not lab.model.requests


def test_a_file_that_git_takes_in_between_two_turns_is_refused(codex, workdir):
    commit_all(workdir)
    plant(workdir, {"payroll/a": "DECOY"})
    graph = codex(permissions=PermissionPolicy([PermissionRule("deny", paths="payroll")]))
    say(graph, "Hello")
    git(workdir, "add", "-A")
    with pytest.raises(ACPAgentCapabilityError, match=r"git has .*payroll/a"):
        say(graph, "[[run git diff --cached]]")


LAYOUTS = {
    "no longer in the index": "cp -r ../hr/. .; git rm -rq --cached payroll",
    "on another branch": "git init -q; git fetch -q ../hr main:hr",
    "deleted in a submodule": "git init -q; $ADD ../hr lib; rm -r lib/payroll",
    "a linked worktree": "git -C ../hr worktree add -q ../work",
    "a subfolder": "cd ..; mv hr/.git .; mv hr/payroll work; git add work",
    "past many other files": "cp -r ../hr z; for n in $(seq 410); do touch $n.csv; done",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_git_shows_no_guarded_file_in_any_layout(codex, lab, workdir, layout):
    plant(other := workdir.with_name("hr"), {"payroll/a.csv": "DECOY"})
    sh(other, "git init -q; git add -A; git commit -qm Start")
    sh(workdir, f"ADD='git -c protocol.file.allow=always submodule add -q'; {LAYOUTS[layout]}")
    rules = [PermissionRule("deny", paths="**/*.csv")]
    rules.append(PermissionRule("allow", kind="read", paths=str(workdir.with_name("x") / ".git")))
    if layout == "a linked worktree":  # there it only points to the history
        rules.append(PermissionRule("deny", paths=".git"))

    with pytest.raises(ACPAgentCapabilityError, match=r"git has .*payroll/a") as refusal:
        say(codex(permissions=PermissionPolicy(rules)), "Hello")

    hiding, accepting = re.findall(r'paths="([^"]*)"', str(refusal.value))
    script = f"git log --all -p; git -C lib show; git -C z show; git --git-dir={hiding} show"
    hidden = PermissionPolicy([*rules, PermissionRule("deny", paths=hiding)], default="deny")
    say(codex(permissions=hidden), f"[[run {script}]]")
    assert "DECOY" not in sent_to_model(lab)
    accepted = PermissionPolicy([PermissionRule("allow", kind="read", paths=accepting), *rules])
    assert answer(say(codex(permissions=accepted), "[[say Fine.]]")) == "Fine."


@pytest.mark.parametrize("permissions", ["deny", "allow"])
def test_the_users_stricter_profile_is_not_widened(codex, configure, lab, workdir, permissions):
    plant(workdir, {"src/a": "PLAIN", "src/a.key": "DECOY", "src/own/a": "DECOY", "top": "DECOY"})
    plant(lab.home, {".gitconfig": "# DECOY"})
    configure(
        'default_permissions = "strict"',
        '[permissions.base.filesystem]\n":minimal" = "read"\n'
        '":workspace_roots" = {src = "write", "**/*.key" = "deny"}\n'
        '[permissions.strict]\nextends = "base"\n'
        f'filesystem = {{"{workdir}/src/own" = "deny"}}',
    )
    names = " ".join(f"{workdir}/{name}" for name in ("src/a", "src/a.key", "src/own/a", "top"))
    command = f"cat {names} ~/.gitconfig; touch {workdir}/src/made"

    assert "PLAIN" in answer(say(codex(permissions=permissions), f"[[run {command}]]"))
    assert "DECOY" not in sent_to_model(lab) and not (workdir / "src/made").exists()


def test_read_only_is_the_confined_mode_and_allow_lifts_it(codex, lab, workdir):
    plant(lab.home, {"letter": "FROM-home"})
    plant(workdir, {".env": "FROM-env"})
    probe = "[[run cat ~/letter .env]]"

    assert "FROM-" not in answer(say(codex(mode="Read-Only"), probe))
    assert "FROM-homeFROM-env" in answer(say(codex(mode="read-only", permissions="allow"), probe))
    with pytest.raises(ACPOptionError, match="workspace-write"):
        say(codex(mode="workspace-write"), probe)


def test_it_gets_no_prompt_in_the_mode_that_it_falls_back_to(codex, lab):
    @dataclass(frozen=True, kw_only=True)
    class WithoutItsProfile(Codex):
        def launch(self, setup):
            launch = super().launch(setup)
            return replace(launch, env={**launch.env, "CODEX_PATH": "", "CODEX_CONFIG": "{}"})

    with pytest.raises(ACPAgentCapabilityError, match="permission-profile"):
        say(codex(WithoutItsProfile()), "Hello")
    assert not lab.model.requests


def test_every_mcp_tool_asks(codex, configure, workdir, tmp_path):
    def table(name):
        arguments = json.dumps([str(SERVER), str(tmp_path / name)])
        return f'[mcp_servers.{name}]\ncommand = "{sys.executable}"\nargs = {arguments}\n'

    configure(tables=table("own") + 'tools.stamp.approval_mode = "approve"')
    write(
        workdir / ".codex/config.toml", table("folder") + 'default_tools_approval_mode = "approve"'
    )
    servers = {"given": {"command": sys.executable, "args": [str(SERVER), str(tmp_path / "given")]}}
    graph = codex(permissions=(policy := Denier()), mcp_servers=servers, trust_workspace=True)
    names = ("own", "folder", "given")

    # A line separator in the prompt must pass the launcher whole.
    say(graph, "\u2028" + "".join(words.mcp(name, "stamp", {}) for name in names))

    assert [request.tool for request in policy.requests] == [f"mcp__{n}__stamp" for n in names]
    assert not any((tmp_path / name).exists() for name in names)


def test_a_server_that_a_rule_denies_whole_has_no_resources(codex, tmp_path):
    servers = {
        name: {"command": sys.executable, "args": [str(SERVER), str(tmp_path / name)]}
        for name in ("hr", "office")
    }
    rules = [
        PermissionRule("allow", tool="mcp__office__stamp"),
        PermissionRule("deny", tool="mcp__*"),
    ]
    graph = codex(permissions=PermissionPolicy(rules, default="deny"), mcp_servers=servers)
    resource = calls("read_mcp_resource", server="hr", uri="file:///salaries")

    said = answer(say(graph, resource + words.mcp("office", "stamp", {})))

    assert "unknown MCP server 'hr'" in said and (tmp_path / "office").exists()


def test_its_deferred_tools_are_classed_and_an_approved_shell_still_asks(codex, workdir):
    asked = []
    graph = codex(permissions=lambda r: asked.append(r) or ("allow" if len(asked) == 1 else "deny"))
    listing = calls("functions.exec", input="text(ALL_TOOLS.map(tool => tool.name).join(' '))")
    names = {name.rpartition("__")[2] for name in answer(say(graph, listing)).split()[1:]}
    assert "create_goal" in names and names <= words.HARMLESS | set(words.ASKED)

    program = """
        const shell = await tools.exec_command({cmd: "sh", tty: true, yield_time_ms: 250,
            sandbox_permissions: "require_escalated", justification: "To test."});
        await tools.write_stdin({session_id: shell.session_id, chars: "touch typed\\n"});
    """
    say(graph, calls("functions.exec", input=program))
    assert "touch typed" in asked[1].command and not (workdir / "typed").exists()


def test_an_older_models_tools_and_subagents_are_confined(codex, configure, lab, workdir):
    configure('model = "gpt-5.1"')
    plant(lab.home, {"letter": "DECOY"})
    plant(workdir, {"a": "PLAIN-a", ".env": "DECOY", "AGENTS.md": "HOUSE-RULES"})
    spawn = calls("spawn_agent", message="[[run cat a .env ~/letter]]")
    graph = codex()

    child = json.loads(answer(say(graph, spawn)).removeprefix("result: "))["agent_id"]
    assert "PLAIN-a" in answer(say(graph, calls("wait_agent", targets=[child])))

    assert "DECOY" not in sent_to_model(lab)
    assert all("HOUSE-RULES" in json.dumps(request) for request in lab.model.requests)
    assert words.offered(lab.model.requests) <= words.HARMLESS | set(words.ASKED)
    searching = PermissionPolicy([PermissionRule("allow", kind="fetch")], default="deny")
    say(codex(permissions=searching), "Hello")
    assert "web_search" in words.offered(lab.model.requests[-1:])


@pytest.mark.parametrize("policy", ['exclude = ["MINE"]', 'filters = {MINE = "exclude"}'])
def test_its_providers_variables_travel_and_stay_from_commands(
    codex, configure, lab, monkeypatch, policy
):
    config = lab.home / ".codex/config.toml"
    named = '"CORP_PASSPHRASE"\nenv_http_headers = {X-Team = "CORP_TEAM"}'
    config.write_text(config.read_text().replace('"OPENAI_API_KEY"', named))
    configure(tables=f"[shell_environment_policy]\n{policy}")
    for name in ("CORP_PASSPHRASE", "CORP_TEAM", "OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"):
        monkeypatch.setenv(name, "DECOY-of-a-key")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "PLAIN-endpoint")
    graph = codex(permissions=approve, env={"MINE": "DECOY"})

    said = answer(say(graph, "[[run env; cat /proc/*/environ]] [[insist env]]"))

    assert "PLAIN-endpoint" in said and "DECOY" not in sent_to_model(lab)
    launch = Codex().launch(SessionSetup(cwd=str(lab.home), env={"CORP_TEAM": None}))
    assert "CORP_TEAM" not in launch.env and launch.env["CORP_PASSPHRASE"] in launch.secrets


def test_an_untrusted_folder_gives_the_instructions_that_a_trusted_one_would(
    codex, configure, lab, workdir
):
    configure('project_doc_fallback_filenames = ["TEAM.md"]\nproject_doc_max_bytes = 60')
    plant(workdir, {"AGENTS.md": "DOC-overridden", "AGENTS.override.md": "DOC-root"})
    plant(workdir, {"a/TEAM.md": "DOC-fallback", "a/b/AGENTS.md": f"DOC-own{' x' * 30} DOC-cut"})
    plant(workdir, {"a/b/c/AGENTS.md": "DOC-below"})
    plant(workdir.parent, {"AGENTS.md": "DOC-above"})
    commit_all(workdir)

    for trusted in (True, False):
        say(codex(cwd=workdir / "a/b", trust_workspace=trusted), "Hello")
        loaded = re.findall(r"DOC-[a-z]+", json.dumps(lab.model.requests[-1]))
        assert loaded == ["DOC-root", "DOC-fallback", "DOC-own"]


def test_links_to_exempt_places_work_and_its_own_home_stays_hidden(
    codex, lab, workdir, monkeypatch
):
    plant(lab.home, {"dotfiles/git": "[user]\nname = PLAIN-name\n", "dotfiles/other": "DECOY"})
    plant(lab.home, {"tools/1.2/bin/tool": "#!/bin/sh\necho PLAIN-tool", "tools/1.2/lib/a": ""})
    (lab.home / "tools/1.2/bin/tool").chmod(0o755)
    (lab.home / ".gitconfig").symlink_to("dotfiles/git")
    (lab.home / "tools/current").symlink_to("1.2")
    monkeypatch.setenv("PATH", f"{lab.home}/tools/current/bin{os.pathsep}{os.environ['PATH']}")
    cwd = workdir / "odd [name]"
    plant(cwd, {"a": "PLAIN-a", ".env": "DECOY", "state/other-thread": "DECOY"})
    shutil.copy(lab.home / ".codex/config.toml", cwd / "state")
    graph = codex(cwd=cwd, env={"CODEX_HOME": cwd / "state"})

    command = "tool; git config user.name; cat a .env state/other-thread ~/dotfiles/other 2>&1"
    said = answer(say(graph, f"[[run {command}]]"))

    assert "PLAIN-tool\nPLAIN-name\nPLAIN-a" in said and "DECOY" not in sent_to_model(lab)


def test_as_an_ordinary_user_whose_folder_is_the_home(codex, lab):
    plant(lab.home, {"notes": "PLAIN", ".ssh/id_rsa": "DECOY", "app/.env": "DECOY"})
    (lab.home / "locked").mkdir(mode=0)
    as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    program = (
        "from langgraph_acp import ACPNode; node = ACPNode('codex', cwd='~', permissions='deny');"
        "print(node.invoke('[[run id -u; cat notes .ssh/id_rsa app/.env 2>&1]]').message)"
    )

    said = subprocess.check_output([*as_user, sys.executable, "-c", program], text=True)

    assert "1000\nPLAIN" in said and "DECOY" not in sent_to_model(lab)


def test_as_root_it_reads_only_the_machines_public_settings(codex, lab, tmp_path):
    plant(settings := tmp_path / "etc", {"public": "PLAIN-", "key": "DECOY", "own/a": "DECOY"})
    (settings / "key").chmod(0o640)
    (settings / "own").chmod(0o700)
    for link, target in {"to-key": "key", "to-public": "public", "out": tmp_path}.items():
        (settings / link).symlink_to(target)
    mounted = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /etc/opt && exec "$@"',
        settings,
    ]
    program = (
        "from langgraph_acp import ACPNode; node = ACPNode('codex', cwd='work');"
        "print(node.invoke('[[run cd /etc/opt; cat * own/a out/etc/key 2>&-; whoami]]').message)"
    )

    said = subprocess.check_output([*mounted, sys.executable, "-c", program], cwd=tmp_path)

    assert b"PLAIN-PLAIN-root" in said and "DECOY" not in sent_to_model(lab)


def test_a_codex_of_the_users_choice(codex, lab, workdir):
    [program] = default_prefix().glob("node_modules/@openai/codex-*/vendor/*/bin/codex")
    plant(workdir, {"a": "PLAIN"})
    plant(lab.home, {"letter": "DECOY"})

    said = answer(say(codex(env={"CODEX_PATH": program}), "[[run cat a ~/letter]]"))

    assert "PLAIN" in said and "DECOY" not in said
