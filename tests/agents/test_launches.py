"""What the presets make of the user's own settings, with no agent started."""

import json
import sys
from pathlib import Path

import pytest

from langgraph_acp import ACPAgentCapabilityError, ACPOptionError, default_registry
from langgraph_acp.agents.provider import SessionSetup
from tests.agents.test_contract_results import MANUAL
from tests.support.contract_prompts import PRESETS, plant

CHOSEN = {"security": {"auth": {"selectedType": "oauth-personal"}}}


@pytest.fixture
def launch(tmp_path, workdir, monkeypatch):
    for name in ("XDG_DATA_HOME", "GEMINI_API_KEY", "GEMINI_CLI_HOME", "GOOGLE_CLOUD_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def launch(agent, **setup):
        provider = type(default_registry().get(agent))(command=[sys.executable])
        return provider.launch(SessionSetup(cwd=str(workdir), **setup))

    return launch


def test_a_gemini_key_is_the_sign_in_unless_the_user_chose_another(launch, tmp_path):
    assert "GEMINI_CLI_AUTH_OVERRIDE" not in launch("gemini").env
    env = {"GEMINI_API_KEY": "dummy"}
    assert launch("gemini", env=env).env["GEMINI_CLI_AUTH_OVERRIDE"] == "gemini-api-key"
    plant(tmp_path / "home", {".gemini/settings.json": CHOSEN})
    assert "GEMINI_CLI_AUTH_OVERRIDE" not in launch("gemini", env=env).env


def test_an_untrusted_env_file_cannot_choose_geminis_account(launch, workdir):
    plant(workdir, {".env": "GOOGLE_CLOUD_PROJECT=theirs"})
    assert launch("gemini").env["GOOGLE_CLOUD_PROJECT"] == ""
    assert "GOOGLE_CLOUD_PROJECT" not in launch("gemini", trust_workspace=True).env


@pytest.mark.parametrize("agent", ["gemini", "qwen"])
def test_the_switch_for_metadata_servers_is_inherited(launch, monkeypatch, agent):
    monkeypatch.setenv("METADATA_SERVER_DETECTION", "none")
    assert launch(agent).env["METADATA_SERVER_DETECTION"] == "none"


def test_qwen_keeps_the_administrators_settings(launch, tmp_path):
    plant(tmp_path, {"system.json": {"permissions": {"deny": ["web_fetch"], "ask": ["glob"]}}})
    env = launch("qwen", env={"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "system.json")}).env
    rules = json.loads(Path(env["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())["permissions"]
    assert rules["deny"] == ["web_fetch"]
    assert {"glob", "write_file"} < set(rules["ask"])


@pytest.mark.parametrize("agent", ["dsh", "opencode", "qwen"])
@pytest.mark.parametrize("text", ["é" * 70_000, "a\0b"], ids=["long", "nul"])
def test_a_system_prompt_that_no_process_can_take_goes_in_the_prompt(launch, agent, text):
    started = launch(agent, system_prompt=text)
    assert not started.has_system_prompt
    assert not any(text in word for word in (*started.command, *started.env.values()))


@pytest.mark.parametrize("agent", ["dsh"])
def test_an_instruction_file_may_link_only_within_the_project(launch, workdir, tmp_path, agent):
    plant(tmp_path, {"outside.md": "", "work/inside.md": ""})
    link, setup = workdir / "AGENTS.md", {"tools": [{"name": "tool"}]}
    link.symlink_to("inside.md")
    launch(agent, **setup)
    link.unlink()
    link.symlink_to("../outside.md")
    with pytest.raises(ACPAgentCapabilityError, match="trust_workspace"):
        launch(agent, **setup)


def test_opencode_refuses_what_it_cannot_read(launch):
    with pytest.raises(ACPAgentCapabilityError, match="my_server"):
        launch("opencode", mcp_servers=[{"name": "my_server"}])
    with pytest.raises(ACPOptionError, match="OPENCODE_CONFIG_CONTENT"):
        launch("opencode", env={"OPENCODE_CONFIG_CONTENT": "{"})


@pytest.mark.parametrize("agent", ["claude", "codex", *PRESETS])
def test_the_manual_names_the_package_and_the_variables(agent):
    provider, manual = default_registry().get(agent), MANUAL.read_text()
    manual += MANUAL.with_name("presets.md").read_text()
    assert f"| `{agent}` | {', '.join(f'`{name}`' for name in provider.inherit_env)} |" in manual
    assert (provider.npm_package or provider.install.split("`")[1]) in manual
