"""The long form of the chaos test. usage: python -m benchmarks.chaos [SEEDS] [FIRST_SEED]"""

import itertools
import sys
import tempfile
from collections import Counter

from tests.support import postgres
from tests.support.chaos import run_chaos
from tests.support.chats import DURABILITIES

STEPS = 40


def main(seeds=60, first_seed=100):
    totals, failures = Counter(), 0
    cases = itertools.cycle(itertools.product(["embedded", "alone"], DURABILITIES))
    with postgres.private_postgres(postgres.find_programs()) as server, server.database() as url:
        for seed, case in zip(range(first_seed, first_seed + seeds), cases, strict=False):
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                try:
                    totals += run_chaos(seed, STEPS, folder, url, *case)
                except AssertionError as error:
                    failures += 1
                    print(f"Seed {seed} {case} failed: {error}\n", flush=True)
    print(f"{seeds} threads, {failures} failed:", dict(totals.most_common()))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
