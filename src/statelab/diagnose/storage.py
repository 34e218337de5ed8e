"""Where the stored bytes go: a state that is saved again at each step, one large field, or sub-agents."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import linear_regression, median
from typing import NamedTuple

from statelab.diagnose.advice import (
    code,
    joined,
    messages_field,
    node_after,
    once_per_thread,
    rebuilt,
    setup_of,
)
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.changes import running_totals
from statelab.run.history import MessageHistory
from statelab.run.model import Item, State
from statelab.words import byte_size, serialized

QUADRATIC_STORAGE = Fault("quadratic-storage", "warning", "05_state_growth")
LARGE_FIELD = Fault("large-state-field", "warning", "05_state_growth")
SUBAGENT_STORAGE = Fault("subagent-storage", "warning", "05_state_growth")

LEAST_TURNS = 6  # in which growth can be seen

_MESSAGES = ""  # stands for the messages among the names of a state's fields
_LARGE_FIELD, _VERY_LARGE_FIELD = 5_000, 20_000  # tokens
_SUBAGENT_BYTES, _SUBAGENT_SHARE = 200_000, 0.3
_MANY_BYTES = 1_000_000
_BYTES_PER_TOKEN = 4


class _Sizes(NamedTuple):
    turn: int
    state: State
    tokens: Counter[str]  # by field


def _field_of(item: Item) -> str:
    return str(item.body["field"]) if item.kind == "field" else _MESSAGES


@once_per_thread
def _sizes(history: MessageHistory) -> list[_Sizes]:
    turns = {state: history.steps[index].turn for index, state, _ in history.state_changes}
    return [
        _Sizes(turns[state], state, tokens) for state, tokens in running_totals(history.run, turns, _field_of)
    ]


def _thirds(sizes: Sequence[int]) -> tuple[float, float, float]:
    """The median of each third. Medians ignore a rare large value."""
    third = len(sizes) // 3
    return median(sizes[:third]), median(sizes[third:-third]), median(sizes[-third:])


def quadratic_storage(history: MessageHistory) -> Iterator[Finding]:
    """Growth is quadratic if the bytes saved in a turn keep rising."""
    by_turn: Counter[int] = Counter()
    for invocation in history.thread.invocations:
        by_turn[invocation.turn] += invocation.stored_bytes
    if len(sizes := list(by_turn.values())) < LEAST_TURNS:
        return
    early, middle, late = _thirds(sizes)
    if middle > 1.2 * early > 0 and late > 1.2 * middle:
        turns, stored = len(sizes), sum(sizes)
        slope, base = linear_regression(range(1, turns + 1), sizes)
        ahead = 10 ** len(str(2 * turns))  # a round number, more than twice the turns
        projected = stored + sum(base + slope * turn for turn in range(turns + 1, ahead + 1))
        cause, advice = _why_it_grows(history, late - early)
        why = (
            f"Each turn saves the whole state again: {byte_size(early)} a turn at first, and {byte_size(late)} by "
            f"the end. {cause}The thread takes {byte_size(stored)} after {turns:,} turns, and at this rate "
            f"{byte_size(projected)} after {ahead:,}."
        )
        yield Finding(QUADRATIC_STORAGE, turns, why, None if stored >= _MANY_BYTES else "note", advice=advice)


def _why_it_grows(history: MessageHistory, more_bytes: float) -> tuple[str, Advice]:
    """A sentence that names what grows, and the advice for it."""
    setup, ends = setup_of(history), list({each.turn: each for each in _sizes(history)}.values())
    growth = _growth_by_field(ends)
    if setup == "agno":  # it saves each message once, unless it is told to copy them
        growth.pop(_MESSAGES, None)
        if 2 * _BYTES_PER_TOKEN * sum(growth.values()) < more_bytes:
            text = "Agno builds the history from the earlier runs, so it needs no copy of it in each one."
            return "Each run is saved with a copy of the history. ", Advice(
                text, "agent.store_history_messages = False"
            )
    if not growth:
        return "", Advice(
            "No part of the state grows steadily. Look at what sub-agents save: statelab.plot_state() draws it."
        )
    parts = (
        f"{'the messages' if name == _MESSAGES else f'the field {quoted(name)}'}, "
        f"from {ends[0].tokens[name]:,} to {ends[-1].tokens[name]:,} tokens"
        for name in growth
    )
    cause = f"What grows: {'; '.join(parts)}. "
    if setup == "agno":
        text = (
            "Agno saves a copy of the session's state with every run. Keep only the newest entries there, and "
            "the rest in a table of your own. That is a change in the tools that write them, so no setting can make it."
        )
        return cause, Advice(text)
    if setup == "deepagents":  # it saves its messages and files as changes, but gives each sub-agent a copy
        if "files" in growth:
            return cause, _files_in_store(history)
        growth.pop(_MESSAGES, None)
    early = ends[len(ends) // 3].state
    steps = [
        saving_deltas(history) if name == _MESSAGES else _capped(history, name, early, ends[-1].state)
        for name in growth
    ]
    return cause, joined(*steps) if steps else _without_subagent_checkpoints(history, "tools")


def _growth_by_field(ends: list[_Sizes]) -> dict[str, float]:
    """The tokens gained by each field that keeps growing, most first. One that adds under a twentieth is left out."""
    growth = {}
    for name in ends[-1].tokens if len(ends) >= LEAST_TURNS else ():
        early, middle, late = _thirds([each.tokens[name] for each in ends])
        if late > 1.1 * middle and middle > early:
            growth[name] = late - early
    least = sum(growth.values()) / 20
    return {
        name: growth[name] for name in sorted(growth, key=lambda name: -growth[name]) if growth[name] >= least
    }


def saving_deltas(history: MessageHistory, reason: str = "Trimming the request saves no storage.") -> Advice:
    text = (
        f"{reason} Save only what each step adds to the messages, with DeltaChannel. It is in beta, and a "
        "thread then needs its old checkpoints, so do not delete them."
    )
    source = f"""
        from functools import reduce
        from langgraph.channels import DeltaChannel

        # Or declare the field in your state, as Annotated[list, DeltaChannel(...)].
        field = {messages_field(history)}  # the field that has your messages
        old_reducer = agent.channels[field].operator
        agent.channels[field] = DeltaChannel(lambda old, new: reduce(old_reducer, new, old), list)
    """
    return Advice(text, code(source))


def _capped(history: MessageHistory, name: str, early: State, last: State) -> Advice:
    """A reducer that keeps as much of the field as it had after a third of the turns."""
    value, then = history.run.fields(last)[name], history.run.fields(early).get(name)
    is_record = isinstance(value, dict) and isinstance(then, dict) and len(value) <= len(then)
    if is_record or not (isinstance(value, list | dict | str) and isinstance(then, type(value))):
        return Advice(f"Limit what your nodes put inside {quoted(name)}, or keep it in the store.")
    most, kind = max(1, len(then)), type(value).__name__
    newest = (
        f"dict(list(merge(old, new).items())[-{most}:])" if kind == "dict" else f"merge(old, new)[-{most}:]"
    )
    source = f"""
        from langgraph.channels import BinaryOperatorAggregate

        # Or declare the field in your state, as Annotated[{kind}, a reducer like this one].
        merge = getattr(agent.channels[{name!r}], "operator", lambda old, new: new)
        agent.channels[{name!r}] = BinaryOperatorAggregate(
            {kind}, lambda old, new, *, merge=merge: {newest}
        )
    """
    unit = "characters" if kind == "str" else "entries"
    text = (
        f"Keep only the newest {most:,} {unit} of {quoted(name)}. "
        "This drops the older ones, so put any that you need in the store."
    )
    return Advice(text, code(source))


@once_per_thread
def _large_fields(history: MessageHistory) -> dict[str, _Sizes]:
    """Each saved field whose peak is above the messages' peak, with the first state in which it was that large."""
    if not any(invocation.checkpointed for invocation in history.thread.invocations):
        return {}
    peaks: dict[str, _Sizes] = {}
    for each in _sizes(history):
        peaks |= {
            name: each for name, n in each.tokens.items() if name not in peaks or n > peaks[name].tokens[name]
        }
    if _MESSAGES not in peaks:
        return {}
    least = max(_LARGE_FIELD, peaks[_MESSAGES].tokens[_MESSAGES] + 1)
    return {name: peak for name, peak in peaks.items() if peak.tokens[name] >= least}


def large_fields(history: MessageHistory) -> Iterator[Finding]:
    for name, (turn, state, tokens) in _large_fields(history).items():
        messages = max(each.tokens[_MESSAGES] for each in _sizes(history))
        why = (
            f"The field {quoted(name)} holds {tokens[name]:,} tokens, {tokens[name] / tokens.total():.0%} of the "
            f"state. The messages never hold more than {messages:,}."
        )
        if isinstance(value := history.run.fields(state)[name], dict) and value:
            key = max(value, key=lambda key: len(serialized(value[key])))
            size = len(serialized(value[key]).encode(errors="replace"))
            why += f" Its largest entry, {quoted(key)}, takes {byte_size(size)}."
        if setup_of(history) == "deepagents" and name == "files":
            advice = _files_in_store(history)
        else:
            place = "a table of your own" if setup_of(history) == "agno" else "the store"
            advice = Advice(
                f"Keep the content of {quoted(name)} in {place} or in a file, and only its key in the state. "
                "That is a change in the code that writes and reads the field, so no setting can make it."
            )
        yield Finding(
            LARGE_FIELD, turn, why, None if tokens[name] >= _VERY_LARGE_FIELD else "note", advice=advice
        )


def _files_in_store(history: MessageHistory) -> Advice:
    backend = """
        store = agent.store or InMemoryStore()  # in production, PostgresStore

        def folder(thread_id):
            return ("files", sha256(str(thread_id).encode()).hexdigest())

        backend = StoreBackend(namespace=lambda runtime: folder(get_config()["configurable"]["thread_id"]))
    """
    imports = [
        "from hashlib import sha256",
        "from deepagents.backends import StoreBackend",
        "from langgraph.config import get_config",
        "from langgraph.store.memory import InMemoryStore",
    ]
    advice = Advice(
        "Keep the files in the store, in a folder for each thread. "
        "They are then saved once, and not copied for each sub-agent.",
        rebuilt("deepagents", "backend=backend", "store=store", imports=imports, before=backend),
    )
    # Files that are there before the agent's first call came with the input.
    first_call = history.call_changes[0][0] if history.call_changes else len(history.steps) - 1
    if (state := history.steps[first_call].state) and history.run.fields(state).get("files"):
        upload = """
            for path, file in files.items():
                store.put(folder(config["configurable"]["thread_id"]), path, file)
        """
        return joined(
            advice, Advice("Put your `files` there too, and leave them out of the input.", code(upload))
        )
    return advice


def subagent_storage(history: MessageHistory) -> Iterator[Finding]:
    """A sub-agent goes by its own name, or else by the path of the nodes that it ran under."""
    by_agent: Counter[str] = Counter()
    for invocation in history.thread.invocations:
        by_agent.update(invocation.bytes_by_namespace)
    total = by_agent.total()
    del by_agent[""]
    if (written := by_agent.total()) < max(_SUBAGENT_BYTES, _SUBAGENT_SHARE * total):
        return
    [(name, most)] = by_agent.most_common(1)
    first_turn = next(each.turn for each in history.thread.invocations if name in each.bytes_by_namespace)
    share = "all" if most == written else f"{most / written:.0%}"
    why = (
        f"Sub-agents wrote {byte_size(written)}, {written / total:.0%} of the thread's {byte_size(total)}, in "
        f"checkpoints of their own. {quoted(name)} wrote {share} of that."
    )
    if setup_of(history) == "deepagents" and "files" in _large_fields(history):
        why += f" Each one starts with a copy of the field {quoted('files')}."
        advice = _files_in_store(history)
    else:
        advice = _without_subagent_checkpoints(history, name)
    yield Finding(
        SUBAGENT_STORAGE, first_turn, why, None if written >= _MANY_BYTES else "note", advice=advice
    )


def _without_subagent_checkpoints(history: MessageHistory, name: str) -> Advice:
    if setup_of(history) == "deepagents":
        return Advice(
            "Save only when a turn ends or pauses, so that a sub-agent which finishes saves nothing. A crash "
            "then loses the whole turn, so use this only if your tools are safe to run again.",
            'agent.invoke({"messages": messages[-1:]}, config, durability="exit")',
        )
    text = (
        "A sub-agent needs checkpoints only to go on from the middle, after a pause or a crash. If it can start "
        "again instead, build it with checkpointer=False."
    )
    node = name.partition("/")[0]
    if node == "tools" or all(node_after(step.state) != node for step in history.steps):
        return Advice(text, "subagent.checkpointer = False  # the agent that your tool or node invokes")
    return Advice(
        text,
        f"for _, subgraph in agent.get_subgraphs(namespace={node!r}):\n    subgraph.checkpointer = False",
    )
