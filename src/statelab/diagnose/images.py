"""Images that stay in the history, and so are sent again at every turn."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from statelab.diagnose.advice import code, setup_of, with_function
from statelab.diagnose.findings import Advice, Fault, Finding
from statelab.run.history import MessageHistory
from statelab.run.model import Item
from statelab.strategies.attachments import part_tokens
from statelab.strategies.tokens import o200k
from statelab.words import byte_size, counted

RESENT_IMAGE = Fault("resent-image", "warning", "11_agno")

# A question or two about an image is usual, and so is a short tool loop.
_LATER_TURNS, _LATER_CALLS = 3, 20
_FEW_TOKENS, _FEW_BYTES = 2000, 1e6
_WITHOUT_OLD_IMAGES = """
    def without_old_images(messages):
        def as_text(part):
            if not any(kind in part.get("type", "") for kind in ("image", "screenshot")):
                return part
            return {"type": "input_text" if part["type"] == "input_image" else "text", "text": "[an image]"}

        last = {message.get("role"): at for at, message in enumerate(messages)}
        return [
            {**message, "content": [as_text(part) for part in message["content"]]}
            if at < last.get("assistant", 0) and at != last.get("user") and isinstance(message.get("content"), list)
            else message
            for at, message in enumerate(messages)
        ]
"""


def _images_in(content: Any) -> Iterator[dict[str, Any]]:
    for part in (part for part in content if isinstance(part, dict)) if isinstance(content, list) else ():
        kind = f"{part.get('type')} {part.get('mime_type')}"
        yield from [part] if "image" in kind or "screenshot" in kind else _images_in(part.get("content"))


def image_tokens_in(item: Item) -> int:
    return sum(part_tokens(part, o200k) for part in _images_in(item.body.get("content")))


def resent_images(history: MessageHistory) -> Iterator[Finding]:
    items, turns = history.items, [history.steps[at].turn for at, _, _ in history.sent_changes]
    copies: Counter[str] = Counter()  # of each message with an image, in the request
    since: dict[str, int] = {}
    stays: list[tuple[str, int, int]] = []  # a message, and the first and last request of those that had it
    for number, (_, _, change) in enumerate(history.sent_changes):
        for id_ in change.inserted + change.appended:
            if items[id_].kind in ("dialogue", "tool") and any(_images_in(items[id_].body.get("content"))):
                copies[id_] += 1
                since.setdefault(id_, number)
        for id_ in filter(since.__contains__, change.removed):
            copies[id_] -= 1
            if not copies[id_]:
                stays.append((id_, since.pop(id_), number - 1))
    stays += [(id_, first, len(turns) - 1) for id_, first in since.items()]
    stays = [
        (id_, first, last)
        for id_, first, last in stays
        if turns[last] - turns[first] >= _LATER_TURNS
        or (items[id_].kind == "tool" and last - first >= _LATER_CALLS)
    ]
    if not stays:
        return
    images = sum(len(list(_images_in(items[id_].body["content"]))) for id_, _, _ in stays)
    tokens = sum(image_tokens_in(items[id_]) * (last - first) for id_, first, last in stays)
    size = sum(len(items[id_].serialized) * (last - first) for id_, first, last in stays)
    most = max(last - first for _, first, last in stays)
    sent = "sent again" if history.run.has.requests else "there to be sent again"
    why = (
        f"{counted(images, 'image')} stayed in the history, and {'was' if images == 1 else 'were'} {sent} in "
        f"{'up to ' * (len(stays) > 1)}{counted(most, 'later request')}: "
        f"about {tokens:,} tokens and {byte_size(size)} in all."
    )
    severity = "note" if tokens < _FEW_TOKENS and size < _FEW_BYTES else None
    turn = turns[min(first for _, first, _ in stays)]
    yield Finding(RESENT_IMAGE, turn, why, severity, advice=_advice(history))


def _advice(history: MessageHistory) -> Advice:
    text = (
        "Send an image only in the turn that brings it. Later turns still have what the model said about it."
    )
    if setup_of(history) == "agno":
        return Advice(text, code("agent.store_media = False"))
    return with_function(history, "without_old_images", _WITHOUT_OLD_IMAGES, text)
