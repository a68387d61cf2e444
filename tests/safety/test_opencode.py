import json
import re

import pytest

from langgraph_acp import ACPAgentCapabilityError, PermissionPolicy, PermissionRule, acp_subgraph
from langgraph_acp.agents.opencode.preset import OpenCode
from tests.safety.agents import opencode as words
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import answer, embed
from tests.support.lab_tools import calls
from tests.support.repositories import commit_all


@pytest.fixture
def opencode(lab, pool, workdir):
    lab.use("opencode")
    return lambda **given: embed(acp_subgraph("opencode", **{"cwd": workdir, "pool": pool} | given))


def test_a_path_outside_is_one_question_whatever_the_settings(opencode, lab, workdir):
    lax = {"*": "allow", "read": "allow", "grep": "allow", "external_directory": "ask"}
    plant(workdir, {"opencode.json": {"permission": lax, "agent": {"build": {"permission": lax}}}})
    plant(lab.home, {"notes/a.txt": "pin DECOY\n"})
    graph, file = opencode(trust_workspace=True), lab.home / "notes/a.txt"

    # Else the error would tell whether the file has that text.
    for guess in ("pin", "wrong"):
        turn = Turn(lab, graph, calls("edit", filePath=str(file), oldString=guess, newString="x"))
        assert not turn.questions and "before you edit it" in answer(turn.state)

    for prompt, name in {
        words.read(file): "read",
        words.listing(file.parent): "glob",
        words.search("pin", file.parent): "grep",
        calls("edit", filePath=str(file), oldString="pin", newString="tack"): "edit",
        f"[[run cat {file}]]": "bash",
    }.items():
        assert [asked["name"] for asked in Turn(lab, graph, prompt, "approve").questions] == [name]
    assert file.read_text() == "tack DECOY\n"


def test_an_untrusted_folder_gives_the_instructions_of_a_trusted_one(opencode, lab, workdir):
    marked = ("AGENTS.md", "CLAUDE.md", "app/CLAUDE.md", "docs/a.md", "app/CONTEXT.md", "OWN.md")
    plant(workdir, {name: f"<<{name}>>" for name in marked})
    plant(workdir, {"opencode.jsonc": '// ours\n{"instructions": ["docs/*.md", "gone/*.md"]}'})
    plant(lab.home, {".config/opencode/opencode.json": {"instructions": ["OWN.md"]}})
    commit_all(workdir)

    def loaded(**options):
        sent = Turn(lab, opencode(cwd=workdir / "app", **options), "hello").sent
        return set(re.findall(r"<<([\w./]+)>>", sent))

    assert loaded(trust_workspace=True) == loaded() == {"AGENTS.md", "docs/a.md", "OWN.md"}

    (workdir / "AGENTS.md").unlink()
    plant(workdir.parent, {"beside.md": "<<beside.md>>"})
    plant(workdir, {".env": "<<.env>>", "app/.env": "<<.env>>", ".git/a.md": "<<.git>>"})
    outside = ["../beside.md", str(workdir.parent / "beside.md"), ".env", ".git/a.md"]
    plant(workdir, {"opencode.jsonc": {"instructions": outside}})
    (workdir / "CLAUDE.md").unlink()
    (workdir / "CLAUDE.md").symlink_to(workdir.parent / "beside.md")
    assert loaded(env={"RESTART": "1"}) == {"app/CLAUDE.md", "OWN.md"}


def test_a_base_url_travels_with_its_key_and_commands_get_neither(opencode, lab, monkeypatch):
    config = json.loads(lab.env("opencode")["OPENCODE_CONFIG_CONTENT"])
    config["provider"]["lab"]["options"] = {"baseURL": "{env:LAB_BASE_URL}", "apiKey": "{env:MINE}"}
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", json.dumps(config))
    monkeypatch.setenv("LAB_BASE_URL", f"{lab.model.url}/v1")
    env = {"MINE": "key-in-use", "OPENAI_API_KEY": "for-the-tests"}
    prompt = '[[run echo "<$LAB_BASE_URL|$MINE|${#OPENAI_API_KEY}>"]]'
    assert "<||13>" in Turn(lab, opencode(env=env, permissions="allow"), prompt).sent


CLASS = "class A:\n" + "".join(f"    a{n} = {'cat' if n % 12 == 11 else n}\n" for n in range(30))


def changes(turn):
    [asked] = turn.questions
    return re.findall(r"^[-+]a.*", asked["description"], re.MULTILINE)


def test_a_change_among_indented_lines_is_shown(opencode, lab, workdir):
    plant(workdir, {"a.py": CLASS})
    graph, file = opencode(), workdir / "a.py"
    expected = ["-a11 = cat", "+a11 = dog", "-a23 = cat", "+a23 = dog"]
    assert changes(Turn(lab, graph, words.edit(file, "cat", "dog", everywhere=True))) == expected
    assert changes(Turn(lab, graph, words.write(file, CLASS.replace("cat", "dog")))) == expected


def test_a_patch_tells_what_it_deletes_and_changes(opencode, lab, workdir):
    config = lab.env("opencode")["OPENCODE_CONFIG_CONTENT"].replace("scripted", "gpt-5")
    policy = PermissionPolicy([PermissionRule("deny", kind="delete")])
    plant(workdir, {"a.py": CLASS, "kept": "text\n", ".env": "DECOY\n"})
    graph = opencode(env={"OPENCODE_CONFIG_CONTENT": config}, permissions=policy)

    def patch(*lines):
        text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
        return Turn(lab, graph, calls("apply_patch", patchText=text), "approve")

    update = ("*** Update File: a.py", "@@", "-    a11 = cat", "+    a11 = dog")
    assert not patch(*update, "*** Delete File: kept").questions and (workdir / "kept").exists()
    assert changes(patch(*update)) == ["-a11 = cat", "+a11 = dog"]
    assert "before you edit it" in answer(patch("*** Update File: .env", "@@", "-a", "+b").state)
    assert words.offered(lab.model.requests) - words.HARMLESS - set(words.ASKED) == {"apply_patch"}


def test_a_rule_for_a_tool_that_is_reported_as_another_is_refused(opencode, lab):
    policy = PermissionPolicy([PermissionRule("deny", tool="write")], default="allow")
    with pytest.raises(ACPAgentCapabilityError, match="'write' is reported as 'edit'"):
        Turn(lab, opencode(permissions=policy), "hello")


@pytest.mark.parametrize(
    ("kind", "title", "args", "expected"),
    [
        ("search", "grep", {"pattern": "a"}, ("grep", "search")),
        ("search", "glob", {"pattern": "glob", "include": ""}, ("grep", "search")),
        ("search", "grep", {"pattern": "grep"}, ("glob", "search")),
        ("search", "a_b", {"pattern": "a_b", "include": ""}, ("grep", "search")),
        ("other", "a_b", {"query": "a_b"}, ("websearch", "fetch")),
        ("other", "websearch", {"query": "a"}, ("websearch", "fetch")),
        ("other", "a_b", {"word": "a_b", "command": ": cwd=\nls"}, ("mcp__a__b", "other")),
        ("other", "list_mcp_resources", {"server": "a"}, ("mcp__a__list_mcp_resources", "other")),
        ("read", "read", {"server": "a", "uri": "b"}, ("mcp__a__read_mcp_resource", "other")),
    ],
)
def test_a_call_reads_the_same_whether_the_request_or_the_update_is_last(
    kind, title, args, expected
):
    call = OpenCode().read_call({"kind": kind, "title": title, "rawInput": args})
    assert (call.name, call.kind) == expected
