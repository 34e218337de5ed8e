"""History that was added to a thread a second time."""

from collections import Counter
from collections.abc import Iterator

from statelab.diagnose.advice import LANGGRAPH, code, messages_field, node_after, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Call, State

DUPLICATED_HISTORY = Fault("duplicated-history", "error", "04_threads_checkpoints_store")


def duplicated_history(history: MessageHistory) -> Iterator[Finding]:
    by_nodes = dict(_returned_by_nodes(history))
    yield from by_nodes.values()
    if any(field is None for _, field in by_nodes):
        return
    finding = _resent_in_one_input(history)
    if (
        not finding
        and not history.run.has.requests
        and not history.run.has.every_state
        and history.call_changes
    ):
        finding = _opening_said_again(history)
    if finding:
        yield finding


def _returned_by_nodes(history: MessageHistory) -> Iterator[tuple[tuple[str, str | None], Finding]]:
    """The first time that each node returned the whole of a list, and its reducer added that to the list."""
    if not history.run.has.every_state:
        return
    seen: set[tuple[str, str | None]] = set()
    for index, before, state, field in _doubled_lists(history):
        node, steps = node_after(before), history.steps
        if not node or steps[index - 1].invocation is not steps[index].invocation or (node, field) in seen:
            continue
        old, new = (
            history.run.fields(s).get(field, []) if field else history.run.message_ids(s)
            for s in (before, state)
        )
        # A field may well hold one value many times.
        if new[: 2 * len(old)] == old + old and (not field or any(each != old[0] for each in old)):
            seen.add((node, field))
            what = f"the {len(old):,} entries of {quoted(field)}" if field else "all the messages"
            why = (
                f"The node {quoted(node)} returned {what} that it was given, and the reducer added them again: "
                f"{len(old):,} became {len(new):,}. The list doubles each time that this node runs."
            )
            advice = _returning_only_new(history, node, field)
            yield (
                (node, field),
                Finding(DUPLICATED_HISTORY, steps[index].turn, why, field and "warning", advice=advice),
            )


def _doubled_lists(history: MessageHistory) -> Iterator[tuple[int, State, State, str | None]]:
    """Each step at which a list became at least twice as long: the states, and the field, or None for the messages."""
    lengths: Counter[str] = Counter()
    before: State | None = None
    for index, state, change in history.state_changes:
        gained: Counter[str] = Counter()
        for sign, ids in ((-1, change.removed), (1, change.inserted + change.appended)):
            for item in map(history.items.__getitem__, ids):
                if item.kind == "field" and "element" in item.body:
                    gained[item.body["field"]] += sign
        if before is not None:
            if state.message_count >= 2 * before.message_count > 0:
                yield index, before, state, None
            for name in (name for name, number in gained.items() if number >= lengths[name] > 0):
                yield index, before, state, name
        lengths.update(gained)
        before = state


def _returning_only_new(history: MessageHistory, node: str, field: str | None) -> Advice:
    named = repr(field) if field else f"{messages_field(history)}  # the field that has your messages"
    text = (
        f"Have the node {quoted(node)} return only what it adds, since the reducer appends that to what is there. "
        "A subgraph returns its whole state, so it needs a wrapper like this one."
    )
    source = f"""
        from langchain_core.runnables import RunnableLambda

        def only_new(node, field):
            def run(state, config):
                given = len(dict(state)[field])
                update = node.invoke(state, config)
                return {{**update, field: update[field][given:]}}

            return RunnableLambda(run)

        field = {named}
        spec = agent.builder.nodes[{node!r}]
        spec.runnable = only_new(spec.runnable, field)
        agent = agent.builder.compile(agent.checkpointer, store=agent.store)
    """
    return Advice(text, code(source))


def _resent_in_one_input(history: MessageHistory) -> Finding | None:
    """An input that brings, before its new message, a dialogue that the thread already has."""
    run, items = history.run, history.items
    known: set[str] = set()
    after_reply = False
    for index, holder, change in history.state_changes if run.has.every_state else history.call_changes:
        new = [id_ for id_ in change.appended if items[id_].kind in ("dialogue", "tool")]
        if after_reply and new and items[new[0]].role == "assistant":  # the last call's own reply
            known.add(new.pop(0))
        last_user = max((at for at, id_ in enumerate(new) if items[id_].role == "user"), default=0)
        resent = new[:last_user]
        if len(resent) >= 2 and _input_could_hold(history, index, len(resent)):
            already_there = Counter(run.message_ids(holder)) - Counter(change.inserted + new)
            again = [id_ for id_ in resent if id_ in known and already_there[id_]]
            if 2 * len(again) > len(resent) and {"user", "assistant"} <= {items[id_].role for id_ in again}:
                # A client sends its new message once. Only a node that was given it can repeat that too.
                if history.run.has.every_state and new[last_user] == resent[0] and resent[0] not in known:
                    return _by_unknown_node(history, index, len(resent))
                return _finding(history, index, resent)
        known.update(new)
        after_reply = isinstance(holder, Call) and holder.reply_id is not None
    return None


def _by_unknown_node(history: MessageHistory, index: int, number: int) -> Finding:
    why = (
        f"{number:,} messages were added again, with the turn's own input, so a node returned the whole list to a "
        "reducer that appends. The steps inside the turn were not saved, so we cannot tell which node."
    )
    text = (
        "Have each node return only the messages that it adds. To find the node, and get code for it, run one "
        'turn with durability="sync" and diagnose that.'
    )
    return Finding(DUPLICATED_HISTORY, history.steps[index].turn, why, advice=Advice(text))


def _input_could_hold(history: MessageHistory, index: int, count: int) -> bool:
    """A request also gains what other callers added. The states before and after show what this one added."""
    states = history.steps[index].invocation.states
    if history.run.has.every_state or len(states) < 2:
        return True
    return states[-1].message_count - states[0].message_count > count


def _opening_said_again(history: MessageHistory) -> Finding | None:
    """A transcript does not show which messages came together. So look for a repeat of everything so far."""
    items, whole = history.items, history.run.message_ids(history.call_changes[-1][1])
    positions = [at for at, id_ in enumerate(whole) if items[id_].kind != "system"]
    ids = [whole[at] for at in positions]
    for at in (at for at in range(2, (len(ids) + 1) // 2) if ids[at] == ids[0]):
        if ids[2 * at] != ids[0] and ids[at : 2 * at] == ids[:at]:
            # People do say "Hi", "Hello", "Hi", "Hello", so one short repeat is only a warning.
            sure = sum(items[id_].tokens for id_ in ids[:at]) >= 8 or ids[0] in ids[2 * at :]
            index = next(
                index for index, call, _ in history.call_changes if call.message_count > positions[at]
            )
            return _finding(history, index, ids[:at], positions[at], sure)
    return None


def _finding(
    history: MessageHistory, index: int, ids: list[str], position: int | None = None, sure: bool = True
) -> Finding:
    why = (
        f"{len(ids)} messages that the conversation already had, from {quoted(history.items[ids[0]].text)} "
        "on, were added to it again. A client that resends its history makes the thread grow with the square "
        "of the turns."
    )
    severity = None if sure else "warning"
    return Finding(
        DUPLICATED_HISTORY,
        history.steps[index].turn,
        why,
        severity,
        position,
        advice=_sending_only_new(history),
    )


def _sending_only_new(history: MessageHistory) -> Advice:
    setup = setup_of(history)
    if setup in LANGGRAPH:
        text = "The checkpointer keeps the history. Send only the new message, or resend messages with their ids."
        return Advice(text, f"agent.invoke({{{messages_field(history)}: messages[-1:]}}, config)")
    if setup == "agno":
        text = "Agno adds the history from its database. Send only the new message."
        return Advice(text, "agent.run(messages[-1:], session_id=session_id)")
    text = "If the server keeps the history, take only the new message from what the caller sends."
    if setup == "product":
        return Advice("This program wrote its history twice. Start a new session, and tell its makers.")
    return Advice(
        text, "history.append(messages[-1])  # `history` is what you saved, and `messages` what came in"
    )
