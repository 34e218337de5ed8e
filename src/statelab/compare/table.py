"""Comparing strategies on conversations: what each costs, and what it forgets."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from statelab.compare import judge, prices
from statelab.compare.bills import RealCall, real_calls
from statelab.compare.paid_calls import CallBudget, model_name
from statelab.compare.peers import resolve
from statelab.compare.probes import Need
from statelab.compare.rows import Pricing, row_of
from statelab.compare.simulate import Case, Simulation, Tally
from statelab.compare.untraced import untraced
from statelab.conversation import Conversation
from statelab.database.queries import sql
from statelab.database.secrets import Redactor
from statelab.database.writer import append, new_id, now
from statelab.errors import StatelabError
from statelab.readers.load import load
from statelab.strategies.history import Embeddings, Strategy, Tools
from statelab.strategies.specs import Spec
from statelab.strategies.summarizers import Ask, summarizer_for
from statelab.strategies.tokens import tokenizer_named

DEFAULT_STRATEGIES = (
    "full",
    "last:10",
    "mask:3",
    "trim:2000",
    "summary:2000",
    "ledger:2000",
    "compact:2000",
    "retrieve:2000",
)
MAX_CALLS = 20

# The key is a fact that a call needs, or the index of a question that came with the conversation.
Questions = dict[Need | int, judge.Question]


def compare(
    conversations: Any,
    strategies: Spec | Sequence[Spec] = DEFAULT_STRATEGIES,
    *,
    tokenizer: str = "o200k",
    model: str | None = None,
    price: float | None = None,
    cache_discount: float | None = None,
    summarizer: Any = None,
    embeddings: Embeddings | None = None,
    ask: Any = None,
    max_calls: int = MAX_CALLS,
    name: str = "comparison",
    jobs: int = 1,
    per_conversation: bool = False,
) -> pd.DataFrame:
    """A row for each strategy: what it kept, what it sent, and its bill. Call `lost(name)` to see what it forgot.

    strategies        each a string such as "trim:2000", a function, or a LangChain middleware object
    tokenizer         "o200k", or "chars4" for an estimate from the length
    model             chooses the price list, and is not called. The default is the transcript's own model
    price             dollars per million input tokens
    cache_discount    0.9 means that cached tokens cost 90% less
    summarizer        a chat model, or a function from text to text, for strategies that write summaries
    embeddings        a LangChain embeddings model, for "retrieve"
    ask               a chat model as judge: it is asked for a sample of the needed facts, given the shortened history
    max_calls         the most new calls to real models. Answers saved by an earlier comparison do not count
    jobs              the number of processes, or -1 for all cores. With a real model, one is used
    per_conversation  gives a row for each strategy and conversation
    """
    prices.check(model, price, cache_discount)
    if not (isinstance(jobs, int) and jobs):
        raise StatelabError(f"jobs must be a number of processes, or -1 for all cores, not {jobs!r}.")
    if not (isinstance(max_calls, int) and max_calls >= 0):
        raise StatelabError(f"max_calls must be a whole number, 0 or more, not {max_calls!r}.")
    budget, count = CallBudget(max_calls, comparison_id := new_id(), str(name)), tokenizer_named(tokenizer)
    chosen = named(strategies, budget.spend)
    tools = Tools(count, summarizer_for(summarizer, count, budget.asker), embeddings)
    given = as_conversations(conversations)
    with untraced():
        if ask is None and jobs != 1 and not (budget.in_use or any(each.calls_models for each in chosen)):
            from joblib import Parallel, delayed

            # joblib fails if its temporary folder has an accent in its path, as a Windows user's may.
            # With max_nbytes=None it writes nothing there, so any folder will do.
            results = Parallel(n_jobs=jobs, max_nbytes=None, temp_folder=os.sep)(
                delayed(_simulate_in_worker)(each, chosen, tools) for each in given
            )
            answers: list[dict[str, Any]] = []
        else:  # one process, so that one counter can enforce max_calls
            results, answers = _simulate_in_process(given, chosen, tools, budget, ask)
    pricing = Pricing(model, price, cache_discount, model_name(summarizer))
    priced = pricing.apply(given, [calls for calls, _ in results])
    by_strategy = {
        each.name: [(case, tallies[at]) for case, (_, tallies) in zip(priced, results, strict=True)]
        for at, each in enumerate(chosen)
    }
    rows = [row_of(label, pairs) for label, pairs in by_strategy.items()]
    about = {
        "comparison_id": comparison_id,
        "name": str(name),
        "conversations": len(given),
        "compared_at": now(),
        "tokenizer": tokenizer,
        "price": priced[0].prices.base.input,
        "cache_discount": priced[0].prices.discount,
    }
    _save(about, rows, {label: [tally for _, tally in pairs] for label, pairs in by_strategy.items()})
    if per_conversation:
        rows = [
            {"conversation": pair[0].conversation.id, **row_of(label, [pair])}
            for label, pairs in by_strategy.items()
            for pair in pairs
        ]
    table = pd.DataFrame(rows)
    table.attrs |= {"answers": answers} if answers else {}
    return table


def as_conversations(given: Any) -> list[Conversation]:
    """Conversations, or anything that load() reads, or a list of either."""
    if isinstance(given, Conversation):
        return [given]
    if isinstance(given, list | tuple) and all(
        isinstance(g, Conversation | str | os.PathLike) for g in given
    ):
        if not given:
            raise StatelabError("There are no conversations to compare.")
        return [conversation for each in given for conversation in as_conversations(each)]
    return load(given)


def named(specs: Any, spend: Callable[[str | None], None]) -> list[Strategy]:
    """A name that repeats gets a number. `spend` is called before each model call that a middleware makes."""

    def resolved(spec: Any) -> Strategy:
        if hasattr(spec, "wrap_model_call"):  # a LangChain middleware
            from statelab.compare.langchain_middleware import from_middleware

            return from_middleware(spec, spend)
        return resolve(spec)

    chosen: list[Strategy] = []
    parsed = [resolved(spec) for spec in (specs if isinstance(specs, list | tuple) else [specs])]
    for at, each in enumerate(parsed):
        repeats = sum(other.name == each.name for other in parsed[:at])
        chosen.append(replace(each, name=f"{each.name} ({repeats + 1})") if repeats else each)
    if not chosen:
        raise StatelabError("Name at least one strategy, such as 'full' or 'trim:2000'.")
    return chosen


def _simulate(
    case: Case, chosen: Strategy, tools: Tools, questions: Questions, ask: Ask | None = None
) -> tuple[Tally, list[dict[str, Any]]]:
    """The tally, and for each of the questions whether the judge answered it correctly."""
    simulation, answers = Simulation(case, chosen, tools), []

    def ask_judge(key: Need | int, request: list[Any], **scores: bool) -> None:
        if ask and (question := questions.get(key)):
            columns = {"strategy": chosen.name, "conversation": case.conversation.id, "fact": question.answer}
            answers.append({**columns, **scores, "correct": judge.is_answered(ask, request, question)})

    for _, request, scores in simulation.calls():
        for need, score in scores if questions else ():
            ask_judge(need, request, link=bool(need.links), visible=score.visible, kept=score.kept)
    for number, request, has_evidence in simulation.questions():
        ask_judge(number, request, link=False, visible=has_evidence, kept=has_evidence)
    return simulation.tally, answers


def _simulate_in_worker(
    conversation: Conversation, chosen: list[Strategy], tools: Tools
) -> tuple[list[RealCall], list[Tally]]:
    case = Case(conversation, tools.count)
    with untraced():
        return real_calls(case, tools.count), [_simulate(case, each, tools, {})[0] for each in chosen]


def _simulate_in_process(
    given: list[Conversation], chosen: list[Strategy], tools: Tools, budget: CallBudget, judge_model: Any
) -> tuple[list[tuple[list[RealCall], list[Tally]]], list[dict[str, Any]]]:
    cases = [Case(conversation, tools.count) for conversation in given]
    if budget.in_use:  # count the summary calls first, and stop before paying if there are too many
        with budget.dry_run():
            for case in cases:
                for each in (each for each in chosen if each.summarizes):
                    _simulate(case, each, tools, {})
    ask, questions = None, [Questions() for _ in cases]
    if judge_model is not None:
        ask = budget.asker(judge_model)
        calls_per_question = len({"full", *(each.name for each in chosen)})  # "full" is the baseline
        questions = judge.sample(cases, budget.max_questions(judge_model, calls_per_question))
        if not any(questions):
            warnings.warn(
                "The judge had nothing to ask: no reply uses a value from an earlier message.", stacklevel=3
            )
    results, answers = [], []
    progress = tqdm(cases, desc="Comparing", unit=" conversations", delay=2, leave=False, disable=None)
    for case, asked in zip(progress, questions, strict=True):
        budget.conversation = case.conversation
        simulated = {each.name: _simulate(case, each, tools, asked, ask) for each in chosen}
        if ask:
            _, full_answers = simulated.get("full") or _simulate(case, resolve("full"), tools, asked, ask)
            for tally, strategy_answers in simulated.values():
                correct, correct_full = (
                    sum(answer["correct"] for answer in each) for each in (strategy_answers, full_answers)
                )
                tally.totals.update(asked=len(strategy_answers), correct=correct, correct_full=correct_full)
                answers += strategy_answers
        results.append((real_calls(case, tools.count), [tally for tally, _ in simulated.values()]))
    return results, answers


def _save(about: dict[str, Any], rows: list[dict[str, Any]], tallies: dict[str, list[Tally]]) -> None:
    key, redactor = {"comparison_id": about["comparison_id"]}, Redactor()
    known = ({column: value for column, value in row.items() if not pd.isna(value)} for row in rows)
    losses = [(label, loss) for label, each in tallies.items() for tally in each for loss in tally.losses]
    redacted_facts = {fact: redactor.text(fact) for fact in {loss["fact"] for _, loss in losses}}
    redacted = (
        {**key, "strategy": label, **loss, "fact": redacted_facts[loss["fact"]]} for label, loss in losses
    )
    append(*(("comparisons", about | row) for row in known), *(("losses", row) for row in redacted))


def lost(name: str = "comparison") -> pd.DataFrame:
    """A row for each fact or user instruction that a strategy lost in the newest comparison of that name."""
    if sql("SELECT 1 FROM comparisons WHERE comparison = ?", [name]).empty:
        raise StatelabError(f"There is no comparison named {name!r}.", "Run compare() first.")
    return sql("SELECT * EXCLUDE (comparison, comparison_id) FROM losses WHERE comparison = ?", [name])
