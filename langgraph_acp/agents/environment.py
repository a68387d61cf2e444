"""Which of the host's variables an agent gets, and which of them are secret."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import lru_cache
from typing import Protocol, runtime_checkable

from ..errors import ACPOptionError
from ..protocol.values import JSONObject, as_object

_ANY_PROGRAM_NEEDS = (
    *("HOME", "USER", "LOGNAME", "TZ", "LANG", "LANGUAGE", "LC_*"),
    *("TMPDIR", "TEMP", "TMP", "XDG_*_HOME", "XDG_RUNTIME_DIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "*_CA_BUNDLE"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "USERNAME", "USERPROFILE"),
    *("APPDATA", "LOCALAPPDATA", "PROGRAMFILES"),
    *("DO_NOT_TRACK", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "OTEL_SDK_DISABLED"),
)
# Where `npx` fetches an adapter from, and how it signs in there.
NPX_NEEDS = tuple(
    f"NPM_CONFIG_{name}"
    for name in (
        *("*REGISTRY", "USERCONFIG", "GLOBALCONFIG", "CACHE", "PREFIX", "*OFFLINE", "//*"),
        *("*PROXY", "CA", "CAFILE", "STRICT?SSL", "IGNORE?SCRIPTS", "UPDATE?NOTIFIER"),
    )
)
_CREDENTIAL_NAME = re.compile(
    r"((^|[_-])((API)?KEY|PASS|PAT|AUTHORIZATION|COOKIE)|TOKEN|SECRET|PASSWORD)$|BEARER",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([\w-]+)=([^&#\s]+)")
_AFTER_SCHEME = re.compile(r"\s*(?:Bearer|Basic|Token) +(\S+)\s*", re.IGNORECASE)
# A shorter value is a placeholder, and masking it would garble ordinary words.
_SHORTEST_CREDENTIAL = 8
_SHORTEST_SECRET = 4


@runtime_checkable
class Secret(Protocol):
    """Pydantic's `SecretStr`, or anything like it."""

    def get_secret_value(self) -> str: ...


class Marked(str):
    """A secret that was given as a `SecretStr`, and not inferred from its name."""


Variables = Mapping[str, str | float | os.PathLike[str] | Secret | None]


def inherited(patterns: Iterable[str], *, programs: bool = True) -> dict[str, str]:
    """Without `programs`, none says where this machine's programs are."""
    needs = (*_ANY_PROGRAM_NEEDS, *(("PATH", "SHELL") if programs else ()))
    allowed = _any_of((*needs, *patterns))
    return {name: os.environ[name] for name in os.environ if allowed.match(name.upper())}


@lru_cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern.upper()) for pattern in patterns))


def without_proxy(variables: Mapping[str, str], host: str) -> Mapping[str, str]:
    """The variables, changed so that no proxy gets the requests for `host`."""
    if not any(name.upper() in ("HTTP_PROXY", "ALL_PROXY") for name in variables):
        return variables
    listed = variables.get("no_proxy") or variables.get("NO_PROXY")
    direct = "*" if listed == "*" else ",".join(filter(None, (listed, host)))
    return {**variables, "no_proxy": direct, "NO_PROXY": direct}


def json_variable(env: Mapping[str, str], name: str) -> JSONObject:
    """Settings that the user gave an agent in a variable, for a preset to add to."""
    try:
        return as_object(json.loads(env.get(name) or "{}"))
    except ValueError as error:
        raise ACPOptionError(f"{name} must be plain JSON: {error}") from None


def reveal_env(variables: Variables) -> tuple[dict[str, str | None], frozenset[str]]:
    """`reveal` for an agent's `env`, in which `None` removes a variable."""
    if not isinstance(variables, Mapping):
        raise ACPOptionError(
            f"`env` must map names to values, not be a {type(variables).__name__}."
        )
    plain, secrets = reveal({k: "" if v is None else v for k, v in variables.items()}, "`env`")
    return {k: None if variables[k] is None else v for k, v in plain.items()}, secrets


def reveal(variables: Variables, what: str) -> tuple[dict[str, str], frozenset[str]]:
    """Return the plain values, and those among them that must be masked."""
    if not isinstance(variables, Mapping):
        raise ACPOptionError(
            f"{what} must map names to values, not be a {type(variables).__name__}."
        )
    plain, secrets = {}, set[str]()
    for name, given in variables.items():
        value: object = given
        if isinstance(given, Secret):
            secrets |= secret_parts(value := given.get_secret_value(), f"{what}: {name!r}")
        elif isinstance(given, os.PathLike | int | float):
            value = str(given)
        if not isinstance(name, str) or not re.fullmatch(r"[^=\0]+", name):
            raise ACPOptionError(f"{what} has a name that is empty, not text, or holds `=`.")
        if not isinstance(value, str) or "\0" in value:
            raise ACPOptionError(f"{what}: {name!r} must be text or a SecretStr, without NUL.")
        plain[name] = value
    return plain, frozenset(secrets) | credentials(plain)


def secret_parts(secret: object, what: str) -> frozenset[str]:
    """What to mask for a `SecretStr`: all of it, and any credential in it."""
    if not isinstance(secret, str) or 0 < len(secret.strip()) < _SHORTEST_SECRET:
        raise ACPOptionError(
            f"{what} must be a SecretStr of at least {_SHORTEST_SECRET} characters: masking a "
            "shorter one would garble the answer. Pass a placeholder as plain text."
        )
    return frozenset(map(Marked, credentials({"SECRET": secret}) | {secret}))


def credentials(variables: Mapping[str, str]) -> frozenset[str]:
    """The values that are secret by their name or form, though nobody marked them."""
    values = variables.values()
    named = [*variables.items(), *(pair for v in values for pair in _URL_PARAMETER.findall(v))]
    found = [value for name, value in named if _CREDENTIAL_NAME.search(name)]
    found += [match[1] for match in map(_AFTER_SCHEME.fullmatch, found.copy()) if match]
    found += [password for value in values for password in _URL_PASSWORD.findall(value)]
    return frozenset(value for value in found if len(value.strip()) >= _SHORTEST_CREDENTIAL)
