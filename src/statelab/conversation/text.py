"""Cutting English and Spanish text into sentences, comparable words and values."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from Stemmer import Stemmer

from statelab.locks import Lock

_FILLER = """
a about actually after again all already also am an and any anything are as at be been before but by can
could customer d did do does earlier for from had has have he hello her here hey hi him his how i if in into
is it its just know ll m many me mention mentioned mine much my no not now of oh ok okay on or our please re
recall remember remind s said say she so sorry still t tell than thank thanks that the their them then there
these they this those to told too up us use used user ve was way we were what when where which who whom why
will with would yes you
al algo antes aqui como con cual cuales cuando cuanto cuanta cuantos cuantas de decir decirme del dije dime
donde el ella en era eran es esa ese eso esta estan este esto estoy favor fue gracias ha han hay he hola la
las le les lo los mas mi mis muy nos o os para pero por puede puedes que quien recuerdas sabes se si son soy
su sus te tengo tiene un una unas unos usuario y ya yo
"""
STOP_WORDS = frozenset(_FILLER.split())

EMAIL = re.compile(r"\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
# Anything unbroken that holds a digit: an id, a date, an amount.
CODE = re.compile(r"(?<![\w#])#?(?=[\w./:-]{0,63}\d)\w+(?:[-./:]\w+|,\d+)*")
# Capitalised words that do not open a sentence.
PROPER = re.compile(r"(?<=[\w,;] )(?!I\b)[A-ZÀ-Þ][^\W\d_]+(?:[ '-][A-ZÀ-Þ][^\W\d_]+)*(?![\w@]|-\w)")
# Words that announce a correction, in folded text.
CORRECTION = re.compile(
    r"\b(?:actually|correction|i meant|instead|no longer|changed?|scratch that|make that|sorry|wrong|mistake"
    r"|en realidad|correccion|corrijo|quise decir|queria decir|ya no|cambi\w+|perdon\w*|equivoque)\b"
)

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Sr|No|Av)\.)(?<!\b(?:Mrs|Sra|Dra|e\.g|i\.e)\.)\s+|\n+"
)
_STEMMERS = Stemmer("english"), Stemmer("spanish")
_STEMMING = Lock()  # a stemmer works in place


def fold(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """Both languages' endings come off every word, so the language never has to be known."""
    with _STEMMING:
        for stemmer in _STEMMERS:
            word = stemmer.stemWord(word)
    return word


def words(text: str) -> list[str]:
    """The stems of the words that carry meaning. snake_case and camelCase come apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return [stem(word) for word in re.findall(r"[^\W_]+", fold(spaced)) if word not in STOP_WORDS]


def values(text: str) -> list[str]:
    """The specific things that a text names: addresses, ids, numbers and proper names."""
    rest = EMAIL.sub("-", text)
    return [*EMAIL.findall(text), *CODE.findall(rest), *PROPER.findall(rest)]


def leaves(value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each scalar in a JSON value, with the keys that lead to it."""
    stack: list[tuple[tuple[str, ...], Any]] = [((), value)]
    while stack:
        path, value = stack.pop()
        if isinstance(value, dict):
            stack += [((*path, key), item) for key, item in reversed(value.items())]
        elif isinstance(value, list):
            stack += [(path, item) for item in reversed(value)]
        elif value is not None:
            yield path, value


def parsed(text: str) -> dict[str, Any] | list[Any] | None:
    """The JSON object or array that the text is, if it is one."""
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=4096)
def sentences(text: str) -> tuple[str, ...]:
    """The sentences of prose, or a `label: value` line for each field of JSON."""
    if (data := parsed(text)) is not None:
        return tuple(f"{' '.join(path[-2:])}: {value}" for path, value in leaves(data))
    return tuple(found for part in _SENTENCE_END.split(text) if (found := part.strip()))


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"')! ").endswith("?") or "¿" in sentence


def is_correction(sentence: str) -> bool:
    return CORRECTION.search(fold(sentence)) is not None
