from typing import TypedDict

import pytest
from answers import broken
from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware, after_agent, before_model
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

import statelab


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("@before_agent", "@before_model", "two model calls"),
        ("@before_agent", "@after_agent", "the model failed"),
        ("@before_agent", "", "plain function"),
        ("earlier + 1", "1", "new thread"),
        ("earlier + 1", 'earlier + (len(state["messages"]) == 1)', "Every message is a visit"),
        ('item.value["count"] if item else 0', "seen.count(name); seen.append(name)", "another worker"),
        ("runtime.context.user_name", '"Alice"', "'Alice'"),
        ("runtime.store", "store", "got:      {}"),
        (
            'item.value["count"] if item else 0',
            'item.value["count"]',
            'line 8: earlier = item.value["count"]',
        ),
    ],
)
def test_count_visits_hook(old, new, told):
    names = {"before_model": before_model, "after_agent": after_agent, "store": InMemoryStore(), "seen": []}
    verdict = broken("count-visits-hook", "count_visit", old, new, **names)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('{"calls": 0}', '{"calls": state.get("calls", 0)}', "second turn"),
        ('return {"calls": state["calls"] + 1}', 'state["calls"] += 1', "('Mei', 0)"),
        ('state["calls"])', 'len(state["messages"]))', "('Mei', 4)"),
    ],
)
def test_meter_per_turn(old, new, told):
    verdict = broken(
        "meter-per-turn", "Meter", old, new, AgentState=AgentState, AgentMiddleware=AgentMiddleware
    )
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("key", "told"),
    [
        (lambda runtime: "everyone", "when Omar took"),
        (lambda runtime: runtime.context.user_name, "when Mei took"),
    ],
    ids=["one count", "a count for each user"],
)
def test_a_meter_that_counts_on_self_fails_only_when_calls_overlap(key, told):
    class Meter(AgentMiddleware):
        def __init__(self, bill):
            self.bill, self.calls = bill, {}

        def before_agent(self, state, runtime):
            self.calls[key(runtime)] = 0

        def after_model(self, state, runtime):
            self.calls[key(runtime)] += 1

        def after_agent(self, state, runtime):
            self.bill(runtime.context.user_name, self.calls[key(runtime)])

    verdict = statelab.exercise("meter-per-turn").check(Meter)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('customer = state["requested_by"]', "customer = runtime.context.user_name", "Mei asked"),
        ("customer if pay", "decider if pay", "'paid_to': 'Sam'"),
        ("approved and decider != customer", "approved", "Ida asked"),
        ("approved and decider != customer", "decider != customer", "Omar asked"),
        ("approved = interrupt(", "approved = bool(", "did not pause"),
        ('return {"requested_by": runtime.context.user_name}', "pass", "KeyError"),
    ],
)
def test_refund_across_a_pause(old, new, told):
    verdict = broken("refund-across-a-pause", "refund_nodes", old, new, interrupt=interrupt)
    assert verdict.status == "wrong"
    assert told in verdict.text


def test_a_customer_kept_outside_the_state_is_overwritten():
    kept = {}

    def take_request(state, runtime):
        kept["customer"] = runtime.context.user_name

    def settle(state, runtime):
        pay = interrupt("Refund?") and runtime.context.user_name != kept["customer"]
        return {"decided_by": runtime.context.user_name, "paid_to": kept["customer"] if pay else None}

    verdict = statelab.exercise("refund-across-a-pause").check([take_request, settle])
    assert "'paid_to': 'Ida'" in verdict.text


def test_right_answers_pass_with_the_annotations_that_the_lesson_uses():
    names = {"AgentState": AgentState, "AgentMiddleware": AgentMiddleware, "interrupt": interrupt}
    names["Case"] = TypedDict("Case", {"order_id": str})
    assert broken("refund-across-a-pause", "refund_nodes", "(state,", "(state: Case,", **names).passed
    assert broken("meter-per-turn", "Meter", "self, state,", "self, state: AgentState,", **names).passed


def test_a_meter_that_resets_at_the_end_of_a_turn():
    class Metered(AgentState):
        calls: int

    class Meter(AgentMiddleware):
        state_schema = Metered

        def __init__(self, bill):
            self.bill = bill

        def after_model(self, state, runtime):
            return {"calls": state.get("calls", 0) + 1}

        def after_agent(self, state, runtime):
            self.bill(runtime.context.user_name, state["calls"])
            return {"calls": 0}

    assert "a turn that failed" in statelab.exercise("meter-per-turn").check(Meter).text
