"""The "where does this belong?" quiz."""

import ipywidgets
import pandas as pd

from aids.widgets import explore
from statelab.course.kit import STATE, STORED, template

_VERDICT = template("""
<div style="border-left:4px solid {{ colour }};padding:.3em .8em;line-height:1.6">
<b>{{ heading }}</b> {{ why }}<br>Seen there by: {{ seen_by | join(", ") or "nobody" }}.
{% if hidden_from %}<br>Hidden from: {{ hidden_from | join(", ") }}.{% endif %}
</div>
""")

# A value, its place (a row of the lesson's grid), and why.
CASES = {
    "Alice's description of the damage": (
        "state: messages",
        "The model has to read it, in this turn and in later ones.",
    ),
    "The signed-in user's id": (
        "context",
        "Your server finds it again for each call. A call must never inherit it from an earlier one.",
    ),
    "How many refunds this ticket has had": (
        "state: your own key",
        "It changes as the work goes on, and next turn your code needs the exact number.",
    ),
    "The payment service's API key": (
        "context",
        "Tools need it, the model must not read it, and it must not be saved.",
    ),
    "Which conversation to continue": (
        "config: configurable",
        "This is thread_id. The checkpointer needs it before there is any state to read.",
    ),
    "The release that served the call": (
        "config: metadata",
        "No tool acts on it. It is a label for finding traces and checkpoints later.",
    ),
    "The language Alice picked earlier in this chat": (
        "state: your own key",
        "It looks like a setting, but it was learned during the conversation and the next turn must find it.",
    ),
    "The language in Alice's account settings": (
        "context",
        "Your application knows it before the call. A saved copy would be out of date when she changes it.",
    ),
}


def verdict(seen: pd.DataFrame, value: str, place: str | None) -> str:
    """HTML that says who would see the value in that place, and whether it belongs there."""
    if place is None:
        return "Choose a place."
    best, why = CASES[value]
    heading, colour = ("Yes.", STATE) if place == best else ("There is a better place.", STORED)
    row = seen.loc[place]
    seen_by, hidden_from = list(row.index[row]), list(row.index[~row])
    return _VERDICT(heading=heading, colour=colour, why=why, seen_by=seen_by, hidden_from=hidden_from)


def where_does_this_belong(seen: pd.DataFrame) -> ipywidgets.VBox:
    """The quiz. `seen` is the measured grid of places by observers."""
    value = ipywidgets.Dropdown(
        options=list(CASES),
        description="Value",
        style={"description_width": "initial"},
        layout={"width": "32em"},
    )
    place = ipywidgets.RadioButtons(options=list(seen.index), value=None, description="Place")
    value.observe(lambda _: setattr(place, "value", None), "value")
    return explore(lambda value, place: verdict(seen, value, place), value=value, place=place)
