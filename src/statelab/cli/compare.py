"""The compare command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

import statelab
from statelab.cli.common import SOURCE, AsJson, Encoding, ThreadId, printable, show_on_stderr
from statelab.cli.compare_table import report
from statelab.errors import StatelabError

app = Typer()
_SPECS = (
    "full, compact:T, ledger:T, trim:T, summary:T, retrieve:T, offload:T, last:N, mask:N, langchain-trim:T, "
    "langchain-summary:T, langchain-clear:T, agno-history:N, agno-summary:N or file.py:function. "
    "Join specs with + for a pipeline. Repeat -s for each strategy."
)
_MODEL = "Use this model's prices. Default: the transcript's model, if it names one."
_PRICE = "The price of a million tokens sent. Default: the model's, or 2."
_DISCOUNT = "The share saved on a cached token. Default: the model's, or 0.9."
_SUMMARIES = "Have the model in STATELAB_MODEL write the summaries."
_PER_CONVERSATION = "Give a row for each conversation and strategy."
_BASELINE = "Exit 1 if a strategy does worse than in this --json output."


@app.command()
def compare(
    files: Annotated[list[str], Argument(metavar="FILE", help=SOURCE)],
    strategies: Annotated[list[str] | None, Option("--strategy", "-s", metavar="SPEC", help=_SPECS)] = None,
    tokenizer: Annotated[Literal["o200k", "chars4"], Option(help="How tokens are counted.")] = "o200k",
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL)] = None,
    price: Annotated[float | None, Option(help=_PRICE)] = None,
    cache_discount: Annotated[float | None, Option(metavar="SHARE", help=_DISCOUNT)] = None,
    model_summaries: Annotated[bool, Option("--model-summaries", help=_SUMMARIES)] = False,
    ask: Annotated[bool, Option("--ask", help="Ask that model for some facts, and score it.")] = False,
    max_calls: Annotated[int | None, Option(metavar="N", help="Limit on real calls. Default: 20.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Processes to use. -1 uses all cores.")] = None,
    per_conversation: Annotated[bool, Option("--per-conversation", help=_PER_CONVERSATION)] = False,
    baseline: Annotated[Path | None, Option(metavar="JSON", help=_BASELINE)] = None,
    lost: Annotated[bool, Option("--lost", help="List the lost facts instead of the table.")] = False,
    thread_id: ThreadId = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
    plot: Annotated[Path | None, Option(metavar="PNG", help="Also draw cost against facts kept.")] = None,
) -> int:
    """Show what each history strategy would cost and forget."""
    from statelab.compare.baseline import read_baseline, regressions

    if plot and not plot.parent.is_dir():
        raise StatelabError(f"Cannot write {plot}: there is no folder {plot.parent}.")
    if per_conversation and (baseline or plot):
        raise StatelabError(
            "--baseline and --plot need a row for each strategy.", "Leave out --per-conversation."
        )
    earlier = read_baseline(baseline) if baseline else None
    if earlier and not strategies:
        strategies = list(earlier)
        if scripts := [name for name in strategies if ".py:" in name]:
            raise StatelabError("A baseline never runs a file by itself.", f"Name it with -s {scripts[0]}.")
    options: dict[str, Any] = {
        "strategies": strategies,
        "tokenizer": tokenizer,
        "model": model,
        "price": price,
        "cache_discount": cache_discount,
        "summarizer": statelab.chat_model() if model_summaries else None,
        "ask": statelab.chat_model() if ask else None,
        "max_calls": max_calls,
        "jobs": jobs,
        "per_conversation": per_conversation,
    }
    with redirect_stdout(sys.stderr):  # a user's strategy may print
        given = [
            each for file in files for each in statelab.load(file, thread_id=thread_id, encoding=encoding)
        ]
        table = statelab.compare(given, **{key: value for key, value in options.items() if value is not None})
    shown = statelab.lost() if lost else table
    if as_json:
        print(shown.to_json(orient="records"))
    elif lost:
        print(printable(shown.to_string(index=False, na_rep="-")) if len(shown) else "Nothing was lost.")
    else:
        print(printable(report(table.to_dict("records"))))
    if plot:
        try:
            statelab.plot_tradeoff(table).savefig(plot, dpi=150)
        except (OSError, ValueError) as error:
            raise StatelabError(f"Cannot write {plot}: {error}") from None
    worse = list(regressions(earlier, table.to_dict("records"))) if earlier else []
    for line in worse:
        show_on_stderr(f"Worse than the baseline. {line}")
    return 1 if worse else 0
