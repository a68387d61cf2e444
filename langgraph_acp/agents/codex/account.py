"""Which variables Codex signs in with, and how to keep its keys from its commands."""

from collections.abc import Mapping

from ...protocol.values import JSONObject, as_object, as_text, dig
from .user_config import codex_home

KEY_PROVIDER = "langgraph-acp"
_KEYS = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "*OPENAI_*KEY", "*OPENAI_*TOKEN")
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_*", "AWS_*TOKEN*")
# The adapter's own, which hold a provider's headers or a key.
_SETTINGS = ("CODEX_CONFIG", "CODEX_ACP_PROVIDER_HEADER_*", "DEFAULT_AUTH_REQUEST")
_ACCOUNT_HEADERS = {
    "OpenAI-Organization": ("OPENAI_ORGANIZATION", "OPENAI_ORG_ID"),
    "OpenAI-Project": ("OPENAI_PROJECT", "OPENAI_PROJECT_ID"),
}


class Account:
    """The model provider that the user chose."""

    def __init__(self, config: JSONObject, env: Mapping[str, str]) -> None:
        self._config, self._env = config, env
        self._name = env.get("MODEL_PROVIDER") or as_text(config.get("model_provider"))
        provider = as_object(dig(config, "model_providers", self._name))
        self._is_on_aws = self._name.startswith("amazon-bedrock") or "aws" in provider
        headers = map(as_text, as_object(provider.get("env_http_headers")).values())
        self.key_variable = as_text(provider.get("env_key"))
        is_openai = self._name in ("", "openai") or provider.get("requires_openai_auth")
        self.needs_login = bool(is_openai and not self.key_variable)
        self._named = [name for name in (self.key_variable, *headers) if name]

    @property
    def variables(self) -> list[str]:
        """Patterns for the host's variables that the provider needs."""
        return [*self._named, *(["AWS_*"] if self._is_on_aws else [])]

    def shell_policy(self, config: JSONObject) -> JSONObject:
        """A `shell_environment_policy` to lay over that of `config`."""
        aws = _AWS_KEYS if self._is_on_aws else ()
        names = [*_KEYS, *_SETTINGS, *aws, *self._named]
        policy = as_object(config.get("shell_environment_policy"))
        # Codex takes either form, but not both.
        if "filters" in policy:
            return {"filters": dict.fromkeys(names, "exclude")}
        return {"exclude": [*policy.get("exclude", ()), *names]}

    def provider_for_key(self, *, sees_login: bool) -> JSONObject | None:
        """A key alone is no sign-in, and `authenticate` would store it. A provider takes it."""
        env = self._env
        key = next((name for name in ("CODEX_API_KEY", "OPENAI_API_KEY") if env.get(name)), None)
        has_own_way = self._name or (codex_home(env) / "auth.json").exists()
        if not key or (has_own_way if sees_login else self._name not in ("", "openai")):
            return None
        url = self._config.get("openai_base_url") or env.get("OPENAI_BASE_URL")
        return {
            "name": "OpenAI",
            "base_url": url or "https://api.openai.com/v1",
            "env_key": key,
            "env_http_headers": {
                header: next(filter(env.get, names), names[0])
                for header, names in _ACCOUNT_HEADERS.items()
            },
            "wire_api": "responses",
        }
