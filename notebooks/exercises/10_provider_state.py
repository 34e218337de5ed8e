"""Checkers and hints for lesson 10."""

from copy import deepcopy
from typing import Any

import openai

from statelab.course.kit import Wrong, expect, scripted_endpoint, translate

HINTS = {
    "chain-turn": [
        translate(
            "heads.get(thread_id) is None for a new thread, and previous_response_id=None starts a chain."
        ),
        translate("Pass the rules as instructions= on every turn, and put the new response's id in heads."),
    ],
    "strike-from-conversation": [
        translate(
            "Loop over the listing, not its .data. Skip items whose type is not 'message', and look at every part."
        ),
        translate(
            "The next page is asked for by the id of the last item seen. Fetch them all before you delete one."
        ),
    ],
    "survive-forgetting": [
        translate(
            "Try the chain first. In the `except`, raise again unless error.code is 'previous_response_not_found'."
        ),
        translate("To recover, send the copy and the new message as input, with no id."),
        translate("Change the ticket last, once you have a response: its id, the message and the reply."),
    ],
}


class _Provider:
    """A scripted endpoint, a client of it, and the requests that its model was sent."""

    def __init__(self, context_limit: int | None = None) -> None:
        script = [f"reply {number}" for number in range(1, 30)]
        self.endpoint, self.calls = scripted_endpoint(script, context_limit)
        self.client = openai.OpenAI(base_url=self.endpoint.base_url, api_key=self.endpoint.api_key)

    def last(self, wire_only: bool = False) -> list[str]:
        if not self.calls:
            raise Wrong(translate("The model was never called."))
        call = self.calls[-1]
        return [
            m["content"]
            for at, m in enumerate(call["messages"])
            if not (wire_only and at in call.stored_positions)
        ]


def chain_turn(answer: Any) -> str:
    provider, heads = _Provider(), {}

    def turn(thread_id: str, text: str, rules: str) -> Any:
        return answer(provider.client, provider.endpoint.model, heads, thread_id, text, rules)

    expect(turn("mei", "I am Mei.", "Old rules."), "reply 1", translate("What your first turn returned:"))
    expect(provider.last(), ["Old rules.", "I am Mei."], translate("What the model saw on the first turn:"))
    expect(list(heads), ["mei"], translate("The threads in heads after the first turn:"))
    turn("omar", "I am Omar.", "Old rules.")
    expect(provider.last(), ["Old rules.", "I am Omar."], translate("What the model saw on a second thread:"))
    turn("mei", "Hello?", "New rules.")
    seen = ["New rules.", "I am Mei.", "reply 1", "Hello?"]
    expect(provider.last(), seen, translate("What the model saw after the rules changed:"))
    turn("mei", "Who am I?", "New rules.")
    expect(
        provider.last(), [*seen, "reply 3", "Who am I?"], translate("What the model saw on Mei's third turn:")
    )
    expect(provider.last(wire_only=True), ["New rules.", "Who am I?"], translate("What crossed the wire:"))
    return translate("Two threads kept their own chains, and the model always had the current rules.")


def strike_from_conversation(answer: Any) -> str:
    client, secret = _Provider().client, "7305"
    items: list[Any] = [{"role": ("user", "assistant")[n % 2], "content": f"Line {n}."} for n in range(44)]
    for at in (0, 1, 19, 24, 43):  # 19 and 24 end the first page, read forwards and backwards
        items[at]["content"] += f" The code is {secret}."
    items[30]["content"] = [{"type": "input_text", "text": text} for text in ("Line 30.", f"Use {secret}.")]
    items[10] = {"type": "function_call", "call_id": "call_1", "name": "lookup_order", "arguments": "{}"}
    items[11] = {"type": "function_call_output", "call_id": "call_1", "output": "shipped"}
    chat = client.conversations.create()
    for start in range(0, len(items), 20):
        client.conversations.items.create(chat.id, items=items[start : start + 20])

    def held() -> list[str]:
        listed: Any = client.conversations.items.list(chat.id, order="asc")
        return [" ".join(p.text for p in i.content) if i.type == "message" else i.type for i in listed]

    before = held()
    try:
        answer(client, chat.id, secret)
    except openai.NotFoundError as error:
        if error.request.method != "GET" or "after" not in error.request.url.params:
            raise
        raise Wrong(
            translate("The listing asked for the page after an item that you had just deleted.")
        ) from None
    after = held()
    expect(
        [text for text in after if secret in text],
        [],
        translate("Messages that still hold {secret}:", secret=secret),
    )
    expect(
        [t for t in before if secret not in t and t not in after],
        [],
        translate("Items without the secret that were deleted:"),
    )
    return translate(
        "{deleted} of {total} items held the secret, and only those are gone.",
        deleted=len(before) - len(after),
        total=len(before),
    )


def survive_forgetting(answer: Any) -> str:
    provider = _Provider(context_limit=200)
    ticket: dict[str, Any] = {"head": None, "messages": []}
    said: list[str] = []

    def send(text: str) -> Any:
        return answer(provider.client, provider.endpoint.model, ticket, text)

    def turn(text: str, when: str, chained: bool) -> None:
        reply, wanted = send(text), f"reply {len(said) // 2 + 1}"
        expect(provider.last(), [*said, text], translate("What the model saw {when}:", when=when))
        if chained:
            expect(
                provider.last(wire_only=True), [text], translate("What crossed the wire {when}:", when=when)
            )
        expect(reply, wanted, translate("What you returned {when}:", when=when))
        said.extend([text, wanted])
        copy = [{"role": ("user", "assistant")[n % 2], "content": line} for n, line in enumerate(said)]
        expect(ticket["messages"], copy, translate("Your copy {when}:", when=when))

    turn("I am Mei.", translate("on the first turn"), chained=True)
    turn("My order is ORD-4410.", translate("while the chain was alive"), chained=True)
    for text in ("I am back.", "I am back again."):
        provider.endpoint.forget()
        turn(text, translate("after the provider forgot"), chained=False)
        turn("Any news?", translate("on the turn after a recovery"), chained=True)

    def overflow(when: str) -> None:
        before, calls = deepcopy(ticket), len(provider.calls)
        try:
            send("very " * 300)
        except openai.BadRequestError:
            expect(
                len(provider.calls) - calls,
                1,
                translate("Attempts at a message that overflows the window {when}:", when=when),
            )
            expect(
                ticket["head"],
                before["head"],
                translate("The ticket's head after a turn that failed {when}:", when=when),
            )
            added = len(ticket["messages"]) - len(before["messages"])
            expect(
                added, 0, translate("Messages added to your copy by a turn that failed {when}:", when=when)
            )
            expect(ticket, before, translate("The ticket after a turn that failed {when}:", when=when))
        else:
            raise Wrong(
                translate("A message overflowed the window {when}, and no error was raised.", when=when)
            )

    overflow(translate("while the chain was alive"))
    provider.endpoint.forget()
    overflow(translate("during a recovery"))
    return translate(
        "The provider forgot twice and Mei never noticed. An overflow was raised, and changed nothing."
    )
