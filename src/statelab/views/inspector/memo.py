"""The memo of statelab's middleware, in words. Its checksums and positions mean nothing to a reader."""

from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from statelab.language import translate, translate_count
from statelab.markup import template
from statelab.views.inspector.fragments import expandable
from statelab.words import serialized

MEMO_FIELD = "statelab_memo"

_MEMO = template("""
{% for strategy, sentences in memos %}
{{ translate("What the middleware {strategy} saves between calls.", strategy=strategy) }}
{% for words, text in sentences %}{{ words }} {{ text }} {% else %}{{ translate("Nothing so far.") }} {% endfor %}
{% endfor %}
""")


def described(saved: dict[str, Any], search: str = "") -> Markup:
    """`saved` is the first middleware's memo, with those of any others under "later"."""
    memos = []
    for each in (saved, *saved.get("later", ())):
        sentences = [
            (words, expandable(text, search, 80)) for words, text in _sentences(each.get("memo", {}))
        ]
        if "thinking" in each:
            sentences.append((translate("It notes which of the model's thinking can be sent again."), ""))
        memos.append((each.get("strategy", ""), sentences))
    return _MEMO(memos=memos)


def _sentences(memo: Any) -> Iterator[tuple[str, str]]:
    """Each is some words, and any text that they introduce."""
    if not memo:
        return
    if isinstance(memo, dict) and all(map(str.isdigit, memo)):  # a pipeline has a memo for each stage
        for stage in memo.values():
            yield from _sentences(stage)
    elif isinstance(memo, dict) and "upto" in memo and memo.keys() & {"checksums", "last_id"}:
        covers = translate_count(
            memo["upto"], "It covers the first {count} message.", "It covers the first {count:,} messages."
        )
        yield covers, ""
        if memo.get("note"):
            yield translate("The note that it sends:"), memo["note"]
        elif isinstance(memo.get("summary"), str):
            yield translate("Its summary of them:"), memo["summary"] or translate("(empty)")
        elif memo.get("places"):
            yield translate("It marks {count:,} of them as worth quoting.", count=len(memo["places"])), ""
    else:
        yield translate("The strategy's own data:"), serialized(memo)
