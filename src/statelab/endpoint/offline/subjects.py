"""What a carelessly written sentence is about, and whether it asks for a fact or states one."""

import re
from difflib import get_close_matches
from functools import lru_cache

from statelab.endpoint.offline.meaning import INTRODUCTION, asks
from statelab.endpoint.offline.vocabulary import (
    ENGLISH,
    EXCLAMATIONS,
    FILLERS,
    IMPLIED,
    NAMES,
    SHORT_FORMS,
    SPANISH,
    STATES,
)
from statelab.strategies.text import CODE, EMAIL, STOP_WORDS, fold, is_question, stem

_KNOWN = {*NAMES, *IMPLIED, *FILLERS, *STOP_WORDS, *SPANISH, *STATES}
_SUBJECTS = set(NAMES.values())
_OFTEN_MISSPELT = sorted({*NAMES, *SPANISH, "remember", "what", "where", "which"})
_PHRASES = sorted((word.replace("_", " ") for word in _KNOWN if "_" in word), key=len, reverse=True)
_TERM = re.compile(rf"\b(?:{'|'.join(_PHRASES)}|\w+)\b")
_LONGEST_QUESTION = 16  # in words, if it has no question mark

# These subjects are too common to identify a fact: "my favourite film" is not "my favourite colour".
_COMMON = {"like", "number", "name"}
_OTHERS = {"pet", "dog", "cat", "child", "partner", "mother", "father", "brother", "sister", "friend", "boss"}
_OTHERS |= {"grandmother", "grandfather"}
_PERSONAL = {"age", "birthday", "live", "work", "study", "email", "phone"}
# A statement that has the subject on the left does not imply those on the right: a peanut allergy is no meal.
_RULES_OUT = {"allergy": {"food", "fruit", "drink"}, "team": {"live"}, "trip": {"live"}, "age": {"food"}}
_RULES_OUT |= {subject: {"food", "fruit", "color", "pet", "animal"} for subject in ("word", "password")}

_GREETING = re.compile(
    r"\b(?:que (?:tal|onda|hubo|pasa)|como (?:estas?|andas|va|te va)|how (?:are|r) (?:you|u)(?: doing)?"
    r"|what(?: i|\W?)s up"
    r"|how is it going)\b"
)
_QUESTION = re.compile(
    r"^(?:(?:ok|okay|so|and|but|now|hey|hi|wait|um|well|then|sorry|please|y|pero|oye|che|hola|bueno|pues|ahora"
    r"|entonces|a ver|aver|porfa|yo|bot|oiga|perdona?|disculpa|una pregunta|otra vez|por cierto|btw|lol|also"
    r"|quick question|test|alright|hmm|jaja|vale|dale) )*(?:"
    r"(?:what|which|who|where|how)\b|(?:do|did|does|am|is|are|was|have|can|would|will|when) (?:you|my|is)\b(?! call)"
    r"|(?:do|did|am|was|have|can) i\b|(?:(?:a|de|en|con|para|por|desde) )?(?:que(?! sepas)|cual|quien"
    r"|a?donde|cuando|cuant\w+)\b"
    r"|como (?:me|se|te|le|es|era|dije|tomo|prefiero|quiero|pido)\b)"
    r"|\b(?:what|where|when|who|which|how)(?: \w+){0,2} (?:is|was|are|did|do|does|am) (?:my|i)\b"
    r"|\b(?:who (?:i am|am i)$|como (?:me|se) llam\w+|cual (?:es|era|fue)|quien soy|cuantos anos)\b"
    r"|\b(?:(?:a|de|en) que|cual|cuando|donde|cuant\w+)(?: \w+){0,3}"
    r" (?:es|era|son|eran|fue|soy|tengo|tenia|tiene|dije)$"
    r"|(?<!asi )\bme llamo$"
    r"|\b(?:my .*\b(?:is|was|called)|mi .*\b(?:es|era|llama)|vivo en|live in)(?: (?:what|again|como|cual))*$"
)
_RECALLING = re.compile(
    r"\b(?:you (?:\w+ )?(?:remember|recall|know(?!$)|forg[eo]t\w*)|i forg[eo]t|wonder\w*|(?:any|no) idea|to know"
    r"|te (?:acuerdas?|acordas|olvidaste)|se acuerda|recuerdas|recordas|sab(?:es?|er)|olvid[eo]|adivina"
    r"|decime|digame|recordame|(?:decir|recordar)me|pasame|repite\w*|repeti\w+|saludame|me (?:dices|decis"
    r"|das|pasas|dirias|confirmas)"
    r"|(?:puedes?|podes|podrias?|sabrias) (?:decir|recordar|repetir|darme|indicar|confirmar)\w*)\b"
    r"|^(?:y |oye )?(?:tienes|tenes|conoces)\b.* mi\b|^name (?:the|my)\b"
    r"|^(?:\w+ ){0,2}(?:say|repeat|guess|spell|recall|remember|greet|give me|di|dame"
    r"|escribe) (?:\w+ ){0,2}(?:m[yi]|name)\b|^(?:give me|dame) (?:the|el|la) \w+$"
)
_WH = re.compile(r"\b(?:what|which|who|where|when|how|como|cual|donde|cuando|quien|cuant\w+)\b")
_ONLY_ASKS = re.compile(r"\b(?:what|which|who|where|how|cual|a?donde|quien|cuant\w+|(?:a|de|en) que)\b")
_GIVES_VALUE = re.compile(r"\b(?:is|es|im|i am|soy|llam[oa]|call me|that i|que (?:vivo|tengo|trabajo)) \w")
_NAME_WITHOUT_VALUE = re.compile(r"\b(?:my name|mi nombre)\b")
_ONLY_SUBJECT = re.compile(
    r"(?:(?:and|y|ok|so|now|ahora) )?(?:(?P<owner>m[yi]) |(?:the|el|la) )?(?P<subject>\w+(?: \w+){0,2}?)"
    r"(?P<please>(?: (?:please|again|porfa|por favor))*)"
)
_OWN_NAME = re.compile(
    r"\b(?:my (?:first |full |real )?(?:nick)?name|calls? me(?! (?:at|on|back|when|if)\b)|(?:im"
    r"|am) (?:called|named)|i go by"
    r"|me llamo|mi (?:nombre|apodo)(?! de\b)|llam[ae]r?me|me (?:dicen|llaman|puedes llamar)|(?:le"
    r"|te) (?:habla|escribe|saluda))\b"
    r"|^(?:(?:hi|hey|hello|hola|the) )?(?:name|nombre)\b"
)
_ANOTHER_NAME = re.compile(
    r"\b(?:m[yi]|our|nuestr[oa]|an?|una?|his|her|its|su) (?!user|customer|usuario)(?:\w+ ){0,3}(?:called"
    r"|named|llama|name|nombre)\b"
)
_MAYBE_NAME = re.compile(
    r"\b(?:im|i am|its(?: me)?|this is|soy(?: yo| el| la)?|aqui|aca|habla|mucho gusto|me presento)"
    r" (?P<after>[a-z]+)(?: (?P<next>\w+))?"
    r"|^(?:\w+ )??(?P<before>[a-z]+) (?:here|speaking|al habla|(?:por )?(?:aqui|aca))\b"
)
_JOB = re.compile(
    r"\b(?:im|i am) an? (?:\w+ )?(?!beginner|vegetarian)\w{3,}(?:er|or|ist|ian|ant)\b"
    r"|\bsoy (?:una? )?(?!salvador|soltero)\w{3,}(?:dora?|er[oa]|ista|log[oa]|ari[oa])\b"
)
_AGE = re.compile(
    r"\b(?:im|i am|is|shes|hes|tengo|tiene) \d\d?(?: ?yo)?(?: (?:and|y|btw|now|lol|ya|jaja|tacos)\b|$)"
    r"|\b\d\d ?yo\b|\bcumpl\w+ (?:los )?\d\d\b(?! de| \d)"
)
_PLACE = re.compile(
    r"\b(?:desde|(?:greetings|hello|hi|here|writing) from|(?:estoy|ando|naci|born) [ei]n)"
    r" (?!(?:el|la|las|los|una?|mi|the|a|hace)\b)[a-z]"
)
_JOURNEY = re.compile(r"\b(?:voy|vamos|ire|off) (?:a|to) (?!(?:el|la|una?|mi|\w+[aei]r)\b)")
_DATE = re.compile(
    r"\d|\b(?:jan|ene|feb|mar[cz][ho]|a[pb]ril|mayo?\b|ju[nl][eiy]|a[u]?g[uo]st|sept|oct|nov|d[ei]c)"
)
# Words that say nothing of the subject: the years in "hace 5 años", and the name in "my cat is called Mango".
_ASIDE = re.compile(
    r"\b(?:hace|llevo) (?:\w+ )?anos\b|(?:(?<=called )|(?<=named )|(?<=llama )|(?<=llamo )|(?<=name is ))\w+$"
)
_CLAUSE = re.compile(r"[,;]| (?:and|but|y|pero) (?=(?:my|mi|i|im|i'm|me|soy|tengo)\b)", re.I)
_VAGUE = re.compile(
    r"\b(?:what (?:do )?i do|where (?:am i|i am|im)|de donde|te pedi|to remember"
    r"|que (?:recordaras|recuerdes|guardaras)|remember me|acuerdas de mi)\b"
)
_WHERE_AM_I = re.compile(r"\bwhere\b.* (?:i (?:am|was)|im)\b|\bdonde\b.* (?:soy|estoy|estaba|escribo|ando)\b")
_NOUN = re.compile(
    r"\b(?:my|the|our|of|mis?|el|la|los|las|del?|al) (?=(\w+(?: \w+)?))|\b(?=(\w+) (?:name|called))|\bllama (?=(\w+))"
    r"|\b(?:does|is) (?=(\w+))"
)
_SAID_BEFORE = re.compile(
    r"\b(?:i (?:say|said|tell|told|mention\w*)|you remember|dije|conte|acuerdas|recuerdas)\b"
)
_MAKE = re.compile(r"\b(?:marca|modelo|brand|model|kind|type)\b|^(?:what|which|que) \w+ (?:do i|tengo|uso)\b")
_KIND = re.compile(r"\b(?:what|which|que|cual) (?:(?:kind|type|sort|tipo) (?:of|de) )?(\w+)(?= \w)")


def _sound(word: str) -> str:
    """The same for spellings that sound alike, such as "llamo" and "yamo"."""
    return re.sub(r"(.)\1+", r"\1", word.replace("ll", "y").replace("v", "b").replace("z", "s"))


_BY_SOUND = {_sound(word): word for word in _OFTEN_MISSPELT}


@lru_cache(maxsize=16384)
def _corrected(word: str) -> str:
    """The known word that this is a short form, a plural or a misspelling of, or else the word itself."""
    if word in SHORT_FORMS:
        return SHORT_FORMS[word]
    if word in _KNOWN or not 4 <= len(word) <= 14 or not word.isalpha():
        return word
    for singular in (word.removesuffix("s"), word.removesuffix("es")):
        if singular in NAMES or singular in IMPLIED:
            return singular
    whole = re.sub(r"it(?=[oa]$)", "", word.removesuffix("s"))  # "pollitos" is "pollo"
    if whole[-1] in "oa" and (cue := next((w for w in (whole, whole[:-1] + "o") if w in IMPLIED), None)):
        return cue
    swaps = (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1))
    if found := _BY_SOUND.get(_sound(word)) or next((w for w in swaps if w in NAMES or w in ENGLISH), None):
        return found
    alike = [w for w in _OFTEN_MISSPELT if w[0] == word[0] and len(word) > 5 and abs(len(w) - len(word)) < 2]
    return next(iter(get_close_matches(word, alike, 1, 0.87)), word)


@lru_cache(maxsize=16384)
def _normalized(text: str) -> str:
    """The text's words, corrected properly, without punctuation or a greeting that looks like a question."""
    words = re.findall(r"[^\W_]+", re.sub(r"['’´](?:d\b)?", "", fold(EMAIL.sub("email 0", text))))
    words = [part for word in words for part in re.split(r"(?<=\d)(?=(?:ft|cm|kg|lbs)$)", word)]
    english = not ENGLISH.isdisjoint(words)  # then "save" is not a misspelt "sabe"
    corrected = (word if english and _corrected(word) in SPANISH else _corrected(word) for word in words)
    return " ".join(_GREETING.sub("", " ".join(corrected)).split())


def _terms(plain: str) -> list[str]:
    return [term.replace(" ", "_") for term in _TERM.findall(plain)]


def _subjects(plain: str) -> set[str]:
    terms = (term for term in _terms(plain) if term in NAMES or not (term in STOP_WORDS or term in FILLERS))
    return {NAMES.get(term) or stem(term) for term in terms if term != "son" or not is_spanish(plain)}


def is_spanish(text: str) -> bool:
    words = re.findall(r"\w+", _normalized(CODE.sub("", text[:2000])))
    return "¿" in text or sum(word in SPANISH for word in words) > sum(word in ENGLISH for word in words)


@lru_cache(maxsize=16384)
def asks_for_fact(sentence: str) -> bool:
    """Is it a question, perhaps an indirect one ("see if you remember my name") or only its subject?"""
    if is_question(sentence) or len(sentence.split()) > _LONGEST_QUESTION:
        return asks(sentence)
    plain = _normalized(sentence)
    if _GREETING.search(fold(sentence)) and _introduces(sentence):
        return False
    if asks(sentence):
        return True
    if CODE.search(plain):
        return False
    if plain.startswith("que ") and plain.split()[1] in EXCLAMATIONS:
        return False
    if _QUESTION.search(plain):
        return True
    if _RECALLING.search(plain) and (_WH.search(plain) or not _GIVES_VALUE.search(plain)):
        return bool(_subjects(plain))
    if _NAME_WITHOUT_VALUE.search(plain) and not _GIVES_VALUE.search(plain):
        return not _subjects(plain.partition(" name ")[2] or plain.partition(" nombre ")[2])
    if _asks_only_for_subject(plain):
        return True
    if bare := _ONLY_SUBJECT.fullmatch(plain):
        named = [term in NAMES for term in _terms(bare["subject"]) if term not in ("de", "del")]
        if bare["owner"] or len(plain.split()) == 1:
            return any(named) and all(named)
        return (
            any(named)
            and bool(bare["please"])
            and not _GIVES_VALUE.search(plain)
            and not plain.endswith("again")
        )
    return False


def _asks_only_for_subject(plain: str) -> bool:
    """Does it name something of the user's and say nothing about it, as "necesito mi correo otra vez" does?"""
    if _GIVES_VALUE.search(plain):
        return False
    if _ONLY_ASKS.search(plain) and set() < _subjects(plain) <= _SUBJECTS:
        return True
    before, *after = re.split(r"\bm(?:y|is?) ", plain, maxsplit=1)
    part = before.endswith((" of ", " de ")) and _subjects(before) <= _SUBJECTS  # "name of my pet"
    if not after or (_subjects(before) and not part):
        return False
    found = _subjects(after[0]) - {"like", "number"}
    return len(found) == 1 and found <= _SUBJECTS


def _introduces(sentence: str) -> bool:
    """Does the user give their own name? After "I am", a name is a word that the model does not know."""
    joined = re.sub(r"(?i)\b(s me|soy yo|mucho gusto|me presento),(?= \w+\W*$)", r"\1", sentence)
    for clause in map(_normalized, _CLAUSE.split(joined)):
        if _OWN_NAME.search(clause):
            return True
        for found in _MAYBE_NAME.finditer(clause):
            word, following = found["after"] or found["before"], found["next"]
            also_names = {"music", "car", "team"} | (
                set() if "its" in found[0] else {"color"}
            )  # Mercedes, Rosa
            known = word in _KNOWN and not IMPLIED.get(word, {""}) <= also_names
            if known or re.search(r"\w{4}(?:ing|ed|ist|ful|ly)$", word) or _JOB.match(f"soy {word}"):
                continue
            if following not in ("to", "of", "a", "about", "with", "at", "in", "on", "for", "al", "en"):
                return True
    capitalised = (
        _normalized(sentence[m.end() :]).partition(" ")[0] for m in INTRODUCTION.finditer(sentence)
    )
    return any(not IMPLIED.get(word, set()) & {"live", "language", "work", "sign"} for word in capitalised)


@lru_cache(maxsize=16384)
def subjects_asked(question: str) -> frozenset[str]:
    """What a question is about. The user's own name is "own name"."""
    plain = _normalized(question)
    found = _subjects(_VAGUE.sub("", plain)) or _subjects(plain)
    if found <= {stem("desde"), stem("escribo")} and _WHERE_AM_I.search(plain):
        return frozenset({"live"})
    # Beside a known subject, an unknown word matters only if it is a noun: "my bike", but not "did I pick".
    if known := found & _SUBJECTS - {"like", "number"}:
        nouns = _subjects(" ".join(noun for match in _NOUN.findall(plain) for noun in match))
        found = known | (found & (nouns | _COMMON))
    return frozenset({"own name"} if found == {"name"} else found - _COMMON or found)


@lru_cache(maxsize=16384)
def subjects_stated(sentence: str) -> frozenset[str]:
    """What a statement names or implies: "I'm a nurse" is about work."""
    plain = _normalized(sentence)
    named = _subjects(_ASIDE.sub("", plain))
    found = named.union(*(IMPLIED.get(term, ()) for term in _terms(_ASIDE.sub("", plain))))
    found = found.union(*(IMPLIED.get(subject, ()) for subject in found & _SUBJECTS))  # a beagle is a pet
    found |= _subjects(plain) - _SUBJECTS
    if "number" not in found and any(_AGE.search(_normalized(clause)) for clause in _CLAUSE.split(sentence)):
        found.add("age")
    if _JOB.search(plain):
        found.add("work")
    if _JOURNEY.search(plain):
        found.add("trip")
    if _PLACE.search(plain) and not (found & _SUBJECTS - {"birthday", "name"} or _DATE.search(plain)):
        found = found - {"birthday"} | {"live"}
    if "phone" in found and re.search(r"\d{3}", plain):
        found.add("number")
    if {"animal", "like"} <= named:
        found -= {"pet"} - named
    for subject in found & _RULES_OUT.keys():
        found -= _RULES_OUT[subject] - named
    if _introduces(sentence):
        found |= {"name", "own name"}
    return frozenset(found)


def contradicts(question: str, sentence: str) -> bool:
    """Do they share only common words, or are they about different people, as "my age" and "my son is 7" are?"""
    asked, stated, plain = subjects_asked(question), subjects_stated(sentence), _normalized(sentence)
    if asked == {"own name"}:
        return "own name" not in stated and bool(stated & _OTHERS or _ANOTHER_NAME.search(plain))
    if (asked & _OTHERS) - stated:
        return True
    if asked <= _PERSONAL:
        about = [_normalized(part) for part in _CLAUSE.split(sentence) if subjects_stated(part) & asked]
        if about and all(_subjects(" ".join(part.split()[:3])) & _OTHERS for part in about):
            return True
    if "like" in _subjects(_normalized(question)) and "like" not in stated and not asked & _subjects(plain):
        return True  # to have a cat is not to have a favourite animal
    return bool(asked) and not asked & stated


def fit(question: str, sentence: str) -> int:
    """How many of the question's subjects the statement has, or 0 if it lacks half or more of them."""
    asked, stated = subjects_asked(question), subjects_stated(sentence)
    needed = asked - _subjects(" ".join(_KIND.findall(_normalized(question)))) or asked
    if contradicts(question, sentence) or len(question.split()) > _LONGEST_QUESTION:
        return 0
    if "number" in _subjects(_normalized(question)) and "number" not in stated and not CODE.search(sentence):
        return 0
    if asked == {"phone"} and "number" in stated and _MAKE.search(_normalized(question)):
        return 0  # a phone's number is not its make
    if (
        asked == {"color"}
        and "color" not in _subjects(_normalized(sentence))
        and len(stated & _SUBJECTS - _COMMON) > 1
    ):
        return 0  # it is the colour of something else
    if 2 * len(needed & stated) > len(needed) or 2 * len(asked & stated) > len(asked):
        return len(asked & stated)
    # If the user asks what they said, on a subject that the model does not know, one word of two is enough.
    if len(asked) == 2 and not asked & _SUBJECTS and _SAID_BEFORE.search(_normalized(question)):
        return len(asked & stated)
    return 0


def introduction_in(question: str) -> str:
    """The "Hi, I'm Sam" of "Hi, I'm Sam, can you help?", or else nothing."""
    start = re.split(
        r"(?i)¿|,? \b(?:how|what|can|could|c[oó]mo|qu[eé] tal|me ayudas|puedes|y t[uú])\b", question
    )[0]
    return start.strip(", ") if _introduces(start) and not asks_for_fact(start) else ""
