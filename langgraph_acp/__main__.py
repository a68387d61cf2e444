"""The command line: `python -m langgraph_acp doctor [AGENT]`."""

import argparse
import sys

from .agents.registry import default_registry
from .doctor import examine
from .errors import ACPAgentNotFoundError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m langgraph_acp")
    doctor = parser.add_subparsers(required=True, dest="command").add_parser(
        "doctor", help="tell whether an agent is installed and signed in, and what it offers"
    )
    doctor.add_argument("agent", nargs="?", help="an agent's name; without one, all are checked")
    chosen = parser.parse_args().agent
    is_well = True
    for name in default_registry().names() if chosen is None else [chosen]:
        try:
            report = examine(name)
        except ACPAgentNotFoundError as error:
            doctor.error(str(error))
        print(report, flush=True)
        is_well &= report.problem is None
    return 0 if is_well else 1


if __name__ == "__main__":
    sys.exit(main())
