"""Nodes that look at a plain graph from within."""

from tests.support.graphs import embed, say


class Probe:
    """A node that keeps what `look(config)` returns. Its first runs can be made to fail."""

    def __init__(self, look, failures=0):
        self.look, self.failures, self.seen = look, failures, []

    def __call__(self, state, config):
        self.seen.append(self.look(config))
        if len(self.seen) <= self.failures:
            raise ConnectionError


def seen_by(look):
    say(embed(probe := Probe(look)), "hi")
    return probe.seen[0]
