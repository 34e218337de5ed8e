"""Noticing that a request asks for a summary, and finding the text that it wants summarized."""

import html
import re
from collections.abc import Sequence

from statelab.endpoint.offline.meaning import asks, wants
from statelab.strategies.extractive import SUMMARY_TOKENS, summarize
from statelab.strategies.messages import SYSTEM_ROLES, Message, content_of
from statelab.strategies.text import fold, sentences

_SUMMARY_REQUEST = re.compile(
    r"\b(?:summari[sz]\w*|sum\b.{0,20}\bup|recap(?:itul\w+)?|boil\b.{0,30}\bdown"
    # These words have other uses, so they count only before a word for the text, or at the end of a command.
    r"|(?:condens(?:e|es|ing|a|ar)|compress(?:ing)?|compact|distil+|shorten)(?= (?:it|this|that|everything|esto"
    r"|todo)\W*(?:$|please|to |in|for )"
    r"|.{0,40}\b(?:conversa|chat|histor|messag|mensaj|text|transcript|context|output|result|above|following|said))"
    r"|to (?:condense|compress|compact|shorten)(?=:)"
    r"|^(?:please )?(?:condense|compress|compact|shorten)(?:,? please)?\W*$"
    r"|tl;?dr|resum(?:e(?= (?:l[aoe]s?|el|est\w+|nuestr\w+|todo|en|brevemente)\b)|ir\w*|eme|elo|a)"
    r"|sintetiza\w*|^(?:summary|resumen)(?:,? (?:please|por favor))?\W*$"
    r"|(?:write|give|create|make|produce|provide|generate|extend|update|maintain|extract|list|need|want|what are"
    r"|haz\w*|dame|escribe|crea|genera|necesito|quiero)\b.{0,60}"
    r"\b(?:summary|overview|gist|digest|synopsis|(?:key|main) (?:points|facts)|relevant context|resumen))\b"
)
# A sentence that starts like this tells of something, unless it also has a wish or a duty in it.
_NARRATION = re.compile(r"\W*(?:i|we|he|she|they|it|my|our|the|that|thanks|yo|mi|el|la|ayer|gracias)\b")
_DUTY = re.compile(
    r"\b(?:you|should|must|is to|to be|debes?)\b|[,:;] (?:so |now )?(?:summari[sz]e|recap|resume|give)\b"
)
_TAGGED = re.compile(r"<message type=\"(\w+)\"[^>]*>(.*?)</message>", re.S)
_LABEL = re.compile(
    r"^(user|human|customer|usuario|cliente|assistant|ai|agent|asistente|tool): ", re.I | re.M
)
_WRAPPER = re.compile(r"</?\w+>")  # as in "<conversation>User: ..."
_ROLE = {"human": "user", "customer": "user", "usuario": "user", "cliente": "user", "ai": "assistant"}


def _asks_for_summary(sentence: str) -> bool:
    plain = fold(sentence)
    if _NARRATION.match(plain) and not (wants(sentence) or asks(sentence) or _DUTY.search(plain)):
        return False
    return _SUMMARY_REQUEST.search(plain) is not None


def wants_summary(messages: Sequence[Message], has_tools: bool) -> bool:
    """Whether the last message asks for a summary, or the system prompt asks for a summary of it."""
    last = content_of(messages[-1])
    parts = sentences(last)
    if any(_asks_for_summary(sentence) for sentence in parts):
        return True
    if has_tools or (len(parts) == 1 and asks(last)):
        return False
    instructions = (content_of(message) for message in messages if message["role"] in SYSTEM_ROLES)
    return any(_asks_for_summary(sentence) for text in instructions for sentence in sentences(text))


def summary_of(messages: Sequence[Message]) -> str:
    """Summarize the transcript quoted in the request, or else the request's own messages."""
    quoted = [pair for message in messages for pair in _transcript(content_of(message))]
    if not quoted:
        dialogue = [message for message in messages if message["role"] not in SYSTEM_ROLES]
        quoted = [(message["role"], content_of(message)) for message in dialogue[:-1]]
        for sentence in sentences(content_of(dialogue[-1])) if dialogue else ():
            # "Summarize this: ..." has the text to summarize after the colon.
            quoted.append(("user", sentence.partition(": ")[2] if _asks_for_summary(sentence) else sentence))
    limit = re.search(r"(\d{1,5}) (?:words|tokens|palabras)", content_of(messages[-1])[:300])
    return summarize(quoted, min(int(limit[1]), SUMMARY_TOKENS) if limit else SUMMARY_TOKENS)


def _transcript(text: str) -> list[tuple[str, str]]:
    """(role, text) pairs from a transcript written out with XML tags or "User:" labels."""
    if tagged := _TAGGED.findall(text):
        pairs = [(role, html.unescape(re.sub(r"<[^>]+>", "\n", body))) for role, body in tagged]
    else:
        _, *labelled = _LABEL.split(_WRAPPER.sub("\\n", text))
        pairs = list(zip(labelled[::2], labelled[1::2], strict=True))
    return [(_ROLE.get(role.lower(), role.lower()), body.strip()) for role, body in pairs]
