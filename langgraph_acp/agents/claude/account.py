"""The variables that choose Claude's account, and keeping its key from its commands."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ..own_folder import home_folder

# Sign-in, network and limits. Among its hundreds of other variables, some stop it asking.
_CLAUDE_CODE_VARIABLES = (
    *("OAUTH_TOKEN", "USE_BEDROCK", "USE_VERTEX", "USE_FOUNDRY", "USE_MANTLE", "USE_ANTHROPIC_*"),
    *("SKIP_*_AUTH", "CLIENT_CERT", "CLIENT_KEY", "CLIENT_KEY_PASSPHRASE", "CERT_STORE"),
    *("API_KEY_HELPER_TTL_MS", "DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_EXPERIMENTAL_BETAS"),
    *("DISABLE_FEEDBACK_SURVEY", "MAX_*", "SUBAGENT_MODEL", "EXECUTABLE"),
)
INHERITED = (
    *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_MODEL_CONFIG"),
    *(f"CLAUDE_CODE_{name}" for name in _CLAUDE_CODE_VARIABLES),
)
OWN_KEYS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
    *("ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_AWS_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
    *("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
    *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"),
)


@dataclass(frozen=True)
class Cloud:
    """A cloud that serves Claude. Its variables are inherited only once a switch chooses it."""

    switches: tuple[str, ...]
    places: tuple[str, ...]  # patterns
    names: tuple[str, ...]  # patterns for who signs in
    sign_in_file: str  # in the home, for when no variable says that
    keys: tuple[str, ...] = ()

    def is_on(self, env: Mapping[str, object]) -> bool:
        values = (str(env.get(f"CLAUDE_CODE_USE_{name}")) for name in self.switches)
        return any(value.strip().casefold() in ("1", "true", "yes", "on") for value in values)

    def has_identity(self, env: Mapping[str, object]) -> bool:
        """Whether the variables sign in by themselves. A profile only chooses among files."""
        patterns = (*self.names, *self.keys, "AWS_CONTAINER_*", "CLAUDE_CODE_SKIP_*_AUTH")
        names = (name for name in env if not name.endswith("PROFILE"))
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


_CLOUDS = (
    Cloud(
        switches=("BEDROCK", "MANTLE", "ANTHROPIC_AWS"),
        places=(
            *("AWS_*REGION*", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_*ENDPOINT*"),
            *("AWS_EC2_METADATA_*", "AWS_CONTAINER_*"),
        ),
        names=(
            *("AWS_*PROFILE", "AWS_ROLE_*", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ACCOUNT_ID"),
            *("AWS_CREDENTIAL_*", "AWS_BEARER_TOKEN_BEDROCK"),
        ),
        sign_in_file=".aws/credentials",
        keys=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    ),
    Cloud(
        switches=("VERTEX", "ANTHROPIC_GOOGLE_CLOUD"),
        places=(
            *("CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT"),
            *("CLOUDSDK_CONFIG", "GCE_METADATA_*", "METADATA_SERVER_DETECTION"),
        ),
        names=("GOOGLE_APPLICATION_CREDENTIALS",),
        sign_in_file=".config/gcloud/application_default_credentials.json",
    ),
    Cloud(
        switches=("FOUNDRY",),
        places=(
            *("AZURE_TENANT_ID", "AZURE_*AUTHORITY_*", "AZURE_CONFIG_DIR", "MSI_*", "IDENTITY_*"),
            *("AZURE_TOKEN_CREDENTIALS", "AZURE_ADDITIONALLY_ALLOWED_TENANTS"),
        ),
        names=("AZURE_CLIENT_*", "AZURE_USERNAME", "AZURE_FEDERATED_TOKEN_FILE"),
        sign_in_file=".azure/msal_token_cache.json",
        keys=("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD"),
    ),
)


def clouds_in(env: Mapping[str, object]) -> list[Cloud]:
    return [cloud for cloud in _CLOUDS if cloud.is_on(env)]


def cloud_variables(clouds: list[Cloud], given: Collection[str]) -> Iterator[str]:
    """Patterns to inherit. The host's identity would outrank or corrupt one that `env=` gives."""
    for cloud in clouds:
        yield from cloud.places
        identity = (*cloud.names, *cloud.keys)
        if not any(fnmatchcase(name, pattern) for name in given for pattern in identity):
            yield from identity


def hiding_keys(clouds: list[Cloud], env: Mapping[str, str]) -> dict[str, str]:
    """Name a script for the shell to read before each command. The user's own is read after it."""
    script = f"unset {' '.join([*OWN_KEYS, *(key for cloud in clouds for key in cloud.keys)])}\n"
    if users := env.get("CLAUDE_ENV_FILE"):
        script += f". {shlex.quote(os.path.expanduser(users))}\n"
    runs_it = Path(__file__).with_name("before_command.sh")
    return {"CLAUDE_ENV_FILE": str(runs_it), "LANGGRAPH_ACP_BEFORE_COMMAND": script}


def claude_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home_folder(env) / ".claude")
