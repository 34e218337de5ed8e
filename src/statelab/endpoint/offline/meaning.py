"""The offline model's rules of language: a few synonyms, and how to recognise a question or a request."""

import re
from functools import lru_cache

from statelab.strategies.text import fold, is_question, stem, words

# Each phrase on the right counts as the word on the left. Accents are removed first.
_SYNONYMS = {
    "name": "who am i|who i am|call me|called|named|llam(?:o|a|as|ame|aba)|nombre|quien soy",
    "live": "lives?|living|moved|based in|viv(?:o|e|es|imos)|mude|mudado",
    "city": "town|ciudad",
    "address": "direccion|domicilio",
    "email": "e-?mail(?: address)?|correo(?: electronico)?",
    "phone": "telephone|mobile|telefono|movil|celular",
    "order": "purchase|pedidos?|compra",
    "refund": "money back|reembols\\w+|devolucion",
    "number": "id|identifier|reference|code|numero|codigo|referencia",
    "like": "love|prefer\\w*|favou?rit[eoa]|gustan?|encantan?|prefier\\w+",
    "age": "how old|years old|edad|cuantos anos|(?<=\\d )anos",
    "work": "job|employer|trabaj\\w+",
    "color": "colour",
    "weather": "forecast|clima|tiempo hace",
    "save": "^(?:please )?remember|store|^recuerda|guard(?:a|ar)",
    "find": "look\\w*|get|fetch|check|search|show|list|read|"
    "busc\\w+|consult\\w+|obten\\w+|revis\\w+|muestr\\w+",
}
_PHRASES = [(re.compile(rf"\b(?:{phrases})\b"), word) for word, phrases in _SYNONYMS.items()]
INTRODUCTION = re.compile(
    r"\b(?i:i am|i['’]m|this is|soy|call me|me llamo) (?=[A-ZÀ-Þ])"
    r"|^(?i:hi|hello|hey|hola)\W+(?i:i am|i['’]?m|soy) (?=\w+\W*$)"
)
_ASKS = re.compile(
    r"^\W*(?:(?:and|so|y) )?(?:what|which|who|where|how|do you|did i|can you|could you"
    r"|cual|quien|donde|cuant)"
    r"|\b(?:tell me|remind me|dime|recuerdame)\b"
)
_WANTS = re.compile(
    r"\b(?:please|want|need|(?:would|d) like|can you|could you|favor|quiero|necesito|puedes)\b"
)

FIND, NUMBER = stem("find"), stem("number")


@lru_cache(maxsize=16384)
def meaning(text: str) -> tuple[str, ...]:
    """The text's words, stemmed, with each synonym replaced by its main word."""
    plain = fold(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", INTRODUCTION.sub("name is ", text)))
    for phrase, word in _PHRASES:
        plain = phrase.sub(word, plain)
    return tuple(dict.fromkeys(words(plain)))


def asks(sentence: str) -> bool:
    """Is it a question, with or without its question mark?"""
    return is_question(sentence) or _ASKS.search(fold(sentence)) is not None


def wants(sentence: str) -> bool:
    return _WANTS.search(fold(sentence)) is not None


def is_request(sentence: str) -> bool:
    """Is it a question, a wish or a command? Unlike most statements, a command starts with no stop word."""
    opening = re.sub(r"^(?:\W|ok\b|now\b|then\b|also\b|and\b|hi\b|hola\b|ahora\b|y\b)+", "", fold(sentence))
    first = re.match(r"\w+", opening)
    return asks(sentence) or wants(sentence) or (first is not None and bool(meaning(first[0])))
