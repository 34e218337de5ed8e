"""Users' text, made fit to send to others: no secret, no path of this machine, and no more than fits."""

import os
import re
from dataclasses import replace
from pathlib import Path

from markupsafe import escape

from statelab.database.secret_forms import PLACEHOLDER
from statelab.database.secrets import REDACTED, Redactor
from statelab.run.model import Item, Run
from statelab.strategies.messages import Message, calls_of, content_of
from statelab.views.redaction import redacted
from statelab.words import short

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


class Cleaner:
    """Cleans the text of one run. `source` is the file that it came from, if any."""

    def __init__(self, source: Path | None) -> None:
        # With a key, each secret has a placeholder of its own, so that the rules can still tell them apart.
        self._redactor = Redactor(os.urandom(16))
        self._paths = {str(Path.home()): "~"} if Path.home().name else {}
        if source:
            self._paths |= dict.fromkeys(map(str, (source.absolute(), source.resolve())), source.name)
        longest_first = "|".join(map(re.escape, sorted(self._paths, key=len, reverse=True))) or "(?!)"
        self._path = re.compile(rf"(?<![\w.-])(?:{longest_first})(?![\w-])")

    def run(self, run: Run) -> Run:
        """A redacted copy. Redacting comes first, because a secret that has been cut short is not recognised."""
        run = redacted(run, self._redactor)
        threads = [replace(each, id=each.id and self._redacted(each.id)) for each in run.threads]
        name = Path(run.name).name if Path(run.name).is_absolute() else run.name
        return replace(run, name=self.line(name, 120), threads=threads)

    def _redacted(self, text: str) -> str:
        text = self._path.sub(lambda found: self._paths[found[0]], self._redactor.text(text))
        return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))

    def whole(self, text: object) -> str:
        return PLACEHOLDER.sub(REDACTED, self._redacted(str(text)))

    def line(self, text: object, most: int = 80) -> str:
        """On one line, in at most this many characters."""
        return short(self.whole(str(text)[: 2000 + most]), most)

    def excerpt(self, text: str, most: int, around: int = 0) -> str:
        """About `most` bytes of the page, from near the position `around`. It says how much it leaves out."""
        start, length = max(0, around - most // 3), most
        while (size := len(escape(text[start : start + length]).encode("utf-8", "replace"))) > most:
            length = length * most // size
        before = f"[{start:,} characters left out] …" if start else ""
        rest = len(text) - start - length
        after = f"… [{rest:,} more characters left out]" if rest > 0 else ""
        return before + self.whole(text[start : start + length]) + after


def readable(message: Message) -> str:
    """The kind of each of a message's attachments, then its text, then its tool calls."""
    parts = message["content"] if isinstance(message.get("content"), list) else []
    kinds = [part.get("type") for part in parts if isinstance(part, dict) and "text" not in part]
    attached = [f"[{str(kind).removesuffix('_url')}, not shown]" for kind in kinds]
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in calls_of(message)]
    return "\n".join(filter(None, [*attached, content_of(message), *calls]))


def speaker(item: Item) -> str:
    return {"summary": "summary", "tool": "tool result"}.get(item.kind) or str(item.role)


def dollars(amount: float) -> str:
    """An amount that is more than nothing is never rounded down to nothing."""
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:,.{4 if 0 < amount < 0.01 else 3 if 0 < amount < 0.1 else 2}f}"


def percent(part: float, whole: float) -> str:
    """Never rounded to 0% or to 100%. A dash means that there was nothing to measure."""
    if not whole:
        return "–"
    share = part / whole
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"
