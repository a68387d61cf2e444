"""What Gemini needs in a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from ..gemini_family.memory import setting
from ..sandboxing import SandboxNeeds
from .sessions import gemini_home

_SYSTEM_SETTINGS = ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")


class GeminiInSandbox(SandboxNeeds):
    settings_files = (
        *("settings.json", ".env", "trustedFolders.json", "GEMINI.md", "policies/"),
        *("agents/", "commands/", "skills/", "extensions/"),
    )
    sign_in_by_variables = "Set GEMINI_API_KEY, or the variables of Vertex AI."

    def other_settings(self, env: Mapping[str, str]) -> list[Path]:
        return [Path("/etc/gemini-cli"), *(Path(env[n]) for n in _SYSTEM_SETTINGS if env.get(n))]

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        chosen = setting(gemini_home(env) / "settings.json", "selectedType")
        way = env.get("GEMINI_CLI_AUTH_OVERRIDE") or next(iter(chosen), "oauth-personal")
        is_by_file = way == "oauth-personal" and not env.get("GOOGLE_CLOUD_ACCESS_TOKEN")
        return gemini_home(env) / "oauth_creds.json" if is_by_file else None
