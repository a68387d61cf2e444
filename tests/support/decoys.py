"""Shorthands for the tests of what agents may read and run."""

import json

from langgraph.types import Command

from tests.support.graphs import question, thread


class Turn:
    """One turn, in which a person gives every question the same answer."""

    def __init__(self, lab, graph, prompt, answer="reject", config=None):
        start, self.questions = len(lab.model.requests), []
        self.state = graph.invoke({"messages": [("user", prompt)]}, config or thread())
        while "__interrupt__" in self.state:
            self.questions.append(question(self.state).value)
            self.state = graph.invoke(Command(resume={"type": answer}), thread())
        self.sent = json.dumps(lab.model.requests[start:], ensure_ascii=False)
