"""Simulating strategies on a sample of a run, with budgets taken from its own sizes. Nothing is saved."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from itertools import chain
from typing import Any

from statelab.compare.bills import real_calls
from statelab.compare.peers import resolve
from statelab.compare.rows import Pricing, row_of
from statelab.compare.simulate import Case, Simulation, Tally
from statelab.compare.table import named
from statelab.compare.untraced import untraced
from statelab.conversation import Conversation
from statelab.diagnose.advice import round_up
from statelab.endpoint.backends import OFFLINE_MODEL
from statelab.errors import StatelabError
from statelab.run.model import Call, Run, Thread
from statelab.run.transcripts import transcript_of
from statelab.strategies.history import Strategy, Tools
from statelab.strategies.messages import Message, content_of
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.tokens import message_tokens, o200k

# The sample stops at the first of these limits, which keeps a report to seconds.
MOST_CALLS, _MOST_TOKENS = 1000, 300_000
_MOST_CALLS_OF_LEDGER = 200  # it writes its note again at every call
_SMALLEST_BUDGET, _LARGEST_BUDGET = 500, 100_000
_SMALLEST_OFFLOAD, _LARGEST_OFFLOAD = 2000, 8000
_RESULTS_CONTROL = "mask:1", "clears every tool result but the last"
_CHAT_CONTROL = "last:4", "sends only the last few messages"

Said = list[tuple[Message, Call | None]]  # a thread's messages, each reply with its call


@dataclass(frozen=True)
class Trial:
    """One strategy on the sample."""

    name: str
    row: dict[str, Any]  # as in the table of compare()
    losses: list[dict[str, Any]]
    only_in_results: int  # the probes that only a tool result held
    lost_from_results: int
    hides_results: bool  # most tool results are cut or cleared before the model has read them

    @property
    def lost(self) -> int:
        """The probes that were neither sent, nor one call to read_result away."""
        return int(self.row["probes"] - self.row["kept"] - self.row["offloaded"])


@dataclass(frozen=True)
class Trials:
    full: Trial
    others: list[Trial]
    sample: dict[Thread, Said]
    is_sample: bool  # whether any of the run was left out
    facts: int  # the distinct facts among the probes
    control: Trial  # a strategy that is too crude to use, to show how easy the probes are to keep
    control_does: str

    @property
    def families(self) -> set[str]:
        """The kinds of strategy that were tried, such as "trim"."""
        return {stage.partition(":")[0] for trial in self.others for stage in trial.name.split("+")}


def chosen(strategies: Any) -> list[Strategy]:
    """The user's strategies. One that tries to call a real model raises before the call is sent."""

    def refuse(model: str | None) -> None:
        if model != OFFLINE_MODEL:
            raise StatelabError(
                "A report calls no model, but one of the strategies does.", "Give that one to compare()."
            )

    return named(strategies, refuse)


def try_strategies(run: Run, given: list[Strategy] | None, model: str | None) -> Trials | None:
    """None if the run has no reply to simulate."""
    is_slow = any("ledger:" in each.name for each in given or ())
    sample, is_sample = _sample(run, _MOST_CALLS_OF_LEDGER if is_slow else MOST_CALLS)
    if not sample:
        return None
    cases = [Case(_conversation(run, said, model), o200k) for said in sample.values()]
    priced = Pricing(model).apply(
        [case.conversation for case in cases], [real_calls(case, o200k) for case in cases]
    )
    others = [each for each in given or map(resolve, _specs(cases)) if each.name != "full"]
    tokens = Counter[str]()
    for case in cases:
        for message in case.history:
            tokens[message["role"]] += case.sizes[id(message)]
    control, control_does = _RESULTS_CONTROL if tokens["tool"] > tokens["user"] else _CHAT_CONTROL
    trials = []
    for strategy in (resolve("full"), resolve(control), *others):
        with untraced():
            tallies, counts = zip(*(_simulate(case, strategy) for case in cases), strict=True)
        row = row_of(strategy.name, list(zip(priced, tallies, strict=True)))
        name = re.sub(r"[^+]*[/\\](?=[^/\\]+\.py:)", "", strategy.name)  # a file's name, without its folder
        losses = [loss for tally in tallies for loss in tally.losses]
        total = sum(counts, Counter[str]())
        hides = total["hidden"] > total["shown"] and not strategy.offloads
        trials.append(Trial(name, row, losses, total["held"], total["lost"], hides))
    facts = {
        (at, need.fact) for at, case in enumerate(cases) for need in chain(*case.transcript.needs.values())
    }
    return Trials(trials[0], trials[2:], sample, is_sample, len(facts), trials[1], control_does)


def _sample(run: Run, most_calls: int) -> tuple[dict[Thread, Said], bool]:
    """Threads in a random order, until a limit is reached. The most costly ones would flatter every strategy."""
    sample: dict[Thread, Said] = {}
    calls = tokens = 0
    for thread in random.Random(0).sample(run.threads, len(run.threads)):
        waiting = []
        for message, call in transcript_of(run, thread):
            waiting.append((message, call))
            tokens += message_tokens(message)
            if message["role"] == "assistant":
                if calls >= most_calls or (calls and tokens > _MOST_TOKENS):
                    return sample, True
                sample.setdefault(thread, []).extend(waiting)
                calls, waiting = calls + 1, []
    return sample, False


def _conversation(run: Run, said: Said, model: str | None) -> Conversation:
    """Unlike load(), this keeps images and thinking, so that a simulated bill can be set beside the real one."""
    calls = {at: call for at, (_, call) in enumerate(said) if call}
    last = next(reversed(calls.values()), None)
    return Conversation(
        "",
        [dict(message) for message, _ in said],  # a simulation tells equal messages apart by identity
        model=last.model if last and not model else None,  # with no model, the usage calibrates any prices
        tools=run.options(last).get("tools") if last else None,
        usage={at: call.usage for at, call in calls.items() if call.usage},
        times={
            at: call.started_at.replace(tzinfo=UTC).timestamp()
            for at, call in calls.items()
            if call.started_at
        },
    )


def _specs(cases: Sequence[Case]) -> list[str]:
    """Budgets of a half, a quarter and an eighth of a long history of this run."""
    histories = sorted(sum(case.sizes[id(message)] for message in case.history) for case in cases)
    half = min(histories[len(histories) * 9 // 10] / 2, _LARGEST_BUDGET)
    budgets = [round_up(max(half / parts, _SMALLEST_BUDGET)) for parts in (1, 2, 4)]
    specs = [*(f"compact:{each}" for each in budgets), f"summary:{budgets[1]}", f"trim:{budgets[1]}"]
    results = sorted(case.sizes[id(m)] for case in cases for m in case.history if m["role"] == "tool")
    if len(results) > 3:
        specs.append("mask:3")
    # Most results stay whole, so that only the few huge ones need reading back.
    usual = results[(len(results) - 1) * 3 // 4] if results else 0
    if results and results[-1] > 2 * (
        limit := round_up(min(max(usual, _SMALLEST_OFFLOAD), _LARGEST_OFFLOAD))
    ):
        specs.append(f"offload:{limit}")
    return list(dict.fromkeys(specs))


def _simulate(case: Case, strategy: Strategy) -> tuple[Tally, Counter[str]]:
    """The tally, and counts of new results `shown` and `hidden`, and of probes that only a result `held`, or `lost`."""
    simulation = Simulation(case, strategy, Tools(o200k, Summarizer(o200k)))
    messages, held, counts = case.conversation.messages, set(), Counter[str]()
    for call, sent, scores in simulation.calls():
        for need, _ in scores:
            if all(messages[at]["role"] == "tool" for at in need.holders):
                held.add((need.position + 1, need.fact))
        if (newest := messages[call.position - 1])["role"] == "tool":
            is_shown = any(content_of(newest) in content_of(message) for message in reversed(sent))
            counts["shown" if is_shown else "hidden"] += 1
    lost = {(loss["message"], loss["fact"]) for loss in simulation.tally.losses}
    counts.update(held=len(held), lost=len(held & lost))
    return simulation.tally, counts
