"""What Qwen Code needs in a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from ..gemini_family.memory import setting
from ..sandboxing import SandboxNeeds
from .settings import users_folder

_OURS = ("SYSTEM_DEFAULTS", "SYSTEM_SETTINGS", "TRUSTED_FOLDERS")


class QwenInSandbox(SandboxNeeds):
    settings_files = (
        "settings.json",
        ".env",
        "QWEN.md",
        "agents/",
        "commands/",
        "skills/",
        "extensions/",
    )
    session_folder_variable = "QWEN_HOME"
    sign_in_by_variables = (
        "Set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL, and choose that way with /auth."
    )

    def other_settings(self, env: Mapping[str, str]) -> list[Path]:
        return [Path(env[f"QWEN_CODE_{name}_PATH"]) for name in _OURS]

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        chosen = setting(users_folder(env) / "settings.json", "selectedType")
        return users_folder(env) / "oauth_creds.json" if "qwen-oauth" in chosen else None
