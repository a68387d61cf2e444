"""A folder's instruction files, for agents that drop them along with the folder's settings."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import ACPAgentCapabilityError, ACPOptionError
from ..permissions.special_files import secret_names

_MAX_CHARACTERS = 256 * 2**10


def instruction_file(folder: str | Path, *names: str) -> Path | None:
    """The first of `names` in `folder`. Never a link out of its project, or to a secret in it."""
    paths = (Path(folder, name) for name in names)
    found = (path.resolve() for path in paths if os.path.isfile(path))
    return next((path for path in found if _is_content_of(project_folders(folder)[0], path)), None)


def read_instructions(folder: str, *names: str) -> str | None:
    """The first of `names` in each folder, from the repository's root down to `folder`."""
    return read_files(instruction_file(each, *names) for each in project_folders(folder))


def read_files(paths: Iterable[Path | None]) -> str | None:
    text = ""
    for path in dict.fromkeys(filter(None, paths)):
        try:
            with path.open(encoding="utf-8-sig") as file:
                text += ("\n\n" if text else "") + file.read(_MAX_CHARACTERS)
        except UnicodeDecodeError as error:
            raise ACPOptionError(
                f"The instruction file {path} is not UTF-8 ({error.reason}). Save it as UTF-8."
            ) from None
        if len(text) >= _MAX_CHARACTERS:
            break
    return text[:_MAX_CHARACTERS] or None


def project_folders(folder: str | Path) -> list[Path]:
    """From the repository's root down to `folder`. Outside a repository, `folder` alone."""
    upwards = [Path(folder), *Path(folder).parents]
    root = next((n for n, each in enumerate(upwards) if os.path.exists(each / ".git")), 0)
    return upwards[root::-1]


def _is_content_of(project: Path, path: Path) -> bool:
    # `.git/config` may hold the token that the repository was cloned with.
    is_inside = path.is_relative_to(project) and ".git" not in path.relative_to(project).parts
    return is_inside and not secret_names(path, str(project))


def needs_trust(cause: str) -> ACPAgentCapabilityError:
    return ACPAgentCapabilityError(
        f"{cause}. Pass trust_workspace=True if you trust that folder, or use another agent."
    )


def check_links(cwd: str, *names: str) -> None:
    """For an agent that reads its instruction files itself, wherever they lead."""
    for folder in project_folders(cwd):
        for name in names:
            if (path := folder / name).is_file() and not instruction_file(folder, name):
                raise needs_trust(
                    f"It would send the model {path}, a link out of the project or to a secret"
                )
            read_files([instruction_file(folder, name)])  # it would garble one that is not UTF-8
