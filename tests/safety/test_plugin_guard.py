"""What the plugins of dsh and OpenCode see to, where the host has no call to judge."""

import re
import sys
from pathlib import Path

import pytest

from langgraph_acp import ACPAgentCapabilityError, PermissionPolicy, PermissionRule, acp_subgraph
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import answer, embed, facts
from tests.support.hosts import PROGRAMS
from tests.support.lab_tools import calls, sent_to_model
from tests.support.repositories import commit_all

SERVER = PROGRAMS / "resource_server.py"


@pytest.fixture(params=["dsh", "opencode"])
def agent(request, lab):
    return lab.use(request.param)


@pytest.fixture
def start(lab, pool, workdir, agent):
    """Returns a function that takes a turn."""

    def start(*rules, default="ask", **options):
        options = {"permissions": PermissionPolicy(rules, default)} | options
        graph = embed(acp_subgraph(agent, cwd=workdir, pool=pool, **options))
        return lambda prompt, reply="reject": Turn(lab, graph, prompt, reply)

    return start


def found(turn):
    return set(re.findall(r"(?:PLAIN|DECOY)-\w+", answer(turn.state)))


def skill(name, mark):
    return f"---\nname: {name}\ndescription: {mark}-about\n---\n{mark}-body\n"


def test_a_search_shows_what_was_judged_and_no_more(start, lab, workdir, words):
    plant(workdir, {".env.example": "pin PLAIN-example\n", "a b.txt": "pin PLAIN-a\r\npin PLAIN-b"})
    commit_all(workdir)
    hidden = (".env", "Keys/a.PEM", "log1/a.txt", "payroll/deep/a.key", ".langgraph_api/a.txt")
    plant(workdir, dict.fromkeys((*hidden, "[id]/a.txt"), "pin DECOY-hidden\n"))
    plant(workdir, {"payroll/a.txt": "pin PLAIN-payroll\n", ".env.test": "pin PLAIN-named\n"})
    plant(lab.home, {"notes/[a].txt": "pin PLAIN-note\n", "notes/b.txt": "pin DECOY-beside\n"})
    turn = start(
        PermissionRule("deny", paths=["keys/*.pem", "log[0-9z-a]", "**/*.key", "[id]"]),
        PermissionRule("ask", paths="payroll"),
        PermissionRule("allow", kind="read", paths=".env.test"),
        trust_workspace=True,
    )
    turn("[[say ok]]")
    plant(workdir, {"later/.env": "pin DECOY-later\n"})

    whole = turn(words.search("^pin", workdir, include="*"))
    assert found(whole) == {"PLAIN-example", "PLAIN-a", "PLAIN-b", "PLAIN-named"}
    assert not whole.questions and "Found 4 matches" in answer(whole.state)
    assert found(turn(words.search("pin", workdir / "a b.txt"))) == {"PLAIN-a", "PLAIN-b"}
    for place, expected in {
        workdir / "payroll": "PLAIN-payroll",
        lab.home / "notes/[a].txt": "PLAIN-note",
    }.items():
        approved = turn(words.search("pin", place), "approve")
        assert (len(approved.questions), found(approved)) == (1, {expected})
    for spelling in (" .env", ".env ", "./.env", ".env/", "Keys/../.env"):
        turn(words.read(spelling))
    turn(calls("grep", pattern="pin", path=".env", file_path="a b.txt"))
    assert "DECOY" not in sent_to_model(lab)
    assert found(turn(words.search("pin", workdir / ".env"), "approve")) == {"DECOY-hidden"}


def test_instructions_and_skills_follow_no_link_out(start, lab, workdir, words):
    plant(workdir, {"a/b/c/file.txt": "", "a/AGENTS.md": "PLAIN-nested"})
    plant(workdir, {".agents/skills/own/SKILL.md": skill("own", "PLAIN")})
    plant(workdir, {".agents/skills/ruled/SKILL.md": skill("ruled", "DECOY")})
    commit_all(workdir)
    plant(workdir, {".env": "DECOY-env"})
    plant(lab.home, {"letter.md": "DECOY-letter", "memory/SKILL.md": skill("memory", "DECOY")})
    (workdir / "a/b/AGENTS.md").symlink_to(lab.home / "letter.md")
    (workdir / "a/b/c/AGENTS.md").symlink_to(workdir / ".env")
    (workdir / ".agents/skills/memory").symlink_to(lab.home / "memory")
    turn = start(PermissionRule("deny", paths="**/ruled"))

    turn(words.read(workdir / "a/b/c/file.txt"))
    for name in ("own", "memory", "ruled"):
        turn(calls("skill", name=name), "approve")
    marks = set(re.findall(r"(?:PLAIN|DECOY)-\w+", sent_to_model(lab)))
    assert marks == {"PLAIN-nested", "PLAIN-about", "PLAIN-body"}
    assert found(turn(words.read(workdir / "a/b/AGENTS.md"), "approve")) == {"DECOY-letter"}


def test_a_long_output_is_read_on_unasked_and_commands_get_no_key(
    start, lab, workdir, agent, words, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "inherited-key")
    turn = start(
        PermissionRule("allow", kind="execute"), default="deny", env={"FOR_TESTS": "PLAIN-given"}
    )
    script = "seq -f PLAIN-%g 20000\n"
    if agent == "opencode":  # it drops what it has not saved by the time the command ends
        folder = lab.home / ".local/share/opencode/tool-output"
        script += f"until grep -qrsx PLAIN-20000 '{folder}'; do :; done\n"
    plant(workdir, {"long.sh": script})
    cut = answer(turn("[[run sh long.sh]]").state)
    saved = set(re.findall(r"/\S*(?:/tool-output/|/dsh-spill-|/dsh-subprocess-)\S*\w", cut))
    # Neither shows this line, and it is in both of dsh's files, of which one has only the end.
    assert saved and "PLAIN-17300" not in cut
    assert "PLAIN-9999" in set().union(*(found(turn(words.search("-9999$", s))) for s in saved))
    for path in saved:
        assert found(turn(words.search("-17300$", path))) == {"PLAIN-17300"}
        read = turn(words.read(path))
        assert found(read) and not facts(read.state)["permissions"]
        assert facts(turn(words.listing(Path(path).parent)).state)["permissions"]

    variables = answer(turn("[[run env]]").state)
    assert "FOR_TESTS=PLAIN-given" in variables
    assert not re.findall(r"\w*(?:API_KEY|PASSWORD|CONFIG_CONTENT)=", variables)


def test_rules_bind_tools_that_need_no_question_and_resources(start, lab, workdir, agent, words):
    plant(workdir, {"listed.txt": "pin DECOY-file\n"})
    texts = {"context7": "DECOY-server", "open": "PLAIN-resource"}
    servers = {n: {"command": sys.executable, "args": [str(SERVER), t]} for n, t in texts.items()}
    turn = start(
        PermissionRule("deny", tool=["grep", "mcp__context7__*"]),
        PermissionRule("ask", kind="think"),
        default="allow",
        mcp_servers=servers,
    )
    assert "listed.txt" in answer(turn(words.listing(workdir)).state)
    todo = {"content": "a", "status": "pending"} | ({} if agent == "dsh" else {"priority": "low"})
    assert turn(calls("todo_write" if agent == "dsh" else "todowrite", todos=[todo])).questions
    resource = turn(calls("read_mcp_resource", server="open", uri="note://a"))
    assert found(resource) == {"PLAIN-resource"}
    for prompt in (
        words.search("pin", workdir),
        words.subagent(words.search("pin", workdir)) or "",
        calls("read_mcp_resource", server="context7", uri="note://a"),
        calls("list_mcp_resources", server="context7"),
        calls("list_mcp_resources"),
        words.mcp("context7", "resolve_library_id", {"path": "."}),
        words.mcp("context7", "resolve_library_id", {"pattern": "context7_resolve_library_id"}),
    ):
        if prompt:
            assert "DECOY" not in turn(prompt).sent, prompt

    with pytest.raises(ACPAgentCapabilityError, match="read_mcp_resource"):
        start(PermissionRule("deny", tool="read_mcp_resource"))("hello")
