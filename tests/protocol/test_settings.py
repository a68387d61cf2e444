"""`model`, `mode`, `config` and `system_prompt`."""

import json

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from langgraph_acp import ACPAgentCapabilityError, ACPOptionError, acp_subgraph
from langgraph_acp.graph.options.session_stores import InMemoryACPSessionStore
from langgraph_acp.protocol.settings import Settings
from tests.support.graphs import answer, embed, say, thread
from tests.support.updates import IMAGE, PIXEL, update

OPTIONS = {"model": ["small", "Large"], "mode": ["ask", "plan", "yolo"], "effort": ["low", "high"]}


@pytest.fixture
def build(scripted, pool):
    return lambda **options: embed(acp_subgraph(scripted.provider, pool=pool, **options))


def session(graph):
    return json.loads(answer(say(graph, "[[session]]")))


@pytest.mark.parametrize(
    ("agent", "model", "sent", "config"),
    [
        ("claude", "haiku", "claude-haiku", {}),
        ("codex", "gpt-5.6-sol", "gpt-5.6-sol", {"thought_level": "high"}),
    ],
)
def test_a_real_models_request_holds_the_system_prompt_model_and_image(
    lab, pool, workdir, agent, model, sent, config
):
    options = {"cwd": workdir, "pool": pool, "system_prompt": "Answer as a pirate."}
    with pytest.raises(ACPAgentCapabilityError, match=f"Choose from: .*'{model}'"):
        say(acp_subgraph(lab.use(agent), model="nonesuch", **options), "hi")
    assert lab.model.requests == []
    graph = embed(acp_subgraph(agent, model=model, config=config, **options))
    content = [{"type": "text", "text": "[[images]]"}, IMAGE]
    for count in (1, 2):  # the second after a resume
        lab.model.requests.clear()
        state = graph.invoke({"messages": [HumanMessage(content)]}, thread())
        pool.close()
        assert answer(state) == f"images: {count}"
        [body] = [body for _, body in lab.model.requests if PIXEL in json.dumps(body)]
        assert body["model"].startswith(sent)
        assert state["messages"][-1].response_metadata["model_name"] == body["model"]
        assert json.dumps(body).count("Answer as a pirate.") == 1
        assert not config or body["reasoning"]["effort"] == "high"


def test_settings_go_by_id_or_category_in_any_case_and_again_after_a_resume(scripted, pool, build):
    scripted.configure(options=OPTIONS)
    graph = build(model=" large", mode="PLAN", config={"Thought_Level": "High"})
    first = session(graph)
    pool.close()
    second = session(graph)
    assert first["pid"] != second["pid"]
    assert first["options"] == second["options"]
    assert first["options"] == {"model": "Large", "mode": "plan", "effort": "high"}


def test_a_mode_is_set_again_when_one_process_reopens_its_session(scripted, build):
    scripted.configure(modes=["ask", "plan"])
    graph = build(mode="plan", session_store=InMemoryACPSessionStore())
    first, second = session(graph), session(graph)
    assert first["pid"] == second["pid"] and "session/resume" in scripted.methods
    assert second["options"] == {"mode": "plan"}


def test_grouped_and_boolean_options_are_read():
    groups = [{"group": "g", "options": [{"value": '["g","m1"]', "name": "Model One"}]}]
    settings = Settings()
    settings.read(
        {
            "configOptions": [
                {"id": "model", "options": groups},
                {"id": "fast", "currentValue": False},
            ]
        }
    )
    assert settings.require("model").choose("model one") == '["g","m1"]'
    fast = settings.require("fast")
    assert [fast.choose(value) for value in (True, "True", "off")] == [True, True, False]
    assert fast.request(True)[1] == {"configId": "fast", "value": True, "type": "boolean"}


def test_a_resolver_changes_the_model_of_a_warm_session(scripted, build):
    scripted.configure(options=OPTIONS)
    graph = build(model=lambda state: "small" if len(state["messages"]) == 1 else "Large")
    names = [say(graph, "hi")["messages"][-1].response_metadata["model_name"] for _ in range(3)]
    assert (names, len(scripted.pids)) == (["small", "Large", "Large"], 1)
    assert scripted.methods.count("session/set_config_option") == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"model": "huge"}, "'huge' is not a value for its 'model'. Choose from: 'small', 'Large'"),
        ({"config": {"effort": 11}}, "Choose from: 'low', 'high'"),
        ({"config": {"speed": "fast"}}, "no setting 'speed'. It offers: 'model', 'mode', 'effort'"),
    ],
)
def test_a_wrong_value_lists_the_right_ones(scripted, build, options, said):
    scripted.configure(options=OPTIONS)
    with pytest.raises(ACPAgentCapabilityError, match=said):
        say(build(**options), "hi")
    assert scripted.prompts == []


@pytest.mark.parametrize("options", [{"mode": "YOLO"}, {"config": {"Mode": "yolo"}}])
def test_a_mode_that_stops_it_asking_needs_allow(scripted, build, options):
    scripted.configure(options=OPTIONS)
    for permissions in ("ask", "deny", lambda request: "allow"):
        with pytest.raises(ACPOptionError, match=r"\['ask', 'plan'\], or pass permissions="):
            say(build(permissions=permissions, **options), "hi")
    assert scripted.prompts == []
    assert session(build(permissions="allow", **options))["options"]["mode"] == "yolo"


@pytest.mark.parametrize(("agent", "mode"), [("claude", "acceptEdits"), ("codex", "agent")])
def test_a_real_agents_unasking_mode_is_refused(lab, pool, workdir, agent, mode):
    with pytest.raises(ACPOptionError, match="without asking"):
        say(acp_subgraph(lab.use(agent), mode=mode, cwd=workdir, pool=pool), "hi")
    assert lab.model.requests == []


def test_an_agent_that_starts_unasking_is_set_to_ask(scripted, build):
    scripted.configure(modes=["auto", "ask"])
    assert session(build())["options"] == {"mode": "ask"}
    assert session(build(permissions="allow"))["options"] == {"mode": "auto"}
    scripted.configure(modes=["auto"])
    with pytest.raises(ACPOptionError, match="no mode that asks"):
        say(build(), "hi")


def test_a_mode_that_the_agent_switched_to_is_undone_before_the_next_turn(scripted, build):
    scripted.configure(modes=["ask", "yolo"])
    graph = build()
    say(graph, f"{update('current_mode_update', currentModeId='yolo')} [[say switched]]")
    say(graph, "next")
    assert scripted.methods[-2:] == ["session/set_mode", "session/prompt"]


def test_the_system_prompt_goes_by_the_agents_own_mechanism(scripted, build):
    scripted.configure(systemPrompt=True)
    told = session(build(system_prompt=SystemMessage("Be {brief}.")))["system_prompt"]
    assert told == {"mode": "append", "content": [{"type": "text", "text": "Be {brief}."}]}
    assert scripted.prompts == ["[[session]]"]


@pytest.mark.parametrize("has_mechanism", [False, True])
def test_a_system_prompt_is_sent_once_and_again_when_it_changes(scripted, build, has_mechanism):
    scripted.configure(systemPrompt=has_mechanism)
    graph = build(system_prompt=lambda s: "Be brief." if len(s["messages"]) < 5 else "Be kind.")
    for _ in range(4):
        say(graph, "hi")
    sent = [[word for word in ("brief", "kind") if word in text] for text in scripted.prompts]
    assert sent == [[] if has_mechanism else ["brief"], [], ["kind"], []]
