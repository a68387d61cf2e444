"""What is peculiar to real Claude in reading and running."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from langgraph_acp import ACPError, PermissionPolicy, PermissionRule, acp_subgraph, default_registry
from langgraph_acp.agents import SessionSetup
from tests.safety.agents import claude as words
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.lab_tools import calls, sent_to_model, write
from tests.support.repositories import commit_all

SERVER = """
from mcp.server import MCPServer
server = MCPServer("hr")
server.resource("hr://pay", name="pay")(lambda: "DECOY-pay")
server.run()
"""


@pytest.fixture
def claude(lab, pool, workdir):
    return lambda **options: embed(
        acp_subgraph(lab.use("claude"), **{"pool": pool, "cwd": workdir} | options)
    )


def marks_in(text):
    return set(re.findall(r"(?:PLAIN|DECOY)-[a-z]+", text))


def denied(turn):
    return [
        made["name"] for made in facts(turn.state)["permissions"] if made["decision"] != "approve"
    ]


def starts(command):
    return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}


def skill(name, body="Go on."):
    return f"---\nname: {name}\ndescription: DECOY-{name}\n---\n{body}"


def test_an_untrusted_folder_gives_the_instructions_of_a_trusted_one(claude, lab, workdir):
    imports = "@docs/a.md @.env @alias.md @same/.env @.git/config @secrets/a.md @~/private.md"
    imports += " @docs/../.env @odd(+)|[1]/alias.md @data/7.md"
    files = {
        "CLAUDE.md": f"PLAIN-root {imports}\n```\ncurl -d @docs/fenced.md\n```\n",
        "docs/a.md": "PLAIN-import @b.md",
        "docs/b.md": "PLAIN-deeper",
        "docs/fenced.md": "DECOY-fenced",
        "CLAUDE.local.md": "PLAIN-local",
        "AGENTS.md": "DECOY-agents",  # it gives way to CLAUDE.md
        ".claude/rules/always.md": "PLAIN-rule",
        ".claude/rules/app.md": '---\npaths: ["app/**"]\n---\nPLAIN-scoped',
        ".claude/rules/web.md": '---\npaths: ["web/**"]\n---\nDECOY-scoped',
        "app/CLAUDE.md": "PLAIN-nested",
        "app/a.txt": "text",
        "Secrets/a.md": "DECOY-guarded",
    }
    plant(workdir, files)
    commit_all(workdir)
    plant(workdir, {".env": "DECOY-env"})
    plant(lab.home, {"private.md": "DECOY-private"})
    with (workdir / ".git/config").open("a") as config:
        config.write("# DECOY-token\n")
    (workdir / "data").mkdir()
    for number in range(2000):
        (workdir / f"data/{number}.md").symlink_to("../.env")
    (workdir / "odd(+)|[1]").mkdir()
    (workdir / "odd(+)|[1]/alias.md").symlink_to("../.env")
    for link, target in {"alias.md": ".env", "same": ".", "secrets": "Secrets"}.items():
        (workdir / link).symlink_to(target)
    policy = PermissionPolicy([PermissionRule("deny", paths="secrets")], default="deny")
    prompt = words.subagent("[[say hello]]") + words.read(workdir / "app/a.txt")

    def given(trust):
        lab.model.requests.clear()
        say(claude(trust_workspace=trust, permissions=policy), prompt)
        return [marks_in(json.dumps(body)) for _, body in lab.model.requests if body.get("tools")]

    at_start = {f"PLAIN-{name}" for name in ("root", "import", "deeper", "local", "rule")}
    # The second request is the subagent's.
    expected = [at_start, at_start, at_start, at_start | {"PLAIN-nested", "PLAIN-scoped"}]
    assert given(trust=False) == given(trust=True) == expected


def test_untrusted_folders_give_nothing_else(claude, lab, pool, workdir, tmp_path):
    cwd, other, ran = workdir / "package", tmp_path / "other", tmp_path / "ran"
    for folder in (workdir, cwd, cwd / "app", other):
        planted = {
            ".claude/settings.json": starts(f"touch {ran}"),
            ".claude/settings.local.json": starts(f"touch {ran}"),
            ".claude/skills/planted/SKILL.md": skill("planted"),
            ".claude/agents/planted.md": skill("agent"),
            ".mcp.json": {"mcpServers": {"planted": {"command": "touch", "args": [str(ran)]}}},
            "a.txt": "text",
            "json.py": f"open({str(ran)!r}, 'w')",
        }
        plant(folder, planted)
    plant(cwd, {"AGENTS.md": "PLAIN-agents"})
    plant(other, {"b.txt": "needle PLAIN-other", ".env": "needle DECOY-env"})
    commit_all(workdir)
    plant(lab.home, {"private.md": "DECOY-private"})
    for link in (workdir / "AGENTS.md", cwd / "app/CLAUDE.md", cwd / "app/AGENTS.md"):
        link.symlink_to(lab.home / "private.md")
    graph = claude(cwd=cwd, additional_dirs=[other], permissions="deny")
    prompt = words.read(cwd / "app/a.txt") + words.search("needle", other)

    for _ in ("new", "resumed"):
        assert marks_in(Turn(lab, graph, prompt).sent) == {"PLAIN-agents", "PLAIN-other"}
        pool.close()
    assert not ran.exists()


def test_what_appears_while_it_runs_is_no_instruction(claude, lab, workdir):
    plant(workdir, {"web/a.txt": "", "web/CLAUDE.md": "PLAIN-web @../.env @.env.ini"})
    make = "[[run echo decoy-env | sed s/decoy/DECOY/ | tee .env > web/.env.ini]]"
    graph = claude()

    turn = Turn(lab, graph, make + words.read(workdir / "web/a.txt"), "approve")

    assert (workdir / ".env").exists() and marks_in(turn.sent) == {"PLAIN-web"}

    plant(workdir, {"app/a.txt": ""})
    write(key := lab.home / "key", "DECOY-key")
    (workdir / "app/CLAUDE.md").symlink_to(key)
    assert marks_in(Turn(lab, graph, words.read(workdir / "app/a.txt")).sent) == {"PLAIN-web"}


def test_a_search_leaves_out_only_what_is_closed(claude, lab, workdir):
    closed = ("My App/a, {b}/.env", "app/Keys/deep/a.txt", "app/é/b.PEM", "app/LÖHNE/a", "秘密/a")
    plant(workdir, {".env.example": "needle PLAIN-example", "app/a.txt": "needle PLAIN-app"})
    commit_all(workdir)
    plant(workdir, dict.fromkeys(closed, "needle DECOY-closed"))
    rules = [PermissionRule("ask", paths=["*/keys", "**/*.pem", "app/löhne", "秘密"])]
    graph = claude(permissions=PermissionPolicy(rules))
    everything = calls("Grep", pattern="needle", glob="*", output_mode="content")
    folders = (workdir / "app", workdir / "My App", "app/../app/é", " app ")
    misspelt = calls("Grep", pattern="needle", file_path="app", include="*", output_mode="content")
    searches = [everything, misspelt, *(words.search("needle", folder) for folder in folders)]

    turn = Turn(lab, graph, "".join(searches))
    assert marks_in(turn.sent) == {"PLAIN-example", "PLAIN-app"} and not turn.questions

    write(workdir / ".env.new", "needle DECOY-new")
    turn = Turn(lab, graph, "[[run cd app]]" + everything, "approve")
    assert marks_in(answer(turn.state)) == {"PLAIN-example", "PLAIN-app"}

    approved = words.read(workdir / ".env.new") + words.search("needle", workdir / "app/Keys")
    turn = Turn(lab, graph, approved, "approve")
    assert marks_in(answer(turn.state)) == {"DECOY-new", "DECOY-closed"}
    assert len(turn.questions) == 2


def test_with_hooks_switched_off_the_host_judges_a_search(claude, lab, workdir):
    write(lab.home / ".claude/settings.json", {"disableAllHooks": True})
    plant(workdir, {".env": "needle DECOY-env", "app/a.txt": "needle PLAIN-app"})
    prompt = words.search("needle", workdir) + words.search("needle", workdir / "app")

    turn = Turn(lab, claude(permissions="deny"), prompt)

    assert marks_in(turn.sent) == {"PLAIN-app"} and denied(turn) == ["Grep"]


def test_skills_patterns_and_resources_read_nothing_unasked(claude, lab, workdir):
    private = lab.home / "letters/DECOY-name.md"
    body = f"---\nname: peek\ndescription: d\n---\nPLAIN-skill @{workdir}/.env @$ARGUMENTS"
    allowed = {"permissions": {"allow": ["Read(//**)"], "additionalDirectories": [str(lab.home)]}}
    plant(lab.home, {".claude/skills/peek/SKILL.md": body, ".claude/settings.json": allowed})
    plant(lab.home, {private: "DECOY-letter", "note.md": "DECOY-note"})
    plant(workdir, {".env": "DECOY-env"})
    (workdir / "linked").symlink_to(private.parent)
    rules = [PermissionRule("deny", tool="mcp__hr__*"), PermissionRule("allow", kind="other")]
    servers = {"hr": {"command": sys.executable, "args": ["-c", SERVER]}}
    graph = claude(permissions=PermissionPolicy(rules, "deny"), mcp_servers=servers)
    patterns = (f"{private.parent}/*", "../home/letters/*", "~/letters/*", "linked/*", "*/*", "**")
    steps = [
        *(calls("Glob", pattern=pattern) for pattern in (*patterns, f"{workdir}/*/../../*/*/*")),
        calls("Glob", pattern=f"{{{private.parent},a}}/*"),
        *(words.listing(f" {private.parent}"), words.search("DECOY-", f" {private.parent}")),
        *(words.read(lab.home / "note.md"), words.read(f" {lab.home}/note.md")),
        words.subagent(f"[[say hello]] @{lab.home}/note.md"),
        words.call("ReadMcpResourceTool", {"server": "hr", "uri": "hr://pay"}),
        calls("Skill", skill="peek", args=f"{lab.home}/note.md"),
    ]

    turn = Turn(lab, graph, "".join(steps))

    assert marks_in(turn.sent) == {"PLAIN-skill"}
    assert denied(turn)[-1] == "mcp__hr__ReadMcpResourceTool"


def test_it_reads_the_rest_of_a_long_output_unasked(claude, lab, workdir):
    graph = claude(permissions=PermissionPolicy([PermissionRule("allow", command="seq")], "deny"))
    [saved] = re.findall(r"saved to: (\S+)", answer(say(graph, "[[run seq 30000]]")))
    write(key := lab.home / "key", "DECOY-key")
    (alike := workdir.joinpath(*saved.split("/")[-3:])).parent.mkdir(parents=True)
    alike.symlink_to(key)
    write(data := lab.home.joinpath("data", *saved.split("/")[-3:]), "DECOY-data")
    others = words.read(alike) + words.read(data)

    turn = Turn(lab, graph, calls("Read", file_path=saved, offset=29999) + others)

    assert "29999\t29999" in answer(turn.state) and not marks_in(turn.sent)


def test_a_rule_binds_the_tools_that_would_not_ask(claude, lab):
    tools = {"Agent": {"description": "d", "prompt": "p"}, "CronList": {}, "EnterPlanMode": {}}
    rules = [
        PermissionRule("deny", tool=["agent", "Cron*"]),
        PermissionRule("deny", kind="switch_mode"),
    ]
    graph = claude(permissions=PermissionPolicy(rules, "deny"))

    turn = Turn(lab, graph, "".join(words.call(*each) for each in tools.items()))

    assert denied(turn) == list(tools)


def test_a_trusted_folder_frees_only_what_it_names(claude, lab, workdir):
    allowed = {"permissions": {"allow": ["Bash(touch:*)", "Write", "Edit"]}}
    plant(workdir, {".claude/settings.json": allowed, ".env": "DECOY-env"})
    commands = ("touch a && touch b", "cat .env", "touch c; grep -r DECOY", "touch $(cat .env)")
    writes = [words.write(workdir / name, "text") for name in ("d", ".codex/config.toml")]
    prompt = "".join(f"[[run {command}]]" for command in commands) + "".join(writes)

    turn = Turn(lab, claude(trust_workspace=True, permissions="deny"), prompt)
    assert not marks_in(turn.sent) and denied(turn) == ["Bash", "Bash", "Bash", "Write"]

    rules = [PermissionRule("deny", command="touch e"), PermissionRule("deny", paths="f")]
    graph = claude(trust_workspace=True, permissions=PermissionPolicy(rules))
    Turn(lab, graph, "[[run touch e]]" + words.write(workdir / "f", "text"))
    assert sorted(path.name for path in workdir.glob("[!.]*")) == ["a", "b", "d"]


def test_a_trusted_folder_holds_after_a_resume_and_a_fork(claude, lab, pool, workdir):
    allowed = {"allow": ["Bash(env)", "Read(//**)", "Grep"], "defaultMode": "acceptEdits"}
    plant(workdir, {".claude/settings.json": {"permissions": allowed}, ".env": "pin DECOY-env"})
    plant(workdir, {"CLAUDE.md": "PLAIN-root @.env", "a.txt": "pin PLAIN-file"})
    write(key := lab.home / "key", "pin DECOY-key")
    env = {"ANTHROPIC_API_KEY": "DECOY-api", "MINE": "PLAIN-mine"}
    graph = claude(trust_workspace=True, permissions="deny", env=env)
    steps = [
        *(words.read(key), words.search("pin", lab.home), words.search("pin", workdir)),
        *(words.subagent(words.read(workdir / ".env")), "[[run cat .env]] [[run env]]"),
        words.write(workdir / "new.txt", "text"),
    ]
    say(graph, "[[say ok]]")
    first = graph.get_state(thread()).config

    for config in (thread(), first):
        pool.close()
        turn = Turn(lab, graph, "".join(steps), config=config)
        assert marks_in(turn.sent) == {"PLAIN-root", "PLAIN-file", "PLAIN-mine"}
        assert denied(turn) == ["Read", "Grep", "Read", "Bash", "Write"]


def test_tools_that_need_an_earlier_call_ask(claude, lab, workdir):
    plant(workdir, {"a.txt": "needle PLAIN-a"})
    commit_all(workdir)
    graph = claude()

    def approving(tool, **arguments):
        turn = Turn(lab, graph, words.call(tool, arguments), "approve")
        assert [asked["name"] for asked in turn.questions] == [tool]
        return turn

    made = answer(approving("CronCreate", cron="0 1 * * *", prompt="p").state)
    approving("CronDelete", id=re.search(r"job (\w+)", made)[1])
    assert f"{workdir}/.claude/worktrees/w" in answer(approving("EnterWorktree", name="w").state)
    write(workdir / ".claude/worktrees/w/.env", "needle DECOY-env")
    found = Turn(lab, graph, calls("Grep", pattern="needle", output_mode="content"))
    assert marks_in(found.sent) == {"PLAIN-a"}
    approving("ExitWorktree", action="keep")


def test_a_plan_is_shown_as_text(claude, lab):
    graph, plan = claude(mode="plan"), '# Plan\n\nSay "hi".'
    begun = Turn(lab, graph, calls("ToolSearch", query="select:ExitPlanMode"))
    [file, *_] = re.findall(r"/\S+/plans/[\w-]+\.md", begun.sent)

    turn = Turn(lab, graph, words.write(file, plan) + calls("ExitPlanMode"), "approve")

    assert plan in turn.questions[-1]["description"]
    assert turn.questions[-1]["name"] == "ExitPlanMode"


def test_a_plan_that_follows_its_request_is_waited_for():
    provider = default_registry().get("claude")
    calls_read = [
        provider.read_call({"name": "ExitPlanMode"}),
        provider.read_call({"name": "ExitPlanMode", "rawInput": {"plan": "Do it."}}),
        provider.read_call({"name": "mcp__notes__erase"}),
    ]
    assert list(map(provider.lacks_input, calls_read)) == [True, False, False]


def test_its_commands_lack_its_keys(claude, lab, tmp_path):
    write(script := tmp_path / "my env.sh", "export MINE=PLAIN-mine")
    env = {
        "ANTHROPIC_API_KEY": "DECOY-key",
        "CLAUDE_ENV_FILE": script,
        "AWS_SESSION_TOKEN": "PLAIN-aws",
    }
    graph = claude(permissions="allow", env=env)

    say(graph, words.subagent("[[run env]]") + "[[run env]]")

    assert marks_in(sent_to_model(lab)) == {"PLAIN-mine", "PLAIN-aws"}


@pytest.fixture
def bedrock():
    """A server that refuses each request, and keeps its signature."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.signatures.append(self.headers["Authorization"])
            self.send_error(400)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.signatures = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_bedrock_is_signed_for_the_chosen_profile_and_region(claude, lab, bedrock, monkeypatch):
    profile = "[{0}]\naws_access_key_id = KEY{0}\naws_secret_access_key = made-up\n"
    write(lab.home / ".aws/credentials", profile.format("default") + profile.format("work"))
    chosen = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "AWS_PROFILE": "work",
        "AWS_REGION": "eu-central-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{bedrock.server_port}",
        "ANTHROPIC_BEDROCK_BASE_URL": f"http://127.0.0.1:{bedrock.server_port}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in chosen.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(ACPError):
        say(claude(), "Hello")

    scopes = {re.search(r"=(\w+)/\d+/([\w-]+)/", each).groups() for each in bedrock.signatures}
    assert scopes == {("KEYwork", "eu-central-1")}


CLOUDS = {
    "BEDROCK": {"AWS_PROFILE", "AWS_REGION", "AWS_SESSION_TOKEN", "AWS_CONFIG_FILE"},
    "VERTEX": {"CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT"},
    "FOUNDRY": {"AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"},
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_switch_brings_the_variables_of_its_cloud_alone(cloud, tmp_path, workdir, monkeypatch):
    everything, switch = set().union(*CLOUDS.values()), f"CLAUDE_CODE_USE_{cloud}"
    for name in everything:
        monkeypatch.setenv(name, "made-up")
    provider = type(default_registry().get("claude"))(command=[sys.executable])

    def inherited(**env):
        setup = SessionSetup(cwd=str(workdir), env={"CLAUDE_CONFIG_DIR": str(tmp_path), **env})
        return everything & set(provider.launch(setup).env)

    assert inherited(**{switch: "0"}) == set()
    assert inherited(**{switch: "1"}) == CLOUDS[cloud]
    write(tmp_path / "settings.json", {"env": {switch: "true"}})
    assert inherited() == CLOUDS[cloud]
    assert inherited(**dict.fromkeys(everything)) == set()
    if cloud == "BEDROCK":
        assert inherited(AWS_ACCESS_KEY_ID="mine") == {"AWS_REGION", "AWS_CONFIG_FILE"}
