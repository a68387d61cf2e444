"""The command line: `langgraph-acp doctor [AGENT...]`, and `langgraph-acp prune`."""

import argparse
import sys

from .agents.registry import default_registry
from .doctor import examine_all
from .errors import ACPAgentNotFoundError
from .workspace import cleanup, homes, listing


def main() -> int:
    parser = argparse.ArgumentParser(prog="langgraph-acp")
    commands = parser.add_subparsers(required=True, dest="command")
    doctor = commands.add_parser(
        "doctor", help="tell whether an agent is installed and signed in, and what it offers"
    )
    doctor.add_argument("agents", nargs="*", metavar="AGENT", help="without one, all are checked")
    prune = commands.add_parser(
        "prune", help="list the snapshots, copies and sandboxes' homes, and free old ones"
    )
    prune.add_argument("--older-than", type=_age, metavar="AGE", help="such as 30d, 12h or 0s")
    prune.add_argument("--force", action="store_true", help="free unsaved work and sessions too")
    given = parser.parse_args()
    if given.command == "prune":
        if given.force and given.older_than is None:
            prune.error("--force needs --older-than.")
        return _prune(given.older_than, force=given.force)
    try:
        return _doctor(given.agents or default_registry().names())
    except ACPAgentNotFoundError as error:
        doctor.error(str(error))
    except KeyboardInterrupt:
        return 130


def _doctor(names: list[str]) -> int:
    reports, is_well = examine_all(names), True
    print(f"Checking {', '.join(names)} ...", flush=True)
    for report in reports:
        print(f"\n{report}", flush=True)
        is_well &= report.problem is None
    return 0 if is_well else 1


def _prune(older_than: float | None, *, force: bool) -> int:
    reports = [*cleanup.prune(older_than, force=force), *homes.prune(older_than, force=force)]
    print(*listing.lines_of(reports), sep="\n")
    return 1 if any(report.problem for report in reports) else 0


def _age(text: str) -> float:
    if (seconds := listing.seconds_in(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is no age. Give one such as 30d, 12h or 0s.")
    return seconds


if __name__ == "__main__":
    sys.exit(main())
