"""What Codex needs in a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from ..own_folder import home_folder
from ..sandboxing import SandboxNeeds
from .account import Account
from .user_config import codex_home, user_config


class CodexInSandbox(SandboxNeeds):
    settings_files = (
        *("config.toml", "managed_config.toml", ".env", "hooks.json", "rules/"),
        *("AGENTS.md", "AGENTS.override.md", "agents/", "prompts/", "skills/"),
    )
    session_folder_variable = "CODEX_HOME"
    sign_in_by_variables = "Set OPENAI_API_KEY."

    def other_settings(self, env: Mapping[str, str]) -> list[Path]:
        return [home_folder(env) / ".agents", Path("/etc/codex")]

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        needs_login = Account(user_config(env), env).needs_login
        return codex_home(env) / "auth.json" if needs_login else None
