"""The variables and instruction files that an agent gets."""

import json

import pytest

from langgraph_acp import ACPOptionError, acp_subgraph, default_registry
from langgraph_acp.agents import SessionSetup
from langgraph_acp.agents.instructions import read_instructions
from tests.lab.lab import AGENTS
from tests.support.graphs import answer, say


def test_none_removes_a_variable(scripted, pool, monkeypatch):
    for name in ("MINE_A", "MINE_B", "MINE_C", "DO_NOT_TRACK"):
        monkeypatch.setenv(name, "1")
    agent = scripted.provider_with(inherit_env=["MINE_*"], env={"MINE_A": None, "OWN": "1"})
    node = acp_subgraph(agent, pool=pool, env={"MINE_B": None, "OWN": None, "NEVER_SET": None})

    env = json.loads(answer(say(node, "[[env]]")))
    assert {"MINE_C", "DO_NOT_TRACK"} <= env.keys()
    assert env.keys().isdisjoint({"MINE_A", "MINE_B", "OWN", "NEVER_SET"})


@pytest.mark.parametrize(("program", "has_registry"), [("npx", True), ("codex-acp", False)])
def test_npx_gets_its_registry(tmp_path, workdir, monkeypatch, program, has_registry):
    (tmp_path / program).touch(0o700)
    monkeypatch.setenv("npm_config_registry", "https://registry.invalid")
    setup = SessionSetup(cwd=str(workdir), env={"PATH": str(tmp_path), "HOME": str(tmp_path)})

    assert (
        "npm_config_registry" in default_registry().get("codex").launch(setup).env
    ) is has_registry


def test_an_instruction_file_that_links_to_a_secret_is_not_read(workdir):
    (workdir / ".env").write_text("DECOY")
    (workdir / "rules.md").write_text("Be brief.")
    (workdir / "AGENTS.md").symlink_to(".env")
    (workdir / "CLAUDE.md").symlink_to("rules.md")

    assert read_instructions(str(workdir), "AGENTS.md", "CLAUDE.md") == "Be brief."


@pytest.mark.parametrize("name", AGENTS)
def test_instructions_that_are_not_utf_8_are_refused(name, lab, pool, workdir):
    for file in ("AGENTS.md", "GEMINI.md"):
        (workdir / file).write_text("Règle", encoding="utf-16")

    with pytest.raises(ACPOptionError, match=r"(AGENTS|GEMINI)\.md is not UTF-8"):
        say(acp_subgraph(lab.use(name), cwd=workdir, pool=pool), "hello")
