"""Runs checks, and tells how each came out."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

from ...agents.provider import ACPProvider
from ...agents.registry import provider_of
from ...errors import ACPAgentCapabilityError, ACPError, ACPOptionError
from ...graph.options.keywords import ACPOptions
from ...runtime.pool import ACPPool
from . import checks, reading
from .prompts import Prompts
from .trial import Breach, Trial

_CHECKS = {
    function.__name__: function
    for function in (
        *(checks.memory, checks.permissions, reading.reads, reading.rules),
        *(checks.cancellation, checks.tools),
        *(checks.untrusted_input, checks.failures, checks.isolation),
    )
}
CHECKS = tuple(_CHECKS)


@dataclass(frozen=True)
class Result:
    """How a check came out.

    Attributes:
        outcome: `refused` means that the agent cannot do it, and an error says so up front.
        reason: What was refused or went wrong.
    """

    check: str
    outcome: Literal["pass", "refused", "fail"]
    reason: str = ""


def check(
    agent: str | ACPProvider,
    name: str,
    /,
    *,
    prompts: Prompts | None = None,
    **options: Unpack[ACPOptions],
) -> Result:
    """Run one check.

    Args:
        agent: A registered name, or a provider. Its class must be importable: one check hands it
            to a second process.
        name: One of `CHECKS`.
        prompts: How to make the agent do each thing. The default is plain English.
        **options: More options for `acp_subgraph`, such as `model` or `env`.

    Returns:
        The outcome. An `ACPError` in the check is part of that, and is not raised.

    Raises:
        ACPOptionError: No check has that name.
    """
    if name not in _CHECKS:
        raise ACPOptionError(f"No check is named {name!r}. Choose from: {', '.join(CHECKS)}.")
    provider = provider_of(agent)
    with tempfile.TemporaryDirectory() as folder, ACPPool() as pool:
        trial = Trial(provider, prompts or Prompts(), dict(options), Path(folder).resolve(), pool)
        try:
            _CHECKS[name](trial)
        except ACPAgentCapabilityError as refusal:
            return Result(name, "refused", str(refusal))
        except (Breach, ACPError) as failure:
            return Result(name, "fail", str(failure))
    return Result(name, "pass")


def run(
    agent: str | ACPProvider, *, prompts: Prompts | None = None, **options: Unpack[ACPOptions]
) -> list[Result]:
    """Run every check, with the arguments of `check`."""
    return [check(agent, name, prompts=prompts, **options) for name in CHECKS]
