"""Checkers and hints for lesson 04."""

from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt, wrap_model_call
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import StateSnapshot

import statelab
from statelab.course.kit import Wrong, expect, translate

HINTS = {
    "handle-post": [
        translate(
            "There are two decisions: which thread this post belongs to, "
            "and which messages that thread does not have yet."
        ),
        translate(
            "Alice and Bob both have a chat 1, and Alice has a chat 2. The thread id needs both values, kept apart."
        ),
        translate('Invoke with {"messages": transcript[-1:]} on the thread f"{user_id}:{chat_id}".'),
    ],
    "preferences-of": [
        translate("Look at save_preference: what does it use as the namespace, the key and the value?"),
        translate(
            "runtime.store.search(namespace) gives items with .key and .value. How many, if you do not say?"
        ),
    ],
    "decided-from": [
        translate(
            "The call may be on a branch that is no longer current, so search all of get_state_history(config)."
        ),
        translate(
            "Many checkpoints hold the call, and a replay makes more. Only the oldest is where the model added it."
        ),
        translate(
            "Go through the history oldest first. At the first snapshot with the call, load its parent_config."
        ),
    ],
}


@dataclass(frozen=True)
class Customer:
    user_id: str


def handle_post(answer: Any) -> str:
    posts = [
        ("mei", 1, "My kettle leaks."),
        ("mei", 1, "It is ORD-4410."),
        ("omar", 1, "Where is my desk?"),
        ("mei", 2, "I need an invoice."),
        ("mei", 12, "Do you sell fuses?"),
        ("mei1", 2, "Cancel my order."),
        ("mei", 1, "It is ORD-4410."),  # people do repeat themselves
    ]
    sent = []

    @wrap_model_call
    def watch(request: Any, handler: Any) -> Any:
        sent.append([message.text for message in request.messages])
        return handler(request)

    replies = [f"Reply {number}." for number in range(1, len(posts) + 1)]
    agent = create_agent(
        statelab.chat_model(script=replies), middleware=[watch], checkpointer=InMemorySaver()
    )
    chats: dict[tuple[str, int], list[dict[str, str]]] = {}
    for (user_id, chat_id, text), reply in zip(posts, replies, strict=True):
        transcript = chats.setdefault((user_id, chat_id), [])
        transcript.append({"role": "user", "content": text})
        sent.clear()
        returned = answer(agent, user_id, chat_id, [dict(message) for message in transcript])
        expect(len(sent), 1, translate("The number of model calls for one post:"))
        wanted = [message["content"] for message in transcript]
        expect(
            sent[0],
            wanted,
            translate(
                "What the model was sent when {user_id!r} posted to chat {chat_id}:",
                user_id=user_id,
                chat_id=chat_id,
            ),
        )
        expect(returned, reply, translate("What handle_post() returned:"))
        transcript.append({"role": "assistant", "content": reply})
    return translate(
        "{posts} posts to {chats} chats: no message was repeated, and none reached another chat.",
        posts=len(posts),
        chats=len(chats),
    )


def preferences_of(answer: Any) -> str:
    saved = {
        "mei": {"carrier": "UPS", "language": "Mandarin"},
        "omar": {"carrier": "Evri"},
        "newcomer": {},
        "priya": {f"topic {number}": f"choice {number}" for number in range(50)},
    }
    store, found = InMemoryStore(), []
    for user_id, preferences in saved.items():
        for number in range(300 if user_id == "priya" else 1):
            store.put(("customers", user_id, "orders"), f"ORD-{4410 + number}", {"status": "delivered"})
        for topic, choice in preferences.items():
            store.put(("customers", user_id, "preferences"), topic, {"choice": choice})

    @dynamic_prompt
    def prompt(request: Any) -> str:
        found.append(answer(request.runtime))
        return f"Preferences: {found[-1]}"

    model = statelab.chat_model(script=["Hello."] * len(saved))
    agent = create_agent(model, middleware=[prompt], store=store, context_schema=Customer)
    for user_id, wanted in saved.items():
        try:
            agent.invoke({"messages": [{"role": "user", "content": "Hi."}]}, context=Customer(user_id))
        except KeyError as error:
            if error.args != ("choice",):
                raise
            raise Wrong(
                translate("One item had no 'choice', so it is not a preference. Is the namespace too short?")
            ) from error
        if isinstance(found[-1], dict) and max(len(wanted), len(found[-1])) > 10:
            expect(
                len(found[-1]),
                len(wanted),
                translate("The number of preferences found for {user_id!r}:", user_id=user_id),
            )
        expect(found[-1], wanted, translate("The preferences found for {user_id!r}:", user_id=user_id))
    return translate("Each customer got all of their own preferences, and nothing else.")


def decided_from(answer: Any) -> str:
    paid = []

    @tool
    def refund_order(order_id: str) -> str:
        """Refund an order."""
        paid.append(order_id)
        return f"Refunded {order_id}."

    def refund(order_id: str) -> dict[str, Any]:
        return {"name": "refund_order", "args": {"order_id": order_id}}

    script = [refund("A-1"), "Done.", [refund("B-2"), refund("C-3")], "Both done.", "Both done again."]
    script += [refund("D-4"), "Done instead."]
    agent = create_agent(statelab.chat_model(script=script), [refund_order], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "mei:1"}}
    decisions = {}

    def turn(text: str, config: Any) -> list[StateSnapshot]:
        """Run a turn with one round of calls, note where they were decided, and give its last four checkpoints."""
        agent.invoke({"messages": [{"role": "user", "content": text}]}, config)
        _, _, called, asked = latest = list(agent.get_state_history(thread, limit=4))
        for call in called.values["messages"][-1].tool_calls:
            decisions[call["id"]] = call["args"]["order_id"], asked
        return latest

    first_ended, *_ = turn("Refund A-1.", thread)
    *_, about_to_pay, _ = turn("Refund B-2 and C-3.", thread)
    agent.invoke(None, about_to_pay.config)
    turn("Refund D-4 instead.", first_ended.config)

    def described(snapshot: StateSnapshot) -> dict[str, Any]:
        return {
            "messages": [m.text or "(tool call)" for m in snapshot.values["messages"]],
            "next": snapshot.next,
        }

    def activity() -> dict[str, int]:
        return {"payments": len(paid), "checkpoints": len(list(agent.get_state_history(thread)))}

    before = activity()
    for call_id, (order_id, wanted) in decisions.items():
        got = answer(agent, thread, call_id)
        expect(activity(), before, translate("An audit must change nothing. After yours:"))
        if got is None:
            raise Wrong(
                translate(
                    "Nothing was found for the refund of {order_id}. Did you search every call on every branch?",
                    order_id=order_id,
                )
            )
        if not isinstance(got, StateSnapshot):
            raise Wrong(
                translate("Return a snapshot, as get_state() does, not a {kind}.", kind=type(got).__name__)
            )
        expect(
            described(got),
            described(wanted),
            translate("The state from which the model chose to refund {order_id}:", order_id=order_id),
        )
    return translate(
        "You traced {count} calls, including two on a branch that the thread has left.", count=len(decisions)
    )
