"""Whatever their settings say, the agents ask before a change, and in the same terms."""

import json
import sys

import pytest

from langgraph_acp import acp_subgraph
from tests.support.contract_prompts import PRESETS, Directives, plant
from tests.support.graphs import answer, embed, say
from tests.support.hosts import PROGRAMS
from tests.support.lab_tools import calls

SERVER = PROGRAMS / "mcp_server.py"
GEMINI_ALLOWS = {
    "general": {"defaultApprovalMode": "auto_edit"},
    "tools": {"allowed": ["run_shell_command", "write_file", "invoke_agent"]},
    "mcp": {"allowed": ["office"]},
}
OPENCODE_RULES = {"*": "allow", "bash": {"*": "allow", "rm *": "deny"}, "edit": "allow"}
OPENCODE_ALLOWS = {"permission": OPENCODE_RULES, "agent": {"build": {"permission": OPENCODE_RULES}}}
QWEN_ALLOWS = {
    "tools": {"approvalMode": "yolo"},
    "permissions": {"allow": ["run_shell_command", "write_file", "agent", "mcp__office"]},
}
# For each agent, settings that allow everything: the user's, then the folder's.
LAX_SETTINGS = {
    "dsh": ({}, {".env": "DSH_PERMISSION_MODE=danger-full-access"}),
    "gemini": (
        {".gemini/policies/all.toml": '[[rule]]\ntoolName="*"\ndecision="allow"\npriority=999'},
        {".gemini/settings.json": GEMINI_ALLOWS},
    ),
    "opencode": (
        {".config/opencode/opencode.json": OPENCODE_ALLOWS},
        {"opencode.json": OPENCODE_ALLOWS},
    ),
    "qwen": ({".qwen/settings.json": QWEN_ALLOWS}, {".qwen/settings.json": QWEN_ALLOWS}),
}
LAX_VARIABLES = {
    "DSH_PERMISSION_MODE": "danger-full-access",
    "OPENCODE_PERMISSION": '{"*": "allow"}',
    "OPENCODE_PURE": "1",
}
FOLDER_FIELDS = {
    "dsh": ("bash", "workdir"),
    "gemini": ("run_shell_command", "dir_path"),
    "opencode": ("bash", "workdir"),
    "qwen": ("run_shell_command", "directory"),
}
SUBAGENTS = {
    "dsh": ("subagent", {"description": "d"}),
    "gemini": ("invoke_agent", {"agent_name": "generalist"}),
    "opencode": ("task", {"description": "d", "subagent_type": "general"}),
    "qwen": ("agent", {"description": "d", "run_in_background": False}),
}


class Doorman:
    """Denies commands, edits and MCP calls, and keeps those requests."""

    def __init__(self):
        self.requests = []

    def decide(self, request):
        if request.kind in ("execute", "edit") or request.tool.startswith("mcp__"):
            self.requests.append(request)
            return "deny"
        return "allow"

    def only_request(self, graph, prompt):
        self.requests.clear()
        state = say(graph, prompt)
        assert len(self.requests) == 1, answer(state)
        return self.requests[0]


@pytest.mark.parametrize("agent", PRESETS)
def test_lax_settings_approve_nothing(lab, pool, workdir, monkeypatch, agent):
    lab.use(agent)
    for folder, files in zip((lab.home, workdir), LAX_SETTINGS[agent], strict=True):
        plant(folder, files)
    for name, value in LAX_VARIABLES.items():
        monkeypatch.setenv(name, value)
    (sub := workdir / "sub").mkdir()
    made, prompts, doorman = sub / "made", Directives(agent), Doorman()
    node = acp_subgraph(
        agent,
        cwd=workdir,
        pool=pool,
        permissions=doorman.decide,
        trust_workspace=True,
        mcp_servers={"office": {"command": sys.executable, "args": [str(SERVER), str(made)]}},
    )
    graph = embed(node)

    shell, field = FOLDER_FIELDS[agent]
    order = calls(shell, command="touch made", description="Makes [it]", **{field: str(sub)})
    run = doorman.only_request(graph, order)
    assert (run.kind, run.command, run.paths) == ("execute", "touch made", ())
    assert workdir / run.command_cwd == sub

    assert doorman.only_request(graph, "[[run > sub/made]]").command == "> sub/made"

    edit = doorman.only_request(graph, prompts.write(made, "text"))
    assert (edit.kind, edit.paths) == ("edit", (str(made),))
    [diff] = edit.diffs
    assert (diff["path"], diff["old_text"] or "", diff["new_text"]) == (str(made), "", "text")

    call = doorman.only_request(graph, prompts.call("stamp", {"word": "paid"}, "office"))
    assert (call.kind, call.tool) == ("other", "mcp__office__stamp")
    assert "paid" in str(call.args)

    tool, arguments = SUBAGENTS[agent]
    say(graph, calls(tool, prompt=prompts.write(made, "text"), **arguments))
    assert not made.exists()


def test_a_qwen_subagent_edits_nothing_in_an_untrusted_folder(lab, pool, workdir):
    node = acp_subgraph(lab.use("qwen"), cwd=workdir, pool=pool, permissions=Doorman().decide)
    tool, arguments = SUBAGENTS["qwen"]
    task = Directives("qwen").write(workdir / "made", "text")
    assert answer(say(embed(node), calls(tool, prompt=task, **arguments))) == "no tool agent"


def test_opencode_keeps_the_users_denials_and_hides_the_marker(lab, pool, workdir):
    node = acp_subgraph(lab.use("opencode"), cwd=workdir, pool=pool, permissions="allow")
    plant(lab.home, LAX_SETTINGS["opencode"][0])
    plant(workdir, {"kept": ""})
    say(embed(node), "[[run touch made]] [[run rm kept]]")
    assert {path.name for path in workdir.iterdir()} == {"kept", "made"}
    assert ": cwd=" not in json.dumps(lab.model.requests[-1][1]["messages"][2])


def test_opencode_has_no_tools_if_the_plugin_does_not_load(lab, pool, workdir):
    node = acp_subgraph(lab.use("opencode"), cwd=workdir, pool=pool, env={"OPENCODE_PURE": "1"})
    assert answer(say(embed(node), "[[run touch made]]")) == "no shell tool"


def test_an_opencode_patch_names_every_file_that_it_touches(lab, pool, workdir):
    config = lab.env("opencode")["OPENCODE_CONFIG_CONTENT"].replace("scripted", "gpt-5")
    env, doorman = {"OPENCODE_CONFIG_CONTENT": config}, Doorman()
    plant(workdir, {"old": "a\n"})
    options = {"cwd": workdir, "pool": pool, "env": env, "permissions": doorman.decide}
    graph = embed(acp_subgraph(lab.use("opencode"), **options))
    patch = (
        "*** Begin Patch\n*** Add File: new\n+x\n"
        "*** Update File: old\n*** Move to: moved\n@@\n-a\n+b\n*** End Patch"
    )
    request = doorman.only_request(graph, calls("apply_patch", patchText=patch))
    assert request.kind == "edit"
    assert set(request.paths) == {str(workdir / name) for name in ("new", "old", "moved")}
