"""Which strategy to recommend, if any. docs/report.md gives the rules."""

from dataclasses import dataclass
from typing import NamedTuple

from statelab.diagnose.advice import with_strategy
from statelab.run.changes import call_changes
from statelab.run.history import MessageHistory
from statelab.run.model import Run
from statelab.views.report.spending import Spending
from statelab.views.report.text import Cleaner, dollars, percent
from statelab.views.report.trials import Trial, Trials
from statelab.words import counted

WORTHWHILE = 0.15  # the least saving, as a share of the bill. The bill of a single run can be out by 10%
MOST_LOST, _MOST_LOST_FROM_RESULTS = 0.05, 0.1  # shares of the probes
FEWEST_FACTS = 10
_AS_CHEAP = 0.05  # of savings this close together, the one that loses least wins
_OVERRATED = ("mask:", "langchain-clear:", "ledger:")  # see docs/strategies.md
_MOST_LOSSES = 8


class Today(NamedTuple):
    """What the agent did on the calls that were simulated."""

    shortens: bool  # it left earlier messages out of a request
    bill: float
    lost_a_fact: bool
    overflowed: bool


@dataclass(frozen=True)
class Recommendation:
    headline: str
    why: str
    trial: Trial | None = None
    cautions: tuple[str, ...] = ()
    code: str = ""


def today_of(run: Run, trials: Trials, spent: Spending, codes: set[str]) -> Today:
    """`codes` are those of the run's findings."""
    shortens, bill = False, 0.0
    for thread, count in trials.calls.items():
        removed = (id_ for _, _, change in call_changes(run, thread) for id_ in change.removed)
        shortens = shortens or any(run.items[id_].kind != "system" for id_ in removed)
        for call in (call for each in thread.invocations for call in each.calls if call in spent.by_call):
            bill += spent.by_call[call] if count > 0 else 0
            count -= call.is_agents
    return Today(shortens, bill, "lost-fact" in codes, "context-overflow" in codes)


def saving(trial: Trial, full: Trial) -> float:
    return float(1 - trial.row["bill"] / full.row["bill"]) if full.row["bill"] else 0.0


def objection(trial: Trial, trials: Trials, today: Today) -> str:
    """Why this strategy is not recommended, or "" if it could be."""
    row, saved = trial.row, saving(trial, trials.full)
    objections = {
        "Some of its requests would be refused": row["invalid"],
        "Drops or cuts the user's message": row["no_request"],
        "Costs more": saved < -0.005,
        "Saves too little": saved < WORTHWHILE,
        "Loses too many facts": trial.lost > MOST_LOST * row["probes"],
        "Loses facts from tool results": trial.lost_from_results
        > _MOST_LOST_FROM_RESULTS * trial.only_in_results,
        "Loses a rule of the user's": row["rules_kept"] < row["rules"],
        "Loses facts, as the agent did": today.lost_a_fact and trial.lost,
        "This test overrates it": any(family in trial.name for family in _OVERRATED),
        "Too little evidence": trials.facts < FEWEST_FACTS,
    }
    return next((text for text, applies in objections.items() if applies), "")


def recommend(run: Run, trials: Trials, today: Today, clean: Cleaner) -> Recommendation:
    full, whole = trials.full, dollars(trials.full.row["bill"])
    objections = [(trial, objection(trial, trials, today)) for trial in trials.others]
    sound = [trial for trial, against in objections if not against]
    cheapest = max((saving(trial, full) for trial in sound), default=0)
    close = (trial for trial in sound if saving(trial, full) >= cheapest - _AS_CHEAP)
    best = min(close, key=lambda trial: (trial.lost, trial.row["bill"]), default=None)
    works = today.shortens and not (today.lost_a_fact or today.overflowed)
    if works and (best or full).row["bill"] > (1 - WORTHWHILE) * today.bill:
        return Recommendation(
            "Change nothing in what is sent",
            f"The agent already shortens its history, and no lost fact was found. These calls cost about "
            f"{dollars(today.bill)}, and would cost {whole} with everything sent. Nothing that passed the test is "
            f"{WORTHWHILE:.0%} cheaper than now.",
        )
    if best:
        return _use(run, best, trials, today, clean)
    fits = f"The largest request would have {full.row['tokens_peak']:,} tokens. Check that your model takes that."
    if today.overflowed:
        return Recommendation(
            "Set a limit, as the findings advise",
            "A request was too large for the model, so sending everything is not a choice. No strategy here is "
            "both clearly cheaper and safe, so choose one for its limit and not for a saving.",
        )
    if today.shortens:
        return Recommendation(
            "Send the whole history",
            f"The agent leaves out earlier messages{', and lost a fact that way' * today.lost_a_fact}. These calls "
            f"cost about {dollars(today.bill)}. With everything sent and a prefix cache they would cost {whole}, "
            "and lose nothing. No strategy here is shown to be both clearly cheaper than that and safe.",
            full,
            (fits, "If conversations get much longer than these, compare again on the long ones."),
        )
    if full.row["invalid"]:
        return Recommendation(
            "Fix the requests first",
            f"Even with everything sent, a provider would refuse {counted(full.row['invalid'], 'request')}. "
            "Strategies cannot be compared fairly until that is fixed.",
        )
    if untested := [trial for trial, against in objections if against == "Too little evidence"]:
        cheap = min(untested, key=lambda trial: trial.row["bill"])
        return Recommendation(
            "Too little evidence to recommend a strategy",
            f"{clean.line(cheap.name)} would cost {saving(cheap, full):.0%} less. But these calls reuse only "
            f"{counted(trials.facts, 'earlier fact')}, and it takes {FEWEST_FACTS} to judge what a strategy "
            "would lose. Make a report of more conversations, or of longer ones.",
        )
    saves = any(saving(trial, full) >= WORTHWHILE for trial in trials.others)
    return Recommendation(
        "Change nothing in what is sent",
        f"With a prefix cache, sending everything costs {whole} and loses nothing. "
        + (
            "The strategies that are clearly cheaper are not shown to be safe."
            if saves
            else f"No strategy here is {WORTHWHILE:.0%} cheaper."
        ),
    )


def _use(run: Run, best: Trial, trials: Trials, today: Today, clean: Cleaner) -> Recommendation:
    row, full = best.row, trials.full
    why = (
        f"It would cost {dollars(row['bill'])}, which is {saving(best, full):.0%} less than the "
        f"{dollars(full.row['bill'])} of sending everything."
        + f" As the agent is now, these calls cost about {dollars(today.bill)}." * today.shortens
        + f" Of the {row['probes']:,} times that a call needed an earlier fact, it would lack the fact "
        + (
            f"{counted(best.lost, 'time')} ({percent(best.lost, row['probes'])})."
            if best.lost
            else "at none."
        )
    )
    cautions = [
        "It also leaves out text that this test cannot check, such as what a file said. The agent may have to look "
        "things up again, which costs more calls. Try it on your agent before you rely on it."
    ]
    if row["offloaded"]:
        cautions.append(
            f"The model would have to read a result back {counted(row['reads'], 'time')}. The bill includes that."
        )
    if today.lost_a_fact:
        cautions.append(
            "Check that it also keeps the fact that the agent lost, or use that finding's own fix."
        )
    code = ""
    if best.spec:
        where, code = with_strategy(MessageHistory(run, next(iter(trials.calls))), best.spec, "")
        cautions += filter(None, [where.strip()])
        if best.spec.startswith("offload") and code and "middleware" not in code:
            cautions.append(
                "Also give the model the read_result tool, as statelab's docs/strategies.md shows."
            )
    return Recommendation(f"Use {clean.line(best.name)}", why, best, tuple(cautions), clean.whole(code))


def losses_of(trial: Trial, clean: Cleaner) -> tuple[list[str], int]:
    """The first few facts that it would lose, and how many others there are."""
    facts = list(dict.fromkeys(loss["fact"] for loss in trial.losses))
    return [clean.line(fact, 100) for fact in facts[:_MOST_LOSSES]], len(facts[_MOST_LOSSES:])
