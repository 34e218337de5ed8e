"""The "where does this belong?" quiz."""

import ipywidgets
import pandas as pd

from aids.widgets import explore
from statelab.course.kit import STATE, STORED, template, translatable, translate

_VERDICT = template("""
<div style="border-left:4px solid {{ colour }};padding:.3em .8em;line-height:1.6">
<b>{{ heading }}</b> {{ why }}<br>
{{- translate("Seen there by: {who}.", who=seen_by | join(", ") or translate("nobody")) }}
{% if hidden_from %}<br>{{ translate("Hidden from: {who}.", who=hidden_from | join(", ")) }}{% endif %}
</div>
""")

# A value, its place (a row of the lesson's grid), and why.
CASES = {
    translatable("Alice's description of the damage"): (
        "state: messages",
        translatable("The model has to read it, in this turn and in later ones."),
    ),
    translatable("The signed-in user's id"): (
        "context",
        translatable(
            "Your server finds it again for each call. A call must never inherit it from an earlier one."
        ),
    ),
    translatable("How many refunds this ticket has had"): (
        translatable("state: your own key"),
        translatable("It changes as the work goes on, and next turn your code needs the exact number."),
    ),
    translatable("The payment service's API key"): (
        "context",
        translatable("Tools need it, the model must not read it, and it must not be saved."),
    ),
    translatable("Which conversation to continue"): (
        "config: configurable",
        translatable("This is thread_id. The checkpointer needs it before there is any state to read."),
    ),
    translatable("The release that served the call"): (
        "config: metadata",
        translatable("No tool acts on it. It is a label for finding traces and checkpoints later."),
    ),
    translatable("The language Alice picked earlier in this chat"): (
        translatable("state: your own key"),
        translatable(
            "It looks like a setting, but it was learned during the conversation and the next turn must find it."
        ),
    ),
    translatable("The language in Alice's account settings"): (
        "context",
        translatable(
            "Your application knows it before the call. A saved copy would be out of date when she changes it."
        ),
    ),
}


def verdict(seen: pd.DataFrame, value: str, place: str | None) -> str:
    """HTML that says who would see the value in that place, and whether it belongs there."""
    if place is None:
        return translate("Choose a place.")
    best, why = CASES[value]
    heading, colour = (
        (translate("Yes."), STATE) if place == best else (translate("There is a better place."), STORED)
    )
    row = seen.loc[place]
    seen_by = [translate(who) for who in row.index[row]]
    hidden_from = [translate(who) for who in row.index[~row]]
    return _VERDICT(
        heading=heading, colour=colour, why=translate(why), seen_by=seen_by, hidden_from=hidden_from
    )


def where_does_this_belong(seen: pd.DataFrame) -> ipywidgets.VBox:
    """The quiz. `seen` is the measured grid of places by observers."""
    value = ipywidgets.Dropdown(
        options=[(translate(case), case) for case in CASES],
        description=translatable("Value"),
        style={"description_width": "initial"},
        layout={"width": "32em"},
    )
    places = [(translate(name), name) for name in seen.index]
    place = ipywidgets.RadioButtons(options=places, value=None, description=translatable("Place"))
    value.observe(lambda _: setattr(place, "value", None), "value")
    return explore(lambda value, place: verdict(seen, value, place), value=value, place=place)
