"""A model's reasoning that is sent back without the reply or the tool call that it led to."""

import re
from collections.abc import Iterator

from statelab.diagnose.advice import with_function
from statelab.diagnose.findings import Advice, Fault, Finding
from statelab.run.history import MessageHistory
from statelab.run.model import Item

PARTED_REASONING = Fault("parted-reasoning", "error", "10_provider_state")

_LEFT_ALONE = "required following item"
# How OpenAI, Gemini, Anthropic and DeepSeek say that reasoning and its call were parted.
ERRORS = (
    rf"{_LEFT_ALONE}|without its required .{{1,2}}reasoning|thought.signature|expected .thinking. or"
    r"|signature.{0,20}thinking. block|thinking. blocks? .{0,60}modified|reasoning_(?:content|text).{0,60}passed back"
)
_WHOLE_REPLIES = """
    def whole_replies(items):
        def is_reasoning(item):
            parts = item.get("provider_items") or item.get("content")
            parts = parts if "role" in item and isinstance(parts, list) and parts else [item]
            return not item.get("tool_calls") and all(part.get("type") == "reasoning" for part in parts)

        def is_reply(item):
            return item.get("role") == "assistant" or item.get("type", "").endswith(("_call", "reasoning"))

        kept = []
        for item in reversed(items):
            if not is_reasoning(item) or (kept and is_reply(kept[-1])):
                kept.append(item)
        return kept[::-1]
"""


def parted_reasoning(history: MessageHistory) -> Iterator[Finding]:
    """Reasoning alone in a request that was not refused. refusals.py reports one that was."""
    items = history.items
    for index, holder, change in history.sent_changes:
        for id_ in (id_ for id_ in change.inserted + change.appended if _is_only_reasoning(items[id_])):
            ids = history.run.message_ids(holder)
            following = next(iter(ids[(position := ids.index(id_)) + 1 :]), None)
            if following and items[following].role != "assistant":
                why = (
                    "The model's reasoning is in the history without the reply or the tool call that it led to. "
                    "OpenAI's Responses API refuses such a request."
                )
                advice = advice_for(history, _LEFT_ALONE)
                yield Finding(
                    PARTED_REASONING, history.steps[index].turn, why, "warning", position, advice=advice
                )
                return


def _is_only_reasoning(item: Item) -> bool:
    if '"reasoning"' not in item.serialized or item.role != "assistant" or item.text:
        return False
    parts = item.body.get("provider_items") or item.body.get("content") or ()
    return bool(parts) and all(isinstance(part, dict) and part.get("type") == "reasoning" for part in parts)


def advice_for(history: MessageHistory, error: str) -> Advice:
    if re.search(_LEFT_ALONE, error):
        text = "When you remove a reply or a tool call, remove the reasoning before it too."
        return with_function(history, "whole_replies", _WHOLE_REPLIES, text)
    return Advice(
        "Store each reply exactly as the provider gave it, with its reasoning and its signature, and keep or "
        "remove it whole. What was not stored cannot be restored, so remove that call and its result."
    )
