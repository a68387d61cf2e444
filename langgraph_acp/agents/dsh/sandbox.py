"""What dsh needs in a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from ..own_folder import home_folder
from ..sandboxing import SandboxNeeds


class DshInSandbox(SandboxNeeds):
    settings_files = (
        *("cordis.patch.yml", "profiles/acp/cordis.patch.yml", "profiles/acp/node_modules/"),
        *(".env", "AGENTS.md", "skills/"),
    )
    sandbox_programs = ("bwrap",)  # it runs every command in that
    sign_in_by_variables = "Set DEEPSEEK_API_KEY."

    def other_settings(self, env: Mapping[str, str]) -> list[Path]:
        shared = Path(env.get("DSH_AGENTS_HOME") or home_folder(env) / ".agents")
        return [shared, Path(env["DSH_HOME"], "profiles", "acp", "package.json")]

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        has_key = any(value for name, value in env.items() if name.endswith("_API_KEY"))
        return None if has_key else Path(env["DSH_HOME"], ".credentials.yaml")
