"""Refusing a folder whose files an agent cannot be kept from obeying."""

from ..errors import ACPAgentCapabilityError
from .instructions import instruction_file, project_folders


def needs_trust(cause: str) -> ACPAgentCapabilityError:
    return ACPAgentCapabilityError(
        f"{cause}. Pass trust_workspace=True if you trust that folder, or use another agent."
    )


def check_links(cwd: str, *names: str) -> None:
    """For an agent that reads its instruction files itself, wherever they lead."""
    for folder in project_folders(cwd):
        for name in names:
            if (folder / name).is_file() and not instruction_file(folder, name):
                raise needs_trust(
                    f"It would send the model {folder / name}, a link out of the project"
                )
