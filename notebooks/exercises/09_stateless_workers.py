"""Checkers and hints for lesson 09."""

from contextlib import suppress
from itertools import product
from typing import Any
from uuid import uuid4

import psycopg
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from psycopg.conninfo import make_conninfo

import statelab
from statelab.course.kit import Wrong, expect, expect_same_in_two_processes, in_new_process, translate

HINTS = {
    "stateless-turn": [
        translate("Open the saver as user_messages does, and pass it to create_agent as checkpointer=."),
        translate(
            "Invoke inside the `with` block, while the connection is open. The worker's turn() shows the call."
        ),
    ],
    "run-if-free": [
        translate(
            "Start from advisory_lock. The lock lasts as long as the connection, so call run() inside the `with`."
        ),
        translate(
            "connection.execute(...).fetchone() is (True,) or (False,). An `if` treats both as true, so take [0]."
        ),
        translate(
            "Other workers are other processes. Let Postgres hold the lock, and let it hash the id: hashtextextended."
        ),
    ],
    "tenant-thread-id": [
        translate("Any separator can also occur in a part. Could you get the three parts back from your id?"),
        translate(
            "Use an encoding that quotes its parts, such as json.dumps of a list. hash() differs between processes."
        ),
    ],
}


def _thread(thread_id: str) -> Any:
    return {"configurable": {"thread_id": thread_id}}


def stateless_turn(answer: Any) -> str:
    url, mei, omar, noor = statelab.postgres().url, uuid4().hex, uuid4().hex, uuid4().hex
    model = statelab.chat_model(script=[f"reply {number}" for number in range(1, 6)])
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        other = create_agent(model, checkpointer=saver)

        def held(thread_id: str) -> list[str]:
            return [m.text for m in other.get_state(_thread(thread_id)).values.get("messages", [])]

        try:
            reply = answer(url, model, mei, "I am Mei.")
            expect(
                held(mei),
                ["I am Mei.", "reply 1"],
                translate("What another worker finds in Postgres, under the same thread_id:"),
            )
            expect(reply, "reply 1", translate("What your first turn returned:"))
            other.invoke({"messages": [("user", "Hello?")]}, _thread(mei))
            reply = answer(url, model, mei, "Who am I?")
            whole = ["I am Mei.", "reply 1", "Hello?", "reply 2", "Who am I?", "reply 3"]
            expect(held(mei), whole, translate("The thread after your turn, another worker's, and yours:"))
            expect(reply, "reply 3", translate("What your second turn returned:"))
            answer(url, model, omar, "I am Omar.")
            expect(held(omar), ["I am Omar.", "reply 4"], translate("A second customer's thread:"))
            with suppress(Exception):  # this URL leads to no tables, so a right answer raises
                answer(make_conninfo(url, options="-c search_path=no_such_schema"), model, noor, "I am Noor.")
            if held(noor):
                raise Wrong(
                    translate(
                        "Given another url, your turn still saved to the lesson's database. Connect to `url`."
                    )
                )
        finally:
            for thread_id in (mei, omar, noor):
                saver.delete_thread(thread_id)
    return translate("Two workers shared one thread, and neither missed a message.")


def run_if_free(answer: Any) -> str:
    # The timeout turns an answer that would wait for ever into an error.
    url = make_conninfo(statelab.postgres().url, options="-c lock_timeout=500")
    mine, other, ran = uuid4().hex, uuid4().hex, []

    def run() -> str:
        ran.append(True)
        return "done"

    def fail() -> None:
        raise TimeoutError

    def attempt(thread_id: str, turn: Any = run) -> Any:
        try:
            return answer(url, thread_id, turn)
        except psycopg.errors.LockNotAvailable:
            raise Wrong(
                translate("The second turn waited for the lock. It should be refused at once.")
            ) from None

    def once_freed(thread_id: str) -> Any:
        """Postgres frees a lock a moment after its connection closes."""
        with psycopg.connect(url, autocommit=True) as connection:
            for _ in range(20):
                if (result := attempt(thread_id)) != "busy":
                    break
                connection.execute("select pg_sleep(0.02)")
        return result

    expect(attempt(uuid4().hex), "done", translate("The result of a turn on a free thread:"))
    elsewhere = in_new_process(answer)
    expect(
        attempt(mine, lambda: attempt(mine)), "busy", translate("A second turn, while the first is running:")
    )
    expect(len(ran), 1, translate("Calls to run(), after one free turn and one refused:"))
    expect(
        attempt(other, lambda: attempt(uuid4().hex)),
        "done",
        translate("A turn on another thread, meanwhile:"),
    )
    expect(once_freed(mine), "done", translate("A turn after the first has ended:"))
    with suppress(TimeoutError):
        attempt(failed := uuid4().hex, fail)
    expect(once_freed(failed), "done", translate("A turn after one that raised:"))
    shared = uuid4().hex
    second_turn = f"answer({url!r}, {shared!r}, lambda: 'done')"
    expect(
        attempt(shared, lambda: elsewhere(second_turn)),
        "busy",
        translate(
            "Workers share only Postgres. A threading.Lock, a variable and Python's hash() belong to one process.\n"
            "A second turn in another process, while the first is running:"
        ),
    )
    return translate(
        "An overlapping turn was refused, even in another process. Other threads ran, and an error freed the lock."
    )


def tenant_thread_id(answer: Any) -> str:
    askers = [*product(["acme", "Acme", "birch"], ["mei", "omar"], ["1", "2"])]
    for mark in ["", "::", "\x1f", *":/|-_.,;#@~+ \n\\"]:
        askers += [(f"a{mark}b", "c", "d"), ("a", f"b{mark}c", "d"), ("a", "b", f"c{mark}d")]
    for mark in ":/|-_.":  # a separator that is escaped, when the escape is not
        askers += [("a\\", "b", f"c{mark}d"), (f"a{mark}b", "c\\", "d")]
        askers += [(f"a{mark}", "b", "c"), ("a", f"{mark}b", "c"), (f"a%{ord(mark):X}b", "c", "d")]
    owners: dict[str, tuple[str, ...]] = {}
    for asker in askers:
        thread_id = answer(*asker)
        expect(type(thread_id).__name__, "str", translate("The type of a thread id:"))
        expect(answer(*asker), thread_id, translate("The id for {asker}, when asked again:", asker=asker))
        if "\0" in thread_id:
            raise Wrong(translate("Postgres cannot store text that holds a NUL character."))
        if (owner := owners.setdefault(thread_id, asker)) != asker:
            raise Wrong(
                translate(
                    "{one} and {other} share a thread. The second one's turn loaded:\n  {message}",
                    one=owner,
                    other=asker,
                    message=_leak(thread_id, owner, asker),
                )
            )
    expect_same_in_two_processes(
        answer, [("cedar", "noor", str(n)) for n in range(20)], translate("the thread id")
    )
    return translate(
        "{callers} callers, some with difficult names, got {threads} threads.",
        callers=len(askers),
        threads=len(owners),
    )


def _leak(thread_id: str, *askers: tuple[str, ...]) -> str:
    builder = StateGraph(MessagesState).add_node("desk", lambda state: {}).add_edge(START, "desk")
    graph = builder.compile(checkpointer=InMemorySaver())
    for asker in askers:
        state = graph.invoke({"messages": [("user", f"private to {asker}")]}, _thread(thread_id))
    return state["messages"][0].text
