"""What OpenCode needs in a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from ..own_folder import home_folder
from ..sandboxing import SandboxNeeds
from .sessions import OpenCodeSessions

_NAMED = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_MODELS_PATH")


class OpenCodeInSandbox(SandboxNeeds):
    sign_in_by_variables = "Pass your model provider's key through `env=`."

    def other_settings(self, env: Mapping[str, str]) -> list[Path]:
        # Each by itself, since it writes files of its own beside them as it starts.
        own = Path(env.get("XDG_CONFIG_HOME") or home_folder(env) / ".config", "opencode")
        named = (Path(env[name]) for name in _NAMED if env.get(name))
        return [*own.glob("[!.]*"), *named, Path("/etc/opencode")]

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        keys = (v for n, v in env.items() if n.endswith(("_KEY", "_TOKEN", "_AUTH_CONTENT")))
        if any(keys) or "apiKey" in env.get("OPENCODE_CONFIG_CONTENT", ""):
            return None
        return OpenCodeSessions().session_folder(env) / "auth.json"
