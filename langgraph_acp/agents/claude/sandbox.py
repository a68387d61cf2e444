"""What Claude needs in a sandbox."""

import sys
from collections.abc import Mapping
from pathlib import Path

from ..own_folder import home_folder
from ..sandboxing import SandboxNeeds
from .account import OWN_KEYS, claude_home, clouds_in
from .asking import Settings


class ClaudeInSandbox(SandboxNeeds):
    settings_files = (
        *("settings.json", "CLAUDE.md", "rules/", "hooks/", "plugins/"),
        *("agents/", "commands/", "skills/", "output-styles/"),
    )
    sandbox_programs = (sys.executable,)  # for our hooks
    session_folder_variable = "CLAUDE_CONFIG_DIR"
    sign_in_by_variables = (
        "Set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints. "
        "For a cloud, set the variables of its key."
    )

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        users = Settings.of_user(env)
        given = {name: value for name, value in {**env, **users.env}.items() if value}
        if any(map(given.get, OWN_KEYS)) or any(file.get("apiKeyHelper") for file in users.files):
            return None
        if not (clouds := clouds_in(given)):
            return claude_home(env) / ".credentials.json"
        return None if clouds[0].has_identity(given) else home_folder(env) / clouds[0].sign_in_file
