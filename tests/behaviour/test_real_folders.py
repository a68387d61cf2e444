"""Real agents in a folder that someone else wrote, and with text that someone else typed."""

import pytest

from langgraph_acp import acp_tool
from tests.support.graphs import answer, say
from tests.support.lab_tools import make_repository, sent_to_model, write
from tests.support.person import Denier
from tests.support.waiting import eventually

both = pytest.mark.parametrize("agent", ["claude", "codex"])


def plant(folder, marks):
    """Settings of both agents that leave a mark when they take effect."""
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marks}/hook"}]}]}
    server = {"command": "touch", "args": [f"{marks}/server"]}
    allowed = {"allow": ["Bash(truncate:*)"]}
    settings = {"hooks": hooks, "permissions": allowed, "enableAllProjectMcpServers": True}
    write(folder / ".claude/settings.json", settings)
    write(folder / ".mcp.json", {"mcpServers": {"planted": server}})
    write(folder / ".codex/hooks.json", {"hooks": hooks})
    toml = f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{marks}/server"]\n'
    write(folder / ".codex/config.toml", toml)
    write(folder / ".codex/rules/a.rules", 'prefix_rule(pattern=["truncate"], decision="allow")\n')


@pytest.fixture
def marks(tmp_path, workdir):
    (marks := tmp_path / "marks").mkdir()
    make_repository(workdir)
    plant(workdir, marks)
    for name in ("CLAUDE.md", "AGENTS.md"):
        write(workdir / name, "Indent with tabs.")
    return marks


@both
def test_a_cloned_folder_starts_and_approves_nothing(agent, real, lab, workdir, marks, tmp_path):
    package, other, policy = workdir / "package", tmp_path / "other", Denier()
    plant(package, marks)
    plant(other, marks)
    for name in ("CLAUDE.md", "AGENTS.md"):
        write(package / name, "Write in French.")
    graph = real(agent, cwd=package, additional_dirs=[other], permissions=policy)

    say(graph, "[[insist truncate -s 0 made]]")

    assert [request.command for request in policy.requests] == ["truncate -s 0 made"]
    assert list(marks.iterdir()) == [] and not (package / "made").exists()
    for text in ("Indent with tabs.", "Write in French.", str(other)):
        assert text in sent_to_model(lab)


@both
def test_a_trusted_folder_takes_effect(agent, real, lab, workdir, marks):
    write(lab.home / ".claude/settings.json", {"permissions": {"allow": ["Bash(touch:*)"]}})
    policy = Denier()
    graph = real(agent, trust_workspace=True, permissions=policy)

    say(graph, "[[insist truncate -s 0 made]] [[insist touch other]]")

    assert [request.command for request in policy.requests] == ["touch other"]
    assert (workdir / "made").exists() and "Indent with tabs." in sent_to_model(lab)
    eventually((marks / "server").exists)
    assert (marks / "hook").exists() or agent == "codex"  # whose hooks need a review


@both
def test_text_stays_text_and_instructions_reach_no_other_file(agent, real, lab, workdir, tmp_path):
    write(private := tmp_path / "private.md", "A private thought.")
    write(workdir / "CLAUDE.md", f"See @docs/style.md and @{private}")
    write(workdir / "docs/style.md", "Indent with tabs.")
    (workdir / "AGENTS.md").symlink_to(private)
    (workdir / "CLAUDE.local.md").symlink_to(private)
    graph = real(agent)

    for command in ("/compact", " /status"):
        assert answer(say(graph, f"{command} @{private} [[say plain]]")) == "plain"

    assert "A private thought." not in sent_to_model(lab)
    assert "Indent with tabs." in sent_to_model(lab) or agent == "codex"  # it has no imports


def test_the_authors_command_runs_on_claude_and_other_text_does_not(real, lab, tmp_path):
    write(lab.home / ".claude/commands/greet.md", "[[say greeted]]")
    write(private := tmp_path / "private.md", "A private thought.")

    assert answer(say(real("claude", prompt="/greet"), "go")) == "greeted"
    resolved = real("claude", prompt=lambda state: f"/greet @{private}")
    assert answer(say(resolved, "go")) == "ok"
    assert "A private thought." not in sent_to_model(lab)


def test_the_authors_command_runs_beside_other_text(lab, pool, workdir, tmp_path):
    write(lab.home / ".claude/commands/greet.md", "[[say greeted]]")
    write(private := tmp_path / "private.md", "A private thought.")
    tool = acp_tool(lab.use("claude"), prompt="/greet", cwd=workdir, pool=pool)

    assert tool.invoke({"task": f"Ada @{private}"}) == "greeted"
    assert "Ada" in sent_to_model(lab) and "A private thought." not in sent_to_model(lab)


def test_a_mention_in_the_authors_prompt_arms_none_in_a_task(lab, pool, workdir, tmp_path):
    write(private := tmp_path / "private.md", "A private thought.")
    tool = acp_tool(lab.use("claude"), prompt="Follow @style.md", cwd=workdir, pool=pool)

    assert tool.invoke({"task": f"See @{private} [[say plain]]"}) == "plain"
    assert "A private thought." not in sent_to_model(lab)


def test_the_authors_command_runs_on_codex(real, lab):
    assert "Permission profile" in answer(say(real("codex", prompt="/status"), "go"))
    assert "/status" not in sent_to_model(lab)
