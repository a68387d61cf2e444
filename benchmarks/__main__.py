"""Prints the table of docs/performance.md, and fails if a target is missed."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

from . import (
    masking,
    overhead,
    portable,
    real_claude,
    remote,
    sandboxes,
    scaling,
    spares,
    steering,
    storage,
    throughput,
    workspaces,
)

# The soak goes before the large turns, whose freed memory would hide a leak.
MEASURES = {
    "warm": overhead.warm_turn,
    "soak": scaling.soak,
    "chunks": throughput.long_turn,
    "checkpoints": overhead.checkpoint_bytes,
    "long-turns": storage.long_turns,
    "large-edit": storage.large_edit,
    "late-turn": storage.late_turn,
    "claude": real_claude.later_turn,
    "spare-claude": spares.on_claude,
    "spare-codex": spares.on_codex,
    "import": overhead.import_time,
    "scaling": scaling.tenfold,
    "workspace": workspaces.small_folder,
    "large-workspace": workspaces.large_folder,
    "secrets": masking.many_secrets,
    "remote": remote.added_time,
    "steering": steering.steered_messages,
    "sandbox": sandboxes.added_time,
    "portable": portable.takeover,
    "portable-claude": portable.bytes_on_claude,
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
