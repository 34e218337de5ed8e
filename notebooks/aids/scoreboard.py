"""Showing the desk's six workers side by side: their drills, what hardening added, and their growth."""

import re

import ipywidgets
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

import statelab
from aids.figures import grid_axes
from aids.listing import DESK, Listing
from aids.prose_table import Cell, Table, heading
from aids.widgets import explore
from statelab.course.kit import (
    DESK_WORKERS,
    DRILLS,
    INK,
    SENT,
    STORED,
    SUMMARY,
    Picture,
    picture,
    translate,
    turn_axes,
)

FRAMEWORKS = {"langgraph": "LangGraph", "agno": "Agno", "ai-sdk": "AI SDK"}
KINDS = {translate("plain"): "", translate("hardened"): "-hardened"}
_DRILL_COMMENT = re.compile(
    rf'(?P<code>.*?)(?:#|//|""") ?(?P<drill>{"|".join(DRILLS)}): (?P<why>.*?)(?:""")?'
)


def _lines(worker: str) -> list[str]:
    return [line.strip() for line in (DESK / DESK_WORKERS[worker]).read_text(encoding="utf-8").splitlines()]


def lines_with(*words: str) -> Listing:
    """The lines of each plain worker that hold any of the words, except imports."""
    found = [
        f"# {name}\n"
        + "\n".join(
            line for line in _lines(worker) if any(w in line for w in words) and "import " not in line
        )
        for worker, name in FRAMEWORKS.items()
    ]
    return Listing("\n\n".join(found))


def _to_full_stop(why: str, below: list[str]) -> str:
    """A comment's first line, and the rest of its sentence if that goes on in the lines below."""
    for line in below:
        if why.endswith(".") or not line:
            break
        why += " " + line.lstrip("#/ ").removesuffix('"""')
    return why


def additions(worker: str) -> pd.DataFrame:
    """Each comment of a worker that starts with a drill's name, with the line of code that it is about."""
    lines, found = _lines(worker), []
    for number, line in enumerate(lines):
        if note := _DRILL_COMMENT.fullmatch(line):
            below = (later for later in lines[number + 1 :] if later and not later.startswith(("#", "//")))
            code = lines[number - 1] if line.startswith('"""') else note["code"].strip() or next(below)
            why = note["why"] if note["code"] else _to_full_stop(note["why"], lines[number + 1 :])
            found.append((note["drill"], why, code))
    return pd.DataFrame(found, columns=["drill", "why", "code"])


def gave_and_added(results: pd.DataFrame, *drills: str) -> Table:
    """For each framework: how its plain worker did, what the hardened one's source adds, and how that did."""
    found = results.set_index(["worker", "drill"])

    def verdict(worker: str, drill: str) -> Cell:
        return [
            ("b", translate(found.loc[(worker, drill), "outcome"])),
            ("span", found.loc[(worker, drill), "evidence"]),
        ]

    rows = [
        heading(
            "",
            translate("What the plain worker got"),
            translate("What the application added"),
            translate("What it got then"),
        )
    ]
    for drill in drills:
        for worker, name in FRAMEWORKS.items():
            notes = additions(hardened := f"{worker}-hardened")
            added = [
                line
                for note in notes[notes["drill"] == drill].itertuples()
                for line in [("span", note.why[0].upper() + note.why[1:]), ("code", note.code)]
            ]
            label = [("b", name), ("span", drill)]
            rows.append(
                [
                    label,
                    verdict(worker, drill),
                    added or [("i", translate("nothing"))],
                    verdict(hardened, drill),
                ]
            )
    return Table(rows)


def left_to_you(results: pd.DataFrame, worker: str) -> list[str]:
    """The drills that a plain worker did not pass."""
    return results.loc[(results["worker"] == worker) & ~results["passed"], "drill"].tolist()


def plot_scoreboard(results: pd.DataFrame) -> Picture:
    """A row for each drill and a column for each worker, the plain ones on the left."""
    drills, found = list(results["drill"].unique()), results.set_index(["worker", "drill"])
    failed = {worker: ", ".join(left_to_you(results, worker)) for worker in results["worker"].unique()}
    fails = (
        translate("{worker} fails {names}", worker=worker, names=names)
        if names
        else translate("{worker} fails none", worker=worker)
        for worker, names in failed.items()
    )
    with picture(
        translate("A grid of drills by workers. {failures}.", failures="; ".join(fails)), 3.7
    ) as figure:
        figure.suptitle(
            translate("The same desk in three frameworks, through the same drills"), x=0.01, ha="left"
        )
        for ax, (kind, suffix) in zip(figure.subplots(1, 2, sharey=True), KINDS.items(), strict=True):
            columns = [found.loc[worker + suffix].loc[drills] for worker in FRAMEWORKS]
            for x, column in enumerate(columns):
                for y, row in enumerate(column.itertuples()):
                    fill, ink, mark = ("#DCEBF5", INK, "✓") if row.passed else ("#8C2D19", "white", "✗")
                    ax.bar(x, 0.9, 0.95, y - 0.45, color=fill)
                    ax.text(x, y, f"{mark} {translate(row.outcome)}", ha="center", va="center", color=ink)
            passed = sum(column["passed"].sum() for column in columns)
            ax.set_title(
                translate(
                    "{kind}: {passed} of {total}",
                    kind=kind.title(),
                    passed=passed,
                    total=len(columns) * len(drills),
                ),
                loc="center",
                weight="bold",
            )
            grid_axes(ax, FRAMEWORKS.values(), drills)
    return figure


def browse(results: pd.DataFrame) -> ipywidgets.VBox:
    """A widget that draws the timeline of any worker's drill."""
    runs = results.set_index(["worker", "drill"])["run"]
    menus = {
        name: ipywidgets.Dropdown(options=list(results[name].unique()), description=label)
        for name, label in {"worker": translate("Worker"), "drill": translate("Drill")}.items()
    }
    return explore(lambda worker, drill: statelab.plot_drill(runs[worker, drill]), **menus)


def plot_footprints(turns: pd.DataFrame) -> Picture:
    """Draw the table of `converse`: tokens sent above bytes stored, and plain workers beside hardened ones."""
    last = turns.groupby("worker", sort=False).last()
    ends = (
        translate(
            "{worker} sends {tokens:,} tokens and holds {size:,} bytes",
            worker=row.Index,
            tokens=row.sent_peak,
            size=row.stored_bytes,
        )
        for row in last.itertuples()
    )
    with picture(
        translate("Sent and stored against turns. At the last turn, {ends}.", ends="; ".join(ends)), 6
    ) as figure:
        axes = figure.subplots(2, 2, sharex=True, sharey="row")
        for (sent, stored), (kind, suffix) in zip(axes.T, KINDS.items(), strict=True):
            lines = {name: turns[turns["worker"] == worker + suffix] for worker, name in FRAMEWORKS.items()}
            turn_axes(
                sent,
                translate("Sent, {kind}", kind=kind),
                "" if suffix else translate("tokens in the turn's largest request"),
            )
            sent.set_ylim(0, 1.08 * turns["sent_peak"].max())
            stored.set(
                title=translate("Stored, {kind}", kind=kind),
                xlabel=translate("turn"),
                ylabel="" if suffix else translate("in Postgres (log scale)"),
            )
            stored.set_ylim(turns["stored_bytes"].min() / 2, turns["stored_bytes"].max() * 2)
            stored.set_yscale("log")
            stored.yaxis.set_major_formatter(EngFormatter(unit="B"))
            stored.grid(True, axis="y")
            _draw_lines(sent, lines, "sent_peak", SENT)
            _draw_lines(stored, lines, "stored_bytes", STORED)
            written = pd.concat(lines.values()).query("summary_tokens > 0")
            if len(written):
                sent.plot(
                    written["turn"],
                    written["sent_peak"],
                    "v",
                    color=SUMMARY,
                    ms=4,
                    label=translate("summary written"),
                )
                sent.legend(loc="lower right", handletextpad=0)
    return figure


def _draw_lines(ax: Axes, lines: dict[str, pd.DataFrame], column: str, colour: str) -> None:
    """The first line is broad and pale, so that another can be seen lying on it."""
    styles = [{"lw": 5, "alpha": 0.3}, {"lw": 1.7}, {"lw": 1.7, "ls": (0, (2, 1.5))}]
    labels: dict[tuple[int, int], list[str]] = {}
    for (name, line), style in zip(lines.items(), styles, strict=True):
        ax.plot(line["turn"], line[column], color=colour, **style)
        labels.setdefault((line["turn"].iloc[-1], line[column].iloc[-1]), []).append(name)
    for end, names in labels.items():
        ax.annotate(
            f" {translate('and')}\n".join(names),
            end,
            (6, 0),
            textcoords="offset points",
            va="center",
            fontsize=9,
        )
