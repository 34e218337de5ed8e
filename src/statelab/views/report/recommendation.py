"""Which strategy to recommend, if any. docs/report.md gives the rules."""

from dataclasses import dataclass, replace
from itertools import accumulate
from math import isclose
from typing import NamedTuple

from statelab.diagnose.advice import setup_of, with_strategy
from statelab.diagnose.findings import Advice
from statelab.run.changes import NOT_CONVERSATION
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Run
from statelab.strategies.messages import SYSTEM_ROLES
from statelab.strategies.tokens import message_tokens
from statelab.views.report.findings import Group
from statelab.views.report.spending import Spending
from statelab.views.report.text import Cleaner, dollars
from statelab.views.report.trials import Trial, Trials
from statelab.words import counted

WORTHWHILE = 0.15  # the least saving, as a share of the bill. The bill of a single run can be out by 10%
MOST_LOST, MOST_LOST_FROM_RESULTS = 0.05, 0.1  # shares of the probes
FEWEST_FACTS = 10
_HARD_PROBES = 0.2  # the share that the control must lose, for a good score to mean much
_AS_CHEAP = 0.05  # of savings this close together, the one that loses least wins
_SAME_BILL = 0.05  # bills this close together need no explanation
_OVERRATED = ("mask:", "langchain-clear:", "ledger:")  # see docs/strategies.md
_NOT_BY_A_STRATEGY = {"paused-run-left-out", "forked-thread"}  # other ways to lose messages
_UNTESTED = "Too little evidence"
_MOST_LOSSES = 8
_LONGEST_WHOLE = 100_000  # tokens. Many models would refuse a longer history, with its tools and its reply
_TO_SEND_ALL = {
    "create_agent": Advice(
        "Give the agent a checkpointer, and no middleware that cuts or summarizes the history."
    ),
    "agno": Advice(
        "Have Agno send every earlier run.",
        "agent.add_history_to_context = True\nagent.num_history_runs, agent.num_history_messages = 10_000, None",
    ),
}


class Today(NamedTuple):
    """What the agent did on the calls that were simulated."""

    shortens: bool  # it left earlier messages out of a request
    bill: float
    is_partial: bool  # the bill lacks the calls that wrote the summaries
    longest: int  # the tokens in all that one thread said
    faults: dict[str, Group]  # the errors and warnings, by code
    undercounts: list[tuple[int, int]]  # of the whole run

    @property
    def lost_a_fact(self) -> bool:
        return "lost-fact" in self.faults

    @property
    def cost(self) -> str:
        return (
            f"{dollars(self.bill)}, plus the writing of the summaries"
            if self.is_partial
            else f"about {dollars(self.bill)}"
        )


@dataclass(frozen=True)
class Recommendation:
    headline: str
    why: str
    trial: Trial | None = None
    cautions: tuple[str, ...] = ()
    code: str = ""


def today_of(run: Run, trials: Trials, spent: Spending, groups: list[Group]) -> Today:
    """The bill leaves out sub-agents, which are not simulated."""
    shortens, bill, longest = False, 0.0, 0
    for thread, said in trials.sample.items():
        sizes = (0 if message["role"] in SYSTEM_ROLES else message_tokens(message) for message, _ in said)
        calls = {
            call: whole for (_, call), whole in zip(said, accumulate(sizes, initial=0), strict=False) if call
        }
        shortens = shortens or any(_is_shortened(run, call, whole) for call, whole in calls.items())
        longest = max(longest, sum(run.items[id_].tokens for id_ in MessageHistory(run, thread).said))
        waiting = 0.0  # for the summaries that were written since the last simulated call
        for call in (call for each in thread.invocations for call in each.calls):
            if call in calls:
                bill, waiting = bill + waiting + spent.by_call.get(call, 0), 0
            elif call.purpose == "summary":
                waiting += spent.by_call.get(call, 0)
    faults = {group.code: group for group in groups if group.severity != "note"}
    return Today(shortens, bill, spent.lacks_summarizer, longest, faults, spent.undercounts)


def _is_shortened(run: Run, call: Call, whole: int) -> bool:
    items = map(run.items.__getitem__, run.message_ids(call))
    sent = sum(item.tokens for item in items if item.kind not in NOT_CONVERSATION)
    return sent < 0.9 * whole


def why_bills_differ(trials: Trials, today: Today, spent: Spending) -> str:
    """Why the simulated bill of `full` is not the run's cost, or "" if the two are about the same."""
    simulated = trials.full.row["bill"]
    if dollars(simulated) == dollars(spent.total) or isclose(simulated, spent.total, rel_tol=_SAME_BILL):
        return ""
    is_off = not (today.shortens or isclose(simulated, today.bill, rel_tol=_SAME_BILL))
    short = spent.counts["short_cached"] if simulated > today.bill else 0
    reasons = {
        "The agent did not send everything.": today.shortens,
        "Only some of the run's calls were simulated.": not isclose(today.bill, spent.total),
        f"The source reports cache reads for {counted(short, 'request')} that the simulation takes to be too short "
        "to be cached.": is_off and short,
        "The simulation uses one model's prices, and average token counts and cache hits, in place of each call's "
        "own.": is_off and not short,
    }
    said = f"The simulated {dollars(simulated)} for sending everything is not the run's cost of {dollars(spent.total)}."
    return " ".join([said, *(text for text, applies in reasons.items() if applies)])


def saving(trial: Trial, full: Trial) -> float:
    return float(1 - trial.row["bill"] / full.row["bill"]) if full.row["bill"] else 0.0


def objection(trial: Trial, trials: Trials, today: Today) -> str:
    """Why this strategy is not recommended, or "" if it could be."""
    row, saved = trial.row, saving(trial, trials.full)
    objections = {
        "Some of its requests would be refused": row["invalid"],
        "Drops or cuts the user's message": row["no_request"],
        "Hides results before they are read": trial.hides_results,
        "Costs more": saved < -0.005,
        "Saves too little": saved < WORTHWHILE,
        "Loses too many facts": trial.lost > MOST_LOST * row["probes"],
        "Loses facts from tool results": trial.lost_from_results
        > MOST_LOST_FROM_RESULTS * trial.only_in_results,
        "Loses a rule of the user's": row["rules_kept"] < row["rules"],
        "Loses facts, as the agent did": today.lost_a_fact and trial.lost,
        "This test overrates it": any(family in trial.name for family in _OVERRATED),
        _UNTESTED: trials.facts < FEWEST_FACTS,
    }
    return next((text for text, applies in objections.items() if applies), "")


def recommend(run: Run, trials: Trials, today: Today, clean: Cleaner) -> Recommendation:
    found = _decide(run, trials, today, clean)
    sample = f" These figures are for a sample of {counted(trials.full.row['calls'], 'call')}."
    first = " The findings' fixes come first: this is only about cost." * bool(found.trial and today.faults)
    return replace(found, why=found.why + sample * trials.is_sample + first)


def _no_change(today: Today) -> str:
    return "Change nothing but what the findings say" if today.faults else "Change nothing in what is sent"


def _best(trials: Trials, today: Today) -> Trial | None:
    sound = [trial for trial in trials.others if not objection(trial, trials, today)]
    most = max((saving(trial, trials.full) for trial in sound), default=0)
    close = (trial for trial in sound if saving(trial, trials.full) >= most - _AS_CHEAP)
    return min(close, key=lambda trial: (trial.lost, trial.row["bill"]), default=None)


def _decide(run: Run, trials: Trials, today: Today, clean: Cleaner) -> Recommendation:
    best = _best(trials, today)
    if today.faults.keys() & {"context-overflow", "truncated-request"}:
        return Recommendation(
            "Fix the overflow first",
            "A request was too large for the model, so the limit matters more than a saving. The finding's fix is "
            "sized for that limit.",
        )
    if today.faults.keys() & _NOT_BY_A_STRATEGY:
        return Recommendation(
            "Fix the findings first",
            "Part of the conversation went missing through a fault that no strategy can mend. Fix that, and then "
            "make a report of a new run.",
        )
    if today.lost_a_fact:  # its fix is made for the cause, so other advice here could only contradict it
        case = today.faults["lost-fact"].cases[0]
        return Recommendation(
            "Use the fix for the lost fact",
            f"For {case.where}: {case.fix.partition('. ')[0].rstrip('.')}. {_costs(trials, today)}",
        )
    if today.undercounts:
        theirs, ours = max(today.undercounts, key=lambda pair: pair[1] - pair[0])
        return Recommendation(
            "Find out what the model was really sent",
            f"In {counted(len(today.undercounts), 'call')}, the provider counted fewer tokens than the request that "
            f"was examined: at worst {theirs:,} of {ours:,}. So the model probably saw less than this page shows, and "
            "it may have lost facts that the findings miss. "
            + (
                "Check the model's context window, and any proxy that shortens requests."
                if run.has.requests
                else "Check how much history the agent is set to send, or record it with `statelab.record`."
            ),
        )
    if today.shortens:
        return _for_an_agent_that_shortens(run, best, trials, today, clean)
    return _use(run, best, trials, today, clean) if best else _without_a_winner(trials, today, clean)


def _costs(trials: Trials, today: Today) -> str:
    return (
        f"These calls cost {today.cost}. With everything sent and a prefix cache, they would cost "
        f"{dollars(trials.full.row['bill'])}."
    )


def _for_an_agent_that_shortens(
    run: Run, best: Trial | None, trials: Trials, today: Today, clean: Cleaner
) -> Recommendation:
    """A change must be clearly cheaper than what the agent does now."""
    other = best or (trials.full if today.longest <= _LONGEST_WHOLE else None)
    if not (other and other.row["bill"] <= (1 - WORTHWHILE) * today.bill):
        return Recommendation(
            _no_change(today),
            f"The agent already shortens its history, and no lost fact was found. {_costs(trials, today)} No safe "
            f"choice here is {WORTHWHILE:.0%} cheaper than now.",
        )
    if best:
        return _use(run, best, trials, today, clean)
    how = _TO_SEND_ALL.get(
        setup_of(_history(run, trials)), Advice("Turn off whatever cuts or summarizes the history.")
    )
    longer = (
        f"The longest history here has {counted(today.longest, 'token')}. If yours can get much longer, or the "
        "model's limit is near that, compare again on the long ones."
    )
    return Recommendation(
        "Send the whole history",
        f"The agent leaves out earlier messages. {_costs(trials, today)} "
        "No strategy here is shown to be both clearly cheaper than that and safe.",
        trials.full,
        (how.text, longer),
        how.code,
    )


def _without_a_winner(trials: Trials, today: Today, clean: Cleaner) -> Recommendation:
    """For an agent that sends everything."""
    full, whole = trials.full, dollars(trials.full.row["bill"])
    if full.row["invalid"]:
        return Recommendation(
            "Fix the requests first",
            f"Even with everything sent, a provider would refuse {counted(full.row['invalid'], 'request')}. "
            "Strategies cannot be compared fairly until that is fixed.",
        )
    if untested := [each for each in trials.others if objection(each, trials, today) == _UNTESTED]:
        cheap = min(untested, key=lambda trial: trial.row["bill"])
        return Recommendation(
            "Too little evidence to recommend a strategy",
            f"{clean.line(cheap.name)} would cost {saving(cheap, full):.0%} less. But these calls reuse only "
            f"{counted(trials.facts, 'earlier fact')}, and it takes {FEWEST_FACTS} to judge what a strategy "
            "would lose. Make a report of more conversations, or of longer ones.",
        )
    saves = any(saving(trial, full) >= WORTHWHILE for trial in trials.others)
    return Recommendation(
        _no_change(today),
        f"With a prefix cache, sending everything costs {whole} and loses nothing. "
        + (
            "The strategies that are clearly cheaper are not shown to be safe."
            if saves
            else f"No strategy here is {WORTHWHILE:.0%} cheaper."
        ),
    )


def _history(run: Run, trials: Trials) -> MessageHistory:
    """Any one thread's, to show how the agent was built."""
    return MessageHistory(run, next(iter(trials.sample)))


def _use(run: Run, best: Trial, trials: Trials, today: Today, clean: Cleaner) -> Recommendation:
    row, full, control = best.row, trials.full, trials.control
    is_weak = control.lost < max(FEWEST_FACTS, _HARD_PROBES * row["probes"])
    why = (
        f"It would cost {dollars(row['bill'])}, which is {saving(best, full):.0%} less than the "
        f"{dollars(full.row['bill'])} of sending everything."
        + f" As the agent is now, these calls cost {today.cost}." * today.shortens
        + f" Of the {row['probes']:,} facts that calls needed from earlier messages, it would "
        + (f"lose {best.lost:,}." if best.lost else "keep all.")
        + (" That is weak evidence: even" if is_weak else " For comparison,")
        + f" a strategy that {trials.control_does} would keep {row['probes'] - control.lost:,}."
        + " A simulation cannot show whether the agent would have acted differently, so try it on your agent first."
    )
    cautions = [
        "It also leaves out text that this test cannot check, such as what a file said. The agent may have to look "
        "things up again, which costs more calls."
    ]
    if len(trials.sample) == 1:
        cautions.append(
            "It was chosen on this one conversation, so on others it may save less and lose more."
        )
    if row["offloaded"]:
        cautions.append(
            f"The model would have to read a result back {counted(row['reads'], 'time')}. The bill includes that."
        )
    if today.shortens:
        cautions.append("It takes the place of whatever shortens the history now.")
    code = ""
    if ":" in best.name:  # a spec, and not the name of a function
        where, code = with_strategy(_history(run, trials), best.name, "")
        cautions += filter(None, [where.strip()])
        if code and "statelab" not in code:
            cautions.append(
                "That is the framework's own version of the strategy, and not the one that was simulated, so its "
                "cost and its losses will differ. Make a report of a new run to check them."
            )
    headline = f"{'Try' if is_weak else 'Use'} {clean.line(best.name)}"
    return Recommendation(headline, why, best, tuple(cautions), clean.whole(code))


def losses_of(trial: Trial, clean: Cleaner) -> tuple[list[str], int]:
    """The first few facts that it would lose, and how many others there are."""
    facts = list(dict.fromkeys(loss["fact"] for loss in trial.losses))
    return [clean.line(fact, 100) for fact in facts[:_MOST_LOSSES]], len(facts[_MOST_LOSSES:])
