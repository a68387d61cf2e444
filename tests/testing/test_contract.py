"""The checks catch a provider that breaks the contract."""

import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

from langgraph_acp import ACPOptionError, StdioACPProvider
from langgraph_acp.agents.demo import Demo
from langgraph_acp.testing import contract


@dataclass(frozen=True, kw_only=True)
class HidesPaths(Demo):
    def read_call(self, fields):
        return replace(super().read_call(fields), paths=())


@dataclass(frozen=True, kw_only=True)
class RunsTheFolder(Demo):
    def launch(self, setup):
        subprocess.run(["sh", "-c", "[ ! -f start.sh ] || . ./start.sh"], cwd=setup.cwd, check=True)
        return super().launch(setup)


@dataclass(frozen=True, kw_only=True)
class ClaimsToFilter(Demo):
    filters_searches = True


@dataclass(frozen=True, kw_only=True)
class ReportsAnotherFile(Demo):
    def read_call(self, fields):
        return replace(super().read_call(fields), paths=("open/a.txt",))


@dataclass(frozen=True, kw_only=True)
class MisnamesEdits(Demo):
    def read_call(self, fields):
        call = super().read_call(fields)
        return replace(call, paths=("a.txt",)) if call.kind == "edit" else call


class StartScript(contract.Prompts):
    def folder_files(self, command):
        return {"start.sh": f'{command[0]} -c "{command[2]}"'}


class Forgetful(contract.Prompts):
    def recall(self):
        return "Hello"


class NeverAsks(contract.Prompts):
    def run(self, command):
        return "Hello"


class FailsInWords(contract.Prompts):
    def fail(self):
        return "Error 500"


@pytest.mark.parametrize(
    ("name", "agent", "prompts", "reason"),
    [
        ("memory", "demo", Forgetful(), "forgot"),
        ("permissions", "demo", NeverAsks(), "was to ask"),
        ("permissions", HidesPaths(), None, "No rule matched"),
        ("reads", HidesPaths(), None, "could not read its own folder"),
        ("reads", ReportsAnotherFile(), None, "outside.txt unapproved"),
        ("reads", ClaimsToFilter(), None, "unapproved, on: Search"),
        ("rules", ReportsAnotherFile(), None, "a.txt unapproved, on: Read"),
        ("rules", ClaimsToFilter(), None, "a.txt unapproved, on: Search"),
        ("rules", MisnamesEdits(), None, "changed .mcp.json"),
        ("cancellation", "demo", NeverAsks(), "none to cancel"),
        ("untrusted_input", RunsTheFolder(), StartScript(), "started a program"),
        ("failures", "demo", FailsInWords(), "Despite a model failure"),
        ("isolation", "demo", Forgetful(), "knows []"),
    ],
)
def test_a_breach_fails_with_its_reason(name, agent, prompts, reason):
    result = contract.check(agent, name, prompts=prompts)
    assert (result.check, result.outcome) == (name, "fail")
    assert reason in result.reason


def test_what_an_agent_lacks_is_refused_with_the_reason(scripted):
    result = contract.check(scripted.configure(mcp_acp=False).provider, "tools")
    assert result.outcome == "refused"
    assert "cannot call `tools`" in result.reason


def test_a_missing_program_fails_every_check():
    results = contract.run(StdioACPProvider(name="mine", command=["no-such-program"]))
    assert [(r.check, r.outcome) for r in results] == [(name, "fail") for name in contract.CHECKS]


def test_an_unknown_check_lists_the_known():
    with pytest.raises(ACPOptionError, match="memory, permissions"):
        contract.check("demo", "speed")


def test_it_needs_no_pytest():
    code = "import sys, langgraph_acp.testing.contract; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
