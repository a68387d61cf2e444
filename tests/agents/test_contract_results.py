"""Every built-in agent keeps the contract, with the outcomes that the manual's table gives."""

import re
from pathlib import Path

import pytest

from langgraph_acp import default_registry
from langgraph_acp.testing import contract
from tests.lab.lab import AGENTS
from tests.support.contract_prompts import Directives

MANUAL = Path(__file__).parents[2] / "docs" / "agents.md"


def documented():
    """{(check, agent): outcome}, from the table whose first heading is "Check"."""
    [table] = re.findall(r"^\| Check \|.*?\n\n", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
    head, _, *rows = (
        [cell.strip(" `") for cell in line.strip("|").split("|")]
        for line in table.strip().splitlines()
    )
    return {
        (row[0], agent): cell for row in rows for agent, cell in zip(head[1:], row[1:], strict=True)
    }


def test_the_table_has_every_check_and_agent():
    agents = [*AGENTS, "demo"]
    assert set(agents) <= set(default_registry().names())
    assert documented().keys() == {(name, agent) for name in contract.CHECKS for agent in agents}


@pytest.mark.parametrize("name", contract.CHECKS)
def test_demo_in_plain_english(name):
    result = contract.check("demo", name)
    assert result.outcome == documented()[name, "demo"] == "pass", result.reason


@pytest.mark.parametrize("name", contract.CHECKS)
@pytest.mark.parametrize("agent", AGENTS)
def test_real_agent(lab, tmp_path, agent, name):
    result = contract.check(lab.use(agent), name, prompts=Directives(agent, tmp_path))
    assert result.outcome == documented()[name, agent] != "fail", result.reason
    assert result.outcome == "pass" or "trust_workspace" in result.reason
