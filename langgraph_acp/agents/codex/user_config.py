"""The settings that Codex would run with by itself, which ours must not loosen."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path

from ...errors import ACPOptionError
from ...protocol.values import JSONObject, as_object, as_text, dig
from ..environment import json_variable
from ..instructions import project_folders
from ..own_folder import home_folder
from ..stamps import expanded

_SYSTEM = Path("/etc/codex/config.toml")
_PROMPT_FILES = ("model_instructions_file", "experimental_compact_prompt_file")


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_folder(env) / ".codex")


def given_config(env: Mapping[str, str]) -> JSONObject:
    """`CODEX_CONFIG`, with dotted keys as tables. A project's path may hold dots of its own."""
    config: JSONObject = {}
    for key, value in json_variable(env, "CODEX_CONFIG").items():
        first, *others = [key] if key.startswith("projects.") else key.split(".")
        nested = reduce(lambda inner, name: {name: inner}, reversed(others), value)
        config = merged(config, {first: nested})
    return config


def user_config(env: Mapping[str, str], trusted_folder: str | None = None) -> JSONObject:
    """The machine's, the user's, the trusted folder's and `CODEX_CONFIG`: the later wins."""
    config = merged(_read(_SYSTEM), _read(codex_home(env) / "config.toml"))
    folders = project_folders(trusted_folder) if trusted_folder else []
    if all(dig(config, "projects", str(each), "trust_level") != "untrusted" for each in folders):
        config = merged(config, *(_read(each / ".codex" / "config.toml") for each in folders))
    return merged(config, given_config(env))


def named_files(env: Mapping[str, str], trusted_folder: str | None) -> Iterator[Path]:
    """The prompts and roles that the settings name, each from the folder of its own settings."""
    own = codex_home(env)
    projects = project_folders(trusted_folder) if trusted_folder else []
    folders = (_SYSTEM.parent, own, *(each / ".codex" for each in projects))
    layers = [(folder, _read(folder / "config.toml")) for folder in folders]
    for folder, config in (*layers, (own, given_config(env))):
        roles = (dig(role, "config_file") for role in as_object(config.get("agents")).values())
        for name in filter(None, map(as_text, (*map(config.get, _PROMPT_FILES), *roles))):
            yield folder / expanded(name, env)


def merged(*tables: JSONObject) -> JSONObject:
    result: JSONObject = {}
    for key, value in (item for table in tables for item in table.items()):
        are_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if are_tables else value
    return result


def _read(path: Path) -> JSONObject:
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise ACPOptionError(f"{path} is not valid TOML: {error}. Correct it.") from None
