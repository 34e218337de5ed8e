"""What every request needs: its system prompt, once, and a message from the user."""

import re
from collections import Counter
from collections.abc import Iterator

from statelab.database.secrets import Redactor
from statelab.diagnose.advice import (
    LANGGRAPH,
    TAKES_MIDDLEWARE,
    code,
    rebuilt,
    round_up,
    setup_of,
    with_strategy,
)
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory, letters_and_digits
from statelab.run.model import Call, Item
from statelab.words import counted

PILED_PROMPT = Fault("repeated-system-prompt", "warning", "04_threads_checkpoints_store")
LOST_PROMPT = Fault("lost-system-prompt", "error", "06_summarization")
NO_USER_MESSAGE = Fault("no-user-message", "error", "06_summarization")

_LONGEST_QUOTED = 500  # characters of a prompt that go into code
Speaker = tuple[str | None, str | None, str]


def _speaker(history: MessageHistory, call: Call) -> Speaker:
    """What tells apart the agents that take turns on a thread, other than their prompts."""
    return call.node, call.model, history.run.tool_names(call)


def _wording(item: Item) -> str:
    """The opening of a system message, without the times and numbers that vary from copy to copy."""
    return re.sub(r"[\W\d_]+", "", item.text[:300])[:80]


def piled_prompts(history: MessageHistory) -> Iterator[Finding]:
    """Only copies of a request's first system message count. A reminder in each turn is a design."""
    items = history.items
    copies: Counter[str] = Counter()  # by wording
    earlier: Counter[str] = Counter()  # the most that any earlier request had
    found = None
    for index, holder, change in history.sent_changes:
        added = [id_ for id_ in change.inserted + change.appended if items[id_].kind == "system"]
        copies.subtract(_wording(items[id_]) for id_ in change.removed if items[id_].kind == "system")
        copies.update(wordings := [_wording(items[id_]) for id_ in added])
        for wording in {each for each in wordings if each and copies[each] > max(1, earlier[each])}:
            # Alike messages that came together, such as numbered documents, are not a pile.
            if earlier[wording] or len(set(added)) < len(added):
                ids = history.run.message_ids(holder)
                prompt = next(items[id_] for id_ in ids if items[id_].kind == "system")
                if _wording(prompt) == wording:
                    found = found[0] if found else index, prompt, copies[wording]
        earlier.update({each: max(0, copies[each] - earlier[each]) for each in wordings})
    if found:
        index, prompt, most = found
        why = (
            f"The system prompt, {quoted(prompt.text)}, was added to a history that already had it, and piled up "
            f"to {most:,} copies of about {counted(prompt.tokens, 'token')} each."
        )
        yield Finding(PILED_PROMPT, history.steps[index].turn, why, advice=_once(history))


def _once(history: MessageHistory) -> Advice:
    if (setup := setup_of(history)) in LANGGRAPH:
        return Advice(
            "The thread keeps every message that it is given. Give a system message a fixed id, so that it "
            "replaces the last one. Or keep it out of the state, with create_agent's system_prompt.",
            code(
                "from langchain_core.messages import convert_to_messages",
                """
                messages = convert_to_messages(messages)  # the input of one turn
                for number, message in enumerate(each for each in messages if each.type == "system"):
                    message.id = f"system-{number}"
                """,
            ),
        )
    if setup != "client":
        return Advice(
            "Give the prompt once, as the agent's instructions, and never as a message of the input."
        )
    return Advice(
        "Keep the prompt out of the stored history, and put it first in each request. Send `request`.",
        code(
            """
            prompts = [message for message in messages if message.get("role") in ("system", "developer")]
            request = [*prompts[-1:], *(message for message in messages if message not in prompts)]
            """
        ),
    )


def lost_prompts(history: MessageHistory) -> Iterator[Finding]:
    """A request with no prompt that continues one with a prompt, from the same node and with the same tools."""
    run, items = history.run, history.items
    last_with: dict[Speaker, tuple[int, Call, Item]] = {}
    losses: dict[
        Speaker, tuple[int, Item, bool]
    ] = {}  # the first step without it, and whether in a tool loop
    lacking: Counter[Speaker] = Counter()
    system: list[str] = []
    with_side_calls: set[Speaker] = set()  # such as one that gives the chat a title
    for index, call, change in history.call_changes:
        for id_ in (id_ for id_ in change.removed if items[id_].kind == "system"):
            system.remove(id_)
        system += [id_ for id_ in change.inserted + change.appended if items[id_].kind == "system"]
        speaker = _speaker(history, call)
        if prompt := next((items[id_] for id_ in system if not history.is_summary(id_, index)), None):
            last_with[speaker] = index, call, prompt
            if speaker in losses and not losses[speaker][2]:  # it is back, so that was some other call
                del losses[speaker], lacking[speaker]
                with_side_calls.add(speaker)
        elif speaker in losses:
            lacking[speaker] += 1
        elif speaker in last_with and not history.steps[index].invocation.lacks("sent"):
            _, before, prompt = last_with[speaker]
            in_tool_loop = any(items[id_].kind == "tool" for id_ in change.appended[-1:])
            is_main = history.is_answer(call) and (in_tool_loop or speaker not in with_side_calls)
            if is_main and history.continues(index, before):
                losses[speaker] = index, prompt, in_tool_loop
                lacking[speaker] += 1
    for speaker, (index, prompt, in_tool_loop) in losses.items():
        prompt_id = next(id_ for id_ in run.message_ids(last_with[speaker][1]) if items[id_].kind == "system")
        left = history.left_state.get(prompt_id)
        cause = f": {left[-1][1].cause}" if left else ""
        why = (
            f"The system prompt, {quoted(prompt.text)}, was in the earlier requests, and is missing from "
            f"{counted(lacking[speaker], 'later request')} of the same conversation{cause}."
        )
        sure = run.has.requests and (run.has.states or in_tool_loop or lacking[speaker] > 1)
        advice = _every_time(history, prompt)
        yield Finding(LOST_PROMPT, history.steps[index].turn, why, None if sure else "warning", advice=advice)


def _every_time(history: MessageHistory, prompt: Item) -> Advice:
    setup, text = setup_of(history), "Keep the prompt out of the history, and add it to every request."
    is_quoted = len(prompt.text) <= _LONGEST_QUOTED and Redactor().text(prompt.text) == prompt.text
    value = repr(prompt.text) if is_quoted else "system_prompt"
    if setup in TAKES_MIDDLEWARE:
        return Advice(f"{text} Stop passing it as a message.", rebuilt(setup, f"system_prompt={value}"))
    if setup == "agno":
        return Advice(f"{text} Stop passing it as a message.", code(f"agent.instructions = {value}"))
    if setup == "product":
        return Advice(text)
    first = f'request = [{{"role": "system", "content": {value}}}, *messages]'
    pydantic = " In Pydantic AI, give it as `instructions`, not `system_prompt`." * (setup == "client")
    return Advice(f"{text} Send `request`.{pydantic}", code(first))


def requests_without_user(history: MessageHistory) -> Iterator[Finding]:
    run, items = history.run, history.items
    users = [
        (at, id_) for at, id_ in zip(history.said_at, history.said, strict=True) if items[id_].role == "user"
    ]
    prompts_with_user: set[str] = set()  # the first messages of the requests that had one
    lacking: list[tuple[int, Call, Item | None]] = []
    present: Counter[str | None] = Counter()
    said = 0
    for index, call, change in history.call_changes:
        present.subtract(items[id_].role for id_ in change.removed)
        present.update(items[id_].role for id_ in change.inserted + change.appended)
        while said < len(users) and users[said][0] <= index:
            said += 1
        asked = items[users[said - 1][1]] if said else None
        if present["user"]:
            prompts_with_user.update(change.inserted[:1] or change.appended[:1] if not change.prefix else ())
        elif not history.steps[index].invocation.lacks("sent") and (
            present["tool"] or (asked and _needs_user(history, index, call, asked, prompts_with_user))
        ):
            lacking.append((index, call, asked))
    if not lacking:
        return
    index, call, asked = lacking[0]
    why = f"{counted(len(lacking), 'request')} had no message from the user."
    if asked:
        asked_id = next(id_ for _, id_ in users if items[id_] is asked)
        why += f" The first lacked {quoted(asked.text)}: {history.why_gone(asked_id, index).cause}."
    why += " The model has nothing to answer, and some providers refuse such a request."
    if asked:
        largest = max(each.tokens for _, each, _ in history.call_changes)
        budget = round_up(max(largest, 4 * asked.tokens, 1000))
        text = f"Replace your cut with one that keeps the user's latest message, within {budget:,} tokens."
        advice = with_strategy(history, f"compact:{budget}", text)
    else:
        advice = Advice("Give the task in a user message. If you shorten the history, keep that message.")
    severity = None if asked and run.has.requests else "warning"
    yield Finding(NO_USER_MESSAGE, history.steps[index].turn, why, severity, advice=advice)


def _needs_user(
    history: MessageHistory, index: int, call: Call, asked: Item, prompts_with_user: set[str]
) -> bool:
    """A router or a titler may have all its input in a system message, and is not a case of this."""
    ids = history.run.message_ids(call)
    if not ids or any(history.is_summary(id_, index) for id_ in ids) or ids[0] in prompts_with_user:
        return True
    words = letters_and_digits(asked.text)
    if any(words in letters_and_digits(history.items[id_].text) for id_ in ids):
        return False
    return history.run.has.every_state and history.is_answer(call)
