"""Patterns that recognise a secret, by its name or by its format."""

import re
from collections.abc import Iterator
from functools import lru_cache

PLACEHOLDER = re.compile(r"\[redacted(?:[: ]\d{12})?\]")

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:api|access|account|private|secret|signing|encryption|license|subscription|service|master"
    r"|openai|anthropic)_?keys?|secrets?|pass(?:word|wd|phrase|code)?s?|pwd|credentials?|authorization|auth"
    r"|cookies?|jwt|bearer|contrase[nñ]a|clave)(?:_(?:value|header|id|str|hash|\d+))?$|(?:token|password)$"
)
# Names that look secret but give access to nothing, such as page_token and sort_key.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:page|next|continuation|pagination|sync|boarding|cache|idempotency|sort|partition|primary|foreign"
    r"|public|object|s3|file|row|lock|output|input)_(?:key|token|pass)$"
)
# The two _HINT patterns are quick checks: most text matches neither, and skips the slower patterns.
_NAME_HINT = re.compile(r"key|token|secret|pass|pwd|cred|auth|cookie|jwt|bearer|contrase|clave|sig|code=")

_KEY_FORMAT = re.compile(
    r"\b(?:[sr]k[-_](?=[\w-]{0,100}\d)[\w-]{16,}|(?:gh[pousr]|github_pat|hf|gsk|lsv2|npm|whsec)_\w{20,}"
    r"|xox[abprs]-[\w-]{10,}|glpat-[\w-]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}"
    r"|(?<!-)eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=Bearer )(?=[\w.~+/=-]*\d)[\w.~+/=-]{12,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_FORMAT_HINT = re.compile(r"_|k-|xox|glpat-|AKIA|ASIA|AIza|eyJ|Bearer |-----")
_URL_PASSWORD = re.compile(r"://[^\s:/\"]*:(?!\d{1,5}[/?#])([^\s\"]{1,256})@")

# A name and what separates it from its value, as in `name=`, `"name": `, `--name ` or `name is `.
_LABEL = re.compile(
    r"(?<![\w.-])(?P<name>--[\w-]{1,64}+(?= [^-])|[\w.-]{1,64}+)"
    r"(?P<link>(?P<quote>\\*[\"'])?\]?\**[ \t]*(?::=|=>|=(?!=)|:(?!//))\**[ \t]*| (?:is|es) |(?<=\w) (?=[^-]))"
)
# One character, or a group in brackets that nests up to four deep. Python's `re` has no recursion.
_NESTED = r"[^\[\]{}]"
for _ in range(4):
    _NESTED = rf"(?:[^\[\]{{}}]|[\[{{]{_NESTED}*+[\]}}])"
BRACKETED = re.compile(rf"[\[{{](?=\s*[\[{{\"']){_NESTED}*+[\]}}]")
_VALUE = re.compile(
    r"(?:SecretStr\(|[bru](?=[\"']))?(?P<quote>\\*[\"'`])(?P<quoted>(?:\\.|[^\\\n])*?)(?:(?P=quote)|$)"
    rf"|(?P<group>[\[{{]{_NESTED}*+[\]}}])"
    r"|(?P<scheme>(?:Basic|Bearer|Token|Digest) )?(?P<bare>[^\s&;\"\\]+)",
    re.M,
)
_TO_WHITESPACE = re.compile(r"[^\s\"]+")
_TO_LINE_END = re.compile(r"[^\r\n\"']+")
_UNSET = ("none", "null", "true", "false", "undefined")


@lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return len(name) <= 80 and _SECRET_NAME.search(_snake_case(name)) is not None


def is_harmless_name(name: str) -> bool:
    return _HARMLESS_NAME.search(_snake_case(name)) is not None


def is_secret(name: str, value: object) -> bool:
    """Whether a named value is a secret. For names such as `stripe_key` and `issue_key`, the value decides."""
    if is_secret_name(name):
        return True
    is_key = name[-3:].lower() == "key" and _snake_case(name).endswith("_key") and not is_harmless_name(name)
    return is_key and isinstance(value, str) and len(value) >= 12 and " " not in value


def may_hold_secret(text: str) -> bool:
    return bool("://" in text or _FORMAT_HINT.search(text) or _NAME_HINT.search(text.lower()))


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has a labelled secret, a well-known format of key or a URL's password. Spans may overlap."""
    if _FORMAT_HINT.search(text):
        yield from (found.span() for found in _KEY_FORMAT.finditer(text))
    if "://" in text:
        yield from (found.span(1) for found in _URL_PASSWORD.finditer(text))
    if _NAME_HINT.search(text.lower()):
        done = 0
        for label in _LABEL.finditer(text):
            if label.start() >= done and (span := _labelled_secret(text, label)):
                yield span
                done = span[1]


def _labelled_secret(text: str, label: re.Match[str]) -> tuple[int, int] | None:
    """The value in `NAME=value`, `"name": "value"`, `Name: value`, `--name value` or `name is value`."""
    name, link = label["name"], label["link"]
    is_flag = name.startswith("--")
    if (link == " " and not is_flag) or not _NAME_HINT.search(f"{name.lower()}="):
        return None
    if not (value := _VALUE.match(text, label.end())):
        return None
    part = "quoted" if value["quote"] else "group" if value["group"] else "bare"
    start, stop = value.span(part)
    if part == "bare":
        rest = _TO_LINE_END if "cookie" in name.lower() else _TO_WHITESPACE if name.isupper() else None
        stop = more.end() if rest and (more := rest.match(text, start)) else stop
        stop = start + len(text[start:stop].rstrip(".,)]}'`"))
    found = text[start:stop]
    in_query = link == "=" and text[label.start() - 1 : label.start()] in ("?", "&") and len(found) >= 8
    if not (is_secret(name, found) or (in_query and re.search(r"^(?:key|sig|code)$|signature$", name, re.I))):
        return None
    if not found or found.lower() in _UNSET or found.startswith("[redacted"):
        return None
    if part == "quoted" or value["scheme"] or (label["quote"] and (part == "group" or found.isdecimal())):
        return start, stop
    # Prose and source code use these names too: "the token is missing", `password: str`, `token = read()`.
    if part == "group" or re.match(r"[A-Za-z_.]+[(\[]", found):
        return None
    ends_line = ":" in link and len(found) >= 8 and text[stop : stop + 1] in ("", "\r", "\n")
    has_digit = len(found) >= 6 and any(map(str.isdigit, found))
    return (start, stop) if link == "=" or is_flag or ends_line or has_digit else None
