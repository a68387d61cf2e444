"""The short form of `python -m benchmarks.chaos`."""

import itertools

import pytest

from tests.support.chaos import run_chaos
from tests.support.chats import DURABILITIES

CASES = list(itertools.product(["embedded", "alone"], DURABILITIES))


@pytest.mark.parametrize(("place", "durability"), CASES)
def test_three_workers_and_every_fault(tmp_path, postgres_url, place, durability):
    seed = CASES.index((place, durability))

    counts = run_chaos(seed, 30, tmp_path, postgres_url, place, durability)

    assert counts["turns checked"] > 1 and counts["commands run"]
