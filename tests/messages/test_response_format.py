"""`response_format`."""

import json
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import pytest
from langchain.agents.structured_output import ToolStrategy
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic import BaseModel, model_validator

from langgraph_acp import ACPNode, ACPOptionError, ACPOutputError, acp_subgraph
from langgraph_acp.testing import FakeAgent
from tests.support.graphs import embed, say


class Verdict(BaseModel):
    approved: bool
    notes: list[str] = []


class Finding(TypedDict):
    line: int
    hint: NotRequired[str]


class Report(TypedDict):
    findings: list[Finding] | None


@dataclass
class Score:
    points: int


class Review(MessagesState):
    structured_response: Any
    outcome: str


YES, NO = '{"approved": true}', '{"approved": false}'
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def routed(node):
    builder = StateGraph(Review).add_node("review", node).add_edge(START, "review")
    builder.add_node("merge", lambda state: {"outcome": "merged"})
    builder.add_conditional_edges(
        "review", lambda state: "merge" if state["structured_response"].approved else END
    )
    return builder.compile()


def typed(schema, pool, *answers):
    agent = FakeAgent(answers)
    return ACPNode(agent, response_format=schema, pool=pool).invoke("Review"), agent.prompts


@pytest.mark.parametrize(("said", "outcome"), [(YES, "merged"), (NO, None)])
def test_a_verdict_routes_a_conditional_edge(scripted, pool, said, outcome):
    graph = routed(acp_subgraph(scripted.provider, response_format=Verdict, pool=pool))
    assert say(graph, f"[[say {said}]]").get("outcome") == outcome
    assert json.dumps(Verdict.model_json_schema()) in scripted.prompts[0]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_gives_a_verdict_and_is_asked_twice_to_mend_one(lab, pool, workdir, agent):
    graph = routed(acp_subgraph(lab.use(agent), response_format=Verdict, cwd=workdir, pool=pool))
    assert say(graph, f"[[say Fine.\n```json\n{YES}\n```]]")["outcome"] == "merged"
    with pytest.raises(ACPOutputError, match="no idea") as raised:
        say(graph, "[[say no idea]]")
    assert raised.value.text == "no idea"
    assert max(json.dumps(b).count("<answer-misfit>") for _, b in lab.model.requests) == 2


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_mends_a_verdict_as_the_validator_says(lab, pool, workdir, agent):
    class Reasoned(Verdict):
        @model_validator(mode="after")
        def needs_a_reason(self):
            if not (self.approved or self.notes):
                raise ValueError(f"Give a reason, or [[say {YES}]]")
            return self

    graph = routed(acp_subgraph(lab.use(agent), response_format=Reasoned, cwd=workdir, pool=pool))
    assert say(graph, f"[[say {NO}]]")["outcome"] == "merged"
    assert max(json.dumps(b).count("<answer-misfit>") for _, b in lab.model.requests) == 1


@pytest.mark.parametrize(
    ("schema", "said", "data"),
    [
        (
            Verdict,
            f'See [1] and {{braces}}: {NO} as in {{"debug": 1}} [2].',
            Verdict(approved=False),
        ),
        (Verdict, f"A draft: {YES}\r\n```JSON\r\n{NO}\r\n```\r\n", Verdict(approved=False)),
        (Verdict, f"In [0, 1) only:\n```\n{NO}\n```\n- [ ]", Verdict(approved=False)),
        (
            Verdict,
            '{"approved": 1, "notes": ["a}\n```"]}',
            Verdict(approved=True, notes=["a}\n```"]),
        ),
        (ToolStrategy(Verdict), YES, Verdict(approved=True)),
        (Report, '{"findings": [{"line": "3"}]}', {"findings": [{"line": 3}]}),
        (Score, '{"points": 3}', Score(3)),
        (NUMBER, '{"n": 0}', {"n": 0}),
        (list[Finding], '[{"line": 1}]\n- [ ] see [2], in int[]', [{"line": 1}]),
        (list[Finding], 'Unlike [{"line": 1}], there are none: []', []),
        ({"type": "boolean"}, "On balance:\nfalse", False),
    ],
)
def test_the_data_is_found_amid_prose(pool, schema, said, data):
    result, prompts = typed(schema, pool, said)
    assert (result.structured_response, result.message, len(prompts)) == (data, said, 1)


@pytest.mark.parametrize(
    ("said", "problem"),
    [
        ("Looks fine.", "no valid JSON"),
        ('{"approved": "maybe"}', "approved: Input should be a valid boolean"),
        (f'For example {YES}. Mine: {{"approved": "never"}}', "valid boolean"),
        (f'For example {YES}. Mine: {{"approved": false,}}', "not valid JSON"),
        (f'{{"approved": no, "earlier": {YES}}}', "not valid JSON"),
        ('{"' * 100_000, "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_answer_is_repaired_and_no_example_stands_in_for_it(pool, said, problem):
    result, prompts = typed(Verdict, pool, said, NO)
    assert (result.structured_response, result.message) == (Verdict(approved=False), NO)
    assert len(prompts) == 2 and problem in prompts[1]


def test_a_hopeless_answer_raises_with_its_text(pool):
    agent = FakeAgent(["one", "two", '{"n": "three"}', '{"n": 4}'])
    with pytest.raises(ACPOutputError, match="n: 'three' is not of type 'integer'") as raised:
        ACPNode(agent, response_format=NUMBER, pool=pool).invoke("Count")
    assert (raised.value.text, len(agent.prompts)) == ('{"n": "three"}', 3)


def test_an_answer_that_stopped_short_is_not_repaired(scripted, pool):
    node = ACPNode(scripted.provider, response_format=Verdict, pool=pool)
    with pytest.raises(ACPOutputError, match="max_tokens"):
        node.invoke('[[say {"appro]] [[stop max_tokens]]')
    assert len(scripted.prompts) == 1


def test_a_parent_without_the_key_is_an_error_before_the_prompt(scripted, pool):
    with pytest.raises(ACPOutputError, match="'structured_response'"):
        say(embed(acp_subgraph(scripted.provider, response_format=Verdict, pool=pool)), "hi")
    assert scripted.pids == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "dict"},
        {"approved": "boolean"},
        {"name": "n", "schema": NUMBER},
        "json",
        3,
        FakeAgent,
    ],
    ids=str,
)
def test_a_schema_that_checks_nothing_fails_at_build(schema):
    with pytest.raises(ACPOptionError, match="`response_format`"):
        acp_subgraph("demo", response_format=schema)


def test_a_reference_that_leads_nowhere_is_a_clear_error(pool):
    with pytest.raises(ACPOptionError, match=r"other\.json"):
        typed({"$ref": "other.json"}, pool, YES)
