"""A folder's instruction file, for agents that drop it along with the folder's settings."""

from pathlib import Path

_MAX_CHARACTERS = 256 * 2**10


def instruction_file(folder: str, *names: str) -> Path | None:
    """The first of `names` in `folder`. Never a link out of it, which could name any file."""
    paths = (Path(folder, name).resolve() for name in names)
    return next((path for path in paths if path.is_relative_to(folder) and path.is_file()), None)


def read_instructions(folder: str, *names: str) -> str | None:
    if path := instruction_file(folder, *names):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_CHARACTERS)
    return None
