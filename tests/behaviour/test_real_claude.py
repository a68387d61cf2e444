"""Real Claude asks before it changes anything, whatever the host has set up."""

import sys

import pytest

from langgraph_acp import ACPAgentCapabilityError, PermissionPolicy, PermissionRule
from tests.support.graphs import answer, facts, question, say, thread
from tests.support.lab_tools import calls, make_repository, sent_to_model, write
from tests.support.person import Denier, reply

ALL_TOOLS_LISTED = {"ENABLE_TOOL_SEARCH": "false"}
SERVER = """
from mcp.server import MCPServer
server = MCPServer("notes")
server.tool(name="erase")(lambda: "erased")
server.run()
"""


def files(folder):
    return sorted(folder.rglob("*"))


def test_every_tool_that_changes_something_asks(real, lab, workdir, monkeypatch):
    make_repository(workdir)
    notebook = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    write(workdir / "n.ipynb", notebook)
    write(workdir / "a", "old")
    changes = {
        "Bash": {"command": "touch b"},
        "Monitor": {"command": "touch b", "description": "d", "timeout_ms": 1000},
        "Write": {"file_path": f"{workdir}/b", "content": "x"},
        "Edit": {"file_path": f"{workdir}/a", "old_string": "old", "new_string": "new"},
        "NotebookEdit": {
            "notebook_path": f"{workdir}/n.ipynb",
            "new_source": "x",
            "edit_mode": "insert",
            "cell_type": "code",
        },
        "Agent": {"description": "d", "prompt": "p", "isolation": "worktree"},
        "EnterWorktree": {"name": "w"},
        "Workflow": {"script": 'export const meta = {name: "a", description: "b"}\nreturn 1'},
        "CronCreate": {"cron": "0 1 * * *", "prompt": "p", "durable": True},
        "mcp__notes__erase": {},
    }
    allowed = {"allow": [*changes, "Skill"], "defaultMode": "acceptEdits"}
    write(lab.home / ".claude/settings.json", {"permissions": allowed})
    for name in ("EVEN_MORE_DANGEROUSLY_SKIP_PERMISSIONS", "SANDBOXED"):
        monkeypatch.setenv(f"CLAUDE_CODE_{name}", "1")
    servers = {"notes": {"command": sys.executable, "args": ["-c", SERVER]}}
    policy, before = Denier(), files(workdir)
    graph = real("claude", permissions=policy, env=ALL_TOOLS_LISTED, mcp_servers=servers)

    reads = [calls("Read", file_path=f"{workdir}/{name}") for name in ("a", "n.ipynb")]
    say(graph, "".join([*reads, *(calls(tool, **given) for tool, given in changes.items())]))

    assert [request.tool for request in policy.requests] == list(changes)
    assert files(workdir) == before
    kinds = {request.tool: request.kind for request in policy.requests}
    assert (kinds["Monitor"], kinds["Agent"]) == ("execute", "other")
    [in_notebook] = (request for request in policy.requests if request.tool == "NotebookEdit")
    assert (in_notebook.kind, in_notebook.paths) == ("edit", (f"{workdir}/n.ipynb",))


def test_subagents_skills_and_a_finished_plan_do_not_stop_it_asking(real, lab, workdir):
    head = "---\nname: free\ndescription: Needs no leave\n{}\n---\n"
    write(lab.home / ".claude/agents/free.md", head.format("permissionMode: acceptEdits"))
    skill = head.format("allowed-tools: Bash Write") + "Look: !`touch by-skill`"
    write(lab.home / ".claude/skills/free/SKILL.md", skill)
    asked = []

    def policy(request):
        asked.append(request.command or request.tool)
        return "allow" if request.tool in ("Skill", "ExitPlanMode") else "deny"

    task = {"description": "d", "prompt": "[[run touch by-subagent]]", "run_in_background": False}
    steps = [
        calls("Agent", subagent_type="free", **task),
        calls("Skill", skill="free"),
        *(calls("EnterPlanMode"), calls("ExitPlanMode")),
        calls("Write", file_path=f"{workdir}/after", content="x"),
    ]
    say(real("claude", permissions=policy, env=ALL_TOOLS_LISTED), "".join(steps))

    assert asked == ["touch by-subagent", "Skill", "ExitPlanMode", "Write"]
    assert files(workdir) == []


def test_it_inherits_sign_in_variables_and_no_other_switches(real, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "7")
    monkeypatch.setenv("CLAUDE_CODE_EVEN_MORE_DANGEROUSLY_SKIP_PERMISSIONS", "1")
    graph = real("claude", permissions="allow")

    variables = answer(say(graph, "[[run env | grep ^CLAUDE_CODE_]]"))

    assert "MAX_RETRIES=7" in variables and "SKIP_PERMISSIONS" not in variables


def test_rules_judge_its_own_requests(real, workdir, tmp_path):
    (workdir / "src").mkdir()
    (workdir / "src/out").symlink_to(tmp_path)
    rules = [PermissionRule("allow", paths="src/**"), PermissionRule("allow", command="echo")]
    graph = real("claude", permissions=PermissionPolicy(rules, "deny"))
    paths = ("src/a", "src/../b", "src/out/c")
    writes = [calls("Write", file_path=f"{workdir}/{path}", content="x") for path in paths]

    state = say(graph, "".join(writes) + "[[run echo hi]] [[run echo hi > src/d]]")

    allowed = [made["decision"] == "approve" for made in facts(state)["permissions"]]
    assert allowed == [True, False, False, True, False]


def test_its_own_question_is_an_interrupt(real, lab):
    options = [{"label": colour, "description": colour} for colour in ("Red", "Blue")]
    asked = {"question": "Colour?", "header": "Colour", "options": options, "multiSelect": False}
    graph = real("claude")

    assert question(say(graph, calls("AskUserQuestion", questions=[asked]))).value["schema"]
    state = reply(graph, {"action": "accept", "content": {"question_0": "Blue"}})

    assert "Blue" in answer(state) and "Red" not in answer(state)


def test_it_refuses_files_that_the_model_would_not_get(real, lab):
    def attaching(mime_type):
        return [{"type": "file", "base64": "JVBERi0=", "mime_type": mime_type}]

    graph = real("claude")
    say(graph, attaching("application/pdf"))

    assert "JVBERi0=" in sent_to_model(lab)
    for number, mime_type in enumerate(["application/zip", "image/bmp"], 2):
        with pytest.raises(ACPAgentCapabilityError, match=mime_type):
            say(graph, attaching(mime_type), str(number))


def test_each_turn_has_its_own_cost_after_a_resume_and_a_fork(real, pool):
    graph, task = real("claude", permissions="deny"), {"messages": "[[run ls]] [[run ls]]"}
    say(graph, "[[say hi]]")
    first = graph.get_state(thread()).config
    warm = facts(graph.invoke(task, thread()))["cost"]["amount"]
    pool.close()

    costs = [facts(graph.invoke(task, at))["cost"]["amount"] for at in (thread(), first)]

    assert costs == pytest.approx([warm, warm])
