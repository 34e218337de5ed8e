"""One request set against the whole conversation, to show which earlier messages it lacks."""

from statelab.database.deltas import diff, walk
from statelab.language import translatable
from statelab.run.history import Loss, MessageHistory, answered_call

Aligned = list[tuple[str, Loss | None]]  # a message's id, and why the request lacks it, if it does


def aligned_request(history: MessageHistory, index: int) -> Aligned:
    """The messages of the request at this step, with the missing ones in the places that they would have."""
    step, items = history.steps[index], history.items
    assert step.call
    sent = history.run.message_ids(step.call)
    if not step.agents_call:
        return [(id_, None) for id_ in sent]
    rows = _keep_replies_with_questions(history, _matched(history, index, sent))
    # The system prompt comes before whatever is missing.
    prompt_length = next((at for at, id_ in enumerate(sent) if items[id_].kind != "system"), len(sent))
    prompt = set(sent[:prompt_length])
    first = [at for at, (id_, _) in enumerate(rows) if id_ in prompt][:prompt_length]
    return [rows[at] for at in first] + [row for at, row in enumerate(rows) if at not in first]


def as_far_as_known(history: MessageHistory, loss: Loss) -> Loss:
    """A request that is only assumed can show a summary, but cannot show that a trim or the client was at work."""
    if history.run.has.requests or loss.how != "dropped":
        return loss
    return Loss("dropped", translatable("the source shows that the agent went on without it"))


def _matched(history: MessageHistory, index: int, sent: list[str]) -> Aligned:
    """Matching starts from the end. So if two messages are equal, the later one counts as the one sent."""
    said = history.said[: history.count_said_before(index)][::-1]
    parts = list(walk(diff(said, sent[::-1]), len(said)))
    inserted = [history.items[what] for how, what in parts if how == "new"]
    replaced = set(map(answered_call, inserted)) - {None}
    # Messages that are still in the state have one of two causes, so each cause is worked out only once.
    causes: dict[bool, Loss] = {}

    def loss(id_: str) -> Loss:
        if id_ in history.left_state:
            return history.loss(id_, index, inserted)
        if (cleared := answered_call(history.items[id_]) in replaced) not in causes:
            causes[cleared] = as_far_as_known(history, history.loss(id_, index, inserted))
        return causes[cleared]

    rows = [
        (id_, loss(id_) if how == "gone" else None)
        for how, what in parts
        for id_ in ([what] if how == "new" else said[what])
    ]
    return rows[::-1]


def _keep_replies_with_questions(history: MessageHistory, rows: Aligned) -> Aligned:
    """If two replies have the same text, the dropped one is the one whose question was dropped."""
    first_missing = None
    for at, (id_, loss) in enumerate(rows):
        if loss:
            first_missing = at if first_missing is None else first_missing
        elif first_missing and rows[first_missing][0] == id_ and history.items[id_].role == "assistant":
            rows[first_missing], rows[at] = rows[at], rows[first_missing]
            first_missing += 1
        else:
            first_missing = None
    return rows
