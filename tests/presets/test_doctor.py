import os
import subprocess
import sys

import pytest

from langgraph_acp import acp_subgraph
from langgraph_acp.doctor import examine
from tests.lab.lab import AGENTS


def doctor(*arguments, **env):
    command = [sys.executable, "-m", "langgraph_acp", "doctor", *arguments]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def scratch_data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def test_a_healthy_agent_exits_with_zero():
    done = doctor("Demo")
    assert done.returncode == 0, done.stderr
    assert "demo: ok" in done.stdout
    assert "model: scripted (current)" in done.stdout


def test_an_unknown_name_lists_the_known():
    done = doctor("cladue")
    assert done.returncode == 2
    assert "claude, codex" in done.stderr


def test_missing_agents_get_their_install_command_and_npx_is_not_run(tmp_path):
    npx = tmp_path / "npx"
    npx.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    npx.chmod(0o755)
    done = doctor(PATH=str(tmp_path))
    assert done.returncode == 1
    assert done.stdout.count("installed: no") == len(AGENTS)
    assert "npm install -g @google/gemini-cli@" in done.stdout
    assert "pip install deepseek-harness-runtime-bin" in done.stdout
    assert not (tmp_path / "ran").exists()


def test_a_missing_sign_in_is_a_problem(scripted):
    report = examine(scripted.configure(needs_auth=True).provider)
    assert report.facts["signed in"] == "no"
    assert "Sign in" in report.problem
    assert not scripted.alive()


def test_a_crash_is_a_problem(scripted):
    assert "exit status 3" in examine(scripted.configure(crash_on={"start": 3}).provider).problem


@pytest.mark.parametrize("agent", AGENTS)
def test_real_agent_is_examined_with_no_model_call(lab, agent):
    report = examine(lab.use(agent))
    assert report.problem is None
    assert report.facts["version"][0].isdigit()
    assert "(current)" in report.facts["model"]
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
