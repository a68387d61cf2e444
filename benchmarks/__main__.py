"""Prints the table of docs/performance.md, and fails if a target is missed."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

from . import overhead, real_claude, scaling, throughput

# The soak goes before the large turns, whose freed memory would hide a leak.
MEASURES = {
    "warm": overhead.warm_turn,
    "soak": scaling.soak,
    "chunks": throughput.long_turn,
    "checkpoints": overhead.checkpoint_bytes,
    "claude": real_claude.later_turn,
    "import": overhead.import_time,
    "scaling": scaling.tenfold,
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
chosen = parser.parse_args().only

print(
    f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
    f"load {os.getloadavg()[0]:.1f} at the start; Python {platform.python_version()}, "
    f"LangGraph {version('langgraph')}, ACP Python SDK {version('agent-client-protocol')}.\n\n"
    "| Measure | langgraph-acp | Against | Result | Target | Met |\n|---|---|---|---|---|---|"
)
all_met = True
for name in chosen:
    for row in MEASURES[name]():
        met = "yes" if row.is_met else "**no**"
        cells = row.measure, row.ours, row.against, row.result, row.target, met
        print(f"| {' | '.join(cells)} |", flush=True)
        all_met &= row.is_met
sys.exit(not all_met)
