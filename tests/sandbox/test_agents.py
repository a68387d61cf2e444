"""A confined agent's home, its sessions, and what is refused."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPAgentNotFoundError,
    ACPAuthError,
    ACPConnectionError,
    ACPNode,
    ACPOptionError,
    Bubblewrap,
    InMemoryACPSessionStore,
    RemoteACPProvider,
    StdioACPProvider,
    acp_subgraph,
    default_registry,
    forget,
)
from langgraph_acp.testing import FakeAgent
from tests.sandbox.conftest import homes
from tests.sandbox.shell import Confined, Shell, shell
from tests.support.graphs import facts
from tests.support.lab_tools import write
from tests.support.processes import processes_with
from tests.support.waiting import eventually
from tests.support.workspaces import PROGRAMS, sh

LOOK = "cat ~/.shell/*.session | grep -o 'token-[a-z]' | sort -u"


def test_a_home_holds_one_conversation(bubblewrap, workdir, pool, home):
    write(home / ".shell/users.session", "token-u")
    agent = Confined(bubblewrap, workdir, pool)
    agent.say("token-a")
    agent.say("token-b", "2")
    Confined(bubblewrap, workdir, pool).say("token-c")  # another program's thread of that id
    pool.close()

    assert (agent.shows(LOOK), agent.shows(LOOK, "2")) == ("token-a", "token-b")
    assert agent.recalls() == ["token-a"]
    assert os.listdir(home / ".shell") == ["users.session"]


def test_a_provider_that_names_no_folder_keeps_its_whole_home(bubblewrap, workdir, pool, home):
    write(home / "dotfiles/git", "[user]\nname = Ada")
    (home / ".gitconfig").symlink_to("dotfiles/git")
    plain = shell(sys.executable, StdioACPProvider)
    sandbox = Bubblewrap(read=[PROGRAMS, sys.prefix, sys.base_prefix])
    agent = Confined(sandbox, workdir, pool, agent=plain)
    agent.say("token-a")
    pool.close()

    assert agent.recalls() == ["token-a"]
    assert agent.shows("git config --global user.name; cat ~/decoy || true") == "Ada"


def test_settings_are_read_only_whether_or_not_the_user_has_them(sandbox, workdir, pool, home):
    write(home / "dotfiles/shell.json", {"fork": True})
    (home / "dotfiles/shell").mkdir()
    (home / ".shell").symlink_to("dotfiles/shell")
    (home / ".shell/config.json").symlink_to(home / "dotfiles/shell.json")
    script = """cd ~/.shell; cat config.json
        echo x >> config.json || rm config.json || touch rules/new || mv rules old || echo ' kept'
    """

    assert Confined(sandbox, workdir, pool).shows(script) == '{"fork": true} kept'


def test_a_link_left_in_place_of_a_mount_point_is_not_followed(bubblewrap, workdir, pool, home):
    class Bare(Shell):
        settings_files = ()

    bare = Confined(bubblewrap, workdir, pool, agent=shell(sys.executable, Bare))
    bare.shows(f"cd ~/.shell; ln -s {home}/new config.json; ln -s {home}/made rules")

    assert (
        Confined(bubblewrap, workdir, pool, saver=bare.saver).shows("cat ~/.shell/*.json") == "{}"
    )
    assert sorted(os.listdir(home)) == [".local", "decoy"]


def test_a_named_session_is_brought_in_alone(bubblewrap, workdir, pool, home):
    outside = Confined(None, workdir, pool)
    named = facts(outside.say("token-a"))["session_id"]
    outside.say("token-x", "2")
    first, second = (Confined(bubblewrap, workdir, pool, session_id=named) for _ in range(2))

    first.say("token-b")
    second.say("token-c")

    assert second.shows(LOOK).split() == second.recalls() == ["token-a", "token-b", "token-c"]
    forget(first.saver, "1")
    assert "token-a" in (home / f".shell/{named}.session").read_text()


def test_a_fork_leaves_the_other_conversation_alone(bubblewrap, workdir, pool, home):
    write(home / ".shell/config.json", {"fork": True})
    first = Confined(bubblewrap, workdir, pool)
    fork = Confined(bubblewrap, workdir, pool, fork_from=facts(first.say("token-a"))["session_id"])

    fork.say("token-b")
    pool.close()

    assert (first.recalls(), fork.recalls()) == (["token-a"], ["token-a", "token-b"])


def test_graphs_that_share_a_store_share_the_conversation(bubblewrap, workdir, pool):
    options = {"session_store": InMemoryACPSessionStore(), "session_key": "review"}
    first, second = (Confined(bubblewrap, workdir, pool, **options) for _ in range(2))

    for agent, token in ((first, "token-a"), (second, "token-b"), (first, "token-c")):
        agent.say(token)

    assert second.recalls() == ["token-a", "token-b", "token-c"]


def test_a_thread_goes_on_when_a_sandbox_is_added(bubblewrap, workdir, pool):
    (before := Confined(None, workdir, pool)).say("token-a")
    agent = Confined(bubblewrap, workdir, pool, saver=before.saver)

    assert agent.recalls() == ["token-a"]
    assert agent.shows("cat ~/decoy || echo confined") == "confined"


def test_a_session_file_that_is_a_link_is_not_brought(bubblewrap, workdir, pool, home):
    class WithNotes(Shell):
        session_files = ("{id}.session", "{id}.notes")

    provider = shell(sys.executable, WithNotes)
    first = Confined(bubblewrap, workdir, pool, agent=provider)
    named = facts(first.say("hello"))["session_id"]
    first.shows(
        f"cd ~/.shell; mkdir {named}.notes; cd {named}.notes; echo own > a; ln -s ~/decoy b"
    )
    second = Confined(bubblewrap, workdir, pool, agent=provider, session_id=named)

    assert second.shows("cat ~/.shell/*.notes/*") == "own"


def test_a_process_is_kept_until_git_replaces_its_config(bubblewrap, repo, pool):
    agent = Confined(replace(bubblewrap, write=[repo / ".git"]), repo, pool)
    agent.shows("touch /tmp/warm")
    assert agent.shows("ls /tmp/warm") == "/tmp/warm"

    sh(repo, "git config user.name Ada")

    assert agent.shows("echo x >> .git/config || echo kept") == "kept"


def test_a_server_gets_the_files_that_it_names(bubblewrap, workdir, pool, tmp_path, monkeypatch):
    write(tmp_path / "app/server.sh", "echo started")
    write(tmp_path / "app/.env", "a private decoy")
    monkeypatch.chdir(tmp_path / "app")
    servers = {"mine": {"command": "sh", "args": ["server.sh"]}}
    agent = Confined(bubblewrap, workdir, pool, mcp_servers=servers)
    log = agent.shows("grep -m1 session/new ~/.shell/log.jsonl")
    [server] = json.loads(log)["frame"]["params"]["mcpServers"]
    start = shlex.join([server["command"], *server["args"]])

    assert agent.shows(f"{start}; ls -A {tmp_path}/app").split() == ["started", "server.sh"]


def test_forget_and_prune_free_homes(bubblewrap, workdir, pool, home):
    def prune(*words):
        command = [sys.executable, "-m", "langgraph_acp", "prune", "--older-than", "0s", *words]
        lines = subprocess.check_output(command, text=True).splitlines()
        return {line.split("'")[1]: line.split("; ")[1] for line in lines if "; " in line}

    agent = Confined(bubblewrap, workdir, pool)
    portable = Confined(bubblewrap, workdir, pool, saver=agent.saver, portable=True)
    agent.say("token-a", "idle")
    portable.say("token-b", "portable")
    portable.say("hello", "no longer portable")
    agent.say("hello", "no longer portable")
    pool.close()
    agent.say("hello", "warm")
    agent.shows("cd ~/.shell; ln -s ~ out; mkdir -p shut/in; chmod 0 shut", "forgotten")

    forget(agent.saver, "forgotten")
    assert len(homes(home)) == 4 and (home / "decoy").exists()

    only = "kept: the only copy of a conversation"
    fates = {"idle": only, "no longer portable": only, "portable": "freed", "warm": "kept: in use"}
    assert prune() == fates
    assert len(homes(home)) == 3 and agent.shows("echo alive", "warm") == "alive"
    assert (agent.recalls("idle"), portable.recalls("portable")) == (["token-a"], ["token-b"])
    assert prune("--force")["no longer portable"] == "freed"


def test_a_killed_host_leaves_nothing(sandbox, podman, host, workdir, home):
    script = f"""
        from langgraph_acp import *
        from tests.sandbox.shell import Confined

        env = {{"LINGER": "1", "SOME_KEY": "key-of-{os.getpid()}"}}
        agent = Confined({sandbox!r}, ".", None, env=env)
        assert agent.shows("echo ${{SOME_KEY#key-of-}}") == "{os.getpid()}"
        print(agent.shows("setsid env -i tail -f /dev/null ~/none >/dev/null 2>&1 & echo ready"))
        input()
    """
    started = host(script, cwd=workdir).wait_for("ready")
    eventually(lambda: processes_with(f"{home}/none"))
    [mounted] = homes(home)
    assert processes_with(mounted)  # the sandbox's own command line, where a key would show
    assert not processes_with(f"key-of-{os.getpid()}")

    started.kill()

    eventually(lambda: not processes_with(home))
    eventually(lambda: not podman.containers())


def test_what_an_image_lacks_is_named(podman, workdir, pool):
    servers = {"mine": {"command": "no-such-server"}}

    with pytest.raises(ACPAgentNotFoundError, match="no-such-server was not found there"):
        Confined(podman.sandbox(), workdir, pool, mcp_servers=servers).say("hello")
    assert podman.containers() == []


def test_a_sandbox_that_cannot_start_is_told_from_an_agent_that_ends(
    bubblewrap, workdir, pool, tmp_path, monkeypatch
):
    agent = Confined(bubblewrap, workdir, pool, agent=StdioACPProvider(name="a", command=["false"]))
    with pytest.raises(ACPConnectionError, match="exit status 1"):
        agent.say("hello")

    write(tmp_path / "bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    with pytest.raises(ACPAgentNotFoundError, match=r"(?s)Check that `bwrap.*No permissions"):
        agent.say("hello")


SIGN_INS = {
    "claude": (".claude/.credentials.json", "CLAUDE_CODE_OAUTH_TOKEN"),
    "codex": (".codex/auth.json", "OPENAI_API_KEY"),
    "dsh": (".local/share/langgraph-acp/dsh/.credentials.yaml", "DEEPSEEK_API_KEY"),
    "gemini": (".gemini/oauth_creds.json", "GEMINI_API_KEY"),
    "opencode": (".local/share/opencode/auth.json", "OPENAI_API_KEY"),
    "qwen": (".qwen/oauth_creds.json", None),
}


@pytest.mark.parametrize("name", SIGN_INS)
def test_a_sign_in_that_is_only_a_file_is_refused(name, bubblewrap, workdir, pool, home):
    (file, variable), preset = SIGN_INS[name], default_registry().get(name)
    write(home / file, "a decoy")
    for folder, way in ((".gemini", "oauth-personal"), (".qwen", "qwen-oauth")):
        write(home / folder / "settings.json", {"security": {"auth": {"selectedType": way}}})
    report = ["sh", "-c", f"cat ~/{file} >&2; echo started >&2"]
    provider = type(preset)(command=report, inherit_env=())

    with pytest.raises(ACPAuthError, match=f"signs in with {home / file}.* (Set|Pass) "):
        Confined(bubblewrap, workdir, pool, agent=provider).say("hello")
    if variable:
        with pytest.raises(ACPConnectionError, match=r"(?s)No such file.*started"):
            Confined(bubblewrap, workdir, pool, agent=provider, env={variable: "key"}).say("hello")


def test_a_clouds_profile_is_a_file_too(bubblewrap, workdir, pool, home):
    write(home / ".aws/credentials", "a decoy")
    provider = type(default_registry().get("claude"))(command=["false"], inherit_env=())
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}

    with pytest.raises(ACPAuthError, match=r"signs in with .*aws/credentials"):
        Confined(bubblewrap, workdir, pool, agent=provider, env=env).say("hello")
    with pytest.raises(ACPConnectionError):
        env |= {"AWS_ACCESS_KEY_ID": "id"}
        Confined(bubblewrap, workdir, pool, agent=provider, env=env).say("hello")


def test_what_cannot_be_confined_is_refused(bubblewrap, workdir, pool, tmp_path):
    class OwnWay(Shell):
        async def connect(self, launch):
            raise AssertionError("it would run unconfined")

    class InOneDatabase(Shell):
        session_files = ()

    def start(agent, **options):
        Confined(bubblewrap, workdir, pool, agent=agent, **options).say("hello")

    write(tmp_path / "bin/npx", "")
    (tmp_path / "bin/npx").chmod(0o755)
    with pytest.raises(ACPAgentNotFoundError, match="npm install -g @agentclientprotocol"):
        start("claude", env={"PATH": tmp_path / "bin"})
    with pytest.raises(ACPAgentCapabilityError, match="`connect` of its own"):
        start(shell(kind=OwnWay))
    with pytest.raises(ACPAgentCapabilityError, match="not files of their own"):
        start(shell(sys.executable, InOneDatabase), session_id="theirs")
    with pytest.raises(ACPOptionError, match="holds the home folder"):
        start(shell(), additional_dirs="~")
    with pytest.raises(ACPOptionError, match="remote agent takes no `sandbox`"):
        acp_subgraph(RemoteACPProvider(name="far", command=["false"]), cwd="/", sandbox=bubblewrap)
    with pytest.raises(ACPOptionError, match=r"`sandbox` must be Bubblewrap\(\)"):
        acp_subgraph("demo", sandbox=Bubblewrap)


def test_a_fake_agent_needs_no_sandbox_program(workdir, monkeypatch):
    monkeypatch.setenv("PATH", str(workdir))

    assert ACPNode(FakeAgent(["LGTM"]), sandbox=Bubblewrap()).invoke("hello").message == "LGTM"
