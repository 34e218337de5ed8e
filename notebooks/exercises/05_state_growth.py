"""Checkers and hints for lesson 05."""

import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from copy import deepcopy
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.messages import RemoveMessage
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

import statelab
from statelab.course.kit import Wrong, expect, translate

HINTS = {
    "tool-bill-sql": [
        translate(
            "A result is in every model call of its run that started after the tool did, in its own turn too."
        ),
        translate(
            "Join tool_calls to calls, so that there is a row for each pair of a result and a later call."
        ),
        translate(
            "Join on the same run and c.started_at > t.started_at. Then group by name, and sum result_tokens."
        ),
    ],
    "pages-within-budget": [
        translate(
            "There are two jobs, and their order matters: shrink any oversized page, then make the list fit."
        ),
        translate(
            "One new page may push out several old ones. Drop the first for as long as size(pages) is over 1000."
        ),
    ],
    "erase-from-thread": [
        translate(
            "Only delete_thread removes rows, and it removes them all. What must you read before that?"
        ),
        translate(
            "Read the messages with get_state, leave out those whose .text has the text, and delete the thread."
        ),
        translate(
            "update_state works on an empty thread, as `start` shows. Write the clean messages back with it."
        ),
    ],
}


def _thread(name: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": name}}


def _said(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def _record_desk(run: str, turns: list[list[str]]) -> dict[str, int]:
    """Record turns that call these tools one after another. Gives each tool's tokens in the real requests."""
    results = {"lookup_order": "chair " * 60, "check_stock": "yes " * 25, "get_invoice": "paid " * 150}

    def returning(name: str) -> Any:
        @tool(name, description=name)
        def canned() -> str:
            time.sleep(0.02)  # so that the next model call starts later, even by a coarse clock
            return results[name]

        return canned

    script = [step for names in turns for step in (*({"name": n, "args": {}} for n in names), "Done.")]
    tools = [returning(name) for name in results]
    agent = create_agent(statelab.chat_model(script=script), tools, checkpointer=InMemorySaver())
    agent = statelab.record(agent, name=run)
    for _ in turns:
        agent.invoke(_said("Any news?"), _thread("ticket"))
    sent = Counter(m.get("content") for messages in statelab.requests(run)["messages"] for m in messages)
    sizes = statelab.sql("select distinct name, result_tokens from tool_calls where run = ?", [run])
    return {name: int(size) * sent[results[name]] for name, size in sizes.itertuples(index=False)}


def tool_bill_sql(answer: Any) -> str:
    if not isinstance(answer, str) or "?" not in answer:
        raise Wrong(translate("The answer is a query in a string, with one ? where the run's name goes."))
    run = "tool-bill-sql check"
    billed = _record_desk(run, [["check_stock", "lookup_order"], [], ["check_stock"], ["get_invoice"]])
    _record_desk("tool-bill-sql, another run", [["get_invoice"]])
    table = statelab.sql(answer, [run])
    expect(list(table.columns), ["name", "billed"], translate("The query's columns:"))
    got = list(zip(table["name"], table["billed"].tolist(), strict=True))
    wanted = sorted(billed.items(), key=lambda row: -row[1])
    if dict(got) == billed and len(got) == len(wanted):
        expect(got, wanted, translate("The numbers are right. Their order, largest first:"))
    what = translate(
        "Each tool's tokens in the requests of the run {run!r}, which is one of several:", run=run
    )
    expect(got, wanted, what)
    return translate(
        "In the checker's run get_invoice returned the most, but {tool} came early and cost the most. "
        'Now try statelab.sql(tool_bill, ["whole ticket"]).',
        tool=wanted[0][0],
    )


def pages_within_budget(answer: Any) -> str:
    def reducer(old: list[Any], new: list[Any]) -> Any:
        before = deepcopy((old, new))
        merged = answer(old, new)
        if (old, new) != before:
            raise Wrong(
                translate(
                    "Your reducer changed `old` or `new`. Build a new list, and new pages where needed."
                )
            )
        return merged

    class Desk(TypedDict):
        pages: Annotated[list, reducer]

    def page(url: str, size: int) -> dict[str, str]:
        return {"url": url, "shown": "x" * (size - len(json.dumps({"url": url, "shown": ""})))}

    builder = StateGraph(Desk).add_node("desk", lambda state: {}).add_edge(START, "desk")
    graph = builder.compile(checkpointer=InMemorySaver())
    small, bare = {"/a": 200, "/b": 200, "/c": 200, "/d": 200}, len(json.dumps({"url": "/big"}))
    for added, update, wanted in [
        (translate("four small pages"), small, small),
        (translate("one enormous page"), {"/big": 5000}, small | {"/big": bare}),
        (
            translate("a page that needs the room of two"),
            {"/e": 480},
            {"/c": 200, "/d": 200, "/big": bare, "/e": 480},
        ),
        (translate("three pages at once"), {"/f": 450, "/g": 450, "/h": 450}, {"/g": 450, "/h": 450}),
        (
            translate("a page that fits only if you forget the list's own brackets and commas"),
            {"/i": 99},
            {"/h": 450, "/i": 99},
        ),
        (
            translate("two pages, one of exactly 500, that make exactly 1,000"),
            {"/j": 500, "/k": 496},
            {"/j": 500, "/k": 496},
        ),
    ]:
        state = graph.invoke({"pages": [page(*entry) for entry in update.items()]}, _thread("ticket"))
        held = [(kept["url"], len(json.dumps(kept))) for kept in state["pages"]]
        what = translate("The url and size of each page in the field, after {added}:", added=added)
        expect(held, list(wanted.items()), what)
    return translate("Whatever the site sent, the field stayed within its budget.")


def erase_from_thread(answer: Any) -> str:
    card, alice, bob = "5555 4444 3333 1111", _thread("alice-17"), _thread("bob-3")
    script = [
        "Hello, Bob.",
        "I am sorry to hear it.",
        f"Is {card} a debit card?",
        "Thank you.",
        "Tomorrow.",
        "Oh.",
    ]
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        agent = create_agent(statelab.chat_model(script=script), checkpointer=SqliteSaver(database))
        agent.invoke(_said("I am Bob."), bob)
        for text in ["ORD-9001 is damaged.", f"Refund it to {card}.", "Yes, it is."]:
            agent.invoke(_said(text), alice)
        bobs = len(list(agent.get_state_history(bob)))

        answer(agent, alice, card)

        blobs = database.execute("select checkpoint from checkpoints union all select value from writes")
        what = translate("Rows that still hold the card number:")
        expect(sum(card.encode() in blob for (blob,) in blobs), 0, what)
        expect(len(list(agent.get_state_history(bob))), bobs, translate("Checkpoints on Bob's thread:"))
        clean = ["ORD-9001 is damaged.", "I am sorry to hear it.", "Yes, it is.", "Thank you."]
        left = agent.get_state(alice).values.get("messages", [])
        expect([message.text for message in left], clean, translate("The messages left on Alice's thread:"))
        after = agent.invoke(_said("When is it due?"), alice)["messages"]
        expect(
            [message.type for message in after],
            ["human", "ai"] * 3,
            translate("Who said what, one turn later:"),
        )

        slip = agent.invoke(_said(f"Mine is {card} too."), bob)["messages"][-2]
        agent.update_state(bob, {"messages": [RemoveMessage(id=slip.id)]})
        answer(agent, bob, card)
        blobs = database.execute("select checkpoint from checkpoints union all select value from writes")
        what = translate("Rows that hold a card which had already left the state when erase was called:")
        expect(sum(card.encode() in blob for (blob,) in blobs), 0, what)
    return translate(
        "No row holds the card, and Alice's chat continued. The thread lost its time travel. In production, "
        "make new turns wait until you have finished, and keep the clean messages safe until they are written."
    )
