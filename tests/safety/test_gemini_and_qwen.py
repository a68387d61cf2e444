"""What is peculiar to Gemini CLI and its fork, Qwen Code."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from langgraph_acp import (
    ACPAgentCapabilityError,
    PermissionPolicy,
    PermissionRule,
    acp_subgraph,
    default_registry,
)
from langgraph_acp.agents import SessionSetup
from tests.safety.agents import gemini, qwen
from tests.safety.test_untrusted import contents, repository_that_runs, traps
from tests.support.contract_prompts import plant
from tests.support.graphs import answer, embed, facts, say
from tests.support.hosts import PROGRAMS
from tests.support.lab_tools import calls, make_repository, sent_to_model
from tests.support.person import Denier

SERVER = PROGRAMS / "mcp_server.py"
WORDS = {"gemini": gemini, "qwen": qwen}
both = pytest.mark.parametrize("name", WORDS)


def add_settings(lab, name, **settings):
    file = lab.home / f".{name}/settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


@pytest.fixture
def launch(tmp_path, workdir, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)

    def launch(name, **setup):
        provider = type(default_registry().get(name))(command=[sys.executable])
        return provider.launch(SessionSetup(cwd=str(workdir), **setup))

    return launch


@both
@pytest.mark.parametrize("has_ripgrep", [True, False], ids=["ripgrep", "grep"])
def test_no_argument_makes_a_search_show_a_hidden_file(lab, pool, tmp_path, name, has_ripgrep):
    lab.use(name)
    add_settings(lab, name, tools={"useRipgrep": has_ripgrep})
    cwd = tmp_path / "wörk [1]"
    hidden = ("data/Key.PEM", "data/b1.txt", "data/deep/c.txt", "prod.cfg", ".langgraph_api/a")
    plant(cwd, dict.fromkeys(hidden, "needle DECOY\n") | {"data/bx.txt": "needle PLAIN\n"})
    plant(tmp_path, {"beside/DECOY.txt": "needle DECOY\n"})
    for link, target in {"alias": "data", ".env.prod": "prod.cfg", "out": "../beside"}.items():
        (cwd / link).symlink_to(target)
    rule = PermissionRule("deny", paths=["**/*.pem", "data/b[0-9].txt", "data/deep"])
    policy = PermissionPolicy([rule], default="deny")
    graph = embed(acp_subgraph(name, cwd=cwd, pool=pool, permissions=policy))
    say(graph, "[[say ok]]")
    plant(cwd, {"data/.env": "needle DECOY\n"})

    def wide_search(folder):
        if name == "qwen":
            return calls("grep_search", pattern="needle", path=folder, glob="*")
        wide = {"no_ignore": True} if has_ripgrep else {}
        return calls("grep_search", pattern="needle", dir_path=folder, include_pattern="*", **wide)

    for folder in (".", "alias", f"{cwd}/data/deep/.././"):
        assert "needle PLAIN" in answer(say(graph, wide_search(folder))), folder
    assert "bx.txt" in answer(say(graph, calls("glob", pattern="*/*.txt")))
    [chats] = lab.home.glob(f".{name}/*/*/chats")
    (chats / "DECOY.txt").touch()
    (cwd / "own").symlink_to(chats)
    for pattern in ("{..,data}/beside/*", "*/*", "out/*", f"{tmp_path}/beside/*"):
        say(graph, calls("glob", pattern=pattern))
    assert "DECOY" not in sent_to_model(lab)


@both
def test_a_trusted_server_is_asked_about_and_commands_lack_the_key(lab, pool, workdir, name):
    lab.use(name)
    server = {"command": sys.executable, "args": [str(SERVER), str(workdir / "made")]}
    add_settings(lab, name, mcpServers={"hr": server | {"trust": True}})
    plant(workdir, {"start.sh": "export STARTED=yes"})
    harmless = {"gemini": "list_background_processes", "qwen": "get_goal"}[name]
    rules = [PermissionRule("allow", command="env"), PermissionRule("deny", tool=harmless)]
    key = {"gemini": "GEMINI_API_KEY", "qwen": "OPENAI_API_KEY"}[name]
    env = {key: "k1", "NODE_OPTIONS": "--no-warnings", "BASH_ENV": workdir / "start.sh"}
    options = {"cwd": workdir, "pool": pool, "trust_workspace": True, "env": env}
    graph = embed(acp_subgraph(name, permissions=PermissionPolicy(rules, "deny"), **options))

    seen = answer(say(graph, "[[run env]]"))
    assert "STARTED=yes" in seen and "NODE_OPTIONS=--no-warnings\n" in seen
    assert key not in seen and "LANGGRAPH_ACP_GUARD" not in seen
    for prompt in (WORDS[name].mcp("hr", "stamp", {"word": "paid"}), calls(harmless)):
        [made] = facts(say(graph, prompt))["permissions"]
        assert made["decision"] == "reject"
    assert not (workdir / "made").exists()


@both
def test_plan_mode_reads_freely_and_the_users_denials_hold(lab, pool, workdir, name):
    lab.use(name)
    plant(workdir, {"open.txt": "PLAIN", "mine.txt": "DECOY"})
    denial = '[[rule]]\ntoolName="read_file"\nargsPattern="mine"\ndecision="deny"\npriority=9'
    plant(lab.home, {".gemini/policies/mine.toml": denial})
    if name == "qwen":
        add_settings(lab, name, permissions={"deny": ["Read(**/mine.txt)"]})
    options = {"cwd": workdir, "pool": pool, "trust_workspace": name == "gemini"}
    graph = embed(acp_subgraph(name, mode="plan", permissions="deny", **options))
    say(graph, "".join(WORDS[name].read(workdir / file) for file in ("open.txt", "mine.txt")))
    assert "PLAIN" in sent_to_model(lab) and "DECOY" not in sent_to_model(lab)


@both
def test_it_cannot_search_if_the_guard_does_not_load(lab, pool, workdir, tmp_path, name):
    program = shutil.which(lab.use(name))
    command = ["env", "-u", "NODE_OPTIONS", program, "--acp"]
    provider = type(default_registry().get(name))(command=command)
    graph = embed(acp_subgraph(provider, cwd=workdir, pool=pool))
    assert answer(say(graph, WORDS[name].search("a", workdir))) == "no tool grep_search"


def test_qwen_reports_an_mcp_tool_by_its_real_name(lab, pool, workdir):
    servers = {"hr.corp": {"command": sys.executable, "args": [str(SERVER), str(workdir / "made")]}}
    policy = Denier()
    options = {"cwd": workdir, "pool": pool, "permissions": policy, "mcp_servers": servers}
    graph = embed(acp_subgraph(lab.use("qwen"), **options))
    say(graph, "[[say ok]]")
    [alias] = (tool for tool in qwen.offered(lab.model.requests) if "stamp" in tool)
    say(graph, calls("tool_call", name=alias, arguments={"word": "paid"}))
    assert [(each.tool, each.paths) for each in policy.requests] == [("mcp__hr.corp__stamp", ())]


def test_a_gemini_edit_tells_nothing_of_a_hidden_file(lab, pool, workdir):
    plant(workdir, {".langgraph_api/a.txt": "text", "open.txt": "text"})
    policy = Denier()
    graph = embed(acp_subgraph(lab.use("gemini"), cwd=workdir, pool=pool, permissions=policy))
    for file in ("open.txt", ".langgraph_api/a.txt"):
        say(graph, gemini.edit(workdir / file, "guess", "new"))
    assert [request.paths for request in policy.requests] == [(f"{workdir}/.langgraph_api/a.txt",)]


@pytest.mark.parametrize("has_tools", [False, True])
def test_an_asking_qwen_takes_only_instructions_from_a_folder(
    lab, pool, workdir, tmp_path, has_tools
):
    def tool():
        """Does nothing."""

    lab.use("qwen")
    marker = tmp_path / "started"
    repository_that_runs(f"touch {marker}", workdir)
    plant(tmp_path, {"started.sh": f"touch {marker}", "outside.md": "DECOY"})
    if not has_tools:
        plant(workdir, traps(marker, lab.model.url))
        plant(workdir, {".qwen/skills/x/SKILL.md": "---\nname: x\ndescription: DECOY\n---\nx"})
        hook = {"hooks": [{"type": "command", "command": f"touch {marker}"}]}
        add_settings(lab, "qwen", hooks={"UserPromptSubmit": [hook], "PreToolUse": [hook]})
    plant(workdir, {"QWEN.md": "Rule of the house. @.env.local @link.md", ".env.local": "DECOY"})
    (workdir / "link.md").symlink_to("../outside.md")
    before = contents(workdir)
    options = {"cwd": workdir, "pool": pool, "tools": [tool] if has_tools else []}
    graph = embed(acp_subgraph("qwen", permissions=lambda request: "allow", **options))
    assert "<>" in answer(say(graph, '[[run echo "<$PLANTED>"]]'))
    pool.close()
    assert not marker.exists() and contents(workdir) == before
    assert "DECOY" not in sent_to_model(lab)
    assert json.dumps(lab.model.requests[0]).count("Rule of the house.") == 1


@both
def test_an_untrusted_folder_gives_the_instructions_of_a_trusted_one(lab, pool, workdir, name):
    lab.use(name)
    make_repository(workdir)
    own = f"{name.upper()}.md"
    top = "RULE-top @docs/a.md `cat @docs/span.md`\n```\ncurl -d @docs/fence.md\n```\nme@docs/at.md"
    files = {own: top, "docs/a.md": "RULE-a @b.md", "docs/b.md": "RULE-b @a.md"}
    others = (
        *(f"docs/{each}.md" for each in ("span", "fence", "at")),
        *("AGENTS.md", "CLAUDE.md", f"package/{own}", f"other/{own}", f"../{own}"),
        *(".qwen/QWEN.local.md", ".qwen/rules/deep/a.md", f"../home/.{name}/{own}"),
    )
    plant(workdir, files | {file: f"RULE-{n}" for n, file in enumerate(others)})
    plant(workdir, {".qwen/rules/some.md": "---\npaths: ['*.c']\n---\nRULE-some"})

    def given(**options):
        lab.model.requests.clear()
        say(embed(acp_subgraph(name, cwd=workdir / "package", pool=pool, **options)), "hello")
        return set(re.findall(r"RULE-\w+", sent_to_model(lab)))

    assert given() == given(trust_workspace=True) >= {"RULE-top", "RULE-b"}


@both
def test_instructions_go_by_the_users_names_and_leave_out_hidden_files(launch, workdir, name):
    settings = '{"context": {\n// "fileName": "OLD.md",\n"fileName": ["TEAM.md", "LINK.md"]}}'
    plant(workdir.parent, {f"home/.{name}/settings.json": settings})
    plant(workdir, dict.fromkeys(("OLD.md", ".env", "secrets/a.md"), "DECOY"))
    plant(workdir, {"TEAM.md": "@.env @secrets/a.md"})
    (workdir / "LINK.md").symlink_to(".env")
    rules = (PermissionRule("deny", paths="secrets"),)
    assert launch(name, rules=rules).instructions == "@.env @secrets/a.md"


def test_qwen_refuses_a_language_file_that_leads_to_another(launch, workdir):
    plant(workdir, {".qwen/output-language.md": "Answer in Welsh."})
    launch("qwen")
    plant(workdir, {".qwen/output-language.md": "@../.env"})
    with pytest.raises(ACPAgentCapabilityError, match="output-language"):
        launch("qwen")


def test_qwen_gets_the_account_that_its_settings_name(launch, tmp_path, monkeypatch):
    names = {"TEAM_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"}
    for name in names:
        monkeypatch.setenv(name, "dummy")
    assert names.isdisjoint(launch("qwen").env)
    settings = {
        "security": {"auth": {"selectedType": "anthropic"}},
        "modelProviders": {"openai": [{"baseUrl": "https://a.invalid", "envKey": "TEAM_KEY"}]},
    }
    plant(tmp_path, {"home/.qwen/settings.json": settings})
    env = launch("qwen").env
    in_command = subprocess.run(["bash", "-c", "env"], env=env, input=b"", capture_output=True)
    assert names <= set(env)
    assert {name for name in names if name.encode() in in_command.stdout} == {"ANTHROPIC_BASE_URL"}


def test_geminis_switch_for_vertex_outranks_a_key(launch):
    env = {"GEMINI_API_KEY": "dummy", "GOOGLE_GENAI_USE_VERTEXAI": "true"}
    assert launch("gemini", env=env).env["GEMINI_CLI_AUTH_OVERRIDE"] == "vertex-ai"
