import os
import subprocess
import sys
from pathlib import Path

import pytest

from langgraph_acp import StdioACPProvider, acp_subgraph
from langgraph_acp.doctor import examine, examine_all
from tests.lab.lab import AGENTS

SCRIPT = [Path(sys.executable).with_name("langgraph-acp")]


def doctor(*arguments, program=(sys.executable, "-m", "langgraph_acp"), **env):
    command = [*program, "doctor", *arguments]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def scratch_data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def test_a_healthy_agent_exits_with_zero():
    done = doctor("Demo", program=SCRIPT)
    assert done.returncode == 0, done.stderr
    assert "demo: ok" in done.stdout
    assert "model: scripted (current)" in done.stdout


def test_an_unknown_name_lists_the_known():
    done = doctor("demo", "cladue")
    assert (done.returncode, done.stdout) == (2, "")
    assert "claude, codex" in done.stderr


def test_missing_agents_get_their_install_command_and_npx_is_not_run(tmp_path):
    npx = tmp_path / "npx"
    npx.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    npx.chmod(0o755)
    done = doctor(PATH=str(tmp_path))
    assert done.returncode == 1
    assert done.stdout.count(": not installed\n") == len(AGENTS)
    assert "npm install -g @google/gemini-cli@" in done.stdout
    assert "pip install deepseek-harness-runtime-bin" in done.stdout
    assert not (tmp_path / "ran").exists()


def test_a_missing_sign_in_is_a_problem(scripted):
    report = examine(scripted.configure(needs_auth=True).provider)
    assert report.facts["signed in"] == "no"
    assert "Sign in" in report.problem and "(code" not in report.problem
    assert not scripted.alive()


def test_a_slow_agent_holds_up_no_other_report(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    slow = StdioACPProvider(name="slow", command=["sh", "-c", 'read _ < "$0"; exit 3', gate])
    reports = examine_all([slow, "demo"])

    assert str(next(reports)).startswith("demo: ok")
    gate.write_text("go\n")
    [last] = reports
    assert str(last).startswith("slow: PROBLEM") and "exit status 3" in last.problem


def test_a_crash_is_a_problem(scripted):
    assert "exit status 3" in examine(scripted.configure(crash_on={"start": 3}).provider).problem


@pytest.mark.parametrize("agent", AGENTS)
def test_real_agent_is_examined_with_no_model_call(lab, agent):
    report = examine(lab.use(agent))
    assert report.problem is None
    assert report.facts["version"][0].isdigit()
    assert "(current)" in report.facts["model"]
    assert not lab.model.requests


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_real_agent_without_its_key_is_not_signed_in(lab, agent, monkeypatch):
    """These open a session all the same. Gemini and Qwen refuse one, as the contract checks."""
    provider = lab.use(agent)
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENCODE_CONFIG_CONTENT"):
        monkeypatch.delenv(name, raising=False)
    report = examine(provider)
    assert str(report).startswith(f"{agent}: not signed in\n")
    assert report.problem.startswith("It is not signed in")
    assert not lab.model.requests


def test_dsh_lists_its_sessions_and_notices_a_missing_key(lab, pool, workdir, monkeypatch):
    state = acp_subgraph(lab.use("dsh"), cwd=workdir, pool=pool).invoke({"messages": "hello"})
    pool.close()
    monkeypatch.chdir(workdir)
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    report = examine("dsh")
    session_id = state["messages"][-1].response_metadata["acp"]["session_id"]
    assert report.facts["sessions here"] == session_id
    assert "DEEPSEEK_API_KEY" in report.problem
