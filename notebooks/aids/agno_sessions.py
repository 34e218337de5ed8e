"""Showing what an Agno agent sent, and keeping it offline and quiet."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from textwrap import shorten
from typing import Any
from unittest.mock import patch

import pandas as pd

import statelab
from statelab.course.kit import SENT, STORED, SUMMARY, Picture, picture, translate, turn_axes


def show_request(run: str, call: int = -1, width: int = 200) -> None:
    """Print what the model saw in one of a run's calls, a line for each message. Summarizer calls are skipped."""
    calls = statelab.requests(run).query("purpose != 'summary'")
    for message in calls["messages"].iloc[call]:
        text = shorten(str(message.get("content") or "(a tool call)"), width, placeholder=" …")
        print(f"{message['role']:>9} | {text}")


def plot_designs(growth: pd.DataFrame) -> Picture:
    """A column for each run of `statelab.growth`: the tokens of each turn above, the bytes stored below."""
    runs = list(growth.groupby("run", sort=False))
    totals = "; ".join(
        translate(
            "{name}: {sent:,} tokens to the agent's model, {summary:,} to the summarizer, {stored:,} bytes stored",
            name=name,
            sent=rows["sent_tokens"].sum(),
            summary=rows["summary_tokens"].sum(),
            stored=rows["stored_bytes"].max(),
        )
        for name, rows in runs
    )
    alt = translate("Tokens and stored bytes by turn, for each design. {totals}.", totals=totals)
    with picture(alt, 4.8) as figure:
        axes = figure.subplots(2, len(runs), sharex=True, sharey="row", squeeze=False, height_ratios=[2, 1])
        for (_, rows), (top, bottom) in zip(runs, axes.T, strict=True):
            turns, sent = rows["turn"], rows["sent_tokens"]
            top.bar(turns, sent, 1, color=SENT, label=translate("the agent's calls"))
            top.bar(
                turns,
                rows["summary_tokens"],
                1,
                bottom=sent,
                color=SUMMARY,
                label=translate("the summarizer's"),
            )
            bottom.plot(turns, rows["stored_bytes"], color=STORED)
        for column, ((name, _), (top, bottom)) in enumerate(zip(runs, axes.T, strict=True)):
            turn_axes(top, str(name), "" if column else translate("tokens in the turn"))
            turn_axes(bottom, "", "" if column else translate("bytes stored"))
            bottom.set_xlabel(translate("turn"))
        axes[0, 0].legend(loc="upper left", fontsize=9)
        figure.suptitle(translate("What each turn costs, and what the session holds"), x=0.01, ha="left")
    return figure


def counting_characters() -> AbstractContextManager[Any]:
    """Make Agno estimate tokens from characters. It would use tiktoken, which downloads a vocabulary."""
    return patch("agno.utils.tokens._select_tokenizer", return_value=("none", None))


@contextmanager
def without_logs(up_to: str) -> Iterator[None]:
    """Nothing of this level or below is logged until the block ends."""
    before = logging.root.manager.disable
    logging.disable(logging.getLevelNamesMapping()[up_to])
    try:
        yield
    finally:
        logging.disable(before)
