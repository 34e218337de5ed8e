"""Cutting English and Spanish text into sentences, comparable words and values."""

import json
import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from Stemmer import Stemmer

_STOP_WORDS_TEXT = """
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
STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())

EMAIL = re.compile(r"\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
# Anything unbroken that holds a digit: an id, a date, an amount.
CODE = re.compile(r"(?<![\w#])#?(?=[\w./:-]{0,63}\d)\w+(?:[-./:]\w+|,\d+)*")
# Capitalised words that do not open a sentence.
PROPER = re.compile(r"(?<=[\w,;] )(?!I\b)[A-ZÀ-Þ][^\W\d_]+(?:[ '-][A-ZÀ-Þ][^\W\d_]+)*(?![\w@]|-\w)")
# Words that announce a correction. Match it against fold(text).
CORRECTION = re.compile(
    r"\b(?:actually|correction|i meant|instead|no longer|changed?|scratch that|make that|sorry|wrong|mistake"
    r"|en realidad|correccion|corrijo|quise decir|queria decir|ya no|cambi\w+|perdon\w*|equivoque)\b"
)

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Sr|No|Av)\.)(?<!\b(?:Mrs|Sra|Dra|e\.g|i\.e)\.)\s+|\n+"
)
_NAME = re.compile(r"[\w./-]{4,}+")
_NOT_A_WORD = re.compile(r"[^\W\d]_|_[^\W\d]|[a-z][A-Z]|[^\W\d]{2}(?:[./][^\W\d]|-?\d)|\d[A-Z]")
# Match it against fold(text). A bare negation counts only at the start of a clause: "I don't know" is not a rule.
_RULE = re.compile(
    r"(?:^\W*(?:\d+\W+)?|[,;:] |\b(?:please|and|but|so|just|favor|y|pero) )"
    r"(?:do not|don'?t(?! worry)|never(?! mind)|always|avoid|stop \w+ing|only|no (?:more|\w+ing)"
    r"|nunca|jamas|siempre|evit[ae]|solo|no (?:(?:me|le|lo|la|nos) )?(?!puedes|tienes|sabes)\w{2,}(?:es|as|en))\b"
    r"|\b(?:must|mustn't|should(?: not|n't| never| only| always)|make sure|be sure to|ensure|not allowed|forbidden"
    r"|under no circumstances|on no account|no longer|(?:do not|don't) (?:want|need)|(?:want|need) you to|rather not"
    r"|(?:has|have|needs) to be|you (?:cannot|can't|may not)|correction|i meant|instead|scratch that|make that"
    r"|my mistake|has changed|is now|no quiero|deben?|debes|tiene que|asegurate|prohibido|correccion|corrijo"
    r"|quise decir|queria decir|en lugar de|en vez de|ya no|me equivoque|en realidad)\b"
    r"|^\W*(?:actually|sorry|wait|no|perdon\w*)\W.*(?:\d|, not\b)|, not \S*\d|\bonly\W*$"
)
_LONGEST_RULE = 400


class _Stemmers(threading.local):
    """A stemmer is not thread-safe, so each thread has its own."""

    def __init__(self) -> None:
        self.both = Stemmer("english"), Stemmer("spanish")


_STEMMERS = _Stemmers()


def fold(text: str) -> str:
    """The text in lower case and without accents, for comparing."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """Apply both the English and the Spanish stemmer, so that the word's language need not be known."""
    for stemmer in _STEMMERS.both:
        word = stemmer.stemWord(word)
    return word


def spaced(text: str) -> str:
    """The text with camelCase split by spaces."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)


def words(text: str) -> list[str]:
    """The stems of the words that carry meaning. snake_case and camelCase are split."""
    return [stem(word) for word in re.findall(r"[^\W_]+", fold(spaced(text))) if word not in STOP_WORDS]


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
    return tuple(split_sentences(text))


def split_sentences(text: str) -> list[str]:
    """The sentences and lines of a text, each exactly as it stands."""
    return [found for part in _SENTENCE_END.split(text) if (found := part.strip())]


def names_in(text: str) -> list[str]:
    """The paths and identifiers in a text, such as a shell command: names that are no ordinary word or number."""
    found = (name.strip("./-") for name in _NAME.findall(text))
    return [name for name in found if 4 <= len(name) <= 64 and _NOT_A_WORD.search(name)]


def rules_in(text: str) -> list[str]:
    """The sentences in which a user forbids, requires or corrects something."""
    found = (each for each in split_sentences(text) if _RULE.search(fold(each).replace("’", "'")))
    return [each for each in found if len(each) <= _LONGEST_RULE and not is_question(each)]


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"')! ").endswith("?") or "¿" in sentence


def is_correction(sentence: str) -> bool:
    return CORRECTION.search(fold(sentence)) is not None
